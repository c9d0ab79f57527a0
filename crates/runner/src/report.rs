//! What a program has said of one of its tool calls, over several messages, and the call and result that this comes to.

use std::path::Path;
use std::time::Duration;

use acp::v1::{Content, ContentBlock, Diff, ToolCallContent, ToolCallStatus, ToolCallUpdate, ToolKind};
use api::Object;
use api::text::{head, one_line, tail};
use journal::args::Args;
use journal::definition::access::names::Selector;
use journal::message::ToolOutput;
use journal::tool::Tool;
use journal::{Setup, adds_markers, count_markers};
use serde_json::Value;
use similar::TextDiff;

use crate::MCP_SERVER;

pub const NAME_CHARS: usize = 100;
/// A name is kept longer than it is recorded, so that a secret in it is masked before it is cut.
const MAX_NAME_BYTES: usize = 4096;
const MAX_PATHS: usize = 100;
/// Of the texts that a patch is made from. The comparison holds up the thread.
const MAX_COMPARED_BYTES: usize = 256 << 10;
const COMPARISON_TIME: Duration = Duration::from_millis(20);
/// Where programs put a command's output when they show a terminal of their own.
const TERMINAL_KEYS: [&str; 2] = ["terminal_output", "terminal_output_delta"];

#[derive(Default)]
pub struct Report {
    /// The program's own.
    pub id: String,
    pub status: ToolCallStatus,
    /// The program's name for the tool. Those that give none have it as their first title.
    name: Option<String>,
    title: String,
    kind: ToolKind,
    input: Object,
    paths: Vec<String>,
    diffs: Vec<Diff>,
    /// Its output, as each of three ways gives it. Only the end is kept.
    terminal: String,
    raw_output: String,
    content: String,
}

impl Report {
    pub fn new(id: String) -> Self {
        Self { id, ..Self::default() }
    }

    /// Returns the output that is new.
    pub fn merge(&mut self, ToolCallUpdate { fields, meta, .. }: ToolCallUpdate) -> String {
        let name = fields.name.or_else(|| self.name.take()).or_else(|| fields.title.clone());
        self.name = name.map(|name| head(name.trim(), MAX_NAME_BYTES).to_owned());
        self.title = fields.title.unwrap_or_else(|| std::mem::take(&mut self.title));
        self.kind = fields.kind.unwrap_or(self.kind);
        // A request for permission calls it pending again.
        self.status = fields.status.filter(|status| *status != ToolCallStatus::Pending).unwrap_or(self.status);
        match fields.raw_input {
            Some(Value::Object(input)) if input.is_empty() => {}
            Some(Value::Object(input)) => self.input = input,
            Some(Value::Null) | None => {}
            Some(other) => self.input = Object::from_iter([("input".into(), other)]),
        }
        fields.locations.iter().flatten().for_each(|location| self.add_path(&location.path));
        if let Some(Value::String(output)) = &fields.raw_output {
            self.raw_output = clipped(output);
        }
        let mut new = fields.content.map(|content| self.replace_content(content)).unwrap_or_default();
        for data in TERMINAL_KEYS.iter().filter_map(|key| meta.as_ref()?.get(*key)?["data"].as_str()) {
            new.push_str(data);
            self.terminal = clipped(&format!("{}{data}", self.terminal));
        }
        new
    }

    fn replace_content(&mut self, content: Vec<ToolCallContent>) -> String {
        let (mut texts, mut diffs) = (Vec::new(), Vec::new());
        for part in content {
            match part {
                ToolCallContent::Content(Content { content: ContentBlock::Text(text), .. }) => texts.push(text.text),
                ToolCallContent::Diff(diff) => diffs.push(diff),
                _ => {}
            }
        }
        diffs.iter().for_each(|diff| self.add_path(&diff.path));
        if !diffs.is_empty() {
            let bytes = diffs.iter().map(|it| it.new_text.len() + it.old_text.as_ref().map_or(0, String::len));
            self.diffs = if bytes.sum::<usize>() <= MAX_COMPARED_BYTES { diffs } else { Vec::new() };
        }
        // Before the call starts, the text describes it.
        if self.status == ToolCallStatus::Pending {
            return String::new();
        }
        let text = clipped(&texts.join("\n"));
        let new = text.strip_prefix(&self.content).filter(|_| !self.has_ended()).unwrap_or_default().to_owned();
        self.content = text;
        new
    }

    fn add_path(&mut self, path: &Path) {
        let path = head(&path.to_string_lossy(), 4096).to_owned();
        if self.paths.len() < MAX_PATHS && !self.paths.contains(&path) {
            self.paths.push(path);
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status, ToolCallStatus::Completed | ToolCallStatus::Failed)
    }

    /// Whether it has said what the call is about.
    pub fn has_subject(&self) -> bool {
        let has = |name| Args(&self.input).get(name).is_some();
        let is_placeholder = ["", "bash", "shell", "terminal"].iter().any(|it| self.title.eq_ignore_ascii_case(it));
        match self.tools() {
            // Some programs give a command only as the title.
            [Tool::Bash] => self.command().is_some() || (self.input.is_empty() && !is_placeholder),
            [Tool::Read | Tool::Write | Tool::Edit, ..] => has("path") || !self.paths.is_empty(),
            [Tool::WebFetch] => has("url"),
            _ => !self.input.is_empty() || !self.paths.is_empty(),
        }
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().filter(|name| !name.is_empty()).unwrap_or("tool")
    }

    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    /// The files that it puts conflict markers in. The arguments of a call that names no `path` do not tell: they may be
    /// a patch, which also shows the markers that it removes.
    pub fn files_given_markers(&self) -> Vec<&str> {
        if self.diffs.is_empty() {
            let named = Args(&self.input).get("path").and_then(Value::as_str);
            return named.filter(|_| adds_markers(&self.input)).into_iter().collect();
        }
        let adds = |diff: &&Diff| count_markers(&diff.new_text) > diff.old_text.as_deref().map_or(0, count_markers);
        self.diffs.iter().filter(adds).filter_map(|diff| diff.path.to_str()).take(MAX_PATHS).collect()
    }

    pub fn only_thinks(&self) -> bool {
        self.kind == ToolKind::Think
    }

    /// Whether it is a call of one of the server's tools, which the gateway reports itself.
    pub fn is_for_server(&self, setup: &Setup) -> bool {
        let names_server = |label: &str| {
            let rest = label.trim_start_matches("mcp").trim_start_matches('_').strip_prefix(MCP_SERVER);
            let tool = rest.and_then(|rest| ["__", "_", ": "].iter().find_map(|between| rest.strip_prefix(between)));
            tool.is_some_and(|tool| {
                setup.routes.contains_key(tool.split("__").next().unwrap_or(tool)) || setup.routes.contains_key(tool)
            })
        };
        match self.kind {
            ToolKind::Other => names_server(self.name()) || names_server(&self.id),
            ToolKind::Execute => {
                self.input.get("server").is_some_and(|it| it == MCP_SERVER) && self.command().is_none()
            }
            _ => false,
        }
    }

    /// The built-in tools that it may amount to, the likeliest first.
    pub fn tools(&self) -> &'static [Tool] {
        static ALL: [Tool; Tool::ALL.len()] = Tool::ALL;
        let name = Selector::parse(self.name()).tool;
        match (self.kind, ALL.iter().find(|tool| tool.name() == name)) {
            (ToolKind::Execute, _) => &[Tool::Bash],
            // Some programs call a command by what it seems to do.
            (ToolKind::Read | ToolKind::Search, None) if self.command().is_some() => &[Tool::Bash],
            (_, Some(tool)) => std::slice::from_ref(tool),
            (ToolKind::Read, None) => &[Tool::Read],
            (ToolKind::Edit | ToolKind::Delete | ToolKind::Move, None) => &[Tool::Edit, Tool::Write],
            (ToolKind::Search, None) => &[Tool::Grep, Tool::Find, Tool::Ls],
            (ToolKind::Fetch, None) => &[Tool::WebFetch],
            _ => &[],
        }
    }

    /// Its arguments, with the `command` or the `path` that rules and clients look for.
    pub fn args(&self) -> Object {
        let mut args = self.input.clone();
        if self.tools() == [Tool::Bash] {
            args.insert("command".into(), self.command().unwrap_or_else(|| self.title.clone()).into());
        } else if let Some(path) =
            Args(&self.input).get("path").cloned().or_else(|| Some(self.paths.first()?.as_str().into()))
        {
            args.insert("path".into(), path);
        } else if args.is_empty() && self.title != one_line(self.name(), NAME_CHARS) {
            args.insert("description".into(), self.title.as_str().into());
        }
        args
    }

    fn command(&self) -> Option<String> {
        let words = match Args(&self.input).get("command")? {
            Value::String(script) => return Some(script.clone()),
            words => words.as_array()?.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?,
        };
        let is_bare = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./=".contains(c));
        let quote =
            |word: &str| if is_bare(word) { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) };
        Some(words.into_iter().map(quote).collect::<Vec<_>>().join(" "))
    }

    pub fn output(&self) -> ToolOutput {
        let text = [&self.terminal, &self.raw_output, &self.content].into_iter().find(|text| !text.is_empty());
        let is_error = self.status == ToolCallStatus::Failed;
        ToolOutput { is_error, ..ToolOutput::ok(text.map_or("(no output)", String::as_str)) }
    }

    /// What it changes, as a unified diff with paths from `root`. Its line numbers are those of what the program shows.
    pub fn patch(&self, root: &Path) -> Option<String> {
        let of_file = |diff: &Diff| {
            let path = diff.path.strip_prefix(root).unwrap_or(&diff.path).to_string_lossy();
            let path = path.trim_start_matches('/');
            let old_name = if diff.old_text.is_some() { format!("a/{path}") } else { "/dev/null".into() };
            let (old, new) = (diff.old_text.as_deref().unwrap_or_default(), diff.new_text.as_str());
            let lines = TextDiff::configure().timeout(COMPARISON_TIME).diff_lines(old, new);
            lines.unified_diff().header(&old_name, &format!("b/{path}")).to_string()
        };
        Some(self.diffs.iter().take(MAX_PATHS).map(of_file).collect::<String>()).filter(|patch| !patch.is_empty())
    }
}

fn clipped(output: &str) -> String {
    match tail(output, ToolOutput::MAX_BYTES) {
        end if end.len() < output.len() => format!("[The start is left out.]\n{end}"),
        whole => whole.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use journal::definition::Definition;
    use serde_json::json;

    use super::*;

    fn after(updates: &[Value]) -> Report {
        let mut report = Report::new("1".into());
        for mut update in updates.iter().cloned() {
            update["toolCallId"] = "1".into();
            report.merge(serde_json::from_value(update).unwrap());
        }
        report
    }

    #[test]
    fn a_command_is_found_wherever_a_program_puts_it() {
        for (update, command) in [
            (json!({ "kind": "execute", "title": "ls -l" }), "ls -l"),
            (json!({ "kind": "execute", "title": "Terminal", "rawInput": { "cmd": "ls -l" } }), "ls -l"),
            (
                json!({ "kind": "read", "title": "Read a", "rawInput": { "command": ["cat", "it's"] } }),
                r"cat 'it'\''s'",
            ),
        ] {
            let report = after(&[update]);
            assert_eq!((report.tools(), &report.args()["command"]), (&[Tool::Bash][..], &json!(command)));
        }
    }

    #[test]
    fn only_a_file_that_gains_conflict_markers_has_them_on_purpose() {
        let conflict = "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n";
        let patch = json!({ "patchText": "-<<<<<<< ours\n a\n-=======\n-b\n->>>>>>> theirs\n" });
        let diffs = json!([
            { "type": "diff", "path": "/half-resolved", "oldText": conflict.repeat(2), "newText": conflict },
            { "type": "diff", "path": "/guide", "oldText": "", "newText": conflict },
        ]);
        for (update, expected) in [
            (json!({ "rawInput": patch, "content": diffs }), &["/guide"][..]),
            (json!({ "rawInput": patch, "locations": [{ "path": "/half-resolved" }] }), &[]),
            (json!({ "rawInput": { "file_path": "/guide", "content": conflict } }), &["/guide"]),
            (json!({ "rawInput": { "file_path": "/resolved", "old_string": conflict, "new_string": "a" } }), &[]),
        ] {
            assert_eq!(after(std::slice::from_ref(&update)).files_given_markers(), expected, "{update}");
        }
    }

    #[test]
    fn nothing_else_passes_for_a_tool_of_the_server() {
        let mut setup = Setup::new(Definition::without_tools("a").into(), api::SandboxMode::Off);
        setup.routes.insert("Agent".into(), journal::Route::Server);
        for (update, expected) in [
            (json!({ "name": "mcp__subagentd__Agent" }), true),
            (json!({ "title": "subagentd_Agent" }), true),
            (json!({ "title": "subagentd_db_drop" }), false),
            (json!({ "kind": "execute", "title": "subagentd: Agent" }), false),
            (json!({ "kind": "execute", "rawInput": { "server": "subagentd", "command": "rm a" } }), false),
        ] {
            assert_eq!(after(std::slice::from_ref(&update)).is_for_server(&setup), expected, "{update}");
        }
    }
}
