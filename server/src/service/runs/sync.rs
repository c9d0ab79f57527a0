//! Resuming a run so that it brings its branch up to date.

use api::operations::{Operation, SyncRun};
use api::{Code, Result, Resume, Run, RunResult, SyncBranch};
use journal::{Step, Syncing};
use workspace::worktree::Plan;

use super::result::Wait;
use super::spawn::Launcher;
use crate::service::{Caller, Handle, require_agent};
use crate::store::StoredRun;

impl Handle<SyncRun> for Launcher {
    async fn handle(&self, caller: &Caller, mut sync: SyncBranch) -> Result<RunResult> {
        let wait = Wait::new(sync.wait_s.take())?;
        let stored = self.access.find_run(caller, &sync.run).await?;
        require_agent(&stored.run.head)?;
        sync.run = stored.run.head.id.to_string();
        let once = caller.once(SyncRun::SPEC.method, sync.idempotency_key.take(), &sync)?;
        let sync = &sync;
        let plan = |stored: StoredRun| async move {
            let branch = self.branch_to_sync_with(&stored.run, sync.into.clone()).await?;
            let prompt = format!("Bring your work up to date with the branch {branch}.");
            let resume = Resume { run: sync.run.clone(), prompt, ..Resume::default() };
            let mut planned = self.plan_resume(caller, &stored, &resume, wait.is_none()).await?;
            planned.records.push(planned.state.record(Step::Sync(Syncing::Asked(branch))));
            Ok(planned)
        };
        self.reopen(caller, stored, once, wait, plan).await
    }
}

impl Launcher {
    async fn branch_to_sync_with(&self, Run { head, status }: &Run, into: Option<String>) -> Result<String> {
        let setup = self.store.setup(head.id).await?;
        let has_branch = status.worktree.as_ref().is_some_and(|it| it.branch.is_some());
        let Some(plan) = setup.source.own_worktree().filter(|_| has_branch) else {
            return Err(Code::NoWorktree.because("the run has no branch of its own with changes, so nothing to sync"));
        };
        self.planner.site.require_files_of(head)?;
        Plan::from(plan).branch_to_sync_with(&self.planner.git, into).await
    }
}
