//! A conversation, in terms of no provider. These types are stored in the journal.

use std::sync::Arc;

use api::{Image, Object, Usage};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::seen::Sight;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User { text: String, images: Vec<Image> },
    Assistant(Reply),
    Tool(ToolResult),
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into(), images: Vec::new() }
    }

    /// Words of an assistant that no model call of this run made.
    pub fn assistant(text: impl Into<String>) -> Self {
        let (calls, usage) = (Vec::new(), Usage::default());
        Self::Assistant(Reply {
            model: String::new(),
            text: text.into(),
            calls,
            finish: Finish::Done,
            usage,
            replay: None,
        })
    }

    /// Whether it holds a call or a result.
    pub fn is_about_tools(&self) -> bool {
        match self {
            Self::User { .. } => false,
            Self::Assistant(reply) => !reply.calls.is_empty(),
            Self::Tool(_) => true,
        }
    }

    /// As plain text, which needs no tools declared and can be clipped anywhere.
    pub fn to_text(&self) -> String {
        match self {
            Self::User { text, .. } => format!("[User] {text}"),
            Self::Tool(result) => format!("[Result of {}] {}", result.tool, result.output.text),
            Self::Assistant(reply) => reply.calls.iter().fold(format!("[Agent] {}", reply.text), |text, call| {
                format!("{text}\n[Call] {} {}", call.name, serde_json::Value::Object(call.args.clone()))
            }),
        }
    }
}

/// One answer of a model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    /// The `provider/id` that made it. Only that model is sent `replay` and the calls' `provider_id`s.
    pub model: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    pub finish: Finish,
    pub usage: Usage,
    /// What the provider must get back verbatim, such as signed thinking. Only its adapter reads it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay: Option<Box<RawValue>>,
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    /// It is whole: an answer, or calls to run.
    Done,
    /// It reached the output limit. None of its calls may run.
    CutShort,
    /// The provider paused it, and goes on when it is sent back.
    Paused,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Unique in the run. An adapter leaves it empty, and the loop assigns it.
    pub id: String,
    /// What the provider called it, which may be missing or repeated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    pub name: String,
    /// Empty when the call is `malformed`.
    pub args: Object,
    /// Why the arguments are not a JSON object. Such a call is never repaired or run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
}

impl ToolCall {
    pub fn result(&self, output: ToolOutput) -> ToolResult {
        ToolResult { call_id: self.id.clone(), tool: self.name.clone(), output }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The [`ToolCall::id`] that it answers.
    pub call_id: String,
    pub tool: String,
    pub output: ToolOutput,
}

/// What a tool gives the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolOutput {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
    /// What it lets the model know of a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saw: Option<Box<Sight>>,
    /// The call slept, or read something while a background job ran, so repeating it is no sign of a stuck model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waits: bool,
    /// What the call has changed in a file, as a unified diff. It is for clients, and stays out of the history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub patch: Option<Box<str>>,
}

impl ToolOutput {
    /// As much text as any tool may put in a model's context.
    pub const MAX_BYTES: usize = 50 << 10;

    pub fn ok(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn error(text: impl Into<String>) -> Self {
        Self { is_error: true, ..Self::ok(text) }
    }
}

/// A tool as the model is offered it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: Arc<str>,
    /// A JSON Schema of type `object`.
    pub parameters: Arc<RawValue>,
}
