//! What a supervisor should know of a run, even when its answer claims success.

use std::hash::{DefaultHasher, Hash, Hasher};

use api::text::{one_line, tail};
use api::{Incident, IncidentKind};
use serde::{Deserialize, Serialize};

use super::status::describe;
use super::{OpenCall, Step};
use crate::message::{ToolCall, ToolResult};

/// Beyond this many, the oldest of the least important incidents is dropped.
const MAX_INCIDENTS: usize = 100;
const DETAIL_CHARS: usize = 300;
/// Failures of one call in a row that somebody must act on.
const ALARMING_STREAK: u32 = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Incidents(Vec<Tracked>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Tracked {
    subject: Subject,
    streak: u32,
    incident: Incident,
}

/// What failed. A later success of the same clears its incident.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Subject {
    /// A hash of the tool and its arguments.
    Call(u64),
    Model,
    Worktree,
}

impl Incidents {
    pub fn all(&self) -> Vec<Incident> {
        self.0.iter().map(|tracked| tracked.incident.clone()).collect()
    }

    pub fn active(&self) -> u32 {
        self.0.iter().filter(|tracked| tracked.incident.active).count() as u32
    }

    /// Returns the incident that the step changed. `open_calls` are those before it.
    pub fn apply(&mut self, step: &Step, open_calls: &[OpenCall]) -> Option<Incident> {
        let open = |result: &ToolResult| open_calls.iter().find(|open| open.call.id == result.call_id);
        match step {
            Step::ToolFinished(result) if result.output.is_error => {
                let call = &open(result)?.call;
                // A command says why it failed last.
                let cause = one_line(tail(&result.output.text, 200), DETAIL_CHARS);
                self.raise(
                    IncidentKind::ToolFailure,
                    subject(call),
                    &format!("{}: {cause}", describe(&call.name, &call.args)),
                )
            }
            Step::ToolFinished(result) if !self.0.is_empty() => self.clear(subject(&open(result)?.call)),
            Step::ToolAbandoned(result) => {
                let call = &open(result).filter(|open| open.started)?.call;
                let detail = format!("{}: interrupted, outcome unknown", describe(&call.name, &call.args));
                self.raise(IncidentKind::ToolInterrupted, subject(call), &detail)
            }
            Step::Wasted { error: Some(error), .. } => self.raise(IncidentKind::ModelFailure, Subject::Model, error),
            Step::Replied(_) => self.clear(Subject::Model),
            Step::WorktreeKept { detail } => self.raise(IncidentKind::WorktreeKept, Subject::Worktree, detail),
            Step::Worktree(_) => self.clear(Subject::Worktree),
            _ => None,
        }
    }

    fn raise(&mut self, kind: IncidentKind, subject: Subject, detail: &str) -> Option<Incident> {
        let known = self.0.iter().position(|tracked| (tracked.subject, tracked.incident.kind) == (subject, kind));
        let at = known.unwrap_or_else(|| {
            if self.0.len() == MAX_INCIDENTS {
                let weight = |at: &usize| (self.0[*at].incident.action_required, self.0[*at].incident.active);
                self.0.remove((0..MAX_INCIDENTS).min_by_key(weight).unwrap_or_default());
            }
            let incident = Incident { kind, detail: String::new(), count: 0, active: true, action_required: false };
            self.0.push(Tracked { subject, streak: 0, incident });
            self.0.len() - 1
        });
        let Tracked { streak, incident, .. } = &mut self.0[at];
        *streak += 1;
        incident.count += 1;
        incident.active = true;
        incident.action_required =
            *streak >= ALARMING_STREAK || matches!(kind, IncidentKind::ToolInterrupted | IncidentKind::WorktreeKept);
        // The path of a kept worktree must stay whole.
        incident.detail = if subject == Subject::Worktree { detail.into() } else { one_line(detail, DETAIL_CHARS) };
        Some(incident.clone())
    }

    fn clear(&mut self, subject: Subject) -> Option<Incident> {
        let active = self.0.iter_mut().filter(|tracked| tracked.subject == subject && tracked.incident.active);
        let cleared = active.map(|Tracked { streak, incident, .. }| {
            (*streak, incident.active, incident.action_required) = (0, false, false);
            incident.clone()
        });
        cleared.reduce(|_, later| later)
    }
}

fn subject(call: &ToolCall) -> Subject {
    let mut hasher = DefaultHasher::new();
    (&call.name, &call.args).hash(&mut hasher);
    Subject::Call(hasher.finish())
}
