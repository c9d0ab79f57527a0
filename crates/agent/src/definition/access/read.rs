//! Reads the keys that select tools. Each becomes rules of its own, so that no key can undo another.

use api::text::one_line;
use journal::definition::access::names::{AGENT, ANY, ANY_MCP, OUTSIDE, Selector, WEB_SEARCH, mcp_name, takes_names};
use journal::definition::access::rules::{Rules, Syntax, Verdict};
use journal::definition::{Definition, Dialect};
use journal::tool::Tool;

use super::shapes::{entries, selection, settings, verdict};
use crate::definition::header::Value;

type Outcome = Result<(), String>;

/// What a header has said about tools so far.
#[derive(Default)]
pub struct Restrictions {
    dialect: Dialect,
    /// `None` is the default ones.
    listed: Option<Vec<Tool>>,
    rules: Vec<Rules>,
    ask_tools: Vec<String>,
    delegates: bool,
    /// `tools` leaves no room for MCP tools, so only `extensions` can bring any.
    lists_no_mcp: bool,
    lists_web_search: bool,
    wants_extensions: bool,
    servers: Vec<String>,
    warnings: Vec<String>,
}

impl Restrictions {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, ..Self::default() }
    }

    pub fn tools(&mut self, value: &Value) -> Outcome {
        match (value.all_or_none(), value) {
            (_, Value::Map(_)) => self.permission_map(value, false),
            (Some(true), _) => Ok(()),
            (Some(false), _) => self.tool_list(&[]),
            (None, _) => self.tool_list(&entries(value, false)?),
        }
    }

    fn tool_list(&mut self, entries: &[&str]) -> Outcome {
        let (mut listed, mut selectors) = (Vec::new(), Vec::new());
        let entries: Vec<_> = entries.iter().filter(|entry| !entry.eq_ignore_ascii_case("none")).collect();
        for entry in &entries {
            match entry.strip_prefix(['!', '-']) {
                Some(negated) => self.disallowed(&Value::Text(negated.to_owned()))?,
                None => selectors.push(self.selector(entry)),
            }
        }
        let mut rules = Rules::default();
        if selectors.iter().any(Selector::is_mcp) {
            rules.add(ANY_MCP, None, Verdict::Deny);
        }
        for selector in selectors.iter().filter(|selector| selector.is_known()) {
            let Selector { tool, pattern } = selector;
            listed.extend(Tool::defaults().filter(|_| tool == ANY).chain(Tool::from_name(tool)));
            self.lists_web_search |= tool == WEB_SEARCH;
            self.delegates |= tool == AGENT;
            let is_listed_whole = selectors.iter().any(|other| other.tool == *tool && other.pattern.is_none());
            match pattern {
                Some(pattern) if !is_listed_whole => self.allow_only(&mut rules, tool, pattern),
                _ if selector.is_mcp() || tool == WEB_SEARCH => rules.add(tool, None, Verdict::Allow),
                _ => {}
            }
        }
        if selectors.is_empty() && !entries.is_empty() {
            self.warnings.push("`tools` only takes tools away, so the agent has none; use `disallowed_tools`".into());
        }
        let has_mcp = selectors.iter().any(|selector| selector.tool == ANY || selector.is_mcp());
        self.lists_no_mcp = entries.is_empty() || self.dialect.lists_mcp_tools() && !has_mcp;
        self.listed = Some(listed);
        self.rules.push(rules.written_as(Syntax::List));
        Ok(())
    }

    /// The rules for `Tool(pattern)` in a list of allowed tools.
    fn allow_only(&mut self, rules: &mut Rules, tool: &str, patterns: &str) {
        rules.add(tool, None, if takes_names(tool) { Verdict::Deny } else { Verdict::Ask });
        if !takes_names(tool) && tool != Tool::Bash.name() {
            return self.warn_of_pattern(tool, "every call needs approval");
        }
        // Any other comma is part of a command.
        let is_list = takes_names(tool) || patterns.split(',').all(|pattern| pattern.trim_end().ends_with(":*"));
        for pattern in patterns.split(|c| is_list && c == ',').map(str::trim) {
            rules.add(tool, Some(pattern), Verdict::Allow);
            if let Some(prefix) = pattern.strip_suffix(":*") {
                rules.add(tool, Some(&format!("{} *", prefix.trim_end())), Verdict::Allow);
            }
        }
    }

    pub fn disallowed(&mut self, value: &Value) -> Outcome {
        let mut rules = Rules::default();
        for entry in entries(value, true)? {
            match self.selector(entry) {
                Selector { tool, pattern: Some(names) } if takes_names(&tool) => {
                    let names = names.split(',').map(|name| name.trim().trim_end_matches(":*"));
                    names.for_each(|name| rules.add(&tool, Some(name), Verdict::Deny));
                }
                Selector { tool, pattern } => {
                    // There are too many ways to spell a command or a path to forbid only some.
                    if pattern.is_some() {
                        self.warn_of_pattern(&tool, "the whole tool is removed");
                    }
                    rules.add(&tool, None, Verdict::Deny);
                }
            }
        }
        self.rules.push(rules);
        Ok(())
    }

    pub fn ask(&mut self, value: &Value) -> Outcome {
        for entry in entries(value, true)? {
            let selector = self.selector(entry);
            if selector.pattern.is_some() {
                self.warn_of_pattern(&selector.tool, "every call needs approval");
            }
            self.ask_tools.push(selector.tool);
        }
        Ok(())
    }

    pub fn permission(&mut self, value: &Value) -> Outcome {
        self.permission_map(value, true)
    }

    /// opencode's maps: `permission`, or else `tools`.
    fn permission_map(&mut self, map: &Value, is_permission: bool) -> Outcome {
        let (mut rules, mut by_implication) = (Rules::default(), Rules::default());
        for (name, pattern, setting) in settings(map)? {
            let verdict = verdict(setting).map_err(|reason| format!("`{}`: {reason}", one_line(name, 60)))?;
            let selector = self.selector(name);
            let (tool, pattern) = (&*selector.tool, pattern.or(selector.pattern));
            rules.add(tool, pattern, verdict);
            for other in self.implied_by(tool, map, is_permission) {
                // Only `edit` can also make an exception to a catch-all for the other tool.
                let stands_for_it = tool == "edit" && map.get(other).is_none() && (is_permission || self.is_opencode());
                if stands_for_it { &mut rules } else { &mut by_implication }.add(other, pattern, verdict);
            }
            if pattern.is_some_and(|pattern| pattern != ANY) && tool != "bash" && Tool::from_name(tool).is_some() {
                self.warn_of_pattern(tool, "calls that are not denied need approval");
            }
        }
        self.delegates |= rules.name(AGENT, |verdict| verdict != Verdict::Deny);
        let syntax = if self.is_opencode() { Syntax::Opencode } else { Syntax::Map };
        self.rules.extend([rules, by_implication].map(|rules| rules.written_as(syntax)));
        Ok(())
    }

    /// The tools that a setting for `tool` restricts as well. To opencode, all ways to change a file are one.
    fn implied_by(&self, tool: &str, map: &Value, is_permission: bool) -> &'static [&'static str] {
        let is_unset = |other| !is_permission && map.get(other).is_none();
        match tool {
            "edit" if self.is_opencode() || is_permission || is_unset("write") => &["write"],
            "write" if self.is_opencode() || is_unset("edit") => &["edit"],
            "patch" | "apply_patch" if is_unset("write") && is_unset("edit") => &["write", "edit"],
            _ => &[],
        }
    }

    fn is_opencode(&self) -> bool {
        self.dialect == Dialect::Opencode
    }

    pub fn forbid_changes(&mut self) {
        self.deny(&[Tool::Write.name(), Tool::Edit.name()]);
    }

    pub fn subagents(&mut self, value: &Value) -> Outcome {
        self.delegates = true;
        self.rules.push(only_agents(value)?.written_as(Syntax::List));
        Ok(())
    }

    /// Unlike [`Self::subagents`], it grants no nesting, and it binds all below the agent.
    pub fn narrow_subagents(&mut self, value: &Value) -> Outcome {
        self.rules.push(only_agents(value)?);
        Ok(())
    }

    pub fn nesting(&mut self, is_allowed: bool) {
        if is_allowed { self.delegates = true } else { self.deny(&[AGENT]) }
    }

    pub fn tool_timeout(&mut self) {
        self.ask_instead_of("toolTimeoutMs", &[Tool::Bash.name(), ANY_MCP]);
    }

    pub fn tool_budget(&mut self, budget: &Value) -> Outcome {
        let blocked =
            budget.get("block").map_or(Ok(vec!["read", "grep", "find", "ls"]), |tools| entries(tools, true))?;
        let blocked: Vec<_> = blocked.into_iter().map(|entry| self.selector(entry).tool).collect();
        self.ask_instead_of("toolBudget", &blocked);
        Ok(())
    }

    /// For a `key` that restricts `tools` in a way that cannot be enforced here.
    fn ask_instead_of(&mut self, key: &str, tools: &[impl AsRef<str>]) {
        self.rules.push(for_all(tools, Verdict::Ask));
        let tools = one_line(&tools.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", "), 100);
        self.warnings.push(format!("`{key}` cannot be enforced on {tools}, so every such call needs approval"));
    }

    pub fn extensions(&mut self, value: &Value) -> Outcome {
        self.wants_extensions = true;
        let mut rules = Rules::default();
        rules.add(ANY_MCP, None, Verdict::Deny);
        for server in self.servers(value)? {
            rules.add(&server, None, Verdict::Allow);
        }
        let is_refusal = value.all_or_none() == Some(false);
        self.rules.push(if is_refusal { rules } else { rules.written_as(Syntax::List) });
        Ok(())
    }

    pub fn exclude_extensions(&mut self, value: &Value) -> Outcome {
        // A map here is a restriction that is not understood, where elsewhere it is a server that is not added.
        value.names()?;
        let servers = self.servers(value)?;
        self.deny(&servers);
        Ok(())
    }

    /// The selectors of the servers that `value` names.
    pub fn servers(&mut self, value: &Value) -> Result<Vec<String>, String> {
        let mut selectors = Vec::new();
        match value {
            Value::Map(_) => {
                self.warnings.push("a file cannot define an MCP server; configure it on the server".into())
            }
            Value::List(items) => {
                for item in items {
                    selectors.extend(self.servers(item)?);
                }
            }
            Value::Text(_) => {
                for server in selection(value)? {
                    let server = server.trim_start_matches("ext:").trim_start_matches("mcp__");
                    self.servers.push(server.to_owned());
                    selectors.push(mcp_name(server, ANY));
                }
            }
        }
        Ok(selectors)
    }

    /// Claude Code asks before these tools unless a rule allows them, so under `dontAsk` it denies them.
    fn deny_unless_allowed(&mut self) {
        let is_allowed = |tool: &&str| self.rules.iter().any(|rules| rules.name(tool, |it| it == Verdict::Allow));
        let mut tools: Vec<_> = [Tool::Write, Tool::Edit, Tool::Bash, Tool::WebFetch].map(Tool::name).into();
        tools.retain(|tool| !is_allowed(tool));
        tools.extend(self.servers.is_empty().then_some(ANY_MCP));
        self.rules.push(for_all(&tools, Verdict::Ask));
    }

    /// Writes the outcome into `definition`, and returns the MCP servers that the header names.
    pub fn apply(mut self, definition: &mut Definition) -> Vec<String> {
        if self.lists_no_mcp && !self.wants_extensions {
            let mut rules = for_all(&[ANY_MCP], Verdict::Deny);
            if self.lists_web_search {
                rules.add(WEB_SEARCH, None, Verdict::Allow);
            }
            self.rules.push(rules.written_as(Syntax::List));
        }
        // Nothing says which paths a command will touch.
        if self.rules.iter().any(|rules| rules.guard_outside() && rules.name(OUTSIDE, |it| it != Verdict::Allow)) {
            self.ask_instead_of(OUTSIDE, &[Tool::Bash.name()]);
        }
        if definition.never_asks {
            self.deny_unless_allowed();
        }
        let listed = self.listed.unwrap_or_else(|| {
            // A map lists no tools, but can switch on one that is off by default.
            let is_on = |tool: &Tool| self.rules.iter().any(|rules| rules.name(tool.name(), |it| it == Verdict::Allow));
            Tool::defaults().chain([Tool::AskUser].into_iter().filter(is_on)).collect()
        });
        definition.rules = self.rules.into_iter().filter(Rules::restrict_anything).collect();
        definition.ask_tools = self.ask_tools;
        definition.delegates = self.delegates;
        definition.warnings.append(&mut self.warnings);
        definition.lists_web_search = self.lists_web_search;
        definition.tools = Tool::ALL.into_iter().filter(|tool| listed.contains(tool)).collect();
        definition.drop_unusable_tools();
        self.servers
    }

    fn deny(&mut self, tools: &[impl AsRef<str>]) {
        self.rules.push(for_all(tools, Verdict::Deny));
    }

    /// Parses `entry`, and takes note of what it names.
    fn selector<'a>(&mut self, entry: &'a str) -> Selector<'a> {
        let selector = Selector::parse(entry);
        self.servers.extend(selector.server().map(str::to_owned));
        if !selector.is_known() {
            self.warnings.push(format!("unknown tool `{}`", one_line(entry, 60)));
        }
        selector
    }

    fn warn_of_pattern(&mut self, tool: &str, consequence: &str) {
        self.warnings.push(format!("a pattern on `{}` cannot be enforced, so {consequence}", one_line(tool, 60)));
    }
}

fn for_all(tools: &[impl AsRef<str>], verdict: Verdict) -> Rules {
    let mut rules = Rules::default();
    tools.iter().for_each(|tool| rules.add(tool.as_ref(), None, verdict));
    rules
}

fn only_agents(names: &Value) -> Result<Rules, String> {
    let mut rules = for_all(&[AGENT], Verdict::Deny);
    for agent in selection(names)? {
        rules.add(AGENT, Some(agent).filter(|agent| !agent.eq_ignore_ascii_case("all")), Verdict::Allow);
    }
    Ok(rules)
}
