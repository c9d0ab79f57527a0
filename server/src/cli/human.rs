//! Numbers, times and runs, worded for people.

use std::fmt::Display;

use api::{Health, Object, Outcome, Phase, PlanItem, Run, RunKind, Usage};
use chrono::{DateTime, TimeDelta, Utc};
use console::Style;

const SHORT_ID_CHARS: usize = 8;

/// The end of an id. Its start is the time, which the ids of one minute share.
pub fn short_id(id: impl Display) -> String {
    api::text::tail(&id.to_string(), SHORT_ID_CHARS).into()
}

/// The shortest thing to type for a run, from any scope's default.
pub fn name(run: &Run) -> String {
    handle(run).filter(|_| run.head.scope == api::DEFAULT_SCOPE).map_or_else(|| short_id(run.head.id), Into::into)
}

pub fn handle(run: &Run) -> Option<&str> {
    run.head.alias.as_deref().or(run.head.handle.as_deref())
}

/// One word for how a run stands. What needs a person is yellow or red.
pub fn state(run: &Run) -> (Style, &'static str) {
    let status = &run.status;
    match (status.outcome, status.health) {
        (None, _) if status.awaits_approval() => (Style::new().yellow().bold(), "approval"),
        (None, _) if status.awaits_user() => (Style::new().yellow().bold(), "question"),
        (None, Health::Quiet) => (Style::new().yellow(), "quiet"),
        (None, health @ (Health::Stale | Health::Orphaned | Health::Unreadable)) => {
            (Style::new().red(), health.as_str())
        }
        (None, _) if run.head.kind != RunKind::Agent && status.phase == Phase::Waiting => {
            progress(Phase::Running, None)
        }
        (outcome, _) => progress(status.phase, outcome),
    }
}

pub fn progress(phase: Phase, outcome: Option<Outcome>) -> (Style, &'static str) {
    match outcome {
        None if phase == Phase::Queued => (Style::new().dim(), phase.as_str()),
        None => (Style::new().cyan(), phase.as_str()),
        Some(outcome @ Outcome::Completed) => (Style::new().green(), outcome.as_str()),
        Some(outcome @ Outcome::Cancelled) => (Style::new().dim(), outcome.as_str()),
        Some(outcome) => (Style::new().red(), outcome.as_str()),
    }
}

/// The arguments that say what a call is about.
pub fn subject(args: &Object) -> String {
    let names = ["command", "pattern", "path", "url", "question", "subagent_type", "prompt"];
    let telling: Vec<_> = names.iter().filter_map(|name| args.get(*name)?.as_str()).collect();
    if telling.is_empty() && !args.is_empty() { serde_json::json!(args).to_string() } else { telling.join(" ") }
}

/// How many steps of a plan are completed, such as `2/5`.
pub fn plan_progress(plan: &[PlanItem]) -> Option<String> {
    (!plan.is_empty()).then(|| format!("{}/{}", plan.iter().filter(|item| item.is_completed()).count(), plan.len()))
}

pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", amount(number), if number == 1 { "" } else { "s" })
}

/// `999`, `1.2k`, `34.5M`.
pub fn amount(number: u64) -> String {
    match number {
        0..1_000 => number.to_string(),
        1_000..999_950 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

/// Empty when the price is unknown.
pub fn dollars(cost: Option<f64>) -> String {
    match cost {
        None => String::new(),
        Some(cost) if cost > 0.0 && cost < 0.01 => format!("${cost:.4}"),
        Some(cost) => format!("${cost:.2}"),
    }
}

/// Such as `12.0k tokens, $0.04`.
pub fn spent(usage: &Usage) -> String {
    let cost = usage.cost_usd.map_or(String::new(), |cost| format!(", {}", dollars(Some(cost))));
    format!("{} tokens{cost}", amount(usage.total))
}

/// In its largest unit: `45s`, `3m`, `7h`, `12d`.
pub fn span(span: TimeDelta) -> String {
    match span.num_seconds().max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn ago(then: DateTime<Utc>) -> String {
    format!("{} ago", span(Utc::now() - then))
}

pub fn ahead(then: DateTime<Utc>) -> String {
    format!("in {}", span(then - Utc::now()))
}

/// Such as "fix at 3f2a9c1", and the pull request if there is one.
pub fn published(api::Publication { branch, commit, pull_request_url }: &api::Publication) -> String {
    let url = pull_request_url.as_ref().map(|url| format!(": {url}"));
    format!("{branch} at {}{}", api::text::head(commit, 12), url.unwrap_or_default())
}
