//! What binds an agent also binds those that it starts.

use super::names::AGENT;
use super::rules::{Rules, Verdict};
use crate::definition::Definition;

impl Definition {
    /// Keeps the agent `above` from shedding a restriction by delegating to this one. A tool that `above` merely does
    /// not list is no restriction: an agent that only coordinates may have children that do the work.
    pub fn take_restrictions_of(&mut self, above: &Self) {
        self.isolated |= above.isolated;
        self.never_asks |= above.never_asks;
        self.network.add(&above.network);
        self.max_depth = self.max_depth.into_iter().chain(above.max_depth).min();
        self.hooks.retain(|own| !own.is_inherited() || !above.hooks.contains(own));
        self.hooks.extend(above.hooks.iter().filter(|hook| hook.is_inherited()).cloned());
        self.ask_tools.extend(above.ask_tools.iter().cloned());
        self.rules.extend(above.rules.iter().map(Rules::for_children).filter(Rules::restrict_anything));
        let lost = self.drop_unusable_tools();
        if !lost.is_empty() {
            let names: Vec<_> = lost.iter().map(|tool| tool.name()).collect();
            self.warnings.push(format!("it lacks {}, which `{}` above it is denied", names.join(", "), above.name));
        }
    }

    /// Like [`Self::take_restrictions_of`]. A teammate has the depth of its leader, yet is one more level of delegation.
    pub fn take_restrictions_of_leader(&mut self, leader: &Self) {
        self.take_restrictions_of(leader);
        self.max_depth = self.max_depth.into_iter().chain(leader.max_depth.map(|depth| depth.saturating_sub(1))).min();
    }

    /// Whether this agent, as the leader of a team, may add `agent` to it. That needs no `allowed_subagents`.
    pub fn may_add_teammate(&self, agent: &str) -> bool {
        self.may_nest_at(1) && self.verdict_on_name(AGENT, agent) != Verdict::Deny
    }

    /// Whether starting some agent or other needs approval.
    pub fn asks_before_delegating(&self) -> bool {
        self.is_in_ask_tools(AGENT) || self.rules.iter().any(|rules| rules.may_ask(AGENT))
    }
}
