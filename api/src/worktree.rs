//! A run's own git worktree, and its changes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Worktree {
    /// After the run's end the folder stays until a merge, a discard or its eviction, or until newer ones need the room.
    pub path: String,
    /// `null` once the run has ended with no changes, or they have been merged or discarded.
    pub branch: Option<String>,
    /// The branch that it started from, which a merge goes to. Absent if it started on a detached head.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub target: Option<String>,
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

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Merge {
    /// An id, a handle or an alias.
    pub run: String,
    /// The branch to merge into. Default: `worktree.target`.
    pub into: Option<String>,
    /// Make one commit of all the changes.
    pub squash: Option<bool>,
    /// For that commit, or else for a merge commit, which is then made even where a fast-forward would do.
    pub message: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Commit {
    /// After a merge, the target's new tip. After a discard, the commit that the branch was at.
    pub commit: Option<String>,
    /// After a merge, the branch that it went to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub target: Option<String>,
    /// Files at ignored paths that a merge did not copy out, because the checkout has others there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_copied: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SyncBranch {
    /// An id, a handle or an alias.
    pub run: String,
    /// The branch that its work is to go into: the remote's, for a run from a URL. Default: `worktree.target`.
    pub into: Option<String>,
    /// Wait this long for the end.
    pub wait_s: Option<crate::Seconds>,
    /// A repeat with the same key starts no second invocation.
    pub idempotency_key: Option<String>,
}
