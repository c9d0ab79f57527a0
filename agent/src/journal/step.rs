//! The steps that a journal is made of. Changing one changes the stored format.

use std::collections::BTreeMap;
use std::sync::Arc;

use api::{Call, Health, Image, Limits, Outcome, RunError, SandboxMode, Seconds, Usage};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::definition::Definition;
use crate::message::{Reply, ToolResult, ToolSpec};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// A spawn or a resume.
    Invoked(Box<Invocation>),
    /// A node took the invocation from the queue.
    Started {
        node: Uuid,
    },
    /// A node took over from one that lost its lease.
    Recovered {
        node: Uuid,
    },
    /// A node took up a run that was parked.
    Woke {
        node: Uuid,
    },
    /// Its node let go of the run between two steps.
    Parked,
    Health(Health),
    /// A message was accepted into the inbox. This alone is written by another than the run's owner, and changes
    /// nothing: the model hears the message at a later [`Step::Told`].
    Steered {
        message: String,
    },
    /// A user message joins the history.
    Told {
        source: Source,
        text: String,
    },
    Replied(Reply),
    /// A model call that failed or was dropped. Only its cost is kept.
    Wasted {
        usage: Usage,
        retry: Option<Retry>,
    },
    ToolStarted(Call),
    ToolFinished(ToolResult),
    /// A result that stands in for that of a call which did not run to its end.
    ToolAbandoned(ToolResult),
    Ended(Box<End>),
}

impl Step {
    pub(super) fn shows_status(&self) -> bool {
        use Step::*;
        !matches!(self, Steered { .. } | Told { .. } | ToolStarted(_) | ToolFinished(_) | ToolAbandoned(_))
    }

    /// What the step cost, if it called the model.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Replied(Reply { usage, .. }) | Self::Wasted { usage, .. } => Some(*usage),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invocation {
    /// Present in a run's first invocation only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<Arc<Setup>>,
    pub prompt: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    pub limits: Limits,
    pub background: bool,
}

/// What a run was resolved to when it was spawned. It never changes, because provider caches and thinking
/// signatures cover the system prompt and the tools byte for byte.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub definition: Arc<Definition>,
    pub system: String,
    pub tools: Vec<ToolSpec>,
    pub context_window: u64,
    pub sandbox: SandboxMode,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Names only: the values are read when the run is driven.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// Who a user message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Steer,
    /// The notice that few turns are left.
    WrapUp,
    /// The request to go on with a reply that was cut short.
    Continue,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retry {
    /// The attempt that failed, from 1.
    pub attempt: u32,
    pub delay: Seconds,
    pub error: String,
}

/// How an invocation ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub outcome: Outcome,
    pub error: Option<RunError>,
    pub result: Option<String>,
    pub wrapped_up: bool,
}

impl End {
    /// An end that needs no explanation.
    pub fn plain(outcome: Outcome) -> Self {
        Self { outcome, error: None, result: None, wrapped_up: false }
    }

    /// An end whose outcome serves as its error code.
    pub fn because(outcome: Outcome, message: impl Into<String>) -> Self {
        Self { outcome, ..Self::error(outcome.as_str(), message) }
    }

    pub fn error(code: &str, message: impl Into<String>) -> Self {
        Self { error: Some(RunError { code: code.into(), message: message.into() }), ..Self::plain(Outcome::Error) }
    }
}
