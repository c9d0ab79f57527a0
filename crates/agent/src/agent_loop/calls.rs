//! The one path of a tool call: decide, run, finish. Each call gets exactly one result, and no side effect starts twice.

use std::pin::pin;

use api::{DeltaKind, PendingKind};
use conversation::calls::{act, asked, record_start};
use conversation::checkpoints;
use conversation::results::{abandoned, answered, finished, interrupted, refused};
use futures_util::future::join_all;
use journal::hook::Hook;
use journal::hosts::HostPattern;
use journal::message::{ToolCall, ToolOutput};
use journal::seen::{Expected, Proposal};
use journal::tool::Tool;
use journal::{OpenCall, Route, State, Step};
use runtime::{Driver, Halt, LiveOutput, Order};
use tokio_util::sync::CancellationToken;

use workspace::tools::{Reach, Terms};

use super::Host;
use super::decide::{Decision, Target, decide, is_judged, runnable};
use super::network::approved_hosts;
use super::plan::set_plan;
use super::question::ask_user;
use super::resources::Resources;
use super::results::finish;
use crate::schema;

/// The most read-only calls of one run in flight at once.
const MAX_SIDE_BY_SIDE: usize = 8;

impl Resources {
    /// Takes the next open call one step further, with those after it that can run beside it.
    pub(super) async fn run_tools<H: Host>(&mut self, driver: &mut Driver<'_, H>) -> Result<(), Halt> {
        let Some(open) = runnable(&driver.state).cloned() else { return Ok(()) };
        if open.output.is_some() {
            return Box::pin(self.check_output(driver, &open)).await;
        }
        let steps = match decide(&driver.state, driver.host.hooks(), self.workspace.network(), &open) {
            Decision::RunHooks => return Box::pin(self.check_call(driver, &open)).await,
            Decision::Deny(reason) => refused(&open, reason),
            Decision::Ask(target, hosts) => Box::pin(self.ask(driver, &open, target, &hosts)).await?,
            Decision::Allow(target) => self.run(driver, open, target).await?,
        };
        driver.record_all(finish(&driver.state, driver.host.hooks(), steps));
        Ok(())
    }

    async fn ask<H: Host>(
        &self,
        driver: &mut Driver<'_, H>,
        open: &OpenCall,
        target: Target,
        hosts: &[HostPattern],
    ) -> Result<Vec<Step>, Halt> {
        let expected = Expected { seen: driver.state.seen.clone(), ..Expected::default() };
        let proposal = async {
            match target {
                Target::Builtin(tool) => self.workspace.propose(tool, &open.call.args, &expected).await,
                Target::Routed(_) => Ok(Proposal::default()),
            }
        };
        let patience = driver.host.settings().approval_timeout;
        Ok(match driver.interruptible(&LiveOutput::new(0), Order::Leave, proposal).await? {
            Ok(Ok(proposal)) => vec![asked(&open.call, PendingKind::Approval, proposal, hosts, patience)],
            Ok(Err(reason)) => refused(open, reason),
            Err(_interrupted) => Vec::new(),
        })
    }

    async fn run<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        open: OpenCall,
        target: Target,
    ) -> Result<Vec<Step>, Halt> {
        let was_started = open.started;
        record_start(driver, &open);
        match target {
            Target::Routed(Route::Client { timeout }) => {
                Ok(vec![asked(&open.call, PendingKind::Client, Proposal::default(), &[], timeout.0)])
            }
            Target::Routed(Route::Output { schema }) => Box::pin(take_answer(driver, &open, schema)).await,
            Target::Routed(Route::Server) => Box::pin(act(driver, &open)).await,
            Target::Builtin(Tool::TodoWrite) => Ok(set_plan(&open)),
            Target::Builtin(Tool::AskUser) => {
                Ok(vec![ask_user(&driver.state, &open, driver.host.settings().approval_timeout)])
            }
            Target::Builtin(tool) if tool.is_read_only() => {
                let (hooks, network) = (driver.host.hooks(), self.workspace.network());
                let reading = |open: &OpenCall| match decide(&driver.state, hooks, network, open) {
                    Decision::Allow(Target::Builtin(tool)) if tool.is_read_only() => {
                        Some((open.clone(), Target::Builtin(tool)))
                    }
                    _ => None,
                };
                let calls: Vec<_> = driver.state.open_calls.iter().map_while(reading).take(MAX_SIDE_BY_SIDE).collect();
                calls.iter().for_each(|(open, _)| record_start(driver, open));
                self.execute(driver, &calls).await
            }
            _ if was_started => Ok(abandoned(&open, "the server stopped")),
            _ => {
                let reach = match target {
                    Target::Builtin(tool) => self.workspace.reach_of(tool, &open.call.args),
                    // An MCP server is outside the sandbox.
                    Target::Routed(_) => Reach::Anything,
                };
                checkpoints::open(driver, &self.workspace, reach).await?;
                // The start is durable first, so that a successor knows that the tool may have acted.
                driver.commit().await?;
                driver.read_mail().await?;
                if let Some(interruption) = driver.interruption(Order::Leave) {
                    return Ok(abandoned(&open, interruption.cause()));
                }
                self.open_hosts(&driver.state, Some(&open));
                self.execute(driver, &[(open, target)]).await
            }
        }
    }

    async fn execute<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        calls: &[(OpenCall, Target)],
    ) -> Result<Vec<Step>, Halt> {
        let turn = driver.state.status.lifetime_turns;
        if self.tool_output.turn() != turn {
            self.tool_output = LiveOutput::new(turn);
        }
        self.tool_output.touch();
        let (cancel, lease) = (CancellationToken::new(), self.workspace.watch_lease());
        let mut work = pin!(join_all(calls.iter().map(|(open, target)| {
            let terms = self.terms(&driver.state, driver.host.hooks(), open, target);
            self.call(&open.call, target, terms, &cancel)
        })));
        let (outputs, interruption) = match driver.interruptible(&self.tool_output, Order::Leave, &mut work).await? {
            Ok(outputs) => (outputs, lease.has_lapsed().then_some("the server lost its lease")),
            Err(interruption) => {
                cancel.cancel();
                (work.await, Some(interruption.cause()))
            }
        };
        let result = |((open, _), output): (&(OpenCall, Target), ToolOutput)| match interruption {
            // A call that succeeded all the same has a real result.
            Some(cause) if output.is_error => interrupted(open, cause, output),
            _ => finished(open, output),
        };
        Ok(calls.iter().zip(outputs).map(result).collect())
    }

    fn terms(&self, state: &State, hooks: &[Hook], open: &OpenCall, target: &Target) -> Terms {
        let hides_content = matches!(target, Target::Builtin(Tool::Edit))
            && state.setup.definition.needs_approval(Tool::Read.name(), &open.call.args);
        Terms {
            expected: Expected { seen: state.seen.clone(), approved: open.replaces, hides_content },
            hosts: approved_hosts(open).to_vec(),
            takes_images: self.model.takes_images(),
            is_url_judged: matches!(target, Target::Builtin(Tool::WebFetch)) && is_judged(state, hooks, &open.call),
        }
    }

    async fn call(&self, call: &ToolCall, target: &Target, terms: Terms, cancel: &CancellationToken) -> ToolOutput {
        match target {
            Target::Builtin(tool) => {
                let on_output = |text: &str| self.tool_output.push(DeltaKind::ToolOutput, text);
                self.workspace.run(*tool, &call.args, &terms, cancel, &on_output).await
            }
            Target::Routed(Route::Mcp { server, tool }) => {
                let output = Box::pin(self.mcp.call(server, tool, &call.args, cancel)).await;
                ToolOutput { text: Box::pin(self.workspace.fitted(output.text)).await, ..output }
            }
            Target::Routed(_) => unreachable!("the other routes need no workspace"),
        }
    }
}

async fn take_answer<H: Host>(driver: &mut Driver<'_, H>, open: &OpenCall, schema: String) -> Result<Vec<Step>, Halt> {
    let check = schema::answer(schema, open.call.args.clone());
    let checked = driver.interruptible(&LiveOutput::new(0), Order::Leave, check).await?;
    Ok(checked.map(|checked| answered(open, checked)).unwrap_or_default())
}
