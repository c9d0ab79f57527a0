//! Which program an agent file was written for. The same words mean different things to each.

use std::path::Path;

use journal::definition::{Dialect, squash};
use journal::tool::Tool;

use super::header::{Entry, Key, Value};

/// The keys that only the `pi-subagents` package has.
const PI_SUBAGENTS_KEYS: [&str; 10] = [
    "systempromptmode",
    "inheritprojectcontext",
    "inheritglobalcontext",
    "inheritskills",
    "defaultcontext",
    "defaultreads",
    "defaultprogress",
    "allownestedsubagents",
    "allowedagents",
    "maxsubagentdepth",
];

/// That of the program whose folder holds the file, or else the file that it links to.
pub(super) fn of_file(path: &Path) -> Option<Dialect> {
    let of_folder = |folder: &Path| {
        let (program, name) = (folder.parent()?.file_name()?.to_str()?, folder.file_name()?.to_str()?);
        match (program, name) {
            (".claude", "agents") => Some(Dialect::ClaudeCode),
            (".opencode" | "opencode", "agents" | "agent") => Some(Dialect::Opencode),
            (".pi" | "agent", "agents") => Some(Dialect::Pi),
            _ => None,
        }
    };
    let of_path = |path: &Path| path.ancestors().find_map(of_folder);
    let (found, real) = (of_path(path), path.canonicalize().ok().and_then(|real| of_path(&real)));
    // pi's folder comes first in the search, so it must not soften a file that it shares with another program.
    [found, real].into_iter().flatten().find(|dialect| *dialect != Dialect::Pi).or(found)
}

/// The folder decides, as far as it can. Beyond that, the header shows it by what only one program would write.
pub(super) fn of_header(entries: &[Entry], of_folder: Option<Dialect>) -> Dialect {
    let values = |key| {
        let of_key = entries.iter().filter(move |entry| Key::parse(&entry.key) == Some(key));
        of_key.filter_map(|entry| entry.value.as_ref().ok())
    };
    match of_folder {
        Some(dialect @ (Dialect::ClaudeCode | Dialect::Opencode)) => dialect,
        _ if entries.iter().any(|entry| PI_SUBAGENTS_KEYS.contains(&&*squash(&entry.key))) => Dialect::PiSubagents,
        None if values(Key::Menu).any(|mode| mode.one_of(&["subagent", "primary", "all"]).is_ok()) => Dialect::Opencode,
        None if values(Key::Tools).any(has_claude_codes_names) => Dialect::ClaudeCode,
        _ => Dialect::Pi,
    }
}

/// Claude Code writes `Read` where the others write `read`.
fn has_claude_codes_names(tools: &Value) -> bool {
    let names = tools.names().unwrap_or_default();
    tools.all_or_none().is_none()
        && names.iter().any(|name| name.starts_with(char::is_uppercase))
        && !names.iter().any(|name| Tool::ALL.iter().any(|tool| tool.is_basic() && tool.name() == *name))
}
