//! The tools with which an agent runs others. They call the same functions as the API, with the run as the caller,
//! and reach only its own children.

use api::operations::Clearance;
use api::{Code, Phase, Result, Run, RunId};
use conversation::Acted;
use journal::message::{ToolCall, ToolOutput};
use journal::{Child, State};

use super::{Tools, no_such_tool};
use crate::service::plan::Origin;
use crate::service::toolkit::arguments::{Addressed, Delegate, Reading, arguments, spawn_of};
use crate::service::toolkit::nesting::NestingTool;
use crate::service::toolkit::{ServerTool, refusal_text};
use crate::service::{Caller, quoted};
use crate::store::{Epoch, Once};

impl Tools {
    /// Carries out a call of the run that is claimed at `epoch`. Only an outage is an error; a refusal is a result.
    pub async fn act(&self, parent: &State, epoch: Epoch, call: &ToolCall) -> Result<Acted> {
        let caller =
            self.access.caller_for(&parent.head, Some(Once::tool_call(parent.head.id, epoch, &call.id))).await?;
        match self.dispatch(&caller, parent, call).await {
            Err(error) if error.code != Code::Unavailable => Ok(Acted::Done(ToolOutput::error(refusal_text(&error)))),
            acted => acted,
        }
    }

    async fn dispatch(&self, caller: &Caller, parent: &State, call: &ToolCall) -> Result<Acted> {
        let child = || async { self.child(caller, parent, &arguments::<Addressed>(call)?.agent_id).await };
        let text = match ServerTool::named(&call.name).ok_or_else(|| no_such_tool(&call.name))? {
            ServerTool::Team(tool) => {
                // A fork has the tools of the run that it copies, and no parent.
                let team = parent.head.parent_id.ok_or_else(|| Code::NoTeam.because("you are not in a team"))?;
                let text = self.teams.use_team_tool(caller, team, tool, call).await?;
                let waits = parent.progress.repeats.turns() > 1 && self.has_busy_teammate(team, parent).await?;
                return Ok(Acted::Done(ToolOutput { waits, ..ToolOutput::ok(text) }));
            }
            ServerTool::Nesting(NestingTool::Agent) => return self.delegate(caller, parent, call).await,
            ServerTool::Nesting(NestingTool::GetResult) => {
                let reading = arguments(call)?;
                return self.read_child(caller, &child().await?, &reading).await;
            }
            ServerTool::Nesting(NestingTool::Steer) => self.steer(caller, &child().await?, call).await?,
            ServerTool::Nesting(NestingTool::Stop) => self.stop(caller, &child().await?).await?,
            ServerTool::Nesting(NestingTool::List) => {
                let Reading { phase, max_bytes, cursor, .. } = arguments(call)?;
                self.outputs.children_output(&parent.to_run(), phase, max_bytes, cursor.as_deref()).await?
            }
        };
        Ok(Acted::Done(ToolOutput::ok(text)))
    }

    /// While it has one, a member that keeps looking at its team is waiting, not stuck.
    async fn has_busy_teammate(&self, team: RunId, member: &State) -> Result<bool> {
        let runs = self.store.tree(&self.store.reread(team).await?.run.head).await?;
        let mut others = runs.iter().map(|it| &it.run).filter(|run| ![team, member.head.id].contains(&run.head.id));
        Ok(others.any(|run| run.status.phase != Phase::Terminal))
    }

    async fn read_child(&self, caller: &Caller, child: &Run, reading: &Reading) -> Result<Acted> {
        let has_ended = child.status.phase == Phase::Terminal;
        if reading.wait && !has_ended {
            return Ok(Acted::Awaits(invocation_of(child)));
        }
        let output = ToolOutput::ok(self.read_out(caller, child, reading).await?);
        Ok(if has_ended { Acted::Read { output, child: invocation_of(child) } } else { Acted::Done(output) })
    }

    async fn delegate(&self, caller: &Caller, parent: &State, call: &ToolCall) -> Result<Acted> {
        let Delegate { run_in_background, resume } = arguments(call)?;
        let child = match resume {
            Some(id) => {
                let child = self.child(caller, parent, &id).await?.head.id;
                self.resume_by_tool(caller, child, call, run_in_background.unwrap_or_default(), None).await?
            }
            None => {
                let origin = Origin::Parent { call_id: call.id.clone(), background: run_in_background };
                self.launcher.spawn(caller, spawn_of(call)?, origin, Some(parent), None).await?.run
            }
        };
        Ok(Acted::Delegated { child: invocation_of(&child), background: child.status.background })
    }

    async fn child(&self, caller: &Caller, parent: &State, id: &str) -> Result<Run> {
        match self.access.find_run(&caller.needing(Clearance::Owner), id).await {
            Ok(found) if found.run.head.parent_id == Some(parent.head.id) => Ok(found.run),
            Err(error) if error.code == Code::Unavailable => Err(error),
            _ => Err(Code::NotFound.because(format!("you have no agent {}; list_subagents shows yours", quoted(id)))),
        }
    }
}

fn invocation_of(run: &Run) -> Child {
    Child { run: run.head.id, invocation: run.status.invocation }
}
