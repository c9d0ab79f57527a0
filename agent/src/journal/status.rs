//! How each step changes what clients see of a run.

use api::text::{one_line, preview};
use api::{Call, Health, Phase, RunStatus, Usage};
use chrono::{DateTime, Utc};

use super::{Invocation, Setup, Step};

const RESULT_PREVIEW_CHARS: usize = 500;
const ACTIVITY_CHARS: usize = 100;
const THINKING: &str = "thinking";

/// The status of a run whose first step, `invocation`, is yet to be applied.
pub(super) fn initial(invocation: &Invocation, setup: &Setup) -> RunStatus {
    RunStatus {
        phase: Phase::Queued,
        outcome: None,
        error: None,
        health: Health::Ok,
        activity: None,
        background: invocation.background,
        invocation: 0,
        turns: 0,
        lifetime_turns: 0,
        tool_uses: 0,
        compactions: 0,
        context_percent: None,
        usage: Usage::default(),
        tree_usage: Usage::default(),
        limits: invocation.limits,
        wrapped_up: false,
        node: None,
        warnings: setup.warnings.clone(),
        result_preview: None,
        started_at: None,
        ended_at: None,
    }
}

pub(super) fn advance(status: &mut RunStatus, step: &Step, at: DateTime<Utc>) {
    if let Some(usage) = step.usage() {
        status.usage += usage;
        status.tree_usage += usage;
    }
    match step {
        Step::Invoked(invocation) => {
            status.phase = Phase::Queued;
            status.invocation += 1;
            status.background = invocation.background;
            status.limits = invocation.limits;
            (status.turns, status.wrapped_up) = (0, false);
            (status.outcome, status.error, status.result_preview) = (None, None, None);
            (status.started_at, status.ended_at) = (None, None);
        }
        Step::Started { node } | Step::Recovered { node } | Step::Woke { node } => {
            (status.phase, status.health, status.node) = (Phase::Running, Health::Ok, Some(*node));
            status.activity = Some(THINKING.into());
            status.started_at.get_or_insert(at);
        }
        Step::Parked | Step::Health(Health::Orphaned) => {
            status.health = if matches!(step, Step::Parked) { Health::Ok } else { Health::Orphaned };
            (status.node, status.activity) = (None, None);
        }
        Step::Health(health) => status.health = *health,
        Step::Steered { .. } | Step::Told { .. } | Step::Wasted { retry: None, .. } => {}
        Step::Replied(_) => {
            status.turns += 1;
            status.lifetime_turns += 1;
        }
        Step::Wasted { retry: Some(retry), .. } => {
            status.activity = Some(one_line(&format!("retrying: {}", retry.error), ACTIVITY_CHARS));
        }
        Step::ToolStarted(call) => {
            status.tool_uses += 1;
            status.activity = Some(activity_of(call));
        }
        Step::ToolFinished(_) | Step::ToolAbandoned(_) => status.activity = Some(THINKING.into()),
        Step::Ended(end) => {
            (status.phase, status.outcome, status.error) = (Phase::Terminal, Some(end.outcome), end.error.clone());
            (status.health, status.node, status.activity) = (Health::Ok, None, None);
            status.wrapped_up = end.wrapped_up;
            status.result_preview = end.result.as_deref().map(|result| preview(result, RESULT_PREVIEW_CHARS));
            status.ended_at = Some(at);
        }
    }
}

fn activity_of(call: &Call) -> String {
    let subject = ["command", "pattern", "path"].iter().find_map(|name| call.args.get(*name)?.as_str());
    let subject = api::text::head(subject.unwrap_or_default(), 4 * ACTIVITY_CHARS);
    one_line(&format!("{} {subject}", call.tool), ACTIVITY_CHARS)
}
