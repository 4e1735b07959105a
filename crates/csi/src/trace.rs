//! A span for each call. It holds no part of a message, and no error text.

use opentelemetry::context::FutureExt;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};
use opentelemetry_http::HeaderInjector;
use tonic::Code;
use tower::ServiceExt;

use crate::code_name;
use crate::layers::{Call, Reply, Stack};

pub(crate) async fn in_span(call: Call, inner: Stack) -> Reply {
    let tracer = global::tracer("outrigger");
    let driver = call.options.driver_name.clone().map(|name| KeyValue::new("csi.driver", name));
    let span = tracer.span_builder(call.path.trim_start_matches('/')).with_kind(SpanKind::Client);
    let span = span.with_attributes(driver.into_iter().chain([KeyValue::new("rpc.system", "grpc")]));
    let context = Context::current_with_span(span.start(&tracer));
    let reply = inner.oneshot(call).with_context(context.clone()).await;
    let code = reply.as_ref().map_or_else(|failure| failure.code, |_| Code::Ok);
    context.span().set_attribute(KeyValue::new("rpc.grpc.status_code", code as i64));
    if reply.is_err() {
        context.span().set_status(Status::error(code_name(code)));
    }
    reply
}

/// Adds `traceparent`, so that the driver's own spans join the trace.
pub(crate) fn with_context<B>(mut request: http::Request<B>) -> http::Request<B> {
    global::get_text_map_propagator(|propagator| propagator.inject(&mut HeaderInjector(request.headers_mut())));
    request
}
