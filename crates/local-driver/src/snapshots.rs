//! Snapshots, which are plain copies, and the GroupController service.
//!
//! Nothing is frozen during a copy, so a snapshot is consistent only if its volumes are not being written.

use std::collections::BTreeSet;
use std::time::SystemTime;

use csi::v1::group_controller_server::GroupController;
use csi::v1::{
    CreateVolumeGroupSnapshotRequest, CreateVolumeGroupSnapshotResponse, DeleteVolumeGroupSnapshotRequest,
    DeleteVolumeGroupSnapshotResponse, GetVolumeGroupSnapshotRequest, GetVolumeGroupSnapshotResponse,
    GroupControllerGetCapabilitiesRequest, GroupControllerGetCapabilitiesResponse, Snapshot, VolumeGroupSnapshot,
};
use tonic::{Request, Status};

use crate::store::{Frozen, Volume, id_for};
use crate::{Driver, Reply, required};

impl Driver {
    /// `group` is empty, and has no members, for a snapshot that stands alone.
    pub fn take_snapshot(&self, name: &str, source: &str, group: &str, members: usize) -> Result<Snapshot, Status> {
        let id = id_for(&format!("snapshot\0{group}\0{}", required("a name", name)?));
        if let Some(existing) = self.store.find_snapshot(&id)? {
            let is_same = existing.cloned_from.as_deref() == Some(source);
            return is_same
                .then(|| describe(existing))
                .ok_or_else(|| Status::already_exists("another volume's snapshot has this name"));
        }
        let Volume { bytes, block, .. } = self.store.get(source)?;
        let frozen = Some(Frozen { at: SystemTime::now(), group: group.into(), members });
        let copy = Volume { id, bytes, block, cloned_from: Some(source.into()), frozen, ..Volume::default() };
        self.store.create(&copy)?;
        Ok(describe(copy))
    }

    pub fn snapshots(&self) -> Result<impl Iterator<Item = Snapshot>, Status> {
        Ok(self.store.list()?.into_iter().filter(|copy| copy.frozen.is_some()).map(describe))
    }

    fn members(&self, group: &str) -> Result<Vec<Snapshot>, Status> {
        required("a group snapshot ID", group)?;
        Ok(self.snapshots()?.filter(|snapshot| snapshot.group_snapshot_id == group).collect())
    }

    fn intended_members(&self, members: &[Snapshot]) -> Result<Option<usize>, Status> {
        let first = members.first().map(|member| self.store.find_snapshot(&member.snapshot_id)).transpose()?.flatten();
        Ok(first.and_then(|copy| copy.frozen).map(|frozen| frozen.members).filter(|count| *count > 0))
    }

    /// The members, which must be those that the caller names.
    fn named_members(&self, group: &str, named: &[String]) -> Result<Vec<Snapshot>, Status> {
        let members = self.members(group)?;
        if members.iter().any(|member| !named.contains(&member.snapshot_id))
            || self.intended_members(&members)?.is_some_and(|intended| intended != named.len())
        {
            return Err(Status::invalid_argument("the group has other members"));
        }
        Ok(members)
    }
}

fn describe(copy: Volume) -> Snapshot {
    Snapshot {
        snapshot_id: copy.id,
        size_bytes: copy.bytes,
        source_volume_id: copy.cloned_from.unwrap_or_default(),
        creation_time: copy.frozen.as_ref().map(|frozen| frozen.at.into()),
        group_snapshot_id: copy.frozen.map(|frozen| frozen.group).unwrap_or_default(),
        ready_to_use: true,
    }
}

fn group_of(snapshots: Vec<Snapshot>) -> Result<Option<VolumeGroupSnapshot>, Status> {
    let first = snapshots.first().ok_or_else(|| Status::not_found("no such group snapshot"))?;
    let (group_snapshot_id, creation_time) = (first.group_snapshot_id.clone(), first.creation_time);
    Ok(Some(VolumeGroupSnapshot { group_snapshot_id, snapshots, creation_time, ready_to_use: true }))
}

#[tonic::async_trait]
impl GroupController for Driver {
    async fn group_controller_get_capabilities(
        &self,
        _: Request<GroupControllerGetCapabilitiesRequest>,
    ) -> Reply<GroupControllerGetCapabilitiesResponse> {
        Ok(GroupControllerGetCapabilitiesResponse::for_group_snapshots().into())
    }

    async fn create_volume_group_snapshot(
        &self,
        request: Request<CreateVolumeGroupSnapshotRequest>,
    ) -> Reply<CreateVolumeGroupSnapshotResponse> {
        let CreateVolumeGroupSnapshotRequest { name, source_volume_ids: sources, .. } = request.get_ref();
        let group = id_for(&format!("group\0{}", required("a name", name)?));
        required("a source volume", sources.first().map_or("", String::as_str))?;
        let (earlier, count) = (self.members(&group)?, sources.iter().collect::<BTreeSet<_>>().len());
        if earlier.iter().any(|member| !sources.contains(&member.source_volume_id))
            || self.intended_members(&earlier)?.is_some_and(|intended| intended != count)
        {
            return Err(Status::already_exists("a group of other volumes has this name"));
        }
        // A refusal must leave nothing behind, so all sources are checked before the first copy.
        for source in sources.iter().filter(|source| earlier.iter().all(|member| member.source_volume_id != **source)) {
            self.store.get(source)?;
        }
        sources.iter().try_for_each(|source| self.take_snapshot(source, source, &group, count).map(drop))?;
        Ok(CreateVolumeGroupSnapshotResponse { group_snapshot: group_of(self.members(&group)?)? }.into())
    }

    async fn get_volume_group_snapshot(
        &self,
        request: Request<GetVolumeGroupSnapshotRequest>,
    ) -> Reply<GetVolumeGroupSnapshotResponse> {
        let members = self.named_members(&request.get_ref().group_snapshot_id, &request.get_ref().snapshot_ids)?;
        Ok(GetVolumeGroupSnapshotResponse { group_snapshot: group_of(members)? }.into())
    }

    async fn delete_volume_group_snapshot(
        &self,
        request: Request<DeleteVolumeGroupSnapshotRequest>,
    ) -> Reply<DeleteVolumeGroupSnapshotResponse> {
        for member in self.named_members(&request.get_ref().group_snapshot_id, &request.get_ref().snapshot_ids)? {
            self.store.delete(&member.snapshot_id)?;
        }
        Ok(DeleteVolumeGroupSnapshotResponse {}.into())
    }
}
