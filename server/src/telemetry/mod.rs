//! Logs, traces, and the recorder behind the `metrics` facade.

mod logs;
mod stderr;
mod traces;

use std::time::Duration;

use metrics_exporter_prometheus::{Matcher, PrometheusBuilder, PrometheusHandle};

pub use self::traces::Traces;
use crate::config::Config;

/// From a cached read to a wait of an hour.
const SECONDS: &[f64] =
    &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 900.0, 3600.0];
/// Histograms keep every sample until they are folded, which must not depend on anyone scraping.
const FOLD_EVERY: Duration = Duration::from_secs(10);

/// The `# HELP` line of each metric.
const HELP: [(&str, &str); 15] = [
    ("subagentd_build_info", "Always 1. Its label is the node's version."),
    ("subagentd_commit_seconds", "One batch's trip to Postgres."),
    ("subagentd_cost_microusd_total", "The cost of model calls, in millionths of a dollar."),
    ("subagentd_database_outages_total", "Times that the node lost Postgres."),
    ("subagentd_invocations_total", "Spawns and resumes."),
    ("subagentd_log_lines_dropped_total", "Lines that standard error had no room for."),
    ("subagentd_model_calls_total", "Model calls, by whether their reply was kept."),
    ("subagentd_recoveries_total", "Runs taken over after a lost lease."),
    ("subagentd_request_duration_seconds", "The time until an answer starts, waits included."),
    ("subagentd_requests_total", "HTTP requests and JSON-RPC calls."),
    ("subagentd_runs_ended_total", "Invocations that ended."),
    ("subagentd_runs_running", "Runs that this node drives."),
    ("subagentd_tokens_total", "The tokens of model calls."),
    ("subagentd_tool_calls_total", "Tool calls that ended."),
    ("subagentd_writes_total", "Writes committed to Postgres."),
];

#[derive(Clone)]
pub struct Telemetry(PrometheusHandle);

impl Telemetry {
    /// Every metric, in Prometheus's text format.
    pub fn render(&self) -> String {
        self.0.render()
    }
}

/// Sets up the process's logs and metrics. Call it once, inside the runtime.
pub fn init(config: &Config) -> Telemetry {
    logs::init(config.log_format);
    Telemetry(init_metrics())
}

fn init_metrics() -> PrometheusHandle {
    let handle = PrometheusBuilder::new()
        .set_buckets_for_metric(Matcher::Suffix("_seconds".into()), SECONDS)
        .and_then(PrometheusBuilder::install_recorder)
        .expect("there are buckets, and this is the only recorder");
    for (name, help) in HELP {
        // The exporter keeps descriptions by name, whatever the metric's type.
        metrics::describe_gauge!(name, help);
    }
    metrics::gauge!("subagentd_build_info", "version" => env!("CARGO_PKG_VERSION")).set(1);
    let folded = handle.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(FOLD_EVERY).await;
            folded.run_upkeep();
        }
    });
    handle
}
