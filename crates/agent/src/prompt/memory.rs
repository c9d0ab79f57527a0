//! The notes that an agent keeps from one run to the next.

use std::path::{Path, PathBuf};

use api::SandboxMode;
use journal::definition::{Definition, Memory};
use journal::tool::Tool;

use super::{Surroundings, SystemPrompt, file_in_any_case};
use crate::definition::places::segment;

const MAX_LINES: usize = 200;
const MAX_BYTES: usize = 64 << 10;

pub fn folder(scope: Memory, name: &str, cwd: &Path, server_home: &Path, owner: &str) -> PathBuf {
    let all = match scope {
        Memory::User => server_home.join("agent-memory").join(segment(owner)),
        Memory::Project => cwd.join(".pi/agent-memory"),
        Memory::Local => cwd.join(".pi/agent-memory-local"),
    };
    all.join(segment(name))
}

/// Memory never adds a tool.
pub fn can_write(definition: &Definition) -> bool {
    definition.tools.iter().any(|tool| matches!(tool, Tool::Write | Tool::Edit))
}

pub fn add(prompt: &mut SystemPrompt, definition: &Definition, surroundings: &Surroundings) {
    let Some(scope) = definition.memory else { return };
    let Surroundings { cwd, server_home, owner, policy, .. } = *surroundings;
    let folder = folder(scope, &definition.name, &cwd.folder, server_home, owner);
    let index = file_in_any_case(policy, &folder, "MEMORY.md").unwrap_or_else(|| folder.join("MEMORY.md"));
    let folder = folder.display();
    prompt.add(&if can_write(definition) && policy.mode() != SandboxMode::ReadOnly {
        format!(
            "# Memory\n\nThe folder {folder} lasts from one run to the next. Save what is worth remembering in {}. \
             Only its first {MAX_LINES} lines are shown here, so put details in other files beside it.",
            index.display()
        )
    } else {
        format!("# Memory (read-only)\n\nThe folder {folder} holds notes from earlier runs. You cannot change them.")
    });
    let notes = prompt.read(policy, &index, MAX_BYTES).unwrap_or_default();
    let mut lines = notes.lines();
    let shown = lines.by_ref().take(MAX_LINES).collect::<Vec<_>>().join("\n");
    match (shown.trim(), lines.next()) {
        ("", None) => prompt.add("There are no notes yet."),
        (shown, None) => prompt.add(&format!("## MEMORY.md\n\n{shown}")),
        (shown, Some(_)) => prompt.add(&format!("## MEMORY.md (the start of it)\n\n{shown}")),
    }
}
