//! What the run's rules say of a call that its program is about to make.

use api::{Object, SandboxMode};
use conversation::calls::is_remembered;
use journal::State;
use journal::definition::Definition;
use journal::definition::access::names::{AGENT, Selector};
use journal::definition::access::rules::Verdict;
use journal::message::ToolCall;
use journal::tool::Tool;

use crate::report::Report;

/// The tools that an agent is denied by not having them. The others act on nothing.
pub const GUARDED: [Tool; 8] =
    [Tool::Bash, Tool::Read, Tool::Write, Tool::Edit, Tool::Grep, Tool::Find, Tool::Ls, Tool::WebFetch];

/// Whether the sandbox keeps `tool` from doing harm, whatever the program does.
pub fn is_left_to_sandbox(tool: Tool, sandbox: SandboxMode) -> bool {
    sandbox == SandboxMode::ReadOnly && matches!(tool, Tool::Write | Tool::Edit)
}

/// The strictest verdict on anything that the call may be, given the client's earlier answers.
pub fn verdict(state: &State, report: &Report, call: &ToolCall) -> Verdict {
    let verdict = match report.tools() {
        [] => on_foreign_tool(state, report, call),
        tools if !report.has_subject() => {
            tools.iter().map(|tool| at_worst(&state.setup.definition, *tool)).max().unwrap_or(Verdict::Allow)
        }
        tools => {
            let on_each_path = report.paths().iter().map(|path| with_path(&call.args, path));
            let readings: Vec<_> = on_each_path.chain([call.args.clone()]).collect();
            let verdicts = tools.iter().flat_map(|tool| readings.iter().map(|args| on_tool(state, *tool, args)));
            verdicts.max().unwrap_or(Verdict::Allow)
        }
    };
    if verdict == Verdict::Ask && is_remembered(state, call) { Verdict::Allow } else { verdict }
}

/// Whether the program breaks the run's rules by making the call without asking.
pub fn must_ask(state: &State, report: &Report, call: &ToolCall) -> bool {
    let is_guarded = |tool: &Tool| GUARDED.contains(tool) && !is_left_to_sandbox(*tool, state.setup.sandbox);
    report.tools().iter().any(is_guarded) && verdict(state, report, call) != Verdict::Allow
}

/// The strictest verdict that a call of `tool` can get.
pub fn at_worst(agent: &Definition, tool: Tool) -> Verdict {
    if GUARDED.contains(&tool) && !agent.tools.contains(&tool) { Verdict::Deny } else { agent.at_worst(tool) }
}

fn on_tool(state: &State, tool: Tool, args: &Object) -> Verdict {
    let agent = &state.setup.definition;
    if GUARDED.contains(&tool) && !agent.tools.contains(&tool) {
        Verdict::Deny
    } else {
        agent.verdict(tool.name(), args)
    }
}

/// A tool that is not known here may do whatever a command can.
fn on_foreign_tool(state: &State, report: &Report, call: &ToolCall) -> Verdict {
    let (agent, name) = (&state.setup.definition, Selector::parse(report.name()));
    let as_command = match agent.tools.contains(&Tool::Bash) {
        _ if report.only_thinks() => Verdict::Allow,
        true => agent.at_worst(Tool::Bash).min(if agent.never_asks { Verdict::Deny } else { Verdict::Ask }),
        false => Verdict::Deny,
    };
    let as_its_kind = match &*name.tool {
        AGENT if !may_have_own_agents(agent, state.head.depth) => Verdict::Deny,
        _ if name.is_mcp() && !agent.isolated => Verdict::Allow,
        // Not every program marks an MCP tool's name, but each joins it to that of its server, there or in the call's id.
        tool if tool.contains('_') || report.id.starts_with("mcp_") => agent.at_worst_of_mcp(),
        _ => Verdict::Allow,
    };
    agent.verdict(&name.tool, &call.args).max(as_command).max(as_its_kind)
}

/// An agent that has only some of the tools has `Agent` only if it is given that.
fn may_have_own_agents(agent: &Definition, depth: u32) -> bool {
    agent.may_nest_at(depth) && (agent.delegates || Tool::defaults().all(|tool| agent.tools.contains(&tool)))
}

fn with_path(args: &Object, path: &str) -> Object {
    let mut args = args.clone();
    args.insert("path".into(), path.into());
    args
}
