//! What is said of a run above its page: who it is, what went wrong, what to do next, and what is not known.

use api::{Health, Incident, PendingCall, PendingKind, Phase, Run, RunHead, RunStatus};

use super::layout::{MIN_BUDGET, Note, clip};

/// Who hears of a run's end. MCP has no way to wake the model that reads.
#[derive(Clone, Copy, Default)]
pub enum Notified {
    #[default]
    Reader,
    OnlyUser,
}

impl Notified {
    pub(super) fn advice(self) -> Note {
        match self {
            Self::Reader => Note::vital("A notification will come: no need to poll."),
            Self::OnlyUser => Note::vital("A notification will come to the user only")
                .and(": no need to poll, but call get_subagent_result with wait: true."),
        }
    }
}

/// What a page knows of the run's incidents.
#[derive(Debug)]
pub(super) enum Incidents {
    Listed(Vec<Incident>),
    /// The first page listed them, and this many needed action.
    Earlier {
        alarms: u8,
    },
    Unreadable,
}

impl Incidents {
    /// How many need action.
    pub fn alarms(&self) -> u8 {
        match self {
            Self::Listed(all) => all.iter().filter(|it| it.action_required).count().try_into().unwrap_or(u8::MAX),
            Self::Earlier { alarms } => *alarms,
            Self::Unreadable => 0,
        }
    }

    fn notes(&self, is_live: bool) -> Vec<Note> {
        let all = match self {
            Self::Listed(all) if !all.is_empty() => all,
            Self::Listed(_) | Self::Earlier { alarms: 0 } => return Vec::new(),
            Self::Earlier { alarms } => {
                let summary = Note::vital(format!("action_required: {}", counted((*alarms).into(), "incident")));
                return vec![summary.and(", listed on the first page")];
            }
            Self::Unreadable => return vec![Note::vital("Incidents unknown").and(": the journal cannot be read")],
        };
        let (urgent, others): (Vec<_>, Vec<_>) = all.iter().partition(|incident| incident.action_required);
        let summary = Note::vital(match (counted(urgent.len(), "incident"), others.len()) {
            (_, rest) if urgent.is_empty() => format!("{}, none needs action", counted(rest, "incident")),
            (alarms, 0) => format!("action_required: {alarms}"),
            (alarms, rest) => format!("action_required: {alarms}, {rest} more"),
        });
        let ongoing = others.into_iter().filter(|incident| is_live && incident.active);
        let lines = urgent.into_iter().rev().chain(ongoing.rev()).map(|Incident { kind, count, detail, .. }| {
            Note::optional(format!("- {kind} x{count}: {}", clip(detail, 1024)))
        });
        [summary].into_iter().chain(lines).collect()
    }
}

/// The most important first.
pub(super) fn about(run: &Run, incidents: &Incidents, notified: Notified) -> Vec<Note> {
    let status = &run.status;
    let mut notes = vec![identity(run)];
    notes.extend(
        status
            .error
            .iter()
            .map(|error| Note::vital(clip(&error.code, 32)).and(format!(": {}", clip(&error.message, 400)))),
    );
    notes.extend(incidents.notes(status.phase != Phase::Terminal));
    notes.extend(next_steps(status, incidents.alarms(), notified));
    notes.extend(gaps(status).map(Note::optional));
    notes
}

fn identity(Run { head, status }: &Run) -> Note {
    let name = mention(head);
    Note::vital(format!("{} {}", head.id, state(status))).and(format!(" ({}{name})", clip(&head.agent, 40)))
}

/// With a space before it. A child has none.
pub(in crate::service) fn mention(head: &RunHead) -> String {
    head.alias.as_ref().or(head.handle.as_ref()).map(|name| format!(" @{name}")).unwrap_or_default()
}

fn next_steps(status: &RunStatus, alarms: u8, notified: Notified) -> Vec<Note> {
    let mut steps = Vec::new();
    steps.extend(status.pending_calls.iter().map(|PendingCall { kind, tool, call_id, .. }| {
        let wanted = match kind {
            PendingKind::Approval => "approval",
            PendingKind::Client => "the client's result",
            PendingKind::Question => "the user's answer to a question",
        };
        Note::optional(format!("It waits for {wanted} of {} ({call_id}).", clip(tool, 64)))
    }));
    if status.phase != Phase::Terminal {
        steps.push(notified.advice());
    }
    if alarms > 0 {
        steps.push(Note::optional(match status.phase {
            Phase::Terminal => "Check what failed before you trust the answer.",
            _ => "Steer or stop it if it cannot get past what failed.",
        }));
    }
    if status.error.is_some() {
        steps.push(Note::optional("Its work may be unfinished. Resume it to go on."));
    }
    let unmerged = status.worktree.iter().filter(|worktree| worktree.has_changes && !worktree.merged);
    let branches = unmerged.filter_map(|worktree| worktree.branch.as_ref());
    steps.extend(branches.map(|branch| Note::optional(format!("Its changes are on the branch {branch}"))));
    steps
}

fn gaps(status: &RunStatus) -> impl Iterator<Item = &'static str> {
    let silence = match status.health {
        Health::Ok => None,
        Health::Quiet => Some("Gap: no output for a while."),
        Health::Stale => Some("Gap: no output for a long time; it may be stuck."),
        Health::Orphaned => Some("Gap: its node is gone, and no other has taken over yet."),
        Health::Unreadable => Some("Gap: no node here can read it, so it waits for a newer one; it can be stopped."),
    };
    let with_grace = status.wrapped_up.then_some("Gap: it was told to wrap up, so it may have left work undone.");
    silence.into_iter().chain(with_grace)
}

pub(super) fn warnings(status: &RunStatus) -> impl Iterator<Item = Note> {
    status.warnings.iter().map(|warning| Note::optional(format!("Warning: {}", clip(warning, 200))))
}

/// The outcome, or else the phase with any doubt about it.
pub(super) fn state(status: &RunStatus) -> String {
    match (status.outcome, status.health) {
        (Some(outcome), _) => outcome.to_string(),
        (None, Health::Ok) => status.phase.to_string(),
        (None, health) => format!("{}/{health}", status.phase),
    }
}

/// The content of the `status` view. It fits in any page, since the next could not show the rest of the same line.
pub(super) fn status_line(Run { head, status }: &Run) -> String {
    let line = format!(
        "{}, {}/{} turns, {}, {}{} tokens, context {}, {}",
        clip(&head.model, 80),
        status.turns,
        status.limits.max_turns,
        counted(status.tool_uses as usize, "tool use"),
        if status.usage.estimated { "about " } else { "" },
        status.usage.total,
        status.context_percent.map_or("unknown".into(), |percent| format!("{percent}%")),
        status.activity.clone().unwrap_or_else(|| state(status)),
    );
    clip(&line, MIN_BUDGET / 2)
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
