//! Sends spans to an OpenTelemetry collector, as the standard `OTEL_*` variables say.

use std::env;

use anyhow::{Context, Result};
use opentelemetry::{KeyValue, global};
use opentelemetry_otlp::{OTEL_EXPORTER_OTLP_ENDPOINT, OTEL_EXPORTER_OTLP_TRACES_ENDPOINT};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::resource::EnvResourceDetector;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};

use crate::flags::variable;

/// Runs `program`, and sends its last spans when it ends.
pub(crate) fn export_during(program: impl FnOnce() -> Result<()>) -> Result<()> {
    if !is_wanted() {
        return program();
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build();
    // The library's errors can quote the collector's address, which may hold a password.
    let exporter = exporter.ok().context("cannot export traces: check the OTEL_EXPORTER_OTLP_* variables")?;
    let provider =
        SdkTracerProvider::builder().with_resource(resource()?).with_batch_exporter(Logged(exporter)).build();
    global::set_tracer_provider(provider.clone());
    global::set_text_map_propagator(TraceContextPropagator::new());
    let result = program();
    // A failure is in the log already, and must not change the exit code.
    let _ = provider.shutdown();
    result
}

fn is_wanted() -> bool {
    let is = |name, value: &str| variable(name).is_some_and(|found| found.eq_ignore_ascii_case(value));
    let endpoint = variable(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT).or_else(|| variable(OTEL_EXPORTER_OTLP_ENDPOINT));
    endpoint.is_some() && !is("OTEL_SDK_DISABLED", "true") && !is("OTEL_TRACES_EXPORTER", "none")
}

/// Later sources win.
fn resource() -> Result<Resource> {
    Ok(Resource::builder()
        .with_service_name(env::current_exe()?.file_name().unwrap_or_default().to_string_lossy().into_owned())
        .with_attribute(KeyValue::new("service.version", crate::VERSION))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name)))
        .build())
}

/// The library's own logs are compiled out, so it would lose spans in silence.
#[derive(Debug)]
struct Logged(opentelemetry_otlp::SpanExporter);

impl SpanExporter for Logged {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let spans = batch.len();
        self.0.export(batch).await.inspect_err(|_| log::warn!(spans; "The collector did not take a batch of spans"))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}
