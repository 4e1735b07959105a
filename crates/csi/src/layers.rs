//! What happens around every call: redaction and logging, no repeats of what is unimplemented, metrics, and the deadline.

use std::sync::LazyLock;

use bytes::Bytes;
use prometheus::{HistogramVec, register_histogram_vec};
use tokio::time::{Instant, timeout};
use tonic::Code;
use tower::util::BoxCloneSyncService;
use tower::{Layer, ServiceBuilder, ServiceExt, layer::layer_fn, service_fn};

use crate::outcome::code_name;
use crate::redact::Sensitive;
use crate::transport::{Sender, exchange};
use crate::unimplemented::Unimplemented;
use crate::{CallOptions, Failure};

/// A request in wire form, so that the stack is compiled once and not once per method.
pub(crate) struct Call {
    pub path: &'static str,
    pub body: Bytes,
    pub options: CallOptions,
    pub sensitive: Sensitive,
    /// Present only when messages are being logged.
    pub request_text: Option<String>,
    pub describe_reply: fn(Bytes) -> String,
}

pub(crate) type Reply = Result<Bytes, Failure>;
pub(crate) type Stack = BoxCloneSyncService<Call, Bytes, Failure>;

pub(crate) fn stack(sender: Sender) -> Stack {
    let (layers, unimplemented) = (ServiceBuilder::new(), Unimplemented::default());
    #[cfg(feature = "traces")]
    let layers = layers.layer(around(crate::trace::in_span));
    layers
        .layer(around(redact_and_log))
        .layer(around(move |call, inner| unimplemented.clone().ask_once(call, inner)))
        .layer(around(measure))
        .layer(around(enforce_deadline))
        .service(Stack::new(service_fn(move |call| exchange(sender.clone(), call))))
}

fn around<F>(wrap: impl Fn(Call, Stack) -> F + Clone + Send + Sync + 'static) -> impl Layer<Stack, Service = Stack>
where
    F: Future<Output = Reply> + Send + 'static,
{
    layer_fn(move |inner: Stack| {
        let wrap = wrap.clone();
        Stack::new(service_fn(move |call| wrap(call, inner.clone())))
    })
}

async fn redact_and_log(mut call: Call, inner: Stack) -> Reply {
    let sensitive = std::mem::take(&mut call.sensitive);
    let (method, describe_reply, limit) = (call.path, call.describe_reply, call.options.log_limit);
    if let Some(request) = &call.request_text {
        log::trace!(method, request:% = sensitive.scrub(request); "CSI call");
    }
    let reply = inner.oneshot(call).await;
    let reply = reply.map_err(|failure| Failure { message: sensitive.scrub(&failure.message), ..failure });
    if log::log_enabled!(log::Level::Trace) {
        let mut text = match &reply {
            Ok(message) => sensitive.scrub(&describe_reply(message.clone())),
            Err(failure) => failure.to_string(),
        };
        text.truncate(text.floor_char_boundary(limit.unwrap_or(usize::MAX)));
        log::trace!(method, response:% = text; "CSI reply");
    }
    reply
}

#[expect(clippy::expect_used, reason = "the definition is constant")]
static OPERATIONS: LazyLock<HistogramVec> = LazyLock::new(|| {
    register_histogram_vec!(
        "csi_sidecar_operations_seconds",
        "Time taken by calls to the CSI driver.",
        &["driver_name", "method_name", "grpc_status_code", "migrated"],
        vec![0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 25.0, 50.0, 120.0, 300.0, 600.0]
    )
    .expect("a valid metric")
});

async fn measure(call: Call, inner: Stack) -> Reply {
    let (began, method, options) = (Instant::now(), call.path, call.options.clone());
    let reply = inner.oneshot(call).await;
    let code = code_name(reply.as_ref().map_or_else(|failure| failure.code, |_| Code::Ok));
    // To Prometheus an empty label is no label.
    let migrated = options.migrated.map_or("", |migrated| if migrated { "true" } else { "false" });
    let driver = options.driver_name.as_deref().unwrap_or("unknown-driver");
    OPERATIONS.with_label_values(&[driver, method, &code, migrated]).observe(began.elapsed().as_secs_f64());
    reply
}

async fn enforce_deadline(call: Call, inner: Stack) -> Reply {
    let reply = timeout(call.options.timeout, inner.oneshot(call)).await;
    reply.unwrap_or_else(|_| Err(Failure::local(Code::DeadlineExceeded, "context deadline exceeded")))
}
