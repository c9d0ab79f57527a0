//! Evicting and purging ended runs, on request and when their time has come.

use std::io;
use std::sync::Arc;

use api::operations::{EvictRun, ListTombstones};
use api::{Code, Evict, Page, Paging, Phase, Result, Run, RunId, Tombstone};
use journal::{Step, now};
use workspace::sandbox::{Removal, Sandbox};

use super::Worktrees;
use crate::blocking::blocking_with;
use crate::config::Config;
use crate::service::access::Access;
use crate::service::paging::{Limit, cursor};
use crate::service::site::Site;
use crate::service::{Caller, Handle};
use crate::store::{Eviction, Position, RunFilter, Store, Stored, StoredRun};

/// Removes runs that have ended.
#[derive(Clone)]
pub struct Retention {
    pub(in crate::service) config: Arc<Config>,
    pub(in crate::service) store: Store,
    pub(in crate::service) access: Access,
    pub(in crate::service) site: Site,
    pub(in crate::service) worktrees: Worktrees,
    pub(in crate::service) sandbox: Sandbox,
}

impl Handle<EvictRun> for Retention {
    async fn handle(&self, caller: &Caller, Evict { run, purge }: Evict) -> Result<Run> {
        let mut stored = self.access.find_run(caller, &run).await?;
        loop {
            if stored.run.status.phase != Phase::Terminal {
                return Err(Code::StillRunning.because("the run has not ended; stop it first"));
            }
            match self.retire(&stored, purge.unwrap_or_default()).await? {
                Stored::Done(run) => return Ok(run),
                Stored::Stale => stored = self.store.reread(stored.run.head.id).await?,
            }
        }
    }
}

impl Handle<ListTombstones> for Retention {
    async fn handle(&self, caller: &Caller, paging: Paging) -> Result<Page<Tombstone>> {
        let (limit, before) = (Limit::new(paging.limit)?, cursor(paging.cursor.as_deref())?.map(Position));
        let filter = RunFilter { scopes: caller.scopes(), eviction: Eviction::Evicted, before, ..RunFilter::default() };
        let (mut runs, _) = self.store.list_runs(&filter, limit.to_fetch()).await?;
        let next_cursor = limit.cut(&mut runs, |run| run.position.0);
        Ok(Page { items: runs.into_iter().map(|stored| tombstone(stored.run)).collect(), next_cursor })
    }
}

fn tombstone(Run { head, status }: Run) -> Tombstone {
    let api::RunHead { id, owner, scope, handle, alias, agent, description, .. } = head;
    Tombstone { id, owner, scope, handle, alias, agent, description, ended_at: status.ended_at }
}

impl Retention {
    /// Evicts and purges the runs that ended long enough ago. Nodes may do this side by side.
    pub async fn apply_retention(&self) -> Result<()> {
        let retention = &self.config.retention;
        for (age, purge) in [(retention.purge_after_s, true), (Some(retention.evict_after_s), false)] {
            let Some(then) = age.map(|age| now() - age.0) else { continue };
            loop {
                let mut due = self.store.runs_ended_before(then, purge).await?;
                if !purge {
                    due.extend(self.store.members_idle_since(then).await?);
                }
                let retired = futures_util::future::join_all(due.iter().map(|run| self.retire(run, purge))).await;
                if !retired.iter().any(|it| matches!(it, Ok(Stored::Done(_)))) {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Removes the temporary folder and the home of a run whose commands have ended.
    pub async fn remove_sandbox_folders(&self, run: RunId, removal: Removal) {
        if self.sandbox.has_folders(run) {
            or_warn(blocking_with(&self.sandbox, move |sandbox| sandbox.remove_folders(run, removal)).await);
        }
    }

    /// Removes the folders of runs that ended without this node, and the caches that have grown too large.
    pub async fn sweep_sandboxes(&self) -> Result<()> {
        for run in blocking_with(&self.sandbox, Sandbox::runs_with_folders).await {
            let is_old = |ended_at| ended_at < now() - self.config.retention.evict_after_s.0;
            match self.store.run(run).await?.map(|stored| stored.run.status) {
                Some(status) if status.phase != Phase::Terminal => {}
                Some(status) if !status.evicted && !status.ended_at.is_some_and(is_old) => {
                    self.remove_sandbox_folders(run, Removal::AtEnd).await;
                }
                _ => self.remove_sandbox_folders(run, Removal::ForGood).await,
            }
        }
        or_warn(blocking_with(&self.sandbox, Sandbox::tidy).await);
        Ok(())
    }

    async fn retire(&self, stored: &StoredRun, purge: bool) -> Result<Stored<Run>> {
        if purge || !self.store.setup(stored.run.head.id).await?.definition.persist_session {
            let mut run = stored.run.clone();
            run.status.evicted = true;
            return Ok(self.purge(stored).await?.map(|()| run));
        }
        match stored.run.status.evicted {
            true => Ok(Stored::Done(stored.run.clone())),
            false => {
                let evicted = self.store.add_step(stored, Step::Evicted).await?;
                if let Stored::Done(_) = evicted {
                    self.remove_sandbox_folders(stored.run.head.id, Removal::ForGood).await;
                    for StoredRun { run, .. } in self.with_worktrees(&stored.run.head).await? {
                        self.worktrees.tidy(run.head.id).await?;
                    }
                }
                Ok(evicted)
            }
        }
    }

    async fn purge(&self, stored: &StoredRun) -> Result<Stored<()>> {
        let isolated = self.with_worktrees(&stored.run.head).await?;
        // Once the runs are gone, nothing says where 0.1.0 kept their checkpoints, or whether their folders were saved.
        for StoredRun { run, .. } in &isolated {
            self.worktrees.tidy(run.head.id).await?;
        }
        let tree = self.store.tree(&stored.run.head).await?;
        let purged = self.store.purge_run(stored.run.head.id, stored.epoch).await?;
        for StoredRun { run, .. } in tree.iter().filter(|_| matches!(purged, Stored::Done(()))) {
            self.remove_sandbox_folders(run.head.id, Removal::ForGood).await;
        }
        for StoredRun { run, .. } in &isolated {
            self.worktrees.tidy(run.head.id).await?;
        }
        Ok(purged)
    }

    /// Those of a run and its descendants that have a worktree at this site. Other sites sweep their own.
    async fn with_worktrees(&self, head: &api::RunHead) -> Result<Vec<StoredRun>> {
        let mut tree = self.store.tree(head).await?;
        tree.retain(|StoredRun { run, .. }| run.status.worktree.is_some() && self.site.holds(&run.head));
        Ok(tree)
    }
}

fn or_warn(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!(%error, "a sandbox's folders could not be removed");
    }
}
