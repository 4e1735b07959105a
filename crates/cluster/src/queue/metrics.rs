//! The series of each queue.

use std::sync::LazyLock;

use prometheus::{Gauge, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts};
use sidecar::metrics::register;

const LABELS: &[&str] = &["name"];

static FAMILIES: LazyLock<([GaugeVec; 4], [IntCounterVec; 2], [HistogramVec; 2])> = LazyLock::new(|| {
    let gauge = |name, help| register(GaugeVec::new(Opts::new(name, help), LABELS));
    let counter = |name, help| register(IntCounterVec::new(Opts::new(name, help), LABELS));
    let buckets = [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1.0, 10.0];
    let histogram =
        |name, help| register(HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.into()), LABELS));
    (
        [
            gauge("workqueue_depth", "Items waiting for a worker."),
            gauge("workqueue_unfinished_work_seconds", "Time spent so far on all items in progress."),
            gauge("workqueue_longest_running_processor_seconds", "Time spent so far on the oldest item in progress."),
            gauge("outrigger_queue_oldest_item_age_seconds", "Time since the oldest unfinished item became due."),
        ],
        [counter("workqueue_adds_total", "Items queued."), counter("workqueue_retries_total", "Items that failed.")],
        [
            histogram("workqueue_queue_duration_seconds", "Time that an item waited for a worker."),
            histogram("workqueue_work_duration_seconds", "Time that an item took."),
        ],
    )
});

pub(super) struct Metrics {
    pub depth: Gauge,
    pub unfinished: Gauge,
    pub longest: Gauge,
    pub oldest: Gauge,
    pub adds: IntCounter,
    pub retries: IntCounter,
    pub waited: Histogram,
    pub worked: Histogram,
}

impl Metrics {
    pub fn new(queue: &str) -> Self {
        let (gauges, counters, histograms) = &*FAMILIES;
        let [depth, unfinished, longest, oldest] = gauges.each_ref().map(|family| family.with_label_values(&[queue]));
        let [adds, retries] = counters.each_ref().map(|family| family.with_label_values(&[queue]));
        let [waited, worked] = histograms.each_ref().map(|family| family.with_label_values(&[queue]));
        Self { depth, unfinished, longest, oldest, adds, retries, waited, worked }
    }
}

impl Drop for Metrics {
    /// A process that no longer leads has no work.
    fn drop(&mut self) {
        for gauge in [&self.depth, &self.unfinished, &self.longest, &self.oldest] {
            gauge.set(0.0);
        }
    }
}
