//! A trace for each pass. It names the object, and holds no error text.

use opentelemetry::context::FutureExt;
use opentelemetry::trace::{Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};

use super::Setback;
use crate::Id;

pub(super) async fn in_span(
    queue: &str,
    key: Id,
    pass: impl Future<Output = Result<(), Setback>>,
) -> Result<(), Setback> {
    let tracer = global::tracer("outrigger");
    let span = tracer.span_builder(queue.to_owned());
    let span = span.with_attributes([KeyValue::new("outrigger.object", key.to_string())]);
    let context = Context::current_with_span(span.start(&tracer));
    let result = pass.with_context(context.clone()).await;
    let outcome = match &result {
        Ok(()) => "done",
        Err(setback) if setback.error.is_none() => "waiting",
        Err(setback) if setback.is_stale() => "stale",
        Err(_) => {
            context.span().set_status(Status::error(""));
            "failed"
        }
    };
    context.span().set_attribute(KeyValue::new("outrigger.outcome", outcome));
    result
}
