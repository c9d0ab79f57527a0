//! Reading the arguments of a model's call.

use api::{Phase, Result, Resume, RunId, Spawn, View};
use journal::message::ToolCall;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::service::invalid;
use crate::service::output::Notified;

/// The parameters of a resume that a model may give.
const OF_RESUME: &[&str] =
    &["prompt", "max_turns", "wrap_up_turns", "max_duration_s", "queue_timeout_s", "max_tokens", "max_cost_usd"];
/// Those of a spawn that it may give besides. The rest, such as the folder and the secrets, are its own run's, and
/// `setup` would be a command that nobody approves.
const OF_SPAWN: &[&str] = &[
    "subagent_type",
    "agent",
    "runner",
    "description",
    "inherit_context",
    "isolation",
    "isolated",
    "sandbox",
    "model",
    "thinking",
    "service_tier",
];

#[derive(Deserialize)]
pub struct Delegate {
    pub run_in_background: Option<bool>,
    pub resume: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct Reading {
    #[serde(default)]
    pub wait: bool,
    pub view: Option<View>,
    pub phase: Option<Phase>,
    pub cursor: Option<String>,
    pub max_bytes: Option<u64>,
    #[serde(skip)]
    pub notified: Notified,
}

#[derive(Deserialize)]
pub struct Addressed {
    pub agent_id: String,
}

#[derive(Deserialize)]
pub struct Said {
    pub message: String,
}

/// Models fill parameters that they do not need with `null` or `""`.
pub fn is_given(value: &Value) -> bool {
    !value.is_null() && *value != ""
}

/// Models also invent parameters, which is no fault.
pub fn arguments<T: DeserializeOwned>(call: &ToolCall) -> Result<T> {
    let given = call.args.iter().filter(|(_, value)| is_given(value));
    let given = Value::Object(given.map(|(name, value)| (name.clone(), value.clone())).collect());
    serde_path_to_error::deserialize(given).map_err(|error| invalid(error.to_string()))
}

pub fn spawn_of(call: &ToolCall) -> Result<Spawn> {
    arguments(&only(call, &[OF_RESUME, OF_SPAWN]))
}

pub fn resume_of(call: &ToolCall, run: RunId) -> Result<Resume> {
    let mut allowed = only(call, &[OF_RESUME]);
    allowed.args.insert("run".into(), run.to_string().into());
    arguments(&allowed)
}

fn only(call: &ToolCall, parameters: &[&[&str]]) -> ToolCall {
    let mut call = call.clone();
    call.args.retain(|name, _| parameters.iter().any(|list| list.contains(&&**name)));
    call
}
