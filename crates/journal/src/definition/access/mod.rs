//! What an agent may call, and what needs approval first.

pub mod command;
mod inherit;
pub mod names;
mod paths;
pub mod rules;
pub mod wildcards;

use api::Object;
pub use paths::Folders;
pub use rules::Rules;

use self::names::{AGENT, ANY, SKILL, Selector, WEB_SEARCH, is_ruled, mcp_name};
use self::rules::Verdict;
use super::{DEFAULT_AGENT, Definition};
use crate::args::Args;
use crate::tool::Tool;

/// The command of a call, if it is one of `bash`.
pub fn command_of<'a>(tool: &str, args: &'a Object) -> Option<&'a str> {
    Args(args).get("command")?.as_str().filter(|_| tool == Tool::Bash.name())
}

impl Definition {
    /// Whether this call must wait for approval. It is true for a call that is [denied](Self::denies), too.
    ///
    /// An MCP tool is `mcp__server__tool`, with the names that the configuration and the server give it.
    pub fn needs_approval(&self, tool: &str, args: &Object) -> bool {
        self.verdict(tool, args) != Verdict::Allow
    }

    /// Whether the file forbids this call of a tool that the agent has, so that nobody should be asked.
    pub fn denies(&self, tool: &str, args: &Object) -> bool {
        self.verdict(tool, args) == Verdict::Deny
    }

    /// Whether no call of `tool` runs without approval.
    pub fn always_asks(&self, tool: &str) -> bool {
        self.is_in_ask_tools(tool) || self.at_best(&tool.to_lowercase()) != Verdict::Allow
    }

    /// Takes away the built-in tools that are denied, and returns those. `job` goes with `bash`.
    pub fn drop_unusable_tools(&mut self) -> Vec<Tool> {
        let (mut kept, denied): (Vec<Tool>, _) =
            self.tools.iter().partition(|it| self.at_best(it.name()) != Verdict::Deny);
        if !kept.contains(&Tool::Bash) {
            kept.retain(|tool| *tool != Tool::Job);
        }
        self.tools = kept;
        denied
    }

    /// Whether the agent may use any tool of an MCP server, so that it is worth connecting to.
    pub fn mcp_server_allowed(&self, server: &str) -> bool {
        !self.isolated && self.rules.iter().all(|rules| rules.admits_server(server))
    }

    /// `tool` is the server's own name for it.
    pub fn mcp_tool_allowed(&self, server: &str, tool: &str) -> bool {
        !self.isolated && self.at_best(&mcp_name(server, tool)) != Verdict::Deny
    }

    /// Makes all that it says of `WebSearch` hold for this MCP tool.
    pub fn search_web_with(&mut self, server: &str, tool: &str) {
        let name = mcp_name(server, tool);
        self.rules.iter_mut().for_each(|rules| rules.extend_to(WEB_SEARCH, &name));
        if self.is_in_ask_tools(WEB_SEARCH) {
            self.ask_tools.push(name);
        }
    }

    /// Whether the agent gets the tools that start and supervise children.
    pub fn nests(&self) -> bool {
        self.delegates && self.may_nest_at(1) && self.at_best(AGENT) != Verdict::Deny
    }

    /// Whether a run of this agent at `depth` is shallow enough to have children.
    pub fn may_nest_at(&self, depth: u32) -> bool {
        self.max_depth.is_none_or(|max_depth| depth < max_depth)
    }

    pub fn may_spawn(&self, agent: &str) -> bool {
        self.delegates && self.verdict_on_name(AGENT, agent) != Verdict::Deny
    }

    /// Whether an entry of `ask_tools` applies to `tool`.
    pub fn names_tool(entry: &str, tool: &str) -> bool {
        names::covers(&Selector::parse(entry).tool, &tool.to_lowercase())
    }

    /// Whether the prompt may point the model to a skill. Nobody is asked about a skill, only about reading its file.
    pub fn may_use_skill(&self, name: &str) -> bool {
        match self.verdict_on_name(SKILL, name) {
            Verdict::Ask => self.always_asks(Tool::Read.name()),
            verdict => verdict == Verdict::Allow,
        }
    }

    fn is_in_ask_tools(&self, tool: &str) -> bool {
        self.ask_tools.iter().any(|entry| Self::names_tool(entry, tool))
    }

    pub fn verdict(&self, tool: &str, args: &Object) -> Verdict {
        self.with_asking(tool, self.verdict_of_rules(&tool.to_lowercase(), args))
    }

    /// The strictest verdict that a call of a built-in tool can get.
    pub fn at_worst(&self, tool: Tool) -> Verdict {
        self.with_asking(tool.name(), self.strictest(|rules| rules.at_worst(tool.name())))
    }

    /// Likewise for any tool of any MCP server.
    pub fn at_worst_of_mcp(&self) -> Verdict {
        let asked = self.ask_tools.iter().find(|entry| Selector::parse(entry).is_mcp());
        let tool = asked.map_or_else(|| mcp_name(ANY, ANY), |entry| Selector::parse(entry).tool);
        if self.isolated { Verdict::Deny } else { self.with_asking(&tool, self.strictest(Rules::at_worst_of_mcp)) }
    }

    fn with_asking(&self, tool: &str, of_rules: Verdict) -> Verdict {
        let asked = if self.is_in_ask_tools(tool) { Verdict::Ask } else { Verdict::Allow };
        match of_rules.max(asked) {
            Verdict::Ask if self.never_asks => Verdict::Deny,
            verdict => verdict,
        }
    }

    /// It reads the arguments as the tools do, or another name for one would get past a pattern.
    fn verdict_of_rules(&self, tool: &str, args: &Object) -> Verdict {
        let arg = |name| Args(args).get(name)?.as_str();
        match Tool::from_name(tool) {
            Some(Tool::Bash) => {
                let script = arg("command").unwrap_or_default().trim_matches(command::BLANKS);
                self.strictest(|rules| rules.judge_command(script))
            }
            Some(Tool::WebFetch) => self.strictest(|rules| rules.judge_path(tool, arg("url").as_slice(), None)),
            Some(Tool::Job | Tool::TodoWrite | Tool::AskUser) => {
                self.strictest(|rules| rules.judge_path(tool, &[], None))
            }
            Some(tool) => self.verdict_on_path(tool, arg("path").unwrap_or("."), arg("pattern")),
            None if tool == AGENT => {
                let given = |name| args.get(name)?.as_str().filter(|text| !text.is_empty());
                match given("subagent_type").or(given("agent")) {
                    None if given("resume").is_some() => self.strictest(|rules| rules.verdict(AGENT, &[])),
                    agent => self.verdict_on_name(AGENT, agent.unwrap_or(DEFAULT_AGENT)),
                }
            }
            None if is_ruled(tool) => self.strictest(|rules| rules.judge_path(tool, arg("path").as_slice(), None)),
            None => Verdict::Allow,
        }
    }

    fn verdict_on_name(&self, tool: &str, name: &str) -> Verdict {
        let name = name.trim().to_lowercase();
        self.strictest(|rules| rules.verdict(tool, &[&name]))
    }

    /// The mildest verdict that a call of `tool` can get.
    pub fn at_best(&self, tool: &str) -> Verdict {
        if is_ruled(tool) { self.strictest(|rules| rules.at_best(tool)) } else { Verdict::Allow }
    }

    fn strictest(&self, verdict: impl Fn(&Rules) -> Verdict) -> Verdict {
        self.rules.iter().map(verdict).max().unwrap_or(Verdict::Allow)
    }
}
