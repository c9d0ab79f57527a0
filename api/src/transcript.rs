//! A run's conversation, as it is read back.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Object, words};

words! {
    Speaker {
        User = "user",
        Assistant = "assistant",
        Tool = "tool",
        Summary = "summary",
    }
}

/// A tool call that the model made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Call {
    /// Made by the server, and unique in its run.
    pub call_id: String,
    pub tool: String,
    #[schema(value_type = Object)]
    pub args: Object,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TranscriptItem {
    pub role: Speaker,
    pub text: String,
    /// The turn that it belongs to, counted over the run's lifetime. A user message belongs to the turn that
    /// answers it.
    pub turn: u32,
    /// The calls of an assistant message.
    pub calls: Vec<Call>,
    /// The call that a tool result answers.
    pub call_id: Option<String>,
    pub is_error: bool,
    /// A user message that the server has written for the model, such as a child's report. It is left out otherwise.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_notice: bool,
    /// What an `edit` or a `write` has changed, as a unified diff. It is left out for anything else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub patch: Option<String>,
    #[serde(serialize_with = "crate::time::write")]
    pub at: DateTime<Utc>,
}

/// The start of a reply that is not whole yet.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Draft {
    pub turn: u32,
    /// That turn's `text` deltas so far, joined. Only the node that drives the run has them: any other gives none.
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunPaging {
    /// An id, a handle or an alias.
    pub run: String,
    /// Items per page. Default: 50. At most 500.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before, or the last page's `event_cursor` for what has been added since.
    pub cursor: Option<String>,
}
