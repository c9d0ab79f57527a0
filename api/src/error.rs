//! The one error type, with the stable codes that clients match on.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words;

macro_rules! codes {
    ($($variant:ident = $word:tt, $status:literal, $title:literal;)+) => {
        words! {
            /// Why a call was refused.
            Code { $($variant = $word,)+ }
        }

        impl Code {
            /// The HTTP status.
            pub const fn status(self) -> u16 {
                match self {
                    $(Self::$variant => $status,)+
                }
            }

            pub const fn title(self) -> &'static str {
                match self {
                    $(Self::$variant => $title,)+
                }
            }
        }
    };
}

codes! {
    InvalidRequest = "invalid_request", 400, "Invalid request";
    InvalidCursor = "invalid_cursor", 400, "Invalid cursor";
    InvalidSchedule = "invalid_schedule", 400, "Invalid schedule";
    InvalidScript = "invalid_script", 400, "The script cannot be understood";
    Unauthenticated = "unauthenticated", 401, "A valid token is needed";
    Forbidden = "forbidden", 403, "The token may not do this";
    ForeignScope = "foreign_scope", 403, "It belongs to another scope";
    NotFound = "not_found", 404, "Not found";
    UnknownMember = "unknown_member", 404, "The team has no such member";
    UnknownTask = "unknown_task", 404, "The team has no such task";
    UnknownNote = "unknown_note", 404, "There is no such note";
    MethodNotAllowed = "method_not_allowed", 405, "Method not allowed";
    NotRunning = "not_running", 409, "The run has ended";
    StillRunning = "still_running", 409, "The run has not ended";
    IdempotencyConflict = "idempotency_conflict", 409, "The key was used with other parameters";
    DuplicateName = "duplicate_name", 409, "The name is taken";
    NotResumable = "not_resumable", 409, "The run cannot be continued";
    NotPending = "not_pending", 409, "The call is not waiting for this";
    NoWorktree = "no_worktree", 409, "The run has no worktree with changes";
    NoCheckpoint = "no_checkpoint", 409, "The run's checkpoints cannot be used";
    MergeConflict = "merge_conflict", 409, "The changes cannot be merged";
    PublishConflict = "publish_conflict", 409, "The branch has commits of others";
    WrongSite = "wrong_site", 409, "The files are at another site";
    Unreadable = "unreadable", 409, "This node cannot read what is stored";
    TooLarge = "too_large", 413, "Too large";
    UnknownAgent = "unknown_agent", 422, "Unknown agent";
    InvalidAgent = "invalid_agent", 422, "The agent file cannot be understood";
    UnknownModel = "unknown_model", 422, "Unknown model";
    UnknownRunner = "unknown_runner", 422, "Unknown runner";
    RunnerUnavailable = "runner_unavailable", 422, "The runner is not ready";
    UnsupportedByRunner = "unsupported_by_runner", 422, "The runner cannot do this";
    NoModel = "no_model", 422, "No model is configured";
    InvalidCwd = "invalid_cwd", 422, "Invalid working folder";
    NotARepository = "not_a_repository", 422, "A worktree needs a git repository with a commit";
    RemoteFailed = "remote_failed", 422, "The repository cannot be fetched from or pushed to";
    SandboxUnavailable = "sandbox_unavailable", 422, "There is no sandbox";
    BudgetExhausted = "budget_exhausted", 422, "The budget is spent";
    NoTeam = "no_team", 422, "The team has ended";
    NestedTeam = "nested_team", 422, "A teammate cannot lead";
    MaxTeammates = "max_teammates", 422, "The team is full";
    UnknownEffort = "unknown_effort", 422, "Unknown level of thinking";
    SelfMessage = "self_message", 422, "The message is to its sender";
    ChainExhausted = "chain_exhausted", 422, "The chain of messages is too long";
    PingPong = "ping_pong", 422, "Too many messages to one member";
    RepeatedMessage = "repeated_message", 422, "The message repeats the last";
    TaskTitleRequired = "task_title_required", 422, "A task needs a title";
    InvalidNoteKey = "invalid_note_key", 422, "Invalid key for a note";
    NoteTooLong = "note_too_long", 422, "The note is too long";
    WorkspaceFull = "workspace_full", 422, "There is no room for another note or task";
    QueueFull = "queue_full", 429, "The queue is full";
    RateLimited = "rate_limited", 429, "The forge limits the rate of calls";
    Internal = "internal", 500, "Internal error";
    Unavailable = "unavailable", 503, "Unavailable";
}

impl Code {
    /// An error of this kind. `detail` names the cause and the way out, and is sent to the caller.
    pub fn because(self, detail: impl Into<String>) -> Error {
        Error { status: self.status(), code: self, title: self.title().into(), detail: detail.into() }
    }
}

/// A refusal: the body of an `application/problem+json` answer, and the `data` of a JSON-RPC error.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[schema(as = Problem)]
#[error("{detail}")]
pub struct Error {
    /// The HTTP status.
    pub status: u16,
    pub code: Code,
    pub title: String,
    /// The cause, and the way out.
    pub detail: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
