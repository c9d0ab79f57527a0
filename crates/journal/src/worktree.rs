//! Where a run's worktree is and what it starts from. The `workspace` crate makes it.

use std::path::{Path, PathBuf};

use api::RunId;
use serde::{Deserialize, Serialize};

use crate::Cloned;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorktreePlan {
    pub path: PathBuf,
    pub branch: String,
    /// The commit that its own work follows.
    pub base_sha: String,
    /// The user's checkout. It is never another run's worktree.
    pub checkout: PathBuf,
    pub run: RunId,
    /// The commit that its folder is made from: the base, or for a fork one of the run that it copies.
    pub start: String,
    /// For a fork, the checkpointed files that were on top of `start`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_files: Option<crate::Digest>,
    /// For a fork without those, the run whose saved files at ignored paths it starts with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ignored_from: Option<RunId>,
    /// Of the user's repository.
    pub common_dir: PathBuf,
    pub subfolder: PathBuf,
    /// The branch that the checkout was on, which a merge goes to unless it names another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The checkout was on no branch. A plan that 0.1.0 made has neither this nor a target.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_detached: bool,
    /// The run whose repository has `start`, if that is not the user's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<RunId>,
    /// The run whose worktree it was made from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<RunId>,
    /// With a parent, the user's commit that the topmost worktree started from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub users_base: Option<String>,
    /// Whose commits the run's are, if its token says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<api::Author>,
    /// For a run that started from a URL, what stands in for the user's checkout and repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote: Option<Cloned>,
}

impl WorktreePlan {
    /// The run's working folder.
    pub fn workspace(&self) -> PathBuf {
        self.path.components().chain(self.subfolder.components()).collect()
    }

    /// The plan at a node that keeps its worktrees in `worktrees`. Only one that started from a URL can move.
    pub fn moved_to(&self, worktrees: &Path) -> Self {
        let Some(cloned) = &self.remote else { return self.clone() };
        let (path, clone) = (worktrees.join(self.run.to_string()), Cloned::path_in(worktrees, cloned.id));
        Self { path, checkout: clone.clone(), common_dir: clone, ..self.clone() }
    }
}
