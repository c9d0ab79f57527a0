//! The parameters that start, steer and continue a run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Attachment, ClientTool, Image, Object, Seconds, Speaker, words};

pub const MAX_FALLBACK_MODELS: usize = 8;

words! {
    /// How hard a model reasons.
    Thinking {
        Off = "off",
        Minimal = "minimal",
        Low = "low",
        Medium = "medium",
        High = "high",
        Xhigh = "xhigh",
        Max = "max",
    }
}

words! {
    /// OpenAI's processing tier. Other providers are not sent it.
    ServiceTier {
        Auto = "auto",
        Default = "default",
        Flex = "flex",
        Priority = "priority",
        Scale = "scale",
    }
}

words! {
    /// Where tools may write, from the loosest to the strictest.
    SandboxMode {
        Off = "off",
        Workspace = "workspace",
        ReadOnly = "read-only",
    }
}

words! {
    /// Whether a run gets a git worktree of its own.
    Isolation {
        Off = "off",
        Worktree = "worktree",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ContextMessage {
    pub role: Speaker,
    pub text: String,
}

/// What a new run is to do. Each limit is the smallest of this one, the agent file's and the server's.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Spawn {
    /// The task. It must not be blank.
    pub prompt: String,
    /// Default: `general-purpose`. Also spelled `subagent_type`.
    #[serde(alias = "subagent_type")]
    pub agent: Option<String>,
    /// An agent file's text, in place of `agent`.
    pub definition: Option<String>,
    /// The program that drives the run, such as `claude` or `codex`. Default: the server's own loop. The agent file
    /// outranks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
    /// Default: the start of the prompt.
    pub description: Option<String>,
    /// An alias to reach the run by. It is numbered when it is taken.
    pub name: Option<String>,
    /// The workspace. Default: the server's working folder.
    pub cwd: Option<String>,
    /// A repository to fetch, in a worktree of which it works. `cwd` is then a folder of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<crate::Repo>,
    /// Variables for the run's commands: up to 128 KiB each, and 1 MiB together.
    pub env: Option<BTreeMap<String, String>>,
    /// The names of configured secrets, which commands get as variables.
    pub secrets: Option<Vec<String>>,
    /// `provider/id`, an alias, or a part of an id. The agent file outranks it.
    pub model: Option<String>,
    /// Up to 8 models that the run moves on to, in order, when its own keeps failing. The agent file outranks it.
    /// Default: the parent's, or else the server's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback_models: Option<Vec<String>>,
    pub thinking: Option<Thinking>,
    pub service_tier: Option<ServiceTier>,
    /// Model calls per invocation.
    pub max_turns: Option<u32>,
    /// The model is told to wrap up when this many turns are left.
    pub wrap_up_turns: Option<u32>,
    /// Working time per invocation.
    pub max_duration_s: Option<Seconds>,
    pub queue_timeout_s: Option<Seconds>,
    /// Tokens over the run's lifetime, with everything under it.
    pub max_tokens: Option<u64>,
    /// Cost over the run's lifetime, with everything under it.
    pub max_cost_usd: Option<f64>,
    /// The strictest of this, the agent file's and the server's wins.
    pub sandbox: Option<SandboxMode>,
    /// `false` turns the network off for the run and all under it. `true` opens nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<bool>,
    /// Of the hosts that the server allows or a person approves, the run and all under it may reach only these: up to
    /// 100 names, `*.` patterns and `host:port`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_hosts: Option<Vec<String>>,
    /// The agent file outranks it.
    pub isolation: Option<Isolation>,
    /// A command for each new worktree, such as one that installs packages. The agent file's comes first.
    pub setup: Option<String>,
    /// A command that must exit with 0 on the final files for the run to complete. The agent file's must pass too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
    /// How often a failed gate goes back to the model. Default: 2. The smaller of this and the agent file's counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate_repairs: Option<u32>,
    /// Push its work each time that it completes. This implies `isolation: "worktree"`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publish: Option<crate::PublishOptions>,
    /// Offer no MCP tools.
    pub isolated: Option<bool>,
    /// Tools whose calls need approval, besides the agent file's.
    pub ask_tools: Option<Vec<String>>,
    pub client_tools: Option<Vec<ClientTool>>,
    /// A JSON Schema. The run ends with a value that fits it, or fails.
    #[schema(value_type = Option<Object>)]
    pub output_schema: Option<Object>,
    /// Start from `context`. The agent file outranks it.
    pub inherit_context: Option<bool>,
    /// The caller's conversation so far.
    pub context: Option<Vec<ContextMessage>>,
    /// The caller's system prompt, which an agent with `prompt_mode: append` starts from.
    pub parent_prompt: Option<String>,
    /// Up to 100 images that go with the prompt.
    pub images: Option<Vec<Image>>,
    /// Files and selections that go with the prompt: up to 32, with 256 KiB of text each and 1 MiB together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<Attachment>>,
    /// A configured webhook, which is told of the end.
    pub notify: Option<String>,
    /// The caller's own data, which is returned with the run.
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Object>,
    /// Wait this long for the end. A run that is waited for is a foreground run.
    pub wait_s: Option<Seconds>,
    /// A repeat with the same key returns the first call's run.
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resume {
    /// An id, a handle or an alias.
    pub run: String,
    pub prompt: String,
    /// Up to 100 images that go with the prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<Vec<Image>>,
    /// Files and selections that go with the prompt: up to 32, with 256 KiB of text each and 1 MiB together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<Attachment>>,
    /// Replaces the run's model from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Replaces the run's level from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thinking: Option<Thinking>,
    pub max_turns: Option<u32>,
    pub wrap_up_turns: Option<u32>,
    pub max_duration_s: Option<Seconds>,
    pub queue_timeout_s: Option<Seconds>,
    /// Replaces the run's budget, up to the server's.
    pub max_tokens: Option<u64>,
    /// Replaces the run's budget, up to the server's.
    pub max_cost_usd: Option<f64>,
    /// Replaces the caller's gate from now on. An empty one removes it. The agent file's stays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<String>,
    /// Default: as before. Each invocation has all of its repairs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate_repairs: Option<u32>,
    /// Wait this long for the end.
    pub wait_s: Option<Seconds>,
    /// A repeat with the same key starts no second invocation.
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Fork {
    /// An id, a handle or an alias.
    pub run: String,
    pub prompt: String,
    /// Copy the history, and a worktree's files, as they were at the end of this turn. Default: all of it.
    pub at_turn: Option<u32>,
    /// Default: the run's own.
    pub model: Option<String>,
    /// Wait this long for the end.
    pub wait_s: Option<Seconds>,
    /// A repeat with the same key returns the first call's run.
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Steer {
    /// An id, a handle or an alias.
    pub run: String,
    pub message: String,
    /// Up to 100 images that go with the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub images: Option<Vec<Image>>,
    /// Files and selections that go with the message: up to 32, with 256 KiB of text each and 1 MiB together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<Attachment>>,
    /// Cancel the model call or tool in flight first.
    pub interrupt: Option<bool>,
    /// A repeat with the same key sends no second message.
    pub idempotency_key: Option<String>,
}

words! {
    /// `buffered` follows the prompt of a queued run; `delivered` follows the current tool results.
    Delivery {
        Buffered = "buffered",
        Delivered = "delivered",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Steered {
    pub delivery: Delivery,
    pub run: crate::Run,
}
