//! One key's rules, and the verdict that they give a call.

use serde::{Deserialize, Serialize};

use super::command;
use super::names::{ANY, ANY_MCP, OUTSIDE, canonical, covers, may_cover_server, mcp_name, takes_names};
use super::wildcards::Wildcards;
use crate::definition::is_default;

/// The most comparisons of bytes that judging one call may take. It is many times what the longest command needs under
/// hundreds of rules.
const MAX_WORK: usize = 50_000_000;

/// From the mildest to the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

/// How a rule was written, which decides how it is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Syntax {
    #[default]
    Plain,
    /// In a list of what the agent has. Its children may have what the list leaves out.
    List,
    /// In a map, where `?` is a wildcard too.
    Map,
    /// In a map of opencode's own, where even a catch-all overrides the rules before it.
    Opencode,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Rule {
    tool: String,
    /// Over the call's command, path or agent. `None` takes in every call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pattern: Option<String>,
    verdict: Verdict,
    #[serde(default, skip_serializing_if = "is_default")]
    syntax: Syntax,
}

impl Rule {
    /// Whether it takes in a call whose subject has these `spellings`.
    fn takes_in(&self, spellings: &[&str]) -> bool {
        let Some(pattern) = &self.pattern else { return true };
        let wildcards = match self.syntax {
            Syntax::Plain | Syntax::List => Wildcards::Star,
            Syntax::Map | Syntax::Opencode => Wildcards::StarAndQuestionMark,
        };
        // `*secret*` is not about the names of the folders that the workspace happens to be in.
        let only_relative = pattern.starts_with('*') && spellings.iter().any(|path| path.starts_with("./"));
        spellings.iter().filter(|path| !(only_relative && path.starts_with(['/', '~', '$']))).any(|subject| {
            wildcards.matches(pattern, subject)
                || pattern.strip_suffix(" *").is_some_and(|bare| wildcards.matches(bare, subject))
        })
    }

    /// About the most comparisons that it takes to match `count` texts of `bytes` together.
    fn work(&self, count: usize, bytes: usize) -> usize {
        let pattern = self.pattern.as_deref().unwrap_or_default();
        let searches = pattern.matches('*').count() > 1;
        let per_byte = if pattern.contains('?') { pattern.len() } else { 1 };
        count * (self.tool.len() + pattern.len()) + if searches { bytes * per_byte } else { 0 }
    }

    /// Of the rules that match a call, the last of the highest rank decides.
    fn rank(&self) -> Option<(bool, bool)> {
        (self.syntax != Syntax::Opencode).then_some((self.pattern.is_some(), self.tool != ANY))
    }
}

/// The last rule that matches a call decides, but outside opencode a catch-all yields to any other. No match allows
/// the call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules(Vec<Rule>);

impl Rules {
    pub fn add(&mut self, tool: &str, pattern: Option<&str>, verdict: Verdict) {
        let pattern = pattern.filter(|pattern| !matches!(*pattern, "*" | "**"));
        // Commands are compared with plain single spaces, so a denial that is spaced otherwise would never match.
        let pattern = pattern.map(|pattern| pattern.split_whitespace().collect::<Vec<_>>().join(" "));
        let pattern = pattern.map(|pattern| if takes_names(tool) { pattern.to_lowercase() } else { pattern });
        self.0.push(Rule { tool: tool.to_owned(), pattern, verdict, syntax: Syntax::Plain });
    }

    pub fn written_as(self, syntax: Syntax) -> Self {
        Self(self.0.into_iter().map(|rule| Rule { syntax, ..rule }).collect())
    }

    /// Repeats each rule that names `alias` for `tool`, in the same place.
    pub(super) fn extend_to(&mut self, alias: &str, tool: &str) {
        let with_twin = |rule: Rule| {
            let twin = (canonical(&rule.tool) == alias).then(|| Rule { tool: tool.to_owned(), ..rule.clone() });
            [rule].into_iter().chain(twin)
        };
        self.0 = std::mem::take(&mut self.0).into_iter().flat_map(with_twin).collect();
    }

    pub(super) fn for_children(&self) -> Self {
        let binds = |rule: &&Rule| rule.syntax != Syntax::List || rule.verdict != Verdict::Deny;
        Self(self.0.iter().filter(binds).cloned().collect())
    }

    pub fn restrict_anything(&self) -> bool {
        self.0.iter().any(|rule| rule.verdict != Verdict::Allow)
    }

    /// Whether a rule names `tool` by its very name, and gives a verdict that `is_it`.
    pub fn name(&self, tool: &str, is_it: impl Fn(Verdict) -> bool) -> bool {
        self.0.iter().any(|rule| rule.tool == tool && is_it(rule.verdict))
    }

    /// Whether it lists particular tools or servers of MCP for the agent to have.
    pub fn pick_mcp_tools(&self) -> bool {
        let is_particular = |tool: &str| tool.starts_with("mcp__") && !tool.starts_with(ANY_MCP);
        self.0
            .iter()
            .any(|rule| rule.syntax == Syntax::List && rule.verdict == Verdict::Allow && is_particular(&rule.tool))
    }

    /// The strictest verdict that any tool of any MCP server can get.
    pub(super) fn at_worst_of_mcp(&self) -> Verdict {
        let named = self.0.iter().filter(|rule| rule.tool.starts_with("mcp__")).map(|rule| self.at_worst(&rule.tool));
        named.fold(self.at_worst(&mcp_name(ANY, ANY)), Verdict::max)
    }

    /// Whether some path outside the workspace is not simply allowed. Only opencode's `"*"` takes those in.
    pub fn guard_outside(&self) -> bool {
        self.0.iter().any(|rule| rule.tool == OUTSIDE || rule.syntax == Syntax::Opencode)
            && self.in_doubt(OUTSIDE) != Verdict::Allow
    }

    pub(super) fn judge_command(&self, script: &str) -> Verdict {
        if !self.have_patterns("bash") {
            return self.verdict("bash", &[]);
        }
        let (commands, least) = match command::simple(script) {
            Some(unquoted) => (vec![script.to_owned(), unquoted], Verdict::Allow),
            None => (command::parts(script), self.in_doubt("bash")),
        };
        if self.take_too_long(commands.len(), script.len()) {
            return self.at_worst("bash").max(least);
        }
        commands.iter().map(|command| self.verdict("bash", &[command])).fold(least, Verdict::max)
    }

    /// A path's spelling does not say where it leads, so a pattern can refuse it but not vouch for it.
    /// opencode's patterns for a search are over what is `sought`.
    pub(super) fn judge_path(&self, tool: &str, spellings: &[&str], sought: Option<&str>) -> Verdict {
        let sought = sought.filter(|_| self.0.iter().any(|rule| rule.syntax == Syntax::Opencode));
        self.verdict(tool, &[spellings, sought.as_slice()].concat()).max(self.in_doubt(tool))
    }

    /// A pattern matches when it fits any of the `spellings` of what the call is about.
    pub fn verdict(&self, tool: &str, spellings: &[&str]) -> Verdict {
        let bytes = spellings.iter().map(|spelling| spelling.len()).sum();
        if bytes > 0 && self.take_too_long(spellings.len(), bytes) {
            return self.at_worst(tool);
        }
        let matching = self.0.iter().filter(|rule| covers(&rule.tool, tool) && rule.takes_in(spellings));
        let decisive = matching.max_by_key(|rule| rule.rank());
        decisive.map_or(Verdict::Allow, |rule| rule.verdict)
    }

    fn take_too_long(&self, count: usize, bytes: usize) -> bool {
        self.0.iter().map(|rule| rule.work(count, bytes)).sum::<usize>() > MAX_WORK
    }

    /// The strictest verdict that a call of `tool` can get.
    pub(super) fn at_worst(&self, tool: &str) -> Verdict {
        self.patterned(tool).fold(self.verdict(tool, &[]), Verdict::max)
    }

    /// The mildest verdict that a call of `tool` can get.
    pub fn at_best(&self, tool: &str) -> Verdict {
        self.patterned(tool).fold(self.verdict(tool, &[]), Verdict::min)
    }

    pub(super) fn may_ask(&self, tool: &str) -> bool {
        self.patterned(tool).chain([self.verdict(tool, &[])]).any(|verdict| verdict == Verdict::Ask)
    }

    /// The least that a call gets when patterns cannot be trusted to describe it.
    pub(super) fn in_doubt(&self, tool: &str) -> Verdict {
        self.at_worst(tool).min(Verdict::Ask)
    }

    pub(super) fn restrict_by_pattern(&self, tool: &str) -> bool {
        self.patterned(tool).any(|verdict| verdict != Verdict::Allow)
    }

    pub fn have_patterns(&self, tool: &str) -> bool {
        self.patterned(tool).next().is_some()
    }

    /// The verdicts of the patterns that can decide a call of `tool`.
    fn patterned(&self, tool: &str) -> impl Iterator<Item = Verdict> {
        let latest_first = self.0.iter().rev().filter(move |rule| covers(&rule.tool, tool));
        let in_force = latest_first.take_while(|rule| rule.pattern.is_some() || rule.syntax != Syntax::Opencode);
        in_force.filter(|rule| rule.pattern.is_some()).map(|rule| rule.verdict)
    }

    pub fn admits_server(&self, server: &str) -> bool {
        let server = server.to_lowercase();
        let is_exception = |rule: &Rule| rule.verdict != Verdict::Deny && may_cover_server(&rule.tool, &server);
        self.verdict(&mcp_name(&server, ANY), &[]) != Verdict::Deny || self.0.iter().any(is_exception)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_that_was_stored_before_its_tool_existed_holds() {
        let stored = r#"[{"tool":"webfetch","verdict":"deny"},{"tool":"websearch","verdict":"deny"}]"#;
        let mut rules: Rules = serde_json::from_str(stored).unwrap();
        rules.extend_to("web_search", "mcp__docs__find");
        let verdicts = ["web_fetch", "mcp__docs__find", "job"].map(|tool| rules.at_best(tool));
        assert_eq!(verdicts, [Verdict::Deny, Verdict::Deny, Verdict::Allow]);
    }
}
