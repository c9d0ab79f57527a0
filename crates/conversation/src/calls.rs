//! Calls that wait for the client or act on the server.

use std::time::Duration;

use api::{PendingCall, PendingKind};
use journal::definition::access::command::{has_prefix, likely_prefix};
use journal::definition::access::command_of;
use journal::definition::access::rules::Verdict;
use journal::hosts::HostPattern;
use journal::message::ToolCall;
use journal::seen::Proposal;
use journal::{OpenCall, Route, State, Step, now};
use runtime::{Driver, Halt};

use super::results::{FORBIDDEN, finished, in_background, not_run};
use super::{Acted, Host};

/// A successor makes the same call again, under the same id, so the reply that holds it is stored first.
pub async fn act<H: Host>(driver: &mut Driver<'_, H>, open: &OpenCall) -> Result<Vec<Step>, Halt> {
    driver.commit().await?;
    let call_id = open.call.id.clone();
    let (host, state) = (driver.host, driver.state.clone());
    // Planning a child may wait for git or an MCP server. If it starts all the same, it is stopped with this run.
    let Some(acted) = driver.unless_stopped(None, host.act(&state, &open.call)).await? else { return Ok(Vec::new()) };
    Ok(match acted? {
        Acted::Done(output) => vec![finished(open, output)],
        Acted::Read { output, child } => vec![Step::Heard(child), finished(open, output)],
        Acted::Awaits(child) => vec![Step::Awaiting { call_id, child }],
        Acted::Delegated { child, background: false } => vec![Step::Delegated { call_id, child, waits: true }],
        Acted::Delegated { child, background: true } => {
            vec![Step::Delegated { call_id, child, waits: false }, in_background(open, child)]
        }
    })
}

/// The step with which a call begins to wait for the client.
pub fn asked(
    call: &ToolCall,
    kind: PendingKind,
    proposal: Proposal,
    hosts: &[HostPattern],
    patience: Duration,
) -> Step {
    let (Proposal { patch, replaces }, hosts) =
        (proposal, hosts.iter().map(HostPattern::to_string).collect::<Vec<_>>());
    let prefix = command_of(&call.name, &call.args)
        .filter(|_| kind == PendingKind::Approval && hosts.is_empty())
        .and_then(likely_prefix);
    let call = PendingCall {
        call_id: call.id.clone(),
        kind,
        tool: call.name.clone(),
        args: call.args.clone(),
        patch,
        hosts,
        prefix,
    };
    Step::Asked { call: Box::new(call), until: now() + patience, replaces }
}

/// Whether the agent's rules want a call approved, given the client's earlier answers. They know its tool as `tool`. If
/// they deny it, the error is what to tell the model.
pub fn needs_approval(state: &State, tool: &str, call: &ToolCall) -> Result<bool, String> {
    match state.setup.definition.verdict(tool, &call.args) {
        Verdict::Allow => Ok(false),
        Verdict::Ask => Ok(!is_remembered(state, call)),
        Verdict::Deny => Err(not_run(match state.setup.routes.get(&call.name) {
            Some(Route::Server) => "you may start only the agents that the Agent tool's description lists.",
            _ => FORBIDDEN,
        })),
    }
}

/// Whether an earlier approval holds for this call too.
pub fn is_remembered(state: &State, call: &ToolCall) -> bool {
    let has_allowed_prefix = |command| state.allowed_prefixes.iter().any(|prefix| has_prefix(command, prefix));
    state.allowed_tools.contains(&call.name) || command_of(&call.name, &call.args).is_some_and(has_allowed_prefix)
}

pub fn record_start<H: Host>(driver: &mut Driver<'_, H>, open: &OpenCall) {
    if !open.started {
        driver.record(Step::ToolStarted((&open.call).into()));
    }
}
