//! Carrying out a reply's tool calls, so that each gets exactly one result and no side effect starts twice.

use std::pin::pin;

use api::DeltaKind;
use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::attend::Interruption;
use super::ledger::Ledger;
use super::live::Live;
use super::{Driver, Halt, Host, Order};
use crate::journal::{OpenCall, State, Step};
use crate::message::{ToolCall, ToolOutput, ToolResult};
use crate::tools::Tool;

/// The most read-only calls of one run in flight at once.
const MAX_SIDE_BY_SIDE: usize = 8;

impl<H: Host> Driver<'_, H> {
    /// Deals with the first open call, and with those after it that can run beside it.
    pub(super) async fn run_tools(&mut self) -> Result<(), Halt> {
        if let Some(interruption) = self.ledger.interruption(Order::Leave) {
            abandon_open_calls(&mut self.ledger, interruption.cause());
            return Ok(());
        }
        let state = &self.ledger.state;
        let first = state.open_calls[0].clone();
        match vet(state, &first.call) {
            Err(refusal) => {
                self.record_start(&first);
                self.ledger.record(Step::ToolFinished(result_of(&first.call, ToolOutput::error(refusal))));
                Ok(())
            }
            Ok(tool) if tool.is_read_only() => {
                let reading = |open: &OpenCall| vet(state, &open.call).ok().filter(|tool| tool.is_read_only());
                let calls = state.open_calls.iter().map_while(|open| Some((open.clone(), reading(open)?)));
                let calls: Vec<_> = calls.take(MAX_SIDE_BY_SIDE).collect();
                calls.iter().for_each(|(open, _)| self.record_start(open));
                self.execute(&calls).await
            }
            Ok(_) if first.started => {
                self.ledger.record(abandoned(&first, "the server stopped"));
                Ok(())
            }
            Ok(tool) => {
                // The start is durable first, so that a successor knows that the tool may have acted.
                self.record_start(&first);
                self.ledger.commit().await?;
                self.ledger.read_mail().await?;
                match self.ledger.interruption(Order::Leave) {
                    Some(interruption) => self.ledger.record(abandoned(&first, interruption.cause())),
                    None => self.execute(&[(first, tool)]).await?,
                }
                Ok(())
            }
        }
    }

    fn record_start(&mut self, open: &OpenCall) {
        if !open.started {
            self.ledger.record(Step::ToolStarted((&open.call).into()));
        }
    }

    async fn execute(&mut self, calls: &[(OpenCall, Tool)]) -> Result<(), Halt> {
        let turn = self.ledger.state.status.lifetime_turns;
        if self.tool_output.turn() != turn {
            self.tool_output = Live::new(turn);
        }
        let (live, workspace, cancel) = (&self.tool_output, &self.equipment.workspace, CancellationToken::new());
        live.touch();
        let on_output = |text: &str| live.push(DeltaKind::ToolOutput, text);
        let runs = calls.iter().map(|(open, tool)| workspace.run(*tool, &open.call.args, &cancel, &on_output));
        let mut work = pin!(join_all(runs));
        let (outputs, interruption) = match self.ledger.attend(live, Order::Leave, &mut work).await? {
            Ok(outputs) => (outputs, None),
            Err(interruption) => {
                cancel.cancel();
                (work.await, Some(interruption))
            }
        };
        for ((open, _), mut output) in calls.iter().zip(outputs) {
            self.ledger.record(match interruption {
                // A call that succeeded all the same has a real result.
                Some(interruption) if output.is_error => {
                    output.text = format!("{}\n\n{}", interrupted(interruption.cause()), output.text);
                    Step::ToolAbandoned(result_of(&open.call, output))
                }
                _ => Step::ToolFinished(result_of(&open.call, output)),
            });
        }
        Ok(())
    }
}

/// The tool that a call may run, or what to tell the model instead.
fn vet(state: &State, call: &ToolCall) -> Result<Tool, String> {
    if state.progress.cuts > 0 {
        return Err("This call was not run: your reply was cut off at the output limit, so its arguments may be \
                    incomplete. Make the call again with less content, for example in several smaller steps."
            .into());
    }
    let offered = &state.setup.definition.tools;
    let Some(tool) = offered.iter().find(|tool| tool.name() == call.name) else {
        let names: Vec<_> = state.setup.tools.iter().map(|tool| tool.name.as_str()).collect();
        let names = if names.is_empty() { "none".into() } else { names.join(", ") };
        return Err(format!("There is no tool named {:?}. Your tools: {names}.", api::text::preview(&call.name, 100)));
    };
    let definition = &state.setup.definition;
    if definition.denies(&call.name, &call.args) || definition.needs_approval(&call.name, &call.args) {
        return Err("This call was not run: this agent's definition does not allow it.".into());
    }
    match &call.malformed {
        Some(fault) => Err(format!("This call was not run: its arguments must be a JSON object. {fault}")),
        None => Ok(*tool),
    }
}

/// Gives every call that has no result one that says why.
pub(super) fn abandon_open_calls<H: Host>(ledger: &mut Ledger<'_, H>, cause: &str) {
    while let Some(open) = ledger.state.open_calls.first() {
        ledger.record(abandoned(open, cause));
    }
}

fn abandoned(open: &OpenCall, cause: &str) -> Step {
    let text = if open.started { interrupted(cause) } else { format!("This call was never started: {cause}.") };
    Step::ToolAbandoned(result_of(&open.call, ToolOutput::error(text)))
}

fn interrupted(cause: &str) -> String {
    format!(
        "This call was interrupted, outcome unknown: {cause} while it ran. It may have done some or all of its \
         work, so check before you repeat it."
    )
}

fn result_of(call: &ToolCall, output: ToolOutput) -> ToolResult {
    ToolResult { call_id: call.id.clone(), tool: call.name.clone(), output }
}

impl Interruption {
    fn cause(self) -> &'static str {
        match self {
            Self::Stop => "the run was stopped",
            Self::Steer => "the user sent an urgent message",
            Self::Timeout => "the run ran out of time",
            Self::Shutdown => "the server shut down",
        }
    }
}
