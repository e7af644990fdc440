//! OpenTelemetry instruments. `/metrics` serves them, and they are exported over OTLP if `OTEL_*` variables say so.

pub(crate) mod alerts;
mod anonymous;
pub(crate) mod messages;
pub(crate) mod metrics;
pub(crate) mod request_log;
pub(crate) mod traces;

use std::{env, error::Error, time::Duration};

use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry::{KeyValue, trace::TracerProvider};
use opentelemetry_otlp::{MetricExporter, SpanExporter};
use opentelemetry_sdk::{Resource, metrics::SdkMeterProvider, trace::SdkTracerProvider};
use prometheus::{Registry, TextEncoder};
use tokio::{task::spawn_blocking, time::timeout};
use waypost_auth::MetricsAccess;

use crate::telemetry::{metrics::Metrics, traces::Traces};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Telemetry {
    pub(crate) metrics: Metrics,
    pub(crate) traces: Traces,
    /// Whether spans hold prompts and answers.
    pub(crate) captures_content: bool,
    pub(crate) meter: Meter,
    registry: Registry,
    meters: SdkMeterProvider,
    tracers: Option<SdkTracerProvider>,
}

impl Telemetry {
    pub(crate) fn new(instance: &str) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let mut resource =
            Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let is_set = |name: &str| variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|set| set.contains(name));
        if variable("OTEL_SERVICE_NAME").is_none() && !is_set("service.name=") {
            resource = resource.with_service_name("waypost");
        }
        if !is_set("service.instance.id=") {
            resource = resource.with_attribute(KeyValue::new("service.instance.id", instance.to_owned()));
        }
        let (resource, registry) = (resource.build(), Registry::new());

        let page = opentelemetry_prometheus::exporter().with_registry(registry.clone()).without_target_info();
        let mut meters = SdkMeterProvider::builder()
            .with_resource(resource.clone())
            .with_reader(page.scope_info_enabled(false).build()?);
        if is_exported("METRICS")? {
            meters = meters.with_periodic_exporter(MetricExporter::builder().with_http().build()?);
        }
        let spans = is_exported("TRACES")?.then(|| SpanExporter::builder().with_http().build()).transpose()?;
        let tracers =
            spans.map(|spans| SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(spans).build());
        let meters = meters.build();
        let (meter, tracer) = (meters.meter("waypost"), tracers.as_ref().map(|tracers| tracers.tracer("waypost")));
        let captures_content = variable("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
            .is_some_and(|mode| ["true", "span_only", "span_and_event"].contains(&&*mode));
        Ok(Self {
            metrics: Metrics::new(&meter),
            traces: Traces(tracer),
            captures_content,
            meter,
            registry,
            meters,
            tracers,
        })
    }

    pub(crate) fn render(&self, access: MetricsAccess) -> prometheus::Result<String> {
        let mut families = self.registry.gather();
        if access != MetricsAccess::Full {
            families = families.into_iter().filter_map(anonymous::without_keys).collect();
        }
        TextEncoder::new().encode_to_string(&families)
    }

    /// Exports what is pending. It has a timeout, so a collector that hangs delays shutdown by only a few seconds.
    pub(crate) async fn flush(&self) {
        let (meters, tracers) = (self.meters.clone(), self.tracers.clone());
        let metrics = spawn_blocking(move || meters.shutdown());
        let traces = spawn_blocking(move || tracers.map(|tracers| tracers.shutdown()));
        if timeout(FLUSH_TIMEOUT, async { tokio::join!(metrics, traces) }).await.is_err() {
            tracing::warn!("the last telemetry could not be sent");
        }
    }
}

/// Reads the process's environment and not the config's `.env`, because the OpenTelemetry SDK does the same.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_ascii_lowercase()).filter(|value| !value.is_empty())
}

/// A signal is exported only if its endpoint is set, or its exporter is set to `otlp`.
fn is_exported(signal: &str) -> Result<bool, String> {
    let setting = |name| {
        variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}")).or(variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let exporters = variable(&format!("OTEL_{signal}_EXPORTER"));
    let is_wanted = exporters.map_or(setting("ENDPOINT").is_some(), |exporters| exporters.contains("otlp"))
        && variable("OTEL_SDK_DISABLED").as_deref() != Some("true");
    if is_wanted && setting("COMPRESSION").is_some_and(|compression| !["gzip", "none"].contains(&&*compression)) {
        return Err("OTLP can be compressed only with gzip. Set OTEL_EXPORTER_OTLP_COMPRESSION to gzip or none".into());
    }
    match setting("PROTOCOL").filter(|protocol| is_wanted && protocol != "http/protobuf") {
        Some(_) => {
            Err("OTLP is sent only as http/protobuf. Set OTEL_EXPORTER_OTLP_PROTOCOL to that, and use port 4318".into())
        }
        None => Ok(is_wanted),
    }
}
