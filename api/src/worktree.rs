//! A run's own git worktree, and its changes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Worktree {
    /// The folder exists while the run works, and after its end only if its changes could not be saved.
    pub path: String,
    /// `null` once the run has ended with no changes, or they have been merged or discarded.
    pub branch: Option<String>,
    /// The commit that it started from.
    pub base_sha: String,
    /// The latest commit of its changes.
    pub head_sha: Option<String>,
    pub has_changes: bool,
    pub merged: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    /// As `git diff` prints it.
    pub patch: String,
    /// The patch is too long to send, and this is its start. `files` is whole.
    pub truncated: bool,
    pub files: Vec<FileChange>,
}

words! {
    FileStatus {
        Added = "added",
        Modified = "modified",
        Deleted = "deleted",
        Renamed = "renamed",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileChange {
    pub path: String,
    /// Of a renamed file.
    pub old_path: Option<String>,
    pub status: FileStatus,
    pub additions: u64,
    pub deletions: u64,
    pub binary: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Commit {
    /// After a merge, the checkout's new head. After a discard, the commit that the branch was at.
    pub commit: Option<String>,
}
