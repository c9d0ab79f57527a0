//! Merging into files that have uncommitted work, of which git has no other copy.
//!
//! The run found that work in a commit, so a reset or an untracked file there looks like a change that removes it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use api::Sent;
use workspace::worktree::named;

use super::git::path_list;
use super::{Checkout, Snapshot};

/// The files as they were before the last merge that committed nothing. Its reflog has the earlier ones.
const BEFORE_MERGE: &str = "refs/subagentd/before-merge";

impl Checkout {
    /// The paths that differ from the head, in the files or in the index.
    pub(super) fn uncommitted(&self, now: &Snapshot) -> Result<BTreeSet<PathBuf>> {
        let staged = self.git.paths(&["diff-index", "--cached", "-z", "--name-only", "HEAD", "--"])?;
        Ok(&now.git.changed("HEAD", &now.tree)? | &staged)
    }

    /// Refuses if the run's `tip` has one of the files `at_risk` as it was before the work that was sent.
    pub(super) fn refuse_undoing(&self, sent: &Sent, tip: &str, at_risk: &BTreeSet<PathBuf>) -> Result<()> {
        let put_back = &self.git.changed(&sent.head, sent.start())? - &self.git.changed(&sent.head, tip)?;
        let undone = &put_back & at_risk;
        ensure!(
            undone.is_empty(),
            "nothing was merged: the run has undone your uncommitted work in {}; resume it to put that back, or commit \
             the work and merge again",
            named(&undone)
        );
        Ok(())
    }

    /// Makes the files those of the tree `merged`, except for the `kept` ones, which it lacks.
    pub(super) fn write_files(&self, now: &Snapshot, merged: &str, kept: &BTreeSet<PathBuf>) -> Result<()> {
        let mut unseen = now.git.added(merged, &now.tree)?;
        unseen.retain(|file| self.root.join(file).symlink_metadata().is_err());
        ensure!(
            unseen.is_empty(),
            "nothing was merged: the run has removed {}, which your sparse checkout leaves out; widen that, or commit \
             your work, and merge again",
            named(&unseen)
        );
        self.back_up(now)?;
        now.git.run(&["update-index", "--force-remove", "-z", "--stdin"], &path_list(kept))?;
        let from = now.git.text(&["write-tree"])?;
        // This refuses a file that has changed since the snapshot.
        now.git.text(&["read-tree", "-m", "-u", "--no-sparse-checkout", "--no-recurse-submodules", &from, merged])?;
        Ok(())
    }

    fn back_up(&self, now: &Snapshot) -> Result<()> {
        let head = self.head()?;
        let commit = now.git.anonymous().commit(&now.tree, &[&head], "The files before a merge")?;
        let revisions = format!("{commit}\n^{head}\n");
        let pack = now.git.run(&["pack-objects", "--quiet", "--revs", "--stdout"], revisions.as_bytes())?;
        self.git.run(&["index-pack", "--stdin"], &pack)?;
        self.git.anonymous().text(&["update-ref", "--create-reflog", BEFORE_MERGE, &commit]).map(drop)
    }
}
