//! Where spans go, and which ones, by the standard `OTEL_*` variables.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use opentelemetry::trace::{SpanKind, TraceContextExt};
use opentelemetry::{Key, KeyValue};
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{Config, SamplingDecision, ShouldSample, SpanData, SpanExporter};
use reqwest::Url;

use super::lineage::Lineage;
use crate::home::variable;

const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
/// How the exporter words the refusals that are about the spans themselves, and so would come at every attempt.
const REFUSALS: [&str; 2] = ["status code: 400", "status code: 413"];

pub struct Collector {
    exporter: opentelemetry_otlp::SpanExporter,
    sampler: Box<dyn ShouldSample>,
    pub interval: Duration,
    /// Prompts, answers, and the arguments and results of tools.
    pub takes_content: bool,
}

pub enum Sent {
    Accepted,
    Refused(String),
    /// Another attempt may succeed.
    Failed(String),
}

impl Collector {
    /// `None` unless they name an endpoint or the exporter.
    pub fn from_variables() -> Result<Option<Self>> {
        let endpoint = of_exporter("ENDPOINT");
        let is_chosen = word("OTEL_TRACES_EXPORTER").map(|names| names.split(',').any(|name| name.trim() == "otlp"));
        if !is_chosen.unwrap_or(endpoint.is_some()) || word("OTEL_SDK_DISABLED").is_some_and(|it| it == "true") {
            return Ok(None);
        }
        let protocol = match of_exporter("PROTOCOL").as_deref() {
            Some("http/protobuf") | None => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(_) => bail!("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json, usually on port 4318"),
        };
        let url = Url::parse(endpoint.as_deref().unwrap_or(DEFAULT_ENDPOINT)).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url =
            url.with_context(|| format!("OTEL_EXPORTER_OTLP_ENDPOINT must be a URL such as {DEFAULT_ENDPOINT}"))?;
        let http = models::http_client_for(&url).timeout(milliseconds(of_exporter("TIMEOUT"), 10_000)).build()?;
        let mut exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_protocol(protocol)
            .with_http_client(http)
            .build()?;
        exporter.set_resource(&resource());
        tracing::info!(collector = url.origin().ascii_serialization(), "exporting traces");
        let content = word("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT");
        Ok(Some(Self {
            exporter,
            sampler: Config::default().sampler,
            interval: milliseconds(variable("OTEL_BSP_SCHEDULE_DELAY"), 1000),
            takes_content: matches!(content.as_deref(), Some("true" | "span_only" | "span_and_event")),
        }))
    }

    /// It is the same for all the invocations of a trace, on any node.
    pub fn samples(&self, lineage: &Lineage) -> bool {
        let caller = lineage.caller.clone().map(|span| opentelemetry::Context::new().with_remote_span_context(span));
        let sampled = self.sampler.should_sample(caller.as_ref(), lineage.trace, "", &SpanKind::Internal, &[], &[]);
        sampled.decision == SamplingDecision::RecordAndSample
    }

    pub async fn send(&self, spans: Vec<SpanData>) -> Sent {
        match self.exporter.export(spans).await.map_err(|error| error.to_string()) {
            Ok(()) => Sent::Accepted,
            Err(error) if REFUSALS.iter().any(|refusal| error.ends_with(refusal)) => Sent::Refused(error),
            Err(error) => Sent::Failed(error),
        }
    }
}

fn resource() -> Resource {
    let name = Resource::builder().build().get(&Key::from_static_str("service.name")).map(|name| name.to_string());
    Resource::builder()
        .with_service_name(name.filter(|name| !name.starts_with("unknown_service")).unwrap_or("subagentd".into()))
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .build()
}

/// The variable for traces outranks that for all signals.
fn of_exporter(setting: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{setting}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{setting}")))
}

fn word(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_ascii_lowercase())
}

/// The standard has a value that is not valid ignored.
fn milliseconds(text: Option<String>, default: u32) -> Duration {
    let given = text.and_then(|text| text.parse::<u32>().ok()).filter(|number| *number > 0);
    Duration::from_millis(given.unwrap_or(default).into())
}
