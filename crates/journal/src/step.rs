//! The steps that a journal is made of. Changing one changes the stored format.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use api::{
    Attachment, Call, CompactionReason, EventBody, Health, HookEvent, Hosts, Image, Limits, ModelChange, Outcome,
    PendingCall, RunError, RunId, SandboxMechanism, Seconds, Usage, Worktree,
};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::{Attachments, Gate, GateTerms, Jobs, Setup, WorkflowChange};
use crate::hook;
use crate::message::{Message, Reply, ToolCall, ToolResult};
use crate::{Checkpoint, Digest, OpenCheckpoint, Resolution, Rewinding};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Every journal's first step.
    Created(Arc<Setup>),
    /// A message of the conversation that the run starts from.
    Inherited(Message),
    /// A spawn or a resume.
    Invoked(Box<Invocation>),
    /// A run that started from a URL has fetched its repository. Messages that it inherits may follow.
    Resolved(Box<Resolution>),
    Ended(Box<End>),
    Evicted,

    /// A node took the invocation from the queue.
    Started {
        node: Uuid,
    },
    /// A node took over from one that lost its lease.
    Recovered {
        node: Uuid,
    },
    /// A node took up a run that was parked or waiting.
    Woke {
        node: Uuid,
    },
    /// Its node let go of the run between two steps, though it has work to do.
    Parked,
    /// It can do nothing until mail comes. Its node lets go of it, at once or after a while.
    Waiting,
    Health(Health),
    Warned(String),

    /// A message was accepted into the inbox. Any node may write this, so it changes nothing: the model hears the
    /// message at a later [`Step::Told`].
    Steered {
        message: String,
    },
    /// An event about the run that is no step of its own. Any node may write this too.
    Announced(Box<EventBody>),
    /// A user message joins the history.
    Told {
        source: Sender,
        text: String,
    },
    /// They go with the [`Step::Told`] just before.
    Attached(Box<Attachments>),
    Replied(Reply),
    /// A model call that failed with `error`, or was dropped. Only its cost is kept.
    Wasted {
        usage: Usage,
        error: Option<String>,
        retry: Option<Retry>,
    },
    /// It has begun or ceased to wait for a provider that is busy or failing.
    AwaitsProvider(bool),
    /// The provider has told the model's window, which replaces that of the setup.
    WindowLearned(u64),
    /// It has moved on to a fallback model.
    ModelChanged(Box<ModelSwitch>),

    /// It has begun or ceased to wait until its node has memory for its runner.
    AwaitsRoom(bool),
    /// Its runner's program keeps the conversation under this id from now on.
    Session(String),
    /// A model call that the program has made through the gateway. An aside, such as for a title, offers no tools.
    Metered {
        usage: Usage,
        is_aside: bool,
        took: Seconds,
    },
    /// The program has made another call while those of its latest reply were open, and so added to that reply.
    Called {
        text: String,
        call: ToolCall,
    },

    ToolStarted(Call),
    ToolFinished(ToolResult),
    /// A result that stands in for that of a call which did not run to its end.
    ToolAbandoned(ToolResult),
    /// A call has succeeded, and its result is held back until its hooks have seen it.
    ToolReturned(ToolResult),
    /// The hooks that are due for a call, or without one for the answer, are about to run.
    HooksStarted {
        call_id: Option<String>,
    },
    HooksEnded {
        event: HookEvent,
        call_id: Option<String>,
        verdict: Box<hook::Verdict>,
    },
    /// A call now waits for the client, at the longest `until` then.
    Asked {
        call: Box<PendingCall>,
        until: DateTime<Utc>,
        /// The text that the patch would replace. The approval holds for no other.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        replaces: Option<Digest>,
    },
    /// The client has answered a pending call. The call was approved, unless the next step is its result.
    Answered {
        call_id: String,
        remember: bool,
        /// The start of the commands that are allowed from now on.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prefix: Option<String>,
    },
    /// The run's answer, in the shape that its caller asked for.
    Structured(Value),
    /// The model has set its plan.
    Planned(Vec<api::PlanItem>),
    /// A background job has started or ended.
    Jobs(Box<Jobs>),
    /// A command has run under this mechanism, which the one before it did not.
    Sandboxed(SandboxMechanism),
    /// All that its commands have reached and were refused, now that there is more.
    Hosts(Box<Hosts>),

    /// A call started a child, whose end the run must hear of. With `waits`, that end is the call's result.
    Delegated {
        call_id: String,
        child: Child,
        waits: bool,
    },
    /// A call is to be made again once a child has ended.
    Awaiting {
        call_id: String,
        child: Child,
    },
    /// The model has been told of a child's end, in this commit.
    Heard(Child),
    #[serde(rename = "respite")]
    TimeCredit(TimeCredit),

    /// The history is to be compacted before the next turn.
    CompactionAsked(CompactionReason),
    Compacted(Box<Compaction>),
    /// It could not be, and the run goes on without.
    CompactionSkipped,
    /// The provider refused an image, so all but those of the first prompt leave the history.
    ImagesDropped,

    /// Something that may change files is about to start.
    CheckpointOpened(OpenCheckpoint),
    Checkpointed(Box<Checkpoint>),
    /// The open checkpoint could not be closed.
    CheckpointDropped,
    /// A runner's own tool has written these files. They count from then on, even if git ignores them.
    FilesWritten {
        paths: BTreeSet<String>,
        /// Those of them that it has put conflict markers in.
        with_markers: BTreeSet<String>,
    },
    /// Its files and its conversation have been taken to the end of another turn.
    Rewound(Box<Rewinding>),

    /// The run's worktree was opened, saved, merged or discarded.
    Worktree(Box<Worktree>),
    /// Follows the [`Self::Worktree`] of a discard.
    Discarded,
    /// It started from a URL, and has come to a node that keeps its worktrees in another folder.
    Moved {
        worktrees: PathBuf,
    },
    /// It started from a URL, and works in a folder that it has not worked in before. Each has a number of its own.
    FolderEntered(u64),
    /// Its changes could not be saved, so its folder stays.
    WorktreeKept {
        detail: String,
    },

    Workflow(Box<WorkflowChange>),
    Gate(Gate),
    Sync(crate::Syncing),
    /// Its work is about to be pushed.
    Pushing(Box<crate::Push>),
    Published(Box<api::Publication>),
}

impl Step {
    /// The setup that holds from this step on.
    pub fn setup(&self) -> Option<&Arc<Setup>> {
        match self {
            Self::Created(setup) => Some(setup),
            Self::Resolved(resolution) => Some(&resolution.setup),
            _ => None,
        }
    }

    /// The invocation whose terms, such as its gate, hold from this step on.
    pub(super) fn terms(&self) -> Option<&Invocation> {
        match self {
            Self::Invoked(invocation) => Some(invocation),
            Self::Resolved(resolution) => Some(&resolution.invocation),
            _ => None,
        }
    }

    /// The model that the run is on from this step on.
    pub(super) fn switch(&self) -> Option<&ModelSwitch> {
        match self {
            Self::Invoked(invocation) => invocation.switch.as_deref(),
            Self::ModelChanged(switch) => Some(switch),
            _ => None,
        }
    }

    pub(super) fn shows_status(&self) -> bool {
        use Step::*;
        matches!(self, Invoked(_) | Ended(_) | Started { .. } | Recovered { .. })
            || self.only_updates()
            || self.usage().is_some()
    }

    /// Whether all that subscribers learn from it is that the run has changed.
    pub(super) fn only_updates(&self) -> bool {
        use Step::*;
        matches!(self, Resolved(_) | Moved { .. } | Evicted | Woke { .. } | Parked | Waiting | Health(_) | Warned(_))
            || matches!(self, Planned(_) | Published(_) | ModelChanged(_) | AwaitsRoom(_))
            || matches!(self, Asked { .. } | Answered { .. } | Worktree(_) | Rewound(_) | AwaitsProvider(_))
    }

    /// What the step cost, if it called the model.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Replied(Reply { usage, .. }) | Self::Wasted { usage, .. } | Self::Metered { usage, .. } => {
                Some(*usage)
            }
            Self::Compacted(compaction) => Some(compaction.usage),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invocation {
    pub prompt: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Each has its `text`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Attachment>,
    /// A resume may change the model.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub switch: Option<Box<ModelSwitch>>,
    /// Each as `provider/id`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallback_models: Vec<String>,
    pub limits: Limits,
    pub background: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<GateTerms>,
    /// The header of the call that asked for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

impl Invocation {
    /// With nothing to do after its answer.
    pub fn new(prompt: String, limits: Limits, background: bool) -> Self {
        let (images, files, fallback_models) = Default::default();
        Self { prompt, images, files, switch: None, fallback_models, limits, background, gate: None, traceparent: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelSwitch {
    pub change: ModelChange,
    pub context_window: u64,
}

/// How far the hooks of a call or of an answer have come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum HookStage {
    #[default]
    Due,
    Started,
    Ended(Box<hook::Verdict>),
}

/// Who a user message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sender {
    Steer,
    /// The ends of children that worked in the background.
    Children,
    /// The notice that few turns are left.
    WrapUp,
    /// The request to go on with a reply that was cut short.
    Continue,
    /// The reminder that a structured answer is wanted.
    Reminder,
    /// The notice that a reply was no answer.
    SecondChance,
    /// The notice that turns are repeating.
    Repeating,
    /// A `Stop` hook's objection.
    Hook,
    /// The output of a gate that failed.
    Gate,
    /// How the merge of a sync stands.
    Sync,
    /// The notice that background jobs have ended.
    Jobs,
    /// The notice that its folder was made anew.
    Folder,
    /// Those of a subfolder.
    Instructions,
    /// The notice that its runner's program was interrupted, and has been started again.
    Restart,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Retry {
    /// The attempt that failed, from 1.
    pub attempt: u32,
    pub delay: Seconds,
}

/// One invocation of a child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Child {
    pub run: RunId,
    pub invocation: u32,
}

/// Why some of a run's time does not count against its limit.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeCredit {
    /// A descendant has begun or ceased to wait for approval.
    Approval { run: RunId, is_pending: bool },
    /// No node of its site has been at work since then. Only version 0.1.0 wrote this.
    Outage { since: DateTime<Utc> },
    /// In so much of the time that the invocation has counted until now, nothing could work.
    Idle(Seconds),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compaction {
    pub reason: CompactionReason,
    pub tokens_before: u64,
    pub summary: String,
    /// The summary replaces the messages of the history before this index, but for those that are `kept`.
    pub kept_from: usize,
    /// Their indexes, in order. Release 0.1.0 names none, and keeps the run's first prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<Vec<usize>>,
    pub usage: Usage,
}

/// How an invocation ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub outcome: Outcome,
    pub error: Option<RunError>,
    pub result: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured: Option<Box<Value>>,
    pub wrapped_up: bool,
}

impl End {
    /// An end that needs no explanation.
    pub fn plain(outcome: Outcome) -> Self {
        Self { outcome, error: None, result: None, structured: None, wrapped_up: false }
    }

    /// An end whose outcome serves as its error code.
    pub fn because(outcome: Outcome, message: impl Into<String>) -> Self {
        Self { outcome, ..Self::error(outcome.as_str(), message) }
    }

    pub fn error(code: &str, message: impl Into<String>) -> Self {
        Self { error: Some(RunError { code: code.into(), message: message.into() }), ..Self::plain(Outcome::Error) }
    }
}
