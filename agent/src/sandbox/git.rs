//! The folders outside a workspace that `git commit` writes to.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::paths;

pub fn folders(workspace: &Path) -> Vec<PathBuf> {
    let found = workspace.ancestors().map(|folder| folder.join(".git")).find_map(|marker| {
        let is_folder = marker.symlink_metadata().ok()?.is_dir();
        Some(if is_folder { vec![marker] } else { behind_pointer(&marker).unwrap_or_default() })
    });
    found.unwrap_or_default()
}

/// A run can write its own `.git` file, so the file is believed only where the other side agrees.
fn behind_pointer(marker: &Path) -> Option<Vec<PathBuf>> {
    let git_folder = follow(marker, "gitdir:")?;
    let is_submodule = marker.ancestors().skip(2).any(|above| git_folder.starts_with(above.join(".git/modules")));
    if is_submodule {
        return Some(vec![git_folder]);
    }
    let common = git_folder.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
    let is_linked_worktree = common.join("HEAD").is_file() && follow(&git_folder.join("gitdir"), "")? == marker;
    let shared = ["objects", "refs", "logs", "reftable", "lfs"].map(|name| common.join(name));
    is_linked_worktree.then(|| shared.into_iter().chain([git_folder.clone()]).collect())
}

/// The real path that `file` names after `prefix`.
fn follow(file: &Path, prefix: &str) -> Option<PathBuf> {
    let mut text = String::new();
    let opened = File::from(paths::open_exact(file, OFlags::RDONLY | OFlags::NONBLOCK).ok()?);
    opened.take(4096).read_to_string(&mut text).ok()?;
    file.parent()?.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
}
