//! Agents and models, as they are listed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words;

words! {
    /// Where an agent is defined.
    AgentSource {
        Builtin = "builtin",
        User = "user",
        Project = "project",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Agent {
    pub name: String,
    pub display_name: String,
    pub description: Option<String>,
    pub color: Option<String>,
    /// As written in the file.
    pub model: Option<String>,
    /// It is left out when the file names none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub runner: Option<String>,
    /// The names that the model is offered.
    pub tools: Vec<String>,
    pub source: AgentSource,
    pub path: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AgentDetail {
    #[serde(flatten)]
    pub agent: Agent,
    /// The file's body.
    pub system_prompt: String,
}

/// An agent file that cannot be understood.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AgentProblem {
    pub path: String,
    pub message: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AgentList {
    pub items: Vec<Agent>,
    pub problems: Vec<AgentProblem>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentQuery {
    /// The folder whose project's agents are included. Default: the server's.
    pub cwd: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentRef {
    /// In any letter case.
    pub name: String,
    /// A folder of the project. Without it, a read looks in the server's folder, and a removal among the server's
    /// own agents.
    pub cwd: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentFile {
    pub name: String,
    /// The project to write it in. Default: the server's own agents, which only an admin may change.
    pub cwd: Option<String>,
    /// The whole file.
    pub markdown: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DeletedAgent {
    pub name: String,
    /// The file that was removed.
    pub path: String,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    /// Default: the price of `input`.
    pub cache_read: Option<f64>,
    /// Default: the price of `input`.
    pub cache_write: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Model {
    /// `provider/id`.
    pub id: String,
    pub provider: String,
    pub aliases: Vec<String>,
    pub context_window: u64,
    pub price: Option<Price>,
    /// Runs use it unless they ask for another.
    pub default: bool,
}
