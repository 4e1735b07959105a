//! What the driver says that it holds.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use csi::v1::{ListSnapshotsRequest, ListVolumesRequest, Snapshot};
use csi::{Address, CallOptions, Capability, Connection, Driver, Fence, Monitor, Paged};

use crate::cli::Progress;

/// Keeps a reply well under gRPC's limit.
const PAGE_SIZE: i32 = 500;

pub struct Backend(Driver);

#[derive(Default)]
pub struct Holdings {
    /// Sizes by ID.
    pub volumes: BTreeMap<String, i64>,
    pub snapshots: BTreeMap<String, Snapshot>,
    pub notes: Vec<String>,
    pub failures: Vec<String>,
}

impl Holdings {
    pub fn also_in(mut self, other: &Self) -> Self {
        self.volumes.retain(|id, _| other.volumes.contains_key(id));
        self.snapshots.retain(|id, _| other.snapshots.contains_key(id));
        self.failures.extend(other.failures.iter().cloned());
        self.failures.sort();
        self.failures.dedup();
        self
    }
}

impl Backend {
    pub async fn connect(address: &Address, timeout: Duration) -> Result<Self> {
        let (_progress, calls) = (Progress::start("Connecting to the driver"), CallOptions::new(timeout));
        // A monitor would wait for a driver that is absent or not ready.
        Connection::open(address).await?.probe(&calls).await.context("the driver is not ready")?;
        let monitor = Monitor::start(address.clone(), calls.clone());
        let info = tokio::time::timeout(timeout, monitor.ready()).await;
        let info = info.context("the driver does not tell its name and capabilities")?;
        Ok(Self(Driver::new(&monitor, info, Fence::always_open(), calls)))
    }

    pub fn name(&self) -> &str {
        self.0.name()
    }

    pub async fn list(&self) -> Holdings {
        let (mut held, can) = (Holdings::default(), |capability| self.0.info().can(capability));
        if can(Capability::ListVolumes) {
            let request = ListVolumesRequest { max_entries: PAGE_SIZE, ..Default::default() };
            let keep = |entry: <ListVolumesRequest as Paged>::Entry| {
                held.volumes.extend(entry.volume.map(|volume| (volume.volume_id, volume.capacity_bytes)));
            };
            held.failures.extend(self.page_through("volumes", request, keep).await.err());
        } else {
            held.failures.push("The driver cannot list its volumes".into());
        }
        if can(Capability::ListSnapshots) {
            let request = ListSnapshotsRequest { max_entries: PAGE_SIZE, ..Default::default() };
            let keep = |entry: <ListSnapshotsRequest as Paged>::Entry| {
                held.snapshots.extend(entry.snapshot.map(|snapshot| (snapshot.snapshot_id.clone(), snapshot)));
            };
            held.failures.extend(self.page_through("snapshots", request, keep).await.err());
        } else if can(Capability::CreateDeleteSnapshot) {
            held.notes.push("The driver cannot list its snapshots".into());
        }
        held
    }

    async fn page_through<R: Paged>(
        &self,
        what: &str,
        request: R,
        mut keep: impl FnMut(R::Entry),
    ) -> Result<(), String> {
        let (progress, mut seen) = (Progress::start(format_args!("Listing the driver's {what}")), 0_usize);
        let each = |entry| {
            seen += 1;
            progress.show(format_args!("Listing the driver's {what}: {seen}"));
            keep(entry);
        };
        self.0.list(request, each).await.map_err(|failure| format!("The driver failed to list its {what}: {failure}"))
    }
}
