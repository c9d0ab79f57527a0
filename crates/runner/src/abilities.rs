//! What an agent's file may ask of a runner. A rule on a tool holds only if the program asks before it uses that tool.

use api::SandboxMode;
use journal::definition::access::names::{AGENT, SKILL};
use journal::definition::access::rules::Verdict;
use journal::definition::{Definition, Instructions, Skills};
use journal::tool::Tool;

use crate::Settings;
use crate::rules::{GUARDED, at_worst, is_left_to_sandbox};

impl Settings {
    /// What `agent` says, with all that it has inherited, that this runner cannot keep to.
    pub fn cannot_keep_to(&self, agent: &Definition, sandbox: SandboxMode) -> Vec<String> {
        // One that asks about commands asks about its other tools too.
        let may_not_ask = !self.asks.as_ref().is_some_and(|asks| asks.contains(&Tool::Bash));
        let limits_children = agent.at_best(AGENT) == Verdict::Deny || !agent.may_nest_at(1);
        let limits_mcp = match agent.at_worst_of_mcp() {
            Verdict::Allow => false,
            Verdict::Ask => self.asks.is_some(),
            Verdict::Deny => !agent.isolated,
        };
        let keys = [
            (limits_mcp && may_not_ask, "rules on MCP tools, since a project may give it some"),
            (agent.isolated && may_not_ask, "`isolated`"),
            (limits_children && may_not_ask, "a ban on `Agent`, since it may have agents of its own"),
            (agent.rules.iter().any(|rules| rules.name(SKILL, |it| it != Verdict::Allow)), "rules on `skill`"),
            (agent.rules.iter().any(|rules| rules.pick_mcp_tools()), "a list of MCP tools, which it does not get"),
            (!agent.hooks.is_empty(), "`hooks`"),
            (agent.guards_outside(), "rules on `external_directory`"),
            (
                agent.instructions == Instructions::Off,
                "leaving out the project's instructions (`prompt_mode: replace`)",
            ),
            (agent.skills == Skills::Off, "`skills: false`"),
            (agent.thinking.is_some(), "`thinking`"),
            (agent.service_tier.is_some(), "`service_tier`"),
            (agent.wrap_up_turns.is_some_and(|turns| turns > 0), "`wrap_up_turns`"),
            (agent.fallback_models.as_ref().is_some_and(|models| !models.is_empty()), "`fallback_models`"),
        ];
        let mut unkept: Vec<_> =
            keys.into_iter().filter(|(is_set, _)| *is_set).map(|(_, key)| key.to_owned()).collect();
        let is_kept = |(tool, verdict): &(Tool, Verdict)| match &self.asks {
            Some(asks) => asks.contains(tool),
            None => *verdict == Verdict::Ask,
        };
        let unasked = names(restricted(agent, sandbox).filter(|it| !is_kept(it)));
        if !unasked.is_empty() {
            unkept.push(format!(
                "what `tools`, `disallowed_tools`, `ask_tools` or `permission` say of {unasked}, which it may use unasked"
            ));
        }
        unkept
    }

    /// A warning, when approvals rest on a program of which nobody has said that it asks.
    pub fn doubt(&self, agent: &Definition, sandbox: SandboxMode) -> Option<String> {
        let tools = names(restricted(agent, sandbox));
        (self.asks.is_none() && !tools.is_empty()).then(|| {
            format!("its runner's settings have no `asks`, so it may not ask before it uses {tools}; the run then ends")
        })
    }
}

/// The tools that are not simply allowed, with the strictest verdict on each.
fn restricted(agent: &Definition, sandbox: SandboxMode) -> impl Iterator<Item = (Tool, Verdict)> {
    let tools = GUARDED.into_iter().filter(move |tool| !is_left_to_sandbox(*tool, sandbox));
    tools.map(|tool| (tool, at_worst(agent, tool))).filter(|(_, verdict)| *verdict != Verdict::Allow)
}

fn names(tools: impl Iterator<Item = (Tool, Verdict)>) -> String {
    tools.map(|(tool, _)| tool.name()).collect::<Vec<_>>().join(", ")
}
