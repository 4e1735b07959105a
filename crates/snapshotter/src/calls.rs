//! The CSI calls, which are all that differs between single snapshots and groups.

use anyhow::{Context as _, Result, ensure};
use cluster::view::Strings;
use csi::v1::{
    self, CreateSnapshotRequest, CreateVolumeGroupSnapshotRequest, DeleteSnapshotRequest,
    DeleteVolumeGroupSnapshotRequest, GetVolumeGroupSnapshotRequest, ListSnapshotsRequest,
};
use csi::{Capability, Driver, Outcome};
use snapshots::api::MemberInfo;
use snapshots::{Cut, Flavour, Group, Single};

/// What a create asks for. Not `Debug`, as it holds secrets.
#[derive(Clone)]
pub(crate) struct Order {
    pub name: String,
    pub volumes: Vec<String>,
    pub parameters: Strings,
    pub secrets: Strings,
}

/// A snapshot that exists.
pub(crate) struct Existing {
    pub handle: String,
    pub members: Vec<String>,
    pub secrets: Strings,
}

pub(crate) trait Calls: Flavour {
    /// A malformed reply gives a cut without a handle.
    async fn create(driver: &Driver, order: Order) -> Outcome<Cut>;
    fn can_query(driver: &Driver) -> bool;
    async fn query(driver: &Driver, existing: Existing) -> Result<Cut>;
    async fn delete(driver: &Driver, existing: Existing) -> Result<()>;
}

impl Calls for Single {
    async fn create(driver: &Driver, Order { name, volumes, parameters, secrets }: Order) -> Outcome<Cut> {
        let request = CreateSnapshotRequest { name, source_volume_id: volumes.concat(), parameters, secrets };
        // We created it by itself, so we must be the one to delete it, whatever group the driver files it under.
        driver.call(request).await.map(|reply| Cut { group: None, ..single_cut(reply.snapshot.unwrap_or_default()) })
    }

    fn can_query(driver: &Driver) -> bool {
        driver.info().can(Capability::ListSnapshots)
    }

    async fn query(driver: &Driver, Existing { handle, secrets, .. }: Existing) -> Result<Cut> {
        let (request, mut found) =
            (ListSnapshotsRequest { snapshot_id: handle.clone(), secrets, ..Default::default() }, None);
        let note = |entry: v1::list_snapshots_response::Entry| {
            found = found.take().or(entry.snapshot.filter(|snapshot| snapshot.snapshot_id == handle));
        };
        driver.list(request, note).await?;
        found.map(single_cut).with_context(|| format!("the driver does not list snapshot {handle:?}"))
    }

    async fn delete(driver: &Driver, Existing { handle, secrets, .. }: Existing) -> Result<()> {
        driver.call(DeleteSnapshotRequest { snapshot_id: handle, secrets }).await.done()?;
        Ok(())
    }
}

impl Calls for Group {
    async fn create(driver: &Driver, Order { name, volumes, parameters, secrets }: Order) -> Outcome<Cut> {
        let request = CreateVolumeGroupSnapshotRequest { name, source_volume_ids: volumes, parameters, secrets };
        driver.call(request).await.map(|reply| group_cut(reply.group_snapshot.unwrap_or_default()))
    }

    fn can_query(_: &Driver) -> bool {
        true
    }

    async fn query(driver: &Driver, Existing { handle, members, secrets }: Existing) -> Result<Cut> {
        ensure!(!members.is_empty(), "the group names no member");
        let request =
            GetVolumeGroupSnapshotRequest { group_snapshot_id: handle.clone(), snapshot_ids: members, secrets };
        let cut = group_cut(driver.call(request).await.done()?.group_snapshot.unwrap_or_default());
        ensure!(cut.handle.as_deref() == Some(&handle), "the driver's reply is not about group snapshot {handle:?}");
        // The members of an imported group are the administrator's to make.
        Ok(Cut { members: Box::default(), ..cut })
    }

    async fn delete(driver: &Driver, Existing { handle, members, secrets }: Existing) -> Result<()> {
        ensure!(!members.is_empty(), "the members of the group are not known");
        let request = DeleteVolumeGroupSnapshotRequest { group_snapshot_id: handle, snapshot_ids: members, secrets };
        driver.call(request).await.done()?;
        Ok(())
    }
}

fn present(id: String) -> Option<Box<str>> {
    (!id.is_empty()).then(|| id.into())
}

fn nanoseconds(time: Option<csi::Timestamp>) -> Option<i64> {
    time?.seconds.checked_mul(1_000_000_000)?.checked_add(time?.nanos.into())
}

fn single_cut(snapshot: v1::Snapshot) -> Cut {
    Cut {
        handle: present(snapshot.snapshot_id),
        time: nanoseconds(snapshot.creation_time),
        size: Some(snapshot.size_bytes).filter(|size| *size > 0),
        ready: snapshot.ready_to_use,
        group: present(snapshot.group_snapshot_id),
        members: Box::default(),
    }
}

fn group_cut(group: v1::VolumeGroupSnapshot) -> Cut {
    let member = |snapshot: v1::Snapshot| {
        let (volume_handle, cut) = (present(snapshot.source_volume_id.clone())?.into(), single_cut(snapshot));
        let (snapshot_handle, ready_to_use) = (cut.handle?.into(), cut.ready);
        Some(MemberInfo {
            volume_handle,
            snapshot_handle,
            ready_to_use,
            creation_time: cut.time,
            restore_size: cut.size,
        })
    };
    Cut {
        handle: present(group.group_snapshot_id),
        time: nanoseconds(group.creation_time),
        ready: group.ready_to_use,
        members: group.snapshots.into_iter().filter_map(member).collect(),
        ..Cut::default()
    }
}
