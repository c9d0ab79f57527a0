//! Taking a run's branch into a branch of the user's, or throwing it away.

use std::fs::File;
use std::path::{Path, PathBuf};

use api::{Code, RunId};

use super::diff::Changes;
use super::git::{Git, Repo, named};
use super::history::{self, Commit};
use super::intent::Intent;
use super::record::{self, Locked, Record};
use super::trees::Merge;
use super::{Files, Plan, Result, ignored, message};

#[derive(Default)]
pub struct MergeOptions {
    /// Default: the branch that the run started from.
    pub into: Option<String>,
    pub squash: bool,
    pub message: Option<String>,
}

/// A merge that has happened. Record it, and then call [`Self::clean_up`].
pub struct Merged {
    pub target: String,
    /// The target's new tip.
    pub commit: String,
    /// The run's last commit, as the target has it.
    pub head_sha: String,
    /// Files at ignored paths that were not copied out, since others are in their place.
    pub not_copied: Vec<PathBuf>,
    intent: Intent,
    _turn: File,
}

/// The right to act on an ended run's files, until it is dropped.
pub struct Turn {
    path: PathBuf,
    _lock: File,
}

impl Drop for Turn {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}

impl Git {
    /// Of two merges at once, the second would start from a head that the first replaces.
    async fn take_turn(&self) -> Result<File> {
        record::lock(&self.checkpoints.site_path("merge.lock")).await
    }

    /// Waits until no other merge, publish, discard or rewind of `run` is under way.
    pub async fn take_turn_at(&self, run: RunId) -> Result<Turn> {
        let path = self.checkpoints.site_path("turns").join(run.to_string());
        record::lock(&path).await.map(|lock| Turn { path, _lock: lock })
    }

    /// Rolls back a merge of `run` that was cut short. If it had gone through, returns it with its invocation.
    pub async fn resume_merge(&self, run: RunId) -> Result<Option<(Merged, u32)>> {
        let turn = self.take_turn().await?;
        let Some(intent) = self.recover(run).await? else { return Ok(None) };
        let invocation = intent.invocation;
        Ok(Some((Merged::new(self, intent, turn).await?, invocation)))
    }
}

impl Plan {
    /// Merges the branch, or changes nothing. `may_write` says whether the caller may change a checkout.
    pub async fn merge(
        &self,
        git: &Git,
        invocation: u32,
        options: &MergeOptions,
        may_write: impl Fn(&Path) -> bool,
    ) -> api::Result<Merged> {
        let refuse = |fault| Code::MergeConflict.because(format!("{} was not merged: {fault}", self.branch));
        self.require_users_repository().map_err(|fault| Code::NoWorktree.because(fault))?;
        let (turn, git) = (git.take_turn().await.map_err(refuse)?, &git.keeping_sandboxes());
        for run in git.merging_runs() {
            match git.recover(run).await {
                Ok(Some(intent)) if run == self.run && intent.invocation == invocation => {
                    return Merged::new(git, intent, turn).await.map_err(refuse);
                }
                Ok(_) if run == self.run => git.forget_intent(run).await.map_err(refuse)?,
                Err(fault) if run == self.run => return Err(refuse(fault)),
                // What another run's merge has left in a checkout counts as local changes there.
                _ => {}
            }
        }
        let branch = self.find_branch(git).await.map_err(refuse)?;
        let branch = branch.ok_or_else(|| Code::NoWorktree.because(format!("the branch {} is gone", self.branch)))?;
        branch.require_unused().map_err(refuse)?;

        let name = match options.into.clone() {
            Some(name) => name,
            None => self.default_target(git).await.map_err(refuse)?,
        };
        let target = self.find_target(git, &name).await.map_err(refuse)?.filter(|_| name != self.branch);
        let target = target.ok_or_else(|| match options.into {
            Some(_) => Code::InvalidRequest.because(format!("`into`: there is no other branch {name:?} to merge into")),
            None => refuse(format!("the branch {name}, which it started from, is gone; name another in `into`")),
        })?;
        if let Some(checkout) = [&self.checkout].into_iter().chain(&target.used_in).find(|path| !may_write(path)) {
            let checkout = checkout.display();
            return Err(Code::Forbidden.because(format!("the checkout {checkout} is not under this token's roots")));
        }

        let merge = async {
            let base = self.merge_base(git, &branch.tip).await?;
            let changes = Changes { base, latest: branch.tip, ignored: Record::read(&self.path).ignored };
            let (new, head_sha) =
                self.combine(&self.users_checkout(git), &changes, &target.tip, options, &name).await?;
            let (plan, checkout, old) = (self.clone(), target.used_in, target.tip);
            let intent = Intent { plan, invocation, target: name, checkout, old, new, changes, head_sha };
            intent.land(git).await?;
            Merged::new(git, intent, turn).await
        };
        merge.await.map_err(refuse)
    }

    /// Makes the commit that the target moves to from `old`. Also returns the run's last commit as it is in there.
    async fn combine(
        &self,
        repo: &Repo,
        Changes { base, latest, .. }: &Changes,
        old: &str,
        options: &MergeOptions,
        target: &str,
    ) -> Result<(String, String)> {
        let conflict = |files| {
            format!(
                "it conflicts with {target} in {}; sync the run to have its agent resolve that, or use `git merge`",
                named(files)
            )
        };
        let tree_of = |merge| match merge {
            Merge::Tree(tree) => Ok(tree),
            Merge::Conflicts(files) => Err(conflict(files)),
        };
        let commits = Commit::list(repo, &[latest, "--not", base, old]).await?;
        if commits.is_empty() {
            return Ok((old.to_owned(), latest.clone()));
        }
        let subject = message::subject(&repo.changes(base, latest).await?);
        // A merge would also bring what comes before the base, which the diff does not show and the user may have dropped.
        let has_base = repo.contains(old, base).await?;
        if options.squash || !has_base && commits.iter().any(|commit| commit.parents.len() != 1) {
            let merge = if has_base { repo.merge(old, latest).await? } else { repo.apply(base, latest, old).await? };
            let new = match tree_of(merge)? {
                tree if tree == repo.tree_of(old).await? => old.to_owned(),
                tree => repo.commit(&tree, &[old], options.message.as_ref().unwrap_or(&subject)).await?,
            };
            return Ok((new.clone(), new));
        }
        let mut head = history::without_unshown(repo, &self.annex(), base, &commits).await?.unwrap_or(latest.clone());
        if !has_base {
            let commits = Commit::list(repo, &[&head, "--not", base, old]).await?;
            head = history::replay(repo, &commits, old).await?.map_err(conflict)?;
        }
        let new = match (&repo.tips([old, &head]).await?[..], &options.message) {
            ([only], message) if *only == old || message.is_none() => (*only).to_owned(),
            (_, message) => {
                let message = message.clone().unwrap_or_else(|| format!("Merge: {subject}"));
                repo.commit(&tree_of(repo.merge(old, &head).await?)?, &[old, &head], &message).await?
            }
        };
        Ok((new, head))
    }

    /// Deletes the branch and the folder. Returns where the branch was.
    pub async fn discard(&self, git: &Git, invocation: u32) -> api::Result<Option<String>> {
        let discard = async {
            let mut lock = Locked::after(&self.path, invocation).await?.ok_or("the run has just been resumed")?;
            self.convert(git, &mut lock).await?;
            let branch = if self.require_users_repository().is_ok() { self.find_branch(git).await? } else { None };
            if let Some(branch) = &branch {
                self.delete_branch(git, branch).await?;
            }
            self.remove_folder().await?;
            self.start_over(git, &mut lock).await?;
            Box::pin(self.archive(git, &lock, &[], Files::Saved)).await?;
            Ok(branch.map(|branch| branch.tip))
        };
        let refuse = |fault: String| Code::MergeConflict.because(format!("{} was not discarded: {fault}", self.branch));
        discard.await.map_err(refuse)
    }

    /// Without the run's own branch, its next folder is made from the commit that its status names.
    async fn start_over(&self, git: &Git, lock: &mut Locked) -> Result<()> {
        if lock.record.plan.is_some() {
            self.mend_repository(git).await?;
            self.repository(git).git("update-ref", ["--no-deref", "-d", &self.branch_ref()]).anonymous().run().await?;
        }
        let Record { saved, published, users_tip, ignored, .. } = &mut lock.record;
        (*saved, *published, *users_tip, *ignored) = (None, None, None, None);
        lock.write().await
    }
}

impl Merged {
    /// Copies out the files at ignored paths, which can be repeated.
    async fn new(git: &Git, intent: Intent, turn: File) -> Result<Self> {
        let Intent { plan, checkout, changes, .. } = &intent;
        let mut lock = Locked::take(&plan.path).await?;
        let copy_out = async |tree: &str| {
            let root = checkout.as_ref().unwrap_or(&plan.checkout);
            let repo = plan.lend_objects(git, plan.checkout_at(git, root)?.0);
            let paths = ignored::paths(&repo, Some(tree)).await?;
            git.as_no_runs_change(root.clone(), paths, ignored::copy_out(plan, &repo, tree)).await
        };
        let not_copied = match &changes.ignored {
            Some(tree) if let Ok(differing) = copy_out(tree).await => differing,
            tree => ignored::paths(&plan.both_repositories(git)?, tree.as_deref()).await?,
        };
        lock.record.merged = Some(changes.clone());
        lock.write().await?;
        let (target, commit, head_sha) = (intent.target.clone(), intent.new.clone(), intent.head_sha.clone());
        Ok(Self { target, commit, head_sha, not_copied, intent, _turn: turn })
    }

    /// Deletes the branch, and the folder unless that holds something which the merge did not take.
    pub async fn clean_up(&self, git: &Git) -> Result<()> {
        let (Intent { plan, invocation, changes, .. }, git) = (&self.intent, &git.keeping_sandboxes());
        let clean_up = async {
            let Some(mut lock) = Locked::after(&plan.path, *invocation).await? else { return Ok(()) };
            if let Some(branch) = plan.find_branch(git).await?.filter(|branch| branch.tip == changes.latest) {
                plan.delete_branch(git, &branch).await?;
            }
            // The merge may have made commits, which a diff, a fork or a resume will want whatever the user does.
            plan.share_objects(git).await?;
            if !plan.has_folder() || self.not_copied.is_empty() && plan.remove_if_saved(git, &mut lock).await? {
                return plan.start_over(git, &mut lock).await;
            }
            let saved = lock.record.saved.clone().unwrap_or_else(|| changes.latest.clone());
            if plan.move_folder(git, &saved, &self.head_sha).await.is_ok() {
                lock.record.saved = Some(self.head_sha.clone());
            }
            (lock.record.published, lock.record.users_tip) = (None, None);
            lock.write().await
        };
        clean_up.await.and(git.forget_intent(plan.run).await)
    }
}
