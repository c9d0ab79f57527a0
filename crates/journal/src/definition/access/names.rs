//! The names that files give to tools.

use super::wildcards::Wildcards;
use crate::definition::squash;
use crate::tool::Tool;

/// The tool that starts a child.
pub const AGENT: &str = "agent";
/// Rules name these two as they name tools: the use of a skill, and any call on a path outside the workspace.
pub const SKILL: &str = "skill";
pub const OUTSIDE: &str = "external_directory";
/// Stands for the MCP tool that the server's settings name for it.
pub const WEB_SEARCH: &str = "web_search";
pub const ANY: &str = "*";
pub const ANY_MCP: &str = "mcp__*";

/// One entry of a list of tools, such as `Glob`, `ext:docs/search` or `Bash(git diff:*)`.
pub struct Selector<'a> {
    /// The name that the model is offered, in lower case. It may hold `*`.
    pub tool: String,
    /// What stands in parentheses.
    pub pattern: Option<&'a str>,
}

impl<'a> Selector<'a> {
    pub fn parse(entry: &'a str) -> Self {
        match entry.split_once('(') {
            Some((name, rest)) => {
                let pattern = rest.strip_suffix(')').unwrap_or(rest).trim();
                Self { tool: canonical(name), pattern: Some(pattern).filter(|text| !matches!(*text, "*" | "**")) }
            }
            None => Self { tool: canonical(entry), pattern: None },
        }
    }

    /// Whether it names something that exists here.
    pub fn is_known(&self) -> bool {
        is_own(&self.tool) || matches!(&*self.tool, ANY | SKILL | OUTSIDE | WEB_SEARCH) || self.is_mcp()
    }

    pub fn is_mcp(&self) -> bool {
        self.tool.starts_with("mcp__")
    }

    pub fn server(&self) -> Option<&str> {
        split_mcp(&self.tool).map(|(server, _)| server)
    }
}

pub(super) fn canonical(name: &str) -> String {
    let name = name.trim().to_lowercase();
    let selection = ["ext:", "mcp:"].into_iter().find_map(|prefix| name.strip_prefix(prefix));
    if let Some(selection) = selection {
        let (server, tool) = selection.split_once('/').unwrap_or((selection, ANY));
        return mcp_name(server.trim(), tool.trim());
    }
    if let Some(server) = name.strip_prefix("mcp__") {
        return if server.contains("__") { name } else { mcp_name(server, ANY) };
    }
    match squash(&name).as_str() {
        "all" => ANY,
        "glob" => Tool::Find.name(),
        "list" => Tool::Ls.name(),
        "multiedit" => Tool::Edit.name(),
        "shell" => Tool::Bash.name(),
        "bashoutput" | "killbash" | "killshell" | "taskoutput" | "taskstop" => Tool::Job.name(),
        "webfetch" => Tool::WebFetch.name(),
        "websearch" => WEB_SEARCH,
        "todowrite" => Tool::TodoWrite.name(),
        "askuser" | "askuserquestion" | "question" => Tool::AskUser.name(),
        "task" | "subagent" => AGENT,
        "externaldirectory" => OUTSIDE,
        _ => &name,
    }
    .to_owned()
}

/// Whether the patterns of `tool` are over names, which have only one spelling.
pub fn takes_names(tool: &str) -> bool {
    matches!(tool, AGENT | SKILL)
}

fn is_own(tool: &str) -> bool {
    tool == AGENT || Tool::from_name(tool).is_some()
}

/// Rules bind the built-in tools, `Agent` and MCP tools. `"*": deny` is not meant for the run's own plumbing.
pub fn is_ruled(tool: &str) -> bool {
    is_own(tool) || split_mcp(tool).is_some()
}

pub fn mcp_name(server: &str, tool: &str) -> String {
    format!("mcp__{server}__{tool}").to_lowercase()
}

fn split_mcp(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("mcp__")?.split_once("__")
}

/// Whether `selector` takes in `tool`. pi calls an MCP tool by its bare name, and opencode `server_tool`.
pub fn covers(selector: &str, tool: &str) -> bool {
    let by_other_name = |(server, tool): (&str, &str)| {
        [server, tool, &format!("{server}_{tool}")].into_iter().any(|name| matches(selector, name))
            || [server, tool].into_iter().any(|name| canonical(name) == selector)
    };
    let is_reserved = || selector == AGENT || Tool::from_name(selector).is_some_and(Tool::is_basic);
    // A rule that was stored before its tool existed has the file's spelling, such as `webfetch`.
    let by_spelling = || Tool::from_name(tool).is_some_and(|it| !it.is_basic()) && canonical(selector) == tool;
    matches(selector, tool) || by_spelling() || !is_reserved() && split_mcp(tool).is_some_and(by_other_name)
}

/// Whether `selector` could take in some tool of `server`.
pub fn may_cover_server(selector: &str, server: &str) -> bool {
    match split_mcp(selector) {
        Some((pattern, _)) => matches(pattern, server) || selector.starts_with(&mcp_name(server, "")),
        None => selector.starts_with(server) || covers(selector, &mcp_name(server, ANY)),
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    Wildcards::StarAndQuestionMark.matches(pattern, name)
}
