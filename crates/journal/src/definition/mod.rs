//! An agent as its file describes it, and the rules on what it may call. The `agent` crate reads the files.

pub mod access;
mod spelling;

use std::path::PathBuf;

use api::{AgentSource, Isolation, SandboxMode, Seconds, ServiceTier, Thinking};
use serde::{Deserialize, Serialize};

pub use self::spelling::{is_invisible, squash};
use crate::hook::Hook;
use crate::hosts::Narrowing;
use crate::tool::Tool;

/// The agent of a spawn that names none.
pub const DEFAULT_AGENT: &str = "general-purpose";

/// An agent, as its file describes it. It is stored in the journal, without the fields that are at their defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub color: Option<String>,
    /// Not stored, since a run's system prompt holds it.
    #[serde(skip)]
    pub body: String,
    pub source: AgentSource,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dialect: Dialect,

    /// The built-in tools that the model is offered.
    pub tools: Vec<Tool>,
    /// Its list of tools names `WebSearch`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lists_web_search: bool,
    /// Tools that need approval, in any spelling that a file may use. A caller's and a parent's can be added.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ask_tools: Vec<String>,
    /// No MCP server at all.
    #[serde(default, skip_serializing_if = "is_default")]
    pub isolated: bool,
    /// The strictest verdict of these counts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rules: Vec<access::Rules>,
    /// Whether the file asks for nesting, which `rules` can still narrow or forbid.
    #[serde(default, skip_serializing_if = "is_default")]
    pub delegates: bool,
    /// A call that would need approval is denied.
    #[serde(default, skip_serializing_if = "is_default")]
    pub never_asks: bool,
    /// Like the server's `limits.max_depth`, for this agent and all below it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_depth: Option<u32>,
    /// Only a person or a program may start it, and no model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hidden_from_models: bool,
    /// Those of the run, when `rules` speak of paths.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folders: Option<access::Folders>,
    /// Its own, and those of the agents above it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Vec<Hook>,

    /// The program that drives it, in place of the server's own loop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
    /// As written, so it may be `inherit` or a model that is not available here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Likewise. An empty list turns those of the caller and the server off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback_models: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thinking: Option<Thinking>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_tier: Option<ServiceTier>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_turns: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wrap_up_turns: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_duration: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_cost_usd: Option<f64>,

    #[serde(default, skip_serializing_if = "is_default")]
    pub prompt_mode: PromptMode,
    #[serde(default, skip_serializing_if = "is_default")]
    pub instructions: Instructions,
    #[serde(default, skip_serializing_if = "is_default")]
    pub skills: Skills,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxMode>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Narrowing,
    /// `Off` vetoes a caller's request for a worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolation: Option<Isolation>,
    /// A command for each new worktree.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
    /// A command that must pass before a run completes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate_repairs: Option<u32>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub inherit_context: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_in_background: Option<bool>,
    /// A line for the description of the `Agent` tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_guideline: Option<String>,

    #[serde(default = "yes", skip_serializing_if = "is_true")]
    pub persist_session: bool,
    #[serde(default = "yes", skip_serializing_if = "is_true")]
    pub output_transcript: bool,
    /// A folder for the transcript, as written. The file chose it, so it is to be written through the sandbox.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_dir: Option<String>,
    #[serde(default = "yes", skip_serializing_if = "is_true")]
    pub enabled: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    /// This server's own, which is that of `@tintinweb/pi-subagents`.
    #[default]
    Pi,
    /// That of the `pi-subagents` package, which uses the same folders.
    PiSubagents,
    ClaudeCode,
    Opencode,
}

impl Dialect {
    /// Whether an MCP tool that a `tools` list leaves out is not offered.
    pub fn lists_mcp_tools(self) -> bool {
        self != Self::Pi
    }
}

/// What the body does to the system prompt.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PromptMode {
    #[default]
    Replace,
    /// It follows the parent's prompt.
    Append,
}

/// Whose `AGENTS.md` or `CLAUDE.md` the system prompt holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instructions {
    #[default]
    Project,
    /// The user's too, from the home folder.
    WithUsers,
    Off,
}

/// What the system prompt says about skills.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Skills {
    /// The names, descriptions and paths of all.
    #[default]
    Listed,
    /// The text of these.
    Preloaded(Vec<String>),
    Off,
}

/// Where an agent keeps its notes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Memory {
    User,
    Project,
    Local,
}

impl Definition {
    /// An agent whose header says nothing.
    pub fn new(name: &str, source: AgentSource, body: &str) -> Self {
        Self {
            name: name.to_owned(),
            display_name: None,
            description: None,
            color: None,
            body: body.to_owned(),
            source,
            path: None,
            warnings: Vec::new(),
            dialect: Dialect::default(),
            tools: Tool::defaults().collect(),
            lists_web_search: false,
            ask_tools: Vec::new(),
            isolated: false,
            rules: Vec::new(),
            delegates: false,
            never_asks: false,
            max_depth: None,
            hidden_from_models: false,
            folders: None,
            hooks: Vec::new(),
            runner: None,
            model: None,
            fallback_models: None,
            thinking: None,
            service_tier: None,
            max_turns: None,
            wrap_up_turns: None,
            max_duration: None,
            max_tokens: None,
            max_cost_usd: None,
            prompt_mode: PromptMode::default(),
            instructions: Instructions::default(),
            skills: Skills::default(),
            memory: None,
            sandbox: None,
            network: Narrowing::default(),
            isolation: None,
            setup: None,
            gate: None,
            gate_repairs: None,
            inherit_context: None,
            run_in_background: None,
            tool_guideline: None,
            persist_session: true,
            output_transcript: true,
            session_dir: None,
            enabled: true,
        }
    }

    /// Stands in for the agent of a run that has none.
    pub fn without_tools(name: &str) -> Self {
        Self { tools: Vec::new(), ..Self::new(name, AgentSource::Builtin, "") }
    }

    pub fn to_api(&self) -> api::Agent {
        let own = self.tools.iter().map(|tool| tool.name());
        api::Agent {
            name: self.name.clone(),
            display_name: self.display_name.as_ref().unwrap_or(&self.name).clone(),
            description: self.description.clone(),
            color: self.color.clone(),
            model: self.model.clone(),
            runner: self.runner.clone(),
            tools: own.chain(self.nests().then_some("Agent")).map(str::to_owned).collect(),
            source: self.source,
            path: self.path.as_ref().map(|path| path.display().to_string()),
            warnings: self.warnings.clone(),
        }
    }
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn is_true(flag: &bool) -> bool {
    *flag
}

fn yes() -> bool {
    true
}
