//! Taking a run's branch back with its files, so that the commits of the turns that are taken back leave it too.

use super::record::Locked;
use super::{Result, Worktree};

/// The commit that the folder is at, and the one that a rewind takes it to.
pub struct Heads {
    pub now: String,
    pub then: String,
}

impl Worktree {
    /// `then` is the commit that the run was at in the turn to go to, if it had made a checkpoint. The commits that the
    /// user has added to the branch are taken in first. Since they must stay, the branch does not go back past them.
    pub async fn prepare_rewind(&self, then: Option<&str>) -> Result<Heads> {
        let (Self { git, plan, .. }, repo) = (self, self.repo());
        let mut lock = Locked::take(&plan.path).await?;
        let branch = self.follow_user(&mut lock.record).await?;
        lock.write().await?;
        branch.iter().try_for_each(|branch| branch.require_unused())?;

        let now = self.head().await?.unwrap_or_else(|| plan.base_sha.clone());
        // 0.1.0 kept no record of where a run's turns left it.
        let [then] = match then.or((!plan.is_from_old_release()).then_some(plan.start.as_str())) {
            Some(then) => repo.resolve([&format!("{then}^{{commit}}")]).await?,
            None => [None],
        };
        if let Some(then) = &then
            && repo.contains(then, lock.record.users_tip.as_ref().unwrap_or(then)).await?
        {
            return Ok(Heads { now, then: then.clone() });
        }
        let base = plan.merge_base(git, &now).await?;
        if base != plan.users_base() && base != plan.merge_base(git, then.as_ref().unwrap_or(&plan.start)).await? {
            return Err("its branch cannot go back past the commits that you added to it, and has since taken in \
                        commits of its target, which its merge would then revert; choose a later turn"
                .into());
        }
        Ok(Heads { then: now.clone(), now })
    }

    /// Puts the run's branch, its head and its index at `commit`, and drops any unfinished merge or rebase. The files
    /// stay, and the next save commits what differs.
    pub async fn reset_to(&self, commit: &str) -> Result<()> {
        let (plan, repo) = (&self.plan, self.repo());
        let _lock = Locked::take(&plan.path).await?;
        plan.remove_stale_locks(&self.git).await?;
        repo.git("update-ref", ["-m", "subagentd: rewind", &plan.branch_ref(), commit]).anonymous().run().await?;
        plan.return_to_branch(&repo).await?;
        repo.git("read-tree", ["--reset", commit]).run().await.map(drop)
    }
}
