//! Bringing a run's changes back to the checkout that was sent.
//!
//! They are committed if they touch no file with uncommitted work. Otherwise they go only into the files, since a commit
//! would take that work along or leave it at odds with the index.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use api::{Pack, RunId, Sent};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use workspace::worktree::named;

use super::git::Git;
use super::{Checkout, Snapshot};

/// What git keeps while it is in the middle of something.
const OPERATIONS: [&str; 6] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_START", "rebase-merge", "rebase-apply"];

pub struct Terms<'a> {
    pub run: RunId,
    pub sent: &'a Sent,
    /// For a commit of all the changes, unless there is a `message`.
    pub description: &'a str,
    pub into: Option<&'a str>,
    pub squash: bool,
    pub message: Option<&'a str>,
}

pub struct Merged {
    pub branch: Option<String>,
    /// The new head, if the changes were committed.
    pub commit: Option<String>,
    /// The files that have changed.
    pub files: Vec<PathBuf>,
    /// Files at ignored paths, whose place is taken.
    pub not_copied: Vec<PathBuf>,
}

impl Checkout {
    /// If it refuses, nothing has changed.
    pub fn merge(&self, pack: &Pack, terms: &Terms) -> Result<Merged> {
        let ids = [&pack.tip, &terms.sent.head].into_iter().chain(&pack.history).chain(&pack.ignored);
        let is_id = |id: &String| id.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(ids.chain(&terms.sent.uncommitted).all(is_id), "the server has named a malformed commit");
        let branch = self.require_ready(terms)?;
        self.git.run(&["index-pack", "--stdin", "--strict"], &BASE64_STANDARD.decode(&pack.data)?)?;

        // A run that was resumed after a merge brings only what is new since.
        let memo = self.git_path(&format!("subagentd-merged/{}", terms.run))?;
        let earlier = match fs::read_to_string(&memo) {
            Ok(tip) if tip != pack.tip => self.git.resolve(&format!("{tip}^{{commit}}"))?,
            _ => None,
        };
        let base = earlier.as_deref().unwrap_or(terms.sent.start());
        let now = self.with_ignored_in_the_way(self.snapshot()?, terms.sent.start(), [base, &pack.tip])?;
        let merged = now
            .git
            .apply(base, &pack.tip, &now.tree)?
            .map_err(|files| anyhow!("nothing was merged: the run's changes overlap with yours in {}", named(files)))?;

        let (files, mut commit) = (changed(&now.git, &now.tree, &merged)?, None);
        if !files.is_empty() {
            let history = pack.history.as_deref().filter(|_| earlier.is_none());
            commit = self.commit_for((base, &pack.tip), history, &self.uncommitted(&now)?, terms)?;
            match &commit {
                Some(commit) => {
                    let options = ["--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore"];
                    self.git.text(&[&["merge", commit][..], &options].concat())?
                }
                // This refuses a file that has changed since the snapshot.
                None => {
                    let options = ["-m", "-u", "--no-sparse-checkout", "--no-recurse-submodules"];
                    now.git.text(&[&["read-tree"][..], &options, &[&now.tree, &merged]].concat())?
                }
            };
        }
        fs::create_dir_all(memo.parent().unwrap_or(&memo)).and_then(|()| fs::write(&memo, &pack.tip))?;
        let not_copied = pack.ignored.as_ref().map(|tree| self.copy_out(tree, now.scratch.path())).transpose()?;
        Ok(Merged { branch, commit, files, not_copied: not_copied.unwrap_or_default() })
    }

    /// Returns the branch that is checked out.
    fn require_ready(&self, Terms { sent, into, .. }: &Terms) -> Result<Option<String>> {
        let found = self.git.resolve(&format!("{}^{{commit}}", sent.head))?;
        found.with_context(|| format!("this checkout lacks the commit {}, which the run started from", sent.head))?;
        let branch = self.branch()?;
        if let Some(target) = into.or(sent.branch.as_deref()).filter(|target| branch.as_deref() != Some(target)) {
            let other = branch.filter(|_| into.is_none()).map(|branch| format!(", or pass --into {branch}"));
            return Err(anyhow!("{target} is not checked out; switch to it{}", other.unwrap_or_default()));
        }
        let mut is_busy = !self.git.text(&["ls-files", "--unmerged"])?.is_empty();
        for name in OPERATIONS {
            is_busy |= self.git_path(name)?.exists();
        }
        ensure!(!is_busy, "the checkout is in the middle of a merge, rebase or bisect; finish or abort that first");
        Ok(branch)
    }

    /// Adds to the snapshot the ignored files that are where the `commits` have added one since `start`. They are then
    /// merged like any other, where git would overwrite them.
    fn with_ignored_in_the_way(&self, now: Snapshot, start: &str, commits: [&str; 2]) -> Result<Snapshot> {
        let mut added = Vec::new();
        for commit in commits {
            added.extend(self.git.paths(&[
                "diff-tree",
                "-r",
                "-z",
                "--name-only",
                "--diff-filter=A",
                start,
                commit,
            ])?);
        }
        let is_taken = |place: &&Path, path: &Path| {
            self.root.join(place).symlink_metadata().is_ok_and(|found| *place == path || !found.is_dir())
        };
        let taken: BTreeSet<_> =
            added.iter().filter_map(|path| path.ancestors().find(|it| is_taken(it, path))).collect();
        if taken.is_empty() {
            return Ok(now);
        }
        let args = ["ls-files", "-z", "--others", "--"].map(OsStr::new).into_iter();
        let ignored = now.git.run(&args.chain(taken.into_iter().map(Path::as_os_str)).collect::<Vec<_>>(), &[])?;
        now.git.run(&["update-index", "--add", "-z", "--stdin"], &ignored)?;
        Ok(Snapshot { tree: now.git.text(&["write-tree"])?, ..now })
    }

    /// The paths that differ from the head, in the files or in the index.
    fn uncommitted(&self, now: &Snapshot) -> Result<Vec<PathBuf>> {
        let staged = self.git.paths(&["diff-index", "--cached", "-z", "--name-only", "HEAD", "--"])?;
        Ok([changed(&now.git, &self.head()?, &now.tree)?, staged].concat())
    }

    /// A commit after the head with the changes from `base` to `tip`, unless they touch `uncommitted` work. It keeps the
    /// run's own commits where they follow on.
    fn commit_for(
        &self,
        (base, tip): (&str, &str),
        history: Option<&str>,
        uncommitted: &[PathBuf],
        Terms { sent, description, squash, message, .. }: &Terms,
    ) -> Result<Option<String>> {
        let (git, head) = (&self.git, self.head()?);
        let Ok(tree) = git.apply(base, tip, &head)? else { return Ok(None) };
        let touched = [changed(git, base, tip)?, changed(git, &head, &tree)?].concat();
        let overlaps = |path: &PathBuf| uncommitted.iter().any(|it| it.starts_with(path) || path.starts_with(it));
        if touched.iter().any(overlaps) {
            return Ok(None);
        }
        let follows_on = git.answer(&["merge-base", "--is-ancestor", &sent.head, &head])?.is_some();
        let (parents, default) = match history.filter(|_| follows_on && !squash) {
            Some(history) if head == sent.head && message.is_none() => return Ok(Some(history.into())),
            Some(history) => (vec![head.as_str(), history], format!("Merge: {description}")),
            None => (vec![head.as_str()], (*description).to_owned()),
        };
        let commit = |git: &Git| git.commit(&tree, &parents, message.unwrap_or(&default));
        // Git may not know who the user is.
        commit(git).or_else(|_| commit(&git.anonymous())).map(Some)
    }

    /// Writes the files of `tree`, except where something is in the way. Returns those that differ.
    fn copy_out(&self, tree: &str, scratch: &Path) -> Result<Vec<PathBuf>> {
        let git = self.git.with("GIT_INDEX_FILE", scratch.join("ignored"));
        git.text(&["read-tree", "--no-sparse-checkout", tree])?;
        git.attempt(&["checkout-index", "--all", "--quiet"], &[], u64::MAX)?;
        git.answer(&["update-index", "-q", "--refresh"])?;
        git.paths(&["diff-files", "-z", "--name-only"])
    }
}

fn changed(git: &Git, from: &str, to: &str) -> Result<Vec<PathBuf>> {
    git.paths(&["diff-tree", "-r", "-z", "--name-only", from, to])
}
