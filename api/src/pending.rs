//! Tool calls that wait for the client.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Object, Seconds, words};

/// A tool that the client executes, such as an editor's diagnostics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientTool {
    /// Up to 64 of `A-Z`, `a-z`, `0-9`, `_` and `-`.
    pub name: String,
    pub description: Option<String>,
    /// A JSON Schema of type `object`. Default: no parameters.
    #[schema(value_type = Option<Object>)]
    pub parameters: Option<Object>,
    /// A call that is not answered in this time fails. Default: 600.
    pub timeout_s: Option<Seconds>,
}

words! {
    PendingKind {
        Approval = "approval",
        Client = "client",
        /// Its `args` are `question`, and `options`, a list of suggested answers. `runs.tool_result` answers it.
        Question = "question",
    }
}

impl PendingKind {
    /// Whether a person answers it. They are notified, and the wait does not count against the run's time.
    pub fn is_for_user(self) -> bool {
        self != Self::Client
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PendingCall {
    pub call_id: String,
    pub kind: PendingKind,
    pub tool: String,
    #[schema(value_type = Object)]
    pub args: Object,
    /// What an `edit` or a `write` would change, as a unified diff.
    pub patch: Option<String>,
    /// The public hosts that an approval would open. It is left out when there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    /// For a simple command, a `remember_prefix` to offer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub prefix: Option<String>,
}

impl PendingCall {
    /// What an approval that is remembered allows: the hosts that it asks for, or else its tool.
    pub fn subject(&self) -> String {
        if self.hosts.is_empty() { self.tool.clone() } else { self.hosts.join(", ") }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    /// An id, a handle or an alias.
    pub run: String,
    pub call_id: String,
    pub allow: bool,
    /// The model is told it with a denial.
    pub reason: Option<String>,
    /// Allow this tool for the rest of the run or, if the call has `hosts`, those instead.
    pub remember: Option<bool>,
    /// In place of that, allow the simple commands that begin with these words, as this call's must. At most 1,024 bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remember_prefix: Option<String>,
    /// A repeat with the same key is not refused.
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ClientResult {
    /// An id, a handle or an alias.
    pub run: String,
    pub call_id: String,
    pub text: String,
    pub is_error: Option<bool>,
    /// A repeat with the same key is not refused.
    pub idempotency_key: Option<String>,
}
