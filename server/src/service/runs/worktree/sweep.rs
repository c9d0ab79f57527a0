//! Tidying this site's worktrees after crashes, evictions and purges.

use api::{Code, Phase, Result, Run, RunId};
use workspace::worktree::Git;

use super::{Work, Worktrees, or_warn};
use crate::blocking::blocking_with;
use crate::store::{Eviction, Lineage, RunFilter, StoredRun};

const PAGE_RUNS: u32 = 500;
/// This file in the server's home says that the runs of 0.1.0 have been looked for.
const CONVERTED: &str = "worktrees-converted";

impl Worktrees {
    /// Makes up for crashes, and for the evictions and purges that other sites' nodes have carried out.
    pub async fn sweep_worktrees(&self) -> Result<()> {
        for id in blocking_with(&self.git, Git::merging_runs).await {
            self.finish_merge(id).await?;
        }
        for id in blocking_with(&self.git, Git::runs_on_disk).await {
            self.tidy(id).await?;
        }
        self.convert_all().await?;
        or_warn(self.git.trim_folders().await.and(self.git.trim_object_cache().await));
        Ok(())
    }

    /// Removes what the run no longer needs on this disk.
    pub(in crate::service) async fn tidy(&self, id: RunId) -> Result<()> {
        let Some(stored) = self.store.run(id).await? else {
            or_warn(self.git.purge(id).await);
            return Ok(());
        };
        let Run { head, status } = stored.run.clone();
        if head.repo.is_some() {
            return self.tidy_copy(stored).await;
        }
        let Ok(Work { plan, is_kept, .. }) = self.work(stored).await else { return Ok(()) };
        if status.phase != Phase::Running {
            or_warn(plan.convert_once(&self.git).await);
        }
        if status.phase == Phase::Terminal && !is_kept {
            or_warn(plan.close(&self.git, status.invocation).await);
            if status.evicted || self.store.run(head.root_id).await?.is_some_and(|root| root.run.status.evicted) {
                or_warn(plan.evict(&self.git, status.invocation).await);
            }
        }
        Ok(())
    }

    /// For a run that started from a URL. The database has all that it has saved, so an eviction leaves nothing here.
    async fn tidy_copy(&self, stored: StoredRun) -> Result<()> {
        let Run { head, status } = stored.run.clone();
        let tree = self.store.tree(&head).await?;
        if tree.iter().any(|it| it.run.status.phase != Phase::Terminal) {
            return Ok(());
        }
        let is_evicted = status.evicted || self.store.run(head.root_id).await?.is_some_and(|it| it.run.status.evicted);
        match self.work_as_it_is(stored).await {
            Ok(Work { is_kept: true, .. }) => {}
            Ok(Work { plan, .. }) if !is_evicted && plan.has_folder() => {
                or_warn(plan.close(&self.git, status.invocation).await)
            }
            Ok(_) if !is_evicted => {}
            Err(error) if error.code != Code::NoWorktree => return Err(error),
            _ => or_warn(self.git.drop_copy(head.id, status.invocation).await),
        }
        Ok(())
    }

    /// 0.1.0 left nothing in the server's home of a run that had ended, so those are looked for once in the database.
    async fn convert_all(&self) -> Result<()> {
        let marker = self.home.path().join(CONVERTED);
        if tokio::fs::try_exists(&marker).await.unwrap_or(false) {
            return Ok(());
        }
        for eviction in [Eviction::Kept, Eviction::Evicted] {
            let mut filter = RunFilter { lineage: Lineage::Any, eviction, ..RunFilter::default() };
            while let (runs, _) = self.store.list_runs(&filter, PAGE_RUNS).await?
                && let Some(last) = runs.last()
            {
                filter.before = Some(last.position);
                for StoredRun { run, .. } in runs.iter().filter(|it| it.run.status.worktree.is_some()) {
                    self.tidy(run.head.id).await?;
                }
            }
        }
        or_warn(tokio::fs::write(marker, "").await.map_err(|error| error.to_string()));
        Ok(())
    }

    /// Finishes or rolls back a merge that a crash has cut short.
    async fn finish_merge(&self, id: RunId) -> Result<()> {
        let (merged, invocation) = match self.git.resume_merge(id).await {
            Ok(Some(found)) => found,
            other => {
                or_warn(other.map(drop));
                return Ok(());
            }
        };
        if let Some(stored) = self.store.run(id).await?
            && let Ok(work) = self.work(stored).await
            && work.invocation() == invocation
            && work.shown.branch.is_some()
        {
            self.record_merge(work, &merged).await?;
        }
        or_warn(merged.clean_up(&self.git).await);
        Ok(())
    }
}
