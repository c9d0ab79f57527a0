//! The tools of nesting and of a team's leader, for a model outside the server. They reach the caller's whole scope.

use api::operations::{CallTool, Clearance, ListTools, Operation};
use api::{Code, MAX_WAIT, OfferedTool, Page, Result, Role, Run, ToolAnswer, ToolQuery, ToolUse};
use journal::message::{ToolCall, ToolSpec};

use super::{Tools, about, no_such_tool, notified, said};
use crate::service::runs::Wait;
use crate::service::toolkit::arguments::{Addressed, Reading, arguments};
use crate::service::toolkit::nesting::{self, NestingTool, Supervisor};
use crate::service::toolkit::team::{self, TeamTool};
use crate::service::toolkit::{ServerTool, refusal_text};
use crate::service::{Caller, Handle};

impl Handle<ListTools> for Tools {
    async fn handle(&self, caller: &Caller, ToolQuery { cwd, background }: ToolQuery) -> Result<Page<OfferedTool>> {
        let listing = self.agents.agents_in(caller, cwd).await?;
        let supervisor = Supervisor::Client { notified: background.unwrap_or_default() };
        let specs = nesting::specs(listing.agents.iter().map(|agent| &**agent), supervisor);
        let tools = specs.into_iter().chain(team::leader_specs()).map(offered);
        Ok(Page::whole(tools.filter(|tool| tool.read_only || caller.role >= Role::Member).collect()))
    }
}

impl Handle<CallTool> for Tools {
    async fn handle(&self, caller: &Caller, mut asked: ToolUse) -> Result<ToolAnswer> {
        // A client leads, and so has nobody to report to.
        let tool = ServerTool::named(&asked.name).filter(|tool| *tool != ServerTool::Team(TeamTool::Report));
        let tool = tool.ok_or_else(|| no_such_tool(&asked.name))?;
        let wait = Wait::new(asked.wait_s.or(Some(MAX_WAIT)))?;
        let (name, args) = (asked.name.clone(), asked.arguments.take().unwrap_or_default());
        // The client's additions may differ in a repeat: its conversation grows, and its user changes the model.
        let once = caller.once(CallTool::SPEC.method, asked.idempotency_key.take(), &(&name, &args, &asked.cwd))?;
        let call = ToolCall { id: String::new(), provider_id: None, name, args, malformed: None };
        // Unboxed, the futures of all the tools make one so large that a debug build overflows its stack.
        match Box::pin(self.use_tool(&caller.in_tool_call(once), tool, call, asked, wait)).await {
            Err(error) if is_for_the_model(error.code) => {
                Ok(ToolAnswer { is_error: true, code: Some(error.code), ..said(refusal_text(&error)) })
            }
            answered => answered,
        }
    }
}

impl Tools {
    async fn use_tool(
        &self,
        caller: &Caller,
        tool: ServerTool,
        call: ToolCall,
        asked: ToolUse,
        wait: Option<Wait>,
    ) -> Result<ToolAnswer> {
        if !tool.only_reads() {
            caller.require_role(Role::Member, &call.name)?;
        }
        let reading = || arguments(&call).map(|reading| Reading { notified: notified(&asked), ..reading });
        match tool {
            ServerTool::Team(tool) => {
                Box::pin(self.teams.lead_scope_team(caller, tool, call, asked.cwd, asked.model)).await.map(said)
            }
            ServerTool::Nesting(NestingTool::Agent) => {
                Box::pin(self.delegate_for_client(caller, &call, asked, wait)).await
            }
            ServerTool::Nesting(NestingTool::GetResult) => {
                let (reading, mut run) = (reading()?, self.addressed(caller, &call).await?);
                if reading.wait {
                    run = self.results.result(caller, run.head.id, None, wait).await?.run;
                }
                self.answer_with_output(caller, &run, &reading).await
            }
            ServerTool::Nesting(NestingTool::Steer) => {
                let run = self.addressed(caller, &call).await?;
                Ok(about(&run, self.steer(caller, &run, &call).await?))
            }
            ServerTool::Nesting(NestingTool::Stop) => {
                let run = self.addressed(caller, &call).await?;
                Ok(about(&run, self.stop(caller, &run).await?))
            }
            ServerTool::Nesting(NestingTool::List) => {
                let Reading { phase, max_bytes, cursor, notified, .. } = reading()?;
                self.outputs.scope_output(caller, phase, max_bytes, cursor.as_deref(), notified).await.map(said)
            }
        }
    }

    /// It needs only the clearance to read, since steering and stopping are operations that check their own.
    async fn addressed(&self, caller: &Caller, call: &ToolCall) -> Result<Run> {
        let Addressed { agent_id } = arguments(call)?;
        Ok(self.access.find_run(&caller.needing(Clearance::Owner), &agent_id).await?.run)
    }
}

/// The other errors are the client's to deal with.
fn is_for_the_model(code: Code) -> bool {
    !matches!(code, Code::Unavailable | Code::Unauthenticated | Code::IdempotencyConflict | Code::Internal)
}

fn offered(ToolSpec { name, description, parameters }: ToolSpec) -> OfferedTool {
    let parameters = serde_json::from_str(parameters.get()).expect("a tool's schema is an object");
    OfferedTool {
        read_only: ServerTool::named(&name).is_some_and(ServerTool::only_reads),
        name,
        description: description.to_string(),
        parameters,
    }
}
