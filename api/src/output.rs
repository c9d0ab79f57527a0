//! What a supervising model reads of a run, within a budget of bytes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words;

words! {
    /// `status` is one line, `answer` the result, `log` the latest activity, and `raw` the journal as JSON Lines.
    View {
        Status = "status",
        Answer = "answer",
        Log = "log",
        Raw = "raw",
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct OutputQuery {
    /// An id, a handle or an alias.
    pub run: String,
    /// Default: `answer`.
    pub view: Option<View>,
    /// The most bytes of `text`: at least 512, and at most 2, 8, 4 or 64 KiB by view.
    pub max_bytes: Option<u64>,
    /// A `next_cursor` or a `status_cursor`.
    pub cursor: Option<String>,
}

words! {
    /// What has happened since a `status_cursor`. `reset` answers a cursor that is not for this run and view.
    Change {
        None = "none",
        Content = "content",
        Failure = "failure",
        Reset = "reset",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Output {
    /// For the model. It holds `page`.
    pub text: String,
    /// A verbatim slice of the view's content.
    pub page: String,
    pub next_cursor: Option<String>,
    pub status_cursor: String,
    pub change: Option<Change>,
}

words! {
    IncidentKind {
        ToolFailure = "tool_failure",
        ModelFailure = "model_failure",
        ToolInterrupted = "tool_interrupted",
        WorktreeKept = "worktree_kept",
    }
}

/// Something that a supervisor should know, even when the answer claims success.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Incident {
    pub kind: IncidentKind,
    pub detail: String,
    pub count: u32,
    /// False once the same call has succeeded.
    pub active: bool,
    pub action_required: bool,
}
