//! What is asked of the API server, and how long it has to wait.

use std::sync::LazyLock;

use prometheus::{Counter, IntCounterVec, Opts};
use sidecar::metrics::register;

static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let opts = Opts::new("outrigger_api_requests_total", "Requests to the API server.");
    register(IntCounterVec::new(opts, &["verb", "code"]))
});

pub(super) static THROTTLED: LazyLock<Counter> = LazyLock::new(|| {
    let help = "Time that API requests waited for the rate limit or for a free slot.";
    register(Counter::new("outrigger_api_throttled_seconds_total", help))
});

pub(super) fn count<T>(method: &http::Method, reply: &kube::Result<T>) {
    let code = match reply {
        Ok(_) => "2xx".into(),
        Err(kube::Error::Api(status)) => status.code.to_string(),
        Err(_) => "none".into(),
    };
    REQUESTS.with_label_values(&[method.as_str(), &code]).inc();
}
