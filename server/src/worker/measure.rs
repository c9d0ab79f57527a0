//! Metrics and log lines, derived from the steps that this node has committed.

use api::Usage;
use journal::Step;
use journal::message::Reply;
use metrics::{counter, gauge};

use crate::store::Entry;

pub(super) fn running(runs: usize) {
    gauge!("subagentd_runs_running").set(runs as f64);
}

pub(super) fn entry(Entry { head, records, .. }: &Entry) {
    for record in records {
        match &record.step {
            Step::Invoked(_) => counter!("subagentd_invocations_total").increment(1),
            Step::Recovered { .. } => {
                counter!("subagentd_recoveries_total").increment(1);
                tracing::warn!(run_id = %head.id, "recovered");
            }
            // The gateway has counted the call behind a runner's reply.
            Step::Replied(reply) if head.runner.is_some() && !reply.usage.estimated => {}
            Step::Replied(Reply { usage: used, .. }) | Step::Metered { usage: used, .. } => {
                counter!("subagentd_model_calls_total", "result" => "replied").increment(1);
                usage(used);
            }
            Step::Wasted { usage: wasted, .. } => {
                counter!("subagentd_model_calls_total", "result" => "wasted").increment(1);
                usage(wasted);
            }
            Step::ToolFinished(result) if !result.output.is_error => {
                counter!("subagentd_tool_calls_total", "result" => "ok").increment(1);
            }
            Step::ToolFinished(_) => counter!("subagentd_tool_calls_total", "result" => "error").increment(1),
            Step::ToolAbandoned(_) => counter!("subagentd_tool_calls_total", "result" => "abandoned").increment(1),
            Step::Ended(end) => {
                counter!("subagentd_runs_ended_total", "outcome" => end.outcome.as_str()).increment(1);
                let error = end.error.as_ref().map(|error| error.code.as_str());
                tracing::info!(run_id = %head.id, outcome = %end.outcome, error, "ended");
            }
            _ => {}
        }
    }
}

fn usage(usage: &Usage) {
    counter!("subagentd_tokens_total", "kind" => "input").increment(usage.input);
    counter!("subagentd_tokens_total", "kind" => "output").increment(usage.output);
    counter!("subagentd_tokens_total", "kind" => "cache_read").increment(usage.cache_read);
    counter!("subagentd_tokens_total", "kind" => "cache_write").increment(usage.cache_write);
    // A counter holds whole numbers.
    counter!("subagentd_cost_microusd_total").increment((usage.cost_usd.unwrap_or_default() * 1e6).round() as u64);
}
