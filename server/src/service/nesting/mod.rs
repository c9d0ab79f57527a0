//! The tools with which an agent runs others. They call the same functions as the API, with the run as the caller,
//! and reach only its own children.

pub(super) mod specs;

use agent::driver::Acted;
use agent::journal::{Child, State};
use agent::message::{ToolCall, ToolOutput};
use api::operations::{SteerRun, StopRun};
use api::{Code, Phase, Result, Run, RunRef, Steer, View};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::specs::specs;
use super::runs::Origin;
use super::{App, Caller, invalid, quoted};
use crate::store::{Epoch, Once};

/// The parameters of a resume that a model may give.
const OF_RESUME: &[&str] =
    &["prompt", "max_turns", "wrap_up_turns", "max_duration_s", "queue_timeout_s", "max_tokens", "max_cost_usd"];
/// Those of a spawn that it may give besides. The rest, such as the folder and the secrets, are its own run's.
const OF_SPAWN: &[&str] = &[
    "subagent_type",
    "agent",
    "description",
    "inherit_context",
    "isolation",
    "isolated",
    "model",
    "thinking",
    "service_tier",
];

#[derive(Deserialize)]
struct Delegate {
    run_in_background: Option<bool>,
    resume: Option<String>,
}

#[derive(Deserialize)]
struct Reading {
    #[serde(default)]
    wait: bool,
    view: Option<View>,
    phase: Option<Phase>,
    cursor: Option<String>,
    max_bytes: Option<u64>,
}

#[derive(Deserialize)]
struct Addressed {
    agent_id: String,
}

#[derive(Deserialize)]
struct Said {
    message: String,
}

impl App {
    /// Carries out a call of the run that is claimed at `epoch`. Only an outage is an error; a refusal is a result.
    pub async fn act(&self, parent: &State, epoch: Epoch, call: &ToolCall) -> Result<Acted> {
        let caller = self.caller_for(&parent.head, Some(Once::tool_call(parent.head.id, epoch, &call.id))).await?;
        match self.dispatch(&caller, parent, call).await {
            Err(error) if error.code != Code::Unavailable => {
                Ok(Acted::Done(ToolOutput::error(format!("{}: {}", error.code, error.detail))))
            }
            acted => acted,
        }
    }

    async fn dispatch(&self, caller: &Caller, parent: &State, call: &ToolCall) -> Result<Acted> {
        let done = |text: String| Ok(Acted::Done(ToolOutput::ok(text)));
        if super::teams::is_team_tool(&call.name) {
            return done(self.use_team_tool(caller, parent, call).await?);
        }
        if call.name == specs::AGENT {
            return self.delegate(caller, parent, call).await;
        }
        let Reading { wait, view, phase, cursor, max_bytes } = arguments(call)?;
        if call.name == specs::LIST {
            return done(self.children_output(&parent.to_run(), phase, max_bytes, cursor.as_deref()).await?);
        }
        let child = self.child(caller, parent, &arguments::<Addressed>(call)?.agent_id).await?;
        let (run, has_ended) = (child.head.id.to_string(), child.status.phase == Phase::Terminal);
        match call.name.as_str() {
            specs::STEER => {
                let steer = Steer { run, message: arguments::<Said>(call)?.message, ..Steer::default() };
                done(format!("The message was {}.", self.call::<SteerRun>(caller, steer).await?.delivery))
            }
            specs::STOP => {
                let outcome = self.call::<StopRun>(caller, RunRef { run }).await?.status.outcome;
                done(format!("Agent {} has ended: {}.", child.head.id, outcome.map_or("", |it| it.as_str())))
            }
            _ if wait && !has_ended => Ok(Acted::Awaits(invocation_of(&child))),
            _ => {
                let read = self.output(&child, view.unwrap_or(View::Answer), max_bytes, cursor.as_deref()).await?;
                if !has_ended {
                    return done(read.text);
                }
                self.store.consume_run(child.head.id).await?;
                Ok(Acted::Read { output: ToolOutput::ok(read.text), child: invocation_of(&child) })
            }
        }
    }

    async fn delegate(&self, caller: &Caller, parent: &State, call: &ToolCall) -> Result<Acted> {
        let Delegate { run_in_background, resume } = arguments(call)?;
        let mut allowed = call.clone();
        allowed
            .args
            .retain(|name, _| OF_RESUME.contains(&&**name) || (resume.is_none() && OF_SPAWN.contains(&&**name)));
        let child = match resume {
            Some(id) => {
                let child = self.child(caller, parent, &id).await?.head.id;
                let background = self.store.setup(child).await?.definition.run_in_background.or(run_in_background);
                allowed.args.insert("run".into(), child.to_string().into());
                self.resume(caller, arguments(&allowed)?, background.unwrap_or_default(), None).await?
            }
            None => {
                let (parent, call_id) = (Box::new(parent.clone()), call.id.clone());
                let origin = Origin::Parent { parent, call_id, background: run_in_background };
                self.spawn(caller, arguments(&allowed)?, origin, None).await?
            }
        };
        Ok(Acted::Delegated { child: invocation_of(&child.run), background: child.run.status.background })
    }

    async fn child(&self, caller: &Caller, parent: &State, id: &str) -> Result<Run> {
        match self.find_run(caller, id).await {
            Ok(found) if found.run.head.parent_id == Some(parent.head.id) => Ok(found.run),
            Err(error) if error.code == Code::Unavailable => Err(error),
            _ => Err(Code::NotFound.because(format!("you have no agent {}; list_subagents shows yours", quoted(id)))),
        }
    }
}

fn invocation_of(run: &Run) -> Child {
    Child { run: run.head.id, invocation: run.status.invocation }
}

/// Models fill parameters that they do not need with `null` or `""`, and invent others. None of that is a fault.
pub(super) fn arguments<T: DeserializeOwned>(call: &ToolCall) -> Result<T> {
    let given = call.args.iter().filter(|(_, value)| !value.is_null() && *value != "");
    let given = Value::Object(given.map(|(name, value)| (name.clone(), value.clone())).collect());
    serde_path_to_error::deserialize(given).map_err(|error| invalid(error.to_string()))
}
