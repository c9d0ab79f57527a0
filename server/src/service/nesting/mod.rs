//! The tools with which an agent runs others. They call the same functions as the API, with the run as the caller,
//! and reach only its own children.

pub(super) mod specs;

use agent::driver::Acted;
use agent::journal::{Child, State};
use agent::message::{ToolCall, ToolOutput};
use api::operations::{SteerRun, StopRun};
use api::{Code, Isolation, Phase, Result, Resume, Run, RunRef, Seconds, ServiceTier, Spawn, Steer, Thinking, View};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::specs::specs;
use super::runs::Origin;
use super::{App, Caller, invalid, quoted};
use crate::store::{Epoch, Once};

#[derive(Deserialize)]
struct Delegate {
    #[serde(alias = "agent")]
    subagent_type: Option<String>,
    prompt: String,
    description: Option<String>,
    run_in_background: Option<bool>,
    resume: Option<String>,
    inherit_context: Option<bool>,
    isolation: Option<Isolation>,
    isolated: Option<bool>,
    model: Option<String>,
    thinking: Option<Thinking>,
    service_tier: Option<ServiceTier>,
    max_turns: Option<u32>,
    wrap_up_turns: Option<u32>,
    max_duration_s: Option<Seconds>,
    queue_timeout_s: Option<Seconds>,
    max_tokens: Option<u64>,
    max_cost_usd: Option<f64>,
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
        let asked: Delegate = arguments(call)?;
        let Delegate {
            prompt,
            max_turns,
            wrap_up_turns,
            max_duration_s,
            queue_timeout_s,
            max_tokens,
            max_cost_usd,
            ..
        } = asked;
        let child = match asked.resume {
            Some(id) => {
                let child = self.child(caller, parent, &id).await?.head.id;
                let pinned = self.store.setup(child).await?.definition.run_in_background;
                let resume = Resume {
                    run: child.to_string(),
                    prompt,
                    max_turns,
                    wrap_up_turns,
                    max_duration_s,
                    queue_timeout_s,
                    max_tokens,
                    max_cost_usd,
                    ..Resume::default()
                };
                self.resume(caller, resume, pinned.or(asked.run_in_background).unwrap_or_default(), None).await?
            }
            None => {
                let spawn = Spawn {
                    prompt,
                    agent: asked.subagent_type,
                    description: asked.description,
                    inherit_context: asked.inherit_context,
                    isolation: asked.isolation,
                    isolated: asked.isolated,
                    model: asked.model,
                    thinking: asked.thinking,
                    service_tier: asked.service_tier,
                    max_turns,
                    wrap_up_turns,
                    max_duration_s,
                    queue_timeout_s,
                    max_tokens,
                    max_cost_usd,
                    ..Spawn::default()
                };
                let (parent, call_id) = (Box::new(parent.clone()), call.id.clone());
                self.spawn(caller, spawn, Origin::Parent { parent, call_id, background: asked.run_in_background }, None)
                    .await?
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
