//! Bringing a run's branch up to date with the branch that its work is to go into.

use api::Code;
use journal::{Cloned, WorktreePlan};

use super::branch::Branch;
use super::cache::{Cached, WANTED};
use super::clone::link_packs;
use super::git::{Git, complaint};
use super::snapshot::Snapshot;
use super::{Files, Plan, Result, Worktree, Written, disk, unfinished};
use crate::remote::Ref;

const MERGE_FLAGS: &str = "--no-commit --no-ff --no-squash --no-autostash --no-overwrite-ignore --no-verify-signatures";

impl Plan {
    /// `into`, or else the target. Whether a remote has it is known only once it is fetched.
    pub async fn branch_to_sync_with(&self, git: &Git, into: Option<String>) -> api::Result<String> {
        if self.sent().is_some() {
            let why = "the run's checkout is on a client's machine, whose branches the server cannot see; start a new run there";
            return Err(Code::NoWorktree.because(why));
        }
        let find = async {
            let name = match into {
                Some(name) => name,
                None => self.default_target(git).await?,
            };
            Ref::parse(&name).map_err(|fault| format!("`into`: {fault}"))?;
            if self.remote.is_none() {
                self.tip_of(git, &name).await?;
            }
            Ok(name)
        };
        find.await.map_err(|fault: String| Code::InvalidRequest.because(fault))
    }

    async fn tip_of(&self, git: &Git, name: &str) -> Result<String> {
        self.require_users_repository()?;
        let found = Branch::find(&self.users_repository(git), name).await?.filter(|_| name != self.branch);
        found.map(|branch| branch.tip).ok_or_else(|| format!("there is no other branch {name:?}; name one in `into`"))
    }

    /// Fetches the remote's branch into the clone, and returns its tip.
    async fn fetch_tip_of(&self, git: &Git, cloned: &Cloned, name: &str) -> Result<String> {
        let _clone = self.lock_clone(git, cloned).await?;
        let cached = Cached::take(git, &cloned.origin).await.map_err(|error| error.detail)?;
        cached.fetch(Some(&Ref::parse(&format!("refs/heads/{name}"))?)).await.map_err(|error| error.detail)?;
        let tip = cached.repo.git("rev-parse", ["--verify", WANTED]).text().await?;
        let (packs, clone) = (cached.packs(), self.common_dir.clone());
        disk::blocking(move || link_packs(&packs, &clone).map_err(disk::cannot("add to", &clone))).await?;
        let args = [&format!("refs/remotes/origin/{name}"), &tip];
        self.users_repository(git).git("update-ref", args).anonymous().run().await?;
        Ok(tip)
    }
}

impl Worktree {
    /// Gives the run's repository the branch as it is now, and returns its tip. None of its commands may be running.
    pub async fn fetch_branch(&self, name: &str) -> Result<String> {
        let Self { git, plan, .. } = self;
        let lock = plan.lock(git).await?;
        let tip = match &plan.remote {
            Some(cloned) => plan.fetch_tip_of(git, cloned, name).await?,
            None => plan.tip_of(git, name).await?,
        };
        plan.refresh(git).await?;
        // A parcel has all that its base needs, so a node that takes over finds the commit there.
        let from_tip = Plan(WorktreePlan { base_sha: tip.clone(), ..plan.0.clone() });
        Box::pin(from_tip.archive(git, &lock, &[], Files::AsBefore)).await?;
        git.trim_repository_cache().await.ok();
        Ok(tip)
    }

    /// Merges `commit` into the folder, whose files must be saved, and leaves it to the next save to conclude that.
    pub async fn take_in(&self, commit: &str) -> Result<()> {
        let (Self { git, plan, .. }, repo) = (self, self.repo());
        let _lock = plan.lock(git).await?;
        let [head] = repo.resolve(["HEAD^{commit}"]).await?;
        let head = head.ok_or("the run's repository has no head")?;
        let base = plan.merge_base(git, &head).await?;
        // As in a merge of the run, the commits before its base, which the user may have dropped, must not come along.
        let moves_changes = plan.remote.is_none() && !repo.contains(commit, &base).await?;
        repo.refresh_index().await?;
        let merge = match moves_changes {
            true => repo.git("merge-recursive", [&base, "--", "HEAD", commit]),
            false => repo.git("merge", MERGE_FLAGS.split(' ').chain([commit])),
        };
        let output = merge.anonymous().attempt().await?;
        if !output.status.success() && repo.git("ls-files", ["--unmerged"]).text().await?.is_empty() {
            return Err(complaint(&output));
        }
        if moves_changes {
            // Unlike `git merge`, that command does not note the files as it has left them.
            repo.git("update-ref", ["AUTO_MERGE", &Snapshot::take(git, plan).await?.tree]).anonymous().run().await?;
            repo.git("update-ref", ["-m", "subagentd: sync", "HEAD", commit, &head]).anonymous().run().await?;
        }
        Ok(())
    }

    /// Whether the next save would have `commit` in its history.
    pub async fn holds(&self, commit: &str) -> Result<bool> {
        let repo = self.repo();
        for parent in repo.resolve(["HEAD^{commit}", "MERGE_HEAD^{commit}"]).await?.into_iter().flatten() {
            if repo.contains(&parent, commit).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Says which conflict or rebase a save would find unresolved, if any.
    pub async fn unfinished(&self, written: &Written) -> Result<Option<String>> {
        let Self { git, plan, .. } = self;
        let mut lock = plan.lock(git).await?;
        let snapshot = Snapshot::take(git, plan).await?;
        let found = unfinished::find(git, plan, &snapshot, &written.with_markers, &mut lock.record).await?;
        lock.write().await.map(|()| found)
    }
}
