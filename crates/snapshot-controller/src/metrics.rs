//! How long it takes to take and to delete snapshots.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use cluster::Id;
use prometheus::{HistogramOpts, HistogramVec, IntGauge};
use sidecar::metrics::register;
use snapshots::{Both, Flavour, Snapshot};
use tokio::time::Instant;

/// Up to the creation time, up to readiness, and deletion.
const OPERATIONS: [Both; 3] = [
    Both("CreateSnapshot", "CreateGroupSnapshot"),
    Both("CreateSnapshotAndReady", "CreateGroupSnapshotAndReady"),
    Both("DeleteSnapshot", "DeleteGroupSnapshot"),
];
const DELETE: usize = 2;

static SECONDS: LazyLock<HistogramVec> = LazyLock::new(|| {
    let opts = HistogramOpts::new("snapshot_controller_operation_total_seconds", "Time taken by snapshot operations.");
    let buckets = vec![0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0];
    register(HistogramVec::new(
        opts.buckets(buckets),
        &["driver_name", "operation_name", "snapshot_type", "operation_status"],
    ))
});
static IN_FLIGHT: LazyLock<IntGauge> = LazyLock::new(|| {
    register(IntGauge::new("snapshot_controller_operations_in_flight", "Snapshot operations that have not ended."))
});

pub(crate) struct Timers {
    names: [&'static str; 3],
    open: RefCell<BTreeMap<Id, Open>>,
}

#[derive(Default)]
struct Open {
    timers: [Option<Timer>; 3],
    driver: Option<Box<str>>,
    is_imported: bool,
}

/// Counts as in flight for as long as it exists.
struct Timer(Instant);

impl Timer {
    fn start() -> Self {
        IN_FLIGHT.inc();
        Self(Instant::now())
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        IN_FLIGHT.dec();
    }
}

impl Timers {
    pub fn new<F: Flavour>() -> Self {
        LazyLock::force(&IN_FLIGHT);
        Self { names: OPERATIONS.map(F::pick), open: RefCell::default() }
    }

    pub fn observe(&self, id: &Id, snapshot: &Snapshot, driver: impl FnOnce() -> Option<Box<str>>) {
        let mut open = self.open.borrow_mut().remove(id).unwrap_or_default();
        let pending = [!snapshot.taken && !snapshot.ready, !snapshot.ready, snapshot.deleting];
        (open.driver, open.is_imported) = (open.driver.take().or_else(driver), snapshot.is_imported());
        for (operation, is_pending) in pending.into_iter().enumerate() {
            if !is_pending {
                self.finish(&mut open, operation, "success");
            } else if operation == DELETE || !snapshot.deleting {
                open.timers[operation].get_or_insert_with(Timer::start);
            }
        }
        if open.timers.iter().any(Option::is_some) {
            self.open.borrow_mut().insert(id.clone(), open);
        }
    }

    /// The snapshot is gone.
    pub fn end(&self, id: &Id) {
        let Some(mut open) = self.open.borrow_mut().remove(id) else { return };
        for operation in 0..OPERATIONS.len() {
            self.finish(&mut open, operation, if operation == DELETE { "success" } else { "cancel" });
        }
    }

    fn finish(&self, open: &mut Open, operation: usize, status: &str) {
        if let Some(timer) = open.timers[operation].take() {
            let kind = if open.is_imported { "pre-provisioned" } else { "dynamic" };
            let labels = [open.driver.as_deref().unwrap_or("unknown"), self.names[operation], kind, status];
            SECONDS.with_label_values(&labels).observe(timer.0.elapsed().as_secs_f64());
        }
    }
}
