//! How each step changes what clients see of a run.

use std::path::Path;

use api::text::{one_line, preview};
use api::{Health, Hosts, Limits, Object, PendingKind, Phase, PlanItem, RunStatus, Usage, Worktree};
use chrono::{DateTime, Utc};

use super::{Gate, Sender, Setup, Step};

const RESULT_PREVIEW_CHARS: usize = 500;
const ACTIVITY_CHARS: usize = 100;
const THINKING: &str = "thinking";

/// The status of a run that is yet to be invoked.
pub(super) fn initial(setup: &Setup) -> RunStatus {
    let usage = Usage { cost_usd: (!setup.unpriced).then_some(0.0), ..Usage::default() };
    RunStatus {
        phase: Phase::Queued,
        outcome: None,
        error: None,
        health: Health::Ok,
        activity: None,
        pending_calls: Vec::new(),
        plan: Vec::new(),
        background: false,
        invocation: 0,
        turns: 0,
        lifetime_turns: 0,
        rewound_turns: Vec::new(),
        tool_uses: 0,
        compactions: 0,
        context_percent: None,
        context: None,
        usage,
        tree_usage: usage,
        limits: Limits::default(),
        wrapped_up: false,
        node: None,
        worktree: setup.source.own_worktree().map(|plan| Worktree {
            path: plan.path.to_string_lossy().into_owned(),
            branch: Some(plan.branch.clone()),
            target: plan.target.clone(),
            base_sha: plan.base_sha.clone(),
            head_sha: None,
            has_changes: false,
            merged: false,
        }),
        gate: None,
        published: None,
        sandbox_mechanism: None,
        hosts: Hosts::default(),
        model_change: None,
        incidents: 0,
        warnings: setup.warnings.clone(),
        result_preview: None,
        consumed: false,
        evicted: false,
        started_at: None,
        ended_at: None,
    }
}

pub(super) fn advance(status: &mut RunStatus, step: &Step, at: DateTime<Utc>) {
    if let Some(usage) = step.usage() {
        status.usage += usage;
        status.tree_usage += usage;
    }
    if let Some(switch) = step.switch() {
        status.model_change = Some(Box::new(switch.change.clone()));
    }
    crate::gate::advance(&mut status.gate, step);
    match step {
        Step::Invoked(invocation) => {
            status.phase = Phase::Queued;
            status.invocation += 1;
            status.background = invocation.background;
            status.limits = invocation.limits;
            (status.turns, status.wrapped_up, status.consumed, status.evicted) = (0, false, false, false);
            (status.outcome, status.error, status.result_preview) = (None, None, None);
            (status.started_at, status.ended_at) = (None, None);
            if status.plan.iter().all(PlanItem::is_completed) {
                status.plan.clear();
            }
        }
        Step::Started { node } | Step::Recovered { node } | Step::Woke { node } => {
            (status.phase, status.health, status.node) = (Phase::Running, Health::Ok, Some(*node));
            status.activity = Some(THINKING.into());
            status.started_at.get_or_insert(at);
        }
        Step::Resolved(resolution) => {
            let RunStatus { usage, tree_usage, worktree, warnings, .. } = initial(&resolution.setup);
            (status.usage, status.tree_usage, status.worktree, status.warnings) =
                (usage, tree_usage, worktree, warnings);
            (status.limits, status.activity) = (resolution.invocation.limits, Some(THINKING.into()));
        }
        Step::Moved { worktrees } if let Some(Worktree { path, .. }) = &mut status.worktree => {
            *path = worktrees.join(Path::new(path).file_name().unwrap_or_default()).to_string_lossy().into_owned();
        }
        Step::Parked => (status.health, status.node, status.activity) = (Health::Ok, None, None),
        Step::Health(Health::Orphaned) => {
            (status.health, status.node, status.activity) = (Health::Orphaned, None, None)
        }
        Step::Health(health) => status.health = *health,
        Step::Waiting => {
            (status.phase, status.health, status.node) = (Phase::Waiting, Health::Ok, None);
            status.activity = Some(match status.pending_calls.first() {
                Some(call) if call.kind == PendingKind::Approval => {
                    format!("waiting for approval of {}", call.subject())
                }
                Some(call) if call.kind == PendingKind::Question => {
                    format!("waiting for an answer: {}", describe("", &call.args))
                }
                Some(call) => format!("waiting for the client's {}", call.tool),
                None => "waiting for its agents".into(),
            });
        }
        Step::Warned(warning) if !status.warnings.contains(warning) => status.warnings.push(warning.clone()),
        Step::Replied(_) => {
            status.turns += 1;
            status.lifetime_turns += 1;
        }
        Step::Wasted { error: Some(error), retry: Some(_), .. } => {
            status.activity = Some(one_line(&format!("retrying: {error}"), ACTIVITY_CHARS));
        }
        Step::AwaitsProvider(true) => status.activity = Some("waiting for the provider".into()),
        Step::AwaitsRoom(true) => status.activity = Some("waiting for memory (limits.max_runner_memory_mib)".into()),
        Step::AwaitsProvider(false) | Step::AwaitsRoom(false) => status.activity = Some(THINKING.into()),
        Step::ToolStarted(call) => {
            status.tool_uses += 1;
            status.activity = Some(describe(&call.tool, &call.args));
        }
        Step::ToolFinished(_) | Step::ToolAbandoned(_) => status.activity = Some(THINKING.into()),
        Step::Asked { call, .. } => status.pending_calls.push(*call.clone()),
        Step::Answered { call_id, .. } => status.pending_calls.retain(|call| call.call_id != *call_id),
        Step::HooksStarted { .. } => status.activity = Some("running its hooks".into()),
        Step::HooksEnded { .. } | Step::Told { source: Sender::Gate, .. } => status.activity = Some(THINKING.into()),
        Step::Gate(Gate::Started) => status.activity = Some("running its gate".into()),
        Step::Pushing(_) if status.phase == Phase::Running => status.activity = Some("publishing".into()),
        Step::Published(publication) => status.published = Some(publication.clone()),
        Step::Planned(plan) => status.plan.clone_from(plan),
        Step::Sandboxed(mechanism) => status.sandbox_mechanism = Some(*mechanism),
        Step::Hosts(hosts) => status.hosts.clone_from(hosts),
        Step::Compacted(_) => status.compactions += 1,
        Step::Worktree(worktree) => status.worktree = Some(*worktree.clone()),
        Step::Checkpointed(checkpoint) if let Some(worktree) = &mut status.worktree => {
            worktree.has_changes |= checkpoint.has_changes;
        }
        Step::Rewound(rewinding) => (status.rewound_turns, status.plan) = (rewinding.rewound_turns.clone(), Vec::new()),
        Step::Evicted => status.evicted = true,
        Step::Ended(end) => {
            (status.phase, status.outcome, status.error) = (Phase::Terminal, Some(end.outcome), end.error.clone());
            (status.health, status.node, status.activity) = (Health::Ok, None, None);
            status.wrapped_up = end.wrapped_up;
            status.result_preview = end.result.as_deref().map(|result| preview(result, RESULT_PREVIEW_CHARS));
            status.ended_at = Some(at);
        }
        _ => {}
    }
}

/// A call in a few words.
pub(super) fn describe(tool: &str, args: &Object) -> String {
    let subject = ["command", "pattern", "path", "url", "question", "description"]
        .iter()
        .find_map(|name| args.get(*name)?.as_str());
    let subject = api::text::head(subject.unwrap_or_default(), 4 * ACTIVITY_CHARS);
    one_line(&format!("{tool} {subject}"), ACTIVITY_CHARS)
}
