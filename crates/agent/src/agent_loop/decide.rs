//! Which of a reply's calls is next, and whether it may run. Pure, like the choice of the next step.

use api::HookDecision;
use conversation::calls::needs_approval;
use conversation::results::not_run;
use journal::hook::Hook;
use journal::hosts::HostPattern;
use journal::message::ToolCall;
use journal::tool::Tool;
use journal::{HookStage, OpenCall, Route, State, Wait};
use workspace::network::Network;

use super::network::{host_to_fetch, hosts_to_approve};
use crate::hooks::{Occasion, applies_to};

/// What carries a call out.
#[derive(Clone)]
pub(super) enum Target {
    Builtin(Tool),
    Routed(Route),
}

pub(super) enum Decision {
    Allow(Target),
    /// With the hosts that an approval opens.
    Ask(Target, Vec<HostPattern>),
    /// With what to tell the model.
    Deny(String),
    /// Its `PreToolUse` hooks have yet to give their verdict.
    RunHooks,
}

/// The open call that is next, unless it must wait for an earlier one.
pub(super) fn runnable(state: &State) -> Option<&OpenCall> {
    let (calls, route) = (&state.open_calls, |open: &OpenCall| state.setup.routes.get(&open.call.name));
    if let Some(returned) = calls.iter().find(|open| open.output.is_some()) {
        return Some(returned);
    }
    if state.status.turns >= state.status.limits.max_turns {
        // Nobody would read the results of the last turn, but a structured answer needs no reader.
        return calls.iter().find(|open| open.waits.is_none() && matches!(route(open), Some(Route::Output { .. })));
    }
    let awaits_child = |open: &OpenCall| matches!(open.waits, Some(Wait::Answer(_) | Wait::End(_)));
    let first = calls.first()?;
    if !awaits_child(first) {
        return first.waits.is_none().then_some(first);
    }
    // Children work side by side, even with reads between their calls. Everything else is in order.
    let reads = |open: &OpenCall| builtin(state, &open.call).is_some_and(Tool::is_read_only);
    let next = calls.iter().find(|open| !awaits_child(open) && !reads(open))?;
    (next.waits.is_none() && matches!(route(next), Some(Route::Server))).then_some(next)
}

/// The strictest of the agent's rules, those that it inherited, its network and its hooks, given the client's earlier
/// answers. `hooks` are the server's, here and in the rest of the driver.
pub(super) fn decide(state: &State, hooks: &[Hook], network: &Network, open: &OpenCall) -> Decision {
    let (call, definition) = (&open.call, &state.setup.definition);
    let target = match target_of(state, call) {
        Ok(target) => target,
        Err(mistake) => return Decision::Deny(mistake),
    };
    let rules_ask = match needs_approval(state, &ruled_name(state, call), call) {
        Ok(rules_ask) => rules_ask,
        Err(denial) => return Decision::Deny(denial),
    };
    let hosts = match target {
        Target::Builtin(Tool::Bash) if !open.started => match hosts_to_approve(network, call) {
            Ok(hosts) => hosts,
            Err(reason) => return Decision::Deny(format!("This call was not run. {reason}")),
        },
        Target::Builtin(Tool::WebFetch) if !open.started => Vec::from_iter(host_to_fetch(network, call)),
        _ => Vec::new(),
    };
    let hook_asks = match &open.hooks {
        HookStage::Ended(verdict) if verdict.decision >= HookDecision::Block => {
            return deny(format!("a hook blocked it.\n\n{}", verdict.message).trim_end());
        }
        HookStage::Ended(verdict) if verdict.decision == HookDecision::Ask && definition.never_asks => {
            return deny("a hook wants it approved, and your agent's definition lets nobody be asked.");
        }
        HookStage::Ended(verdict) => verdict.decision == HookDecision::Ask,
        HookStage::Started => return Decision::RunHooks,
        HookStage::Due if !open.started && applying(state, hooks, &occasion(state, call, None)).next().is_some() => {
            return Decision::RunHooks;
        }
        HookStage::Due => false,
    };
    let asks = !open.approved && (hook_asks || !hosts.is_empty() || rules_ask);
    if asks { Decision::Ask(target, hosts) } else { Decision::Allow(target) }
}

/// Whether a rule or a hook has a say in this call.
pub(super) fn is_judged(state: &State, hooks: &[Hook], call: &ToolCall) -> bool {
    state.setup.definition.needs_approval(&ruled_name(state, call), &call.args)
        || applying(state, hooks, &occasion(state, call, None)).next().is_some()
}

fn deny(reason: &str) -> Decision {
    Decision::Deny(not_run(reason))
}

/// The error tells the model of its mistake.
fn target_of(state: &State, call: &ToolCall) -> Result<Target, String> {
    if state.progress.cuts > 0 {
        return Err("This call was not run: your reply was cut off at the output limit, so its arguments may be \
                    incomplete. Make the call again with less content, for example in several smaller steps."
            .into());
    }
    let setup = &state.setup;
    let routed = || setup.routes.get(&call.name).cloned().map(Target::Routed);
    let Some(target) = builtin(state, call).map(Target::Builtin).or_else(routed) else {
        let names: Vec<_> = setup.tools.iter().map(|tool| tool.name.as_str()).collect();
        let names = if names.is_empty() { "none".into() } else { names.join(", ") };
        return Err(format!("There is no tool named {:?}. Your tools: {names}.", api::text::preview(&call.name, 100)));
    };
    match &call.malformed {
        Some(fault) => Err(format!("This call was not run: its arguments must be a JSON object. {fault}")),
        None => Ok(target),
    }
}

/// A call as hooks are asked about it: before it runs, or with its `output`.
pub(super) fn occasion<'a>(state: &State, call: &'a ToolCall, output: Option<&'a str>) -> Occasion<'a> {
    Occasion::Call { tool: ruled_name(state, call), builtin: builtin(state, call), call, output }
}

/// The server's hooks and the agent's own, as far as they apply.
pub(super) fn applying<'a>(state: &'a State, hooks: &'a [Hook], occasion: &Occasion) -> impl Iterator<Item = &'a Hook> {
    hooks.iter().chain(&state.setup.definition.hooks).filter(|hook| applies_to(hook, occasion))
}

pub(super) fn builtin(state: &State, call: &ToolCall) -> Option<Tool> {
    state.setup.definition.tools.iter().find(|tool| tool.name() == call.name).copied()
}

/// The name that agent files know a tool by. An MCP tool's may have been changed to suit providers.
fn ruled_name(state: &State, call: &ToolCall) -> String {
    match state.setup.routes.get(&call.name) {
        Some(Route::Mcp { server, tool }) => format!("mcp__{server}__{tool}"),
        _ => call.name.clone(),
    }
}
