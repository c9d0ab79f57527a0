//! The tools with which a client's own model runs agents.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Code, ContextMessage, Object, RunId, Seconds};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolQuery {
    /// The folder whose agents the description of `Agent` lists. Default: the server's.
    pub cwd: Option<String>,
    /// As in `tools.call`.
    pub background: Option<bool>,
}

/// A tool, ready to be offered to a model.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct OfferedTool {
    pub name: String,
    pub description: String,
    /// A JSON Schema of type `object`.
    #[schema(value_type = Object)]
    pub parameters: Object,
    /// It starts, stops and writes nothing.
    pub read_only: bool,
}

/// A model's call, and what its client adds.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolUse {
    /// The tool's name.
    pub name: String,
    /// As the model gave them. Those that the tool does not know are dropped.
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Object>,
    /// Where new agents work. Default: the server's folder.
    pub cwd: Option<String>,
    /// The client passes notifications on to its model, so `run_in_background` defaults to true.
    pub background: Option<bool>,
    /// The model of a new agent, unless the arguments or its file name one.
    pub model: Option<String>,
    /// The conversation so far. Only an agent with `inherit_context` gets it.
    pub context: Option<Vec<ContextMessage>>,
    /// As in a spawn.
    pub parent_prompt: Option<String>,
    /// As in a spawn.
    pub ask_tools: Option<Vec<String>>,
    /// How long a call may wait for a run's end. Default: 3600.
    pub wait_s: Option<Seconds>,
    /// A repeat with the same key starts, sends and changes nothing more.
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ToolAnswer {
    /// For the model, within a budget of bytes.
    pub text: String,
    /// The call was refused, or the agent that it ran did not complete.
    pub is_error: bool,
    /// Why it was refused.
    pub code: Option<Code>,
    /// The run that the call started or was about.
    pub run_id: Option<RunId>,
    /// The wait was over before the run. A repeat with the same `idempotency_key` waits on.
    pub pending: bool,
}
