//! The process's Prometheus registry.

use prometheus::core::Collector;
use prometheus::{Gauge, TextEncoder};

/// Adds a metric to the page. For use in a `static`, which registers it once.
#[expect(clippy::expect_used, reason = "definitions are constant, so any test that uses one checks it")]
pub fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("a valid metric");
    prometheus::register(Box::new(metric.clone())).expect("a metric with a name of its own");
    metric
}

pub(crate) fn mark_start() {
    let start = register(Gauge::new("process_start_time_seconds", "When the process started, in Unix time."));
    start.set(jiff::Timestamp::now().as_duration().as_secs_f64());
}

pub(crate) fn page() -> prometheus::Result<String> {
    TextEncoder::new().encode_to_string(&prometheus::gather())
}
