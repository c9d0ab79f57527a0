//! How a tool call looks in an editor: its kind, its title, its place in a file, and its output or its diff.

use std::path::{Path, PathBuf};

use acp::v1::{Diff, ToolCall, ToolCallContent, ToolCallLocation, ToolKind};
use api::{Call, Object, Run};
use journal::args::Args;
use journal::tool::Tool;
use serde_json::Value;

use super::patch::{File, Patch};
use crate::cli::events::brief;
use crate::cli::human::subject;
use crate::cli::terminal::inert;

/// A call of `run`, whose files the editor has in `folder`.
pub fn describe(id: String, Call { tool, args, .. }: &Call, run: &Run, folder: &Path) -> ToolCall {
    let line = Args(args).count("offset").ok().flatten().and_then(|line| u32::try_from(line).ok());
    let location = path(args, run, folder).map(|path| ToolCallLocation::new(path).line(line));
    ToolCall::new(id, brief(&format!("{tool} {}", subject(args))))
        .name(tool)
        .kind(kind(tool))
        .locations(location.into_iter().collect())
        .raw_input(Value::Object(args.clone()))
}

/// Shows `patch` in `call`, and says whether that is the whole change.
pub fn add_patch(call: &mut ToolCall, patch: &str) -> bool {
    let Patch { files, note } = Patch::read(patch);
    let Some(top) = call.locations.first().and_then(|location| top_of(&files, &location.path)) else {
        call.content = vec![verbatim(patch)];
        return false;
    };
    (call.locations, call.content) = Default::default();
    for File { name, is_new, hunks } in files {
        let path = top.join(name);
        for hunk in hunks {
            call.locations.push(ToolCallLocation::new(&path).line(hunk.line));
            call.content.push(Diff::new(&path, hunk.new).old_text((!is_new).then_some(hunk.old)).into());
        }
    }
    call.content.extend(note.map(ToolCallContent::from));
    note.is_none()
}

/// The folder that the names of `files` start from, if `path` is one of them. A file outside the run's folder is named
/// from `/`, which tells nothing of the others.
fn top_of(files: &[File], path: &Path) -> Option<PathBuf> {
    let names = files.iter().map(|file| Path::new(file.name)).filter(|name| path.ends_with(name));
    let top = path.ancestors().nth(names.map(|name| name.iter().count()).max()?)?;
    (files.len() == 1 || top.parent().is_some()).then(|| top.to_owned())
}

/// Editors read text as Markdown, so output goes in a fence that it cannot close.
pub fn verbatim(text: &str) -> ToolCallContent {
    let text = inert(text);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n')).into()
}

fn kind(tool: &str) -> ToolKind {
    match Tool::from_name(tool) {
        Some(Tool::Read | Tool::Ls) => ToolKind::Read,
        Some(Tool::Write | Tool::Edit) => ToolKind::Edit,
        Some(Tool::Grep | Tool::Find) => ToolKind::Search,
        Some(Tool::Bash | Tool::Job) => ToolKind::Execute,
        Some(Tool::WebFetch) => ToolKind::Fetch,
        Some(Tool::TodoWrite) => ToolKind::Think,
        Some(Tool::AskUser) | None => ToolKind::Other,
    }
}

/// Where the editor has the folder in which `run` works. Its own `folder` keeps its spelling, which may be a symlink's.
pub fn folder_of<'a>(run: &'a Run, folder: &'a Path) -> &'a Path {
    let cwd = Path::new(&run.head.cwd);
    if run.head.repo.is_some() || folder.canonicalize().is_ok_and(|real| real == cwd) { folder } else { cwd }
}

/// A run with a `repo` works in the server's copy of the checkout, so a path in that stands for the editor's file.
fn path(args: &Object, run: &Run, folder: &Path) -> Option<PathBuf> {
    let path = Path::new(Args(args).get("path")?.as_str()?);
    let copy = run.status.worktree.as_ref().filter(|_| run.head.repo.is_some());
    Some(match copy.and_then(|copy| path.strip_prefix(&copy.path).ok()) {
        Some(from_top) => {
            let depth = Path::new(&run.head.cwd).iter().filter(|name| *name != ".").count();
            folder.ancestors().nth(depth)?.join(from_top)
        }
        None => folder_of(run, folder).join(path).components().collect(),
    })
}
