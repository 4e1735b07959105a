//! Upstream's series for creates and deletes.

use std::sync::LazyLock;

use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts};
use sidecar::metrics::register;
use tokio::time::Instant;

pub(crate) static PROVISION: LazyLock<Operation> =
    LazyLock::new(|| Operation::new("controller_persistentvolumeclaim_provision", &["class", "source"]));
pub(crate) static DELETE: LazyLock<Operation> =
    LazyLock::new(|| Operation::new("controller_persistentvolume_delete", &["class"]));

pub(crate) struct Operation {
    succeeded: IntCounterVec,
    failed: IntCounterVec,
    duration: HistogramVec,
}

impl Operation {
    fn new(prefix: &str, labels: &[&str]) -> Self {
        let counter = |name, help| register(IntCounterVec::new(Opts::new(format!("{prefix}_{name}"), help), labels));
        let duration =
            HistogramOpts::new(format!("{prefix}_duration_seconds"), "Time taken by attempts that succeeded.");
        Self {
            succeeded: counter("total", "Attempts that succeeded."),
            failed: counter("failed_total", "Attempts that failed."),
            duration: register(HistogramVec::new(duration, labels)),
        }
    }

    pub fn count(&self, labels: &[&str], began: Instant, succeeded: bool) {
        if succeeded {
            self.succeeded.with_label_values(labels).inc();
            self.duration.with_label_values(labels).observe(began.elapsed().as_secs_f64());
        } else {
            self.failed.with_label_values(labels).inc();
        }
    }
}
