//! Sends spans to an OTLP collector, if the standard variables name one.

use anyhow::Result;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// Sends what is left when it is dropped.
pub struct Telemetry(SdkTracerProvider);

/// To be called outside the runtime, as the exporter blocks.
pub fn start() -> Result<Option<Telemetry>> {
    let setting = |name| std::env::var(name).ok().filter(|it: &String| !it.is_empty());
    if setting("OTEL_EXPORTER_OTLP_ENDPOINT")
        .or(setting("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
        .is_none()
    {
        return Ok(None);
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build()?;
    let resource = Resource::builder()
        .with_service_name(setting("OTEL_SERVICE_NAME").unwrap_or("tackroom".into()))
        .build();
    let provider =
        SdkTracerProvider::builder().with_batch_exporter(exporter).with_resource(resource).build();
    let layer = tracing_opentelemetry::layer()
        .with_tracer(provider.tracer("tackroom"))
        .with_location(false)
        .with_threads(false);
    // Libraries' spans may hold URLs and bodies.
    tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("tackroom", LevelFilter::INFO))
        .try_init()?;
    Ok(Some(Telemetry(provider)))
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        _ = self.0.shutdown();
    }
}
