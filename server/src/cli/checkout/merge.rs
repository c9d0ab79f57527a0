//! Bringing a run's changes back to the checkout that was sent.
//!
//! They are committed if they touch no file with uncommitted work. Otherwise they go only into the files, since a commit
//! would take that work along or leave it at odds with the index.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use api::{Pack, RunId, Sent};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use workspace::worktree::named;

use super::Checkout;
use super::git::{Applied, Git};
use super::memo::Memo;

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
    pub files: BTreeSet<PathBuf>,
    /// Files that the run has removed, and that stay since no commit has them.
    pub kept: BTreeSet<PathBuf>,
    /// Files at ignored paths, whose place is taken.
    pub not_copied: BTreeSet<PathBuf>,
}

impl Checkout {
    /// If it refuses, nothing has changed.
    pub fn merge(&self, pack: &Pack, terms: &Terms) -> Result<Merged> {
        let ids = [&pack.tip, &terms.sent.head].into_iter().chain(&pack.history).chain(&pack.ignored);
        let is_id = |id: &String| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        ensure!(ids.chain(&terms.sent.uncommitted).all(is_id), "the server has named a malformed commit");
        let branch = self.require_ready(terms)?;
        self.git.run(&["index-pack", "--stdin", "--strict"], &BASE64_STANDARD.decode(&pack.data)?)?;

        let (sent, start, tip) = (terms.sent, terms.sent.start(), pack.tip.as_str());
        let now = self.snapshot()?;
        let mut memo = Memo::read(self.git_path(&format!("subagentd-merged/{}", terms.run))?, &now)?;
        let mut added = BTreeSet::new();
        for commit in memo.tips().chain([tip]) {
            added.extend(self.git.added(start, commit)?);
        }
        let now = self.with_ignored_in_the_way(now, &added)?;
        // The files that were sent, and that the head still lacks.
        let untracked = &self.git.added(&sent.head, start)? & &self.git.added("HEAD", start)?;
        memo.forget_undone(&now, start, &untracked)?;
        let base = memo.tips().last().unwrap_or(start);

        let Applied { tree: merged, is_clean, conflicts } = now.git.apply(base, tip, &now.tree)?;
        ensure!(
            is_clean,
            "nothing was merged: the run's changes overlap with yours in {}; set your changes there aside and merge \
             again, or take the run's by hand from `subagentd diff`",
            named(conflicts)
        );
        let kept = &now.git.added(&merged, &now.tree)? & &untracked;
        let files = &now.git.changed(&now.tree, &merged)? - &kept;
        let mut commit = None;
        if !files.is_empty() {
            let uncommitted = self.uncommitted(&now)?;
            self.refuse_undoing(sent, tip, &(&files & &uncommitted))?;
            match self.tree_apart_from(&uncommitted, base, tip)? {
                Some(tree) => {
                    let history = pack.history.as_deref().filter(|_| base == start && !terms.squash);
                    commit = Some(self.advance_to(self.commit_of(&tree, history, terms)?)?);
                }
                None => self.write_files(&now, &merged, &kept)?,
            }
        }
        memo.note(tip, commit.as_deref())?;
        let not_copied = pack.ignored.as_ref().map(|tree| self.copy_out(tree, now.scratch.path())).transpose()?;
        Ok(Merged { branch, commit, files, kept, not_copied: not_copied.unwrap_or_default() })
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

    /// The head's tree with the changes from `base` to `tip`, unless they touch `uncommitted` work.
    fn tree_apart_from(&self, uncommitted: &BTreeSet<PathBuf>, base: &str, tip: &str) -> Result<Option<String>> {
        let Applied { tree, is_clean, .. } = self.git.apply(base, tip, "HEAD")?;
        let touched = &self.git.changed(base, tip)? | &self.git.changed("HEAD", &tree)?;
        let overlaps = |path: &PathBuf| uncommitted.iter().any(|it| it.starts_with(path) || path.starts_with(it));
        Ok((is_clean && !touched.iter().any(overlaps)).then_some(tree))
    }

    /// A commit of `tree` after the head. It keeps the run's own `history` where that follows on.
    fn commit_of(&self, tree: &str, history: Option<&str>, terms: &Terms) -> Result<String> {
        let Terms { sent, description, message, .. } = terms;
        let (git, head) = (&self.git, self.head()?);
        let (parents, default) = match history {
            Some(history) if head == sent.head && message.is_none() && git.tree_of(history)? == tree => {
                return Ok(history.into());
            }
            Some(history) if git.contains(&head, &sent.head)? => {
                (vec![head.as_str(), history], format!("Merge: {description}"))
            }
            _ => (vec![head.as_str()], (*description).to_owned()),
        };
        let commit = |git: &Git| git.commit(tree, &parents, message.unwrap_or(&default));
        // Git may not know who the user is.
        commit(git).or_else(|_| commit(&git.anonymous()))
    }

    fn advance_to(&self, commit: String) -> Result<String> {
        let options = ["--quiet", "--ff-only", "--no-squash", "--no-autostash", "--no-overwrite-ignore"];
        self.git.text(&[&["merge", commit.as_str()][..], &options].concat())?;
        Ok(commit)
    }
}
