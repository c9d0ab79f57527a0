//! What waits in a run's inbox until its owner moves it into the journal. This too is stored.

use std::fmt::Write;

use api::{Outcome, RunResult};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Attachments, Child, End, TimeCredit};
use crate::message::ToolOutput;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mail {
    Steer {
        message: String,
        interrupt: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        attachments: Option<Box<Attachments>>,
    },
    Stop(End),
    /// The client's word on a pending call.
    Answer {
        call_id: String,
        verdict: Verdict,
    },
    ChildEnded(ChildReport),
    #[serde(rename = "respite")]
    TimeCredit(TimeCredit),
    Compact,
    /// Something that the run looks after has changed.
    Nudge,
}

impl Mail {
    /// A steer with nothing attached.
    pub fn steer(message: impl Into<String>, interrupt: bool) -> Self {
        Self::Steer { message: message.into(), interrupt, attachments: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow {
        remember: bool,
        /// The start of the commands that are allowed from now on.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prefix: Option<String>,
    },
    /// A denial, or what the client's tool returned.
    Result(ToolOutput),
}

/// A child's end, as its parent is told of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChildReport {
    pub child: Child,
    /// The parent's call that made the child, if this is the end of its first invocation.
    pub call_id: Option<String>,
    pub outcome: Outcome,
    pub at: DateTime<Utc>,
    pub text: String,
}

impl ChildReport {
    /// `None` unless the run has ended.
    pub fn of(RunResult { run, result, .. }: &RunResult) -> Option<Self> {
        let (head, status) = (&run.head, &run.status);
        let (outcome, at) = status.outcome.zip(status.ended_at)?;
        let mut text = format!("Agent {} ({}) ended: {outcome}", head.id, head.agent);
        if let Some(error) = &status.error {
            let _ = write!(text, " ({})", error.message);
        }
        if let Some(branch) = status.worktree.as_ref().filter(|it| it.has_changes).and_then(|it| it.branch.as_ref()) {
            let _ = write!(text, "\nIts changes are on the branch {branch}");
        }
        if let Some(answer) = result {
            let _ = write!(text, "\n\n{}", api::text::head(answer, ToolOutput::MAX_BYTES));
            if answer.len() > ToolOutput::MAX_BYTES {
                text.push_str("\n\n[The answer is cut here. get_subagent_result pages through all of it.]");
            }
        }
        let call_id = head.parent_call_id.clone().filter(|_| status.invocation == 1);
        Some(Self { child: Child { run: head.id, invocation: status.invocation }, call_id, outcome, at, text })
    }
}

/// Later letters have higher ids. The default is lower than the id of any letter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LetterId(pub i64);

#[derive(Clone, Debug)]
pub struct Letter {
    pub id: LetterId,
    pub mail: Mail,
}
