//! What a workflow at work asks of the server, with itself as the caller.

use api::{Code, Isolation, Phase, Result, Run, RunId, RunResult, Spawn};
use journal::{Child, State, WorktreePlan};
use workflow::{Call, Task};
use workspace::worktree::Plan;

use super::Workflows;
use crate::blocking::blocking_with;
use crate::service::Caller;
use crate::service::plan::Origin;
use crate::store::{Epoch, Once, StoredRun, purged};

impl Workflows {
    /// Starts a step of the workflow that is claimed at `epoch`, or finds the one that `call_id` has started before.
    pub async fn start_step(&self, parent: &State, epoch: Epoch, call_id: &str, call: &Call) -> Result<Child> {
        let once = Once::tool_call(parent.head.id, epoch, call_id);
        let caller = &self.access.caller_for(&parent.head, Some(once)).await?;
        let RunResult { run, .. } = match &call.task {
            Task::Spawn(spawn) => {
                let plan = async {
                    let (mut spawn, call_id) = (Spawn::clone(spawn), call_id.to_owned());
                    let origin = match &call.from {
                        Some(run) => {
                            let (cwd, files) = self.files_of(caller, run).await?;
                            (spawn.cwd, spawn.isolation) = (Some(cwd), Some(Isolation::Worktree));
                            Origin::StepFrom { call_id, files: Box::new(files) }
                        }
                        None => Origin::Parent { call_id, background: None },
                    };
                    self.planner.plan(caller, spawn, origin, Some(parent)).await
                };
                self.launcher.create_and_wait(caller, Some(once), plan, None).await?
            }
            Task::Resume(resume) => {
                let plan =
                    |stored: StoredRun| async move { self.launcher.plan_resume(caller, &stored, resume, false).await };
                self.launcher
                    .reopen(caller, self.access.find_run(caller, &resume.run).await?, Some(once), None, plan)
                    .await?
            }
        };
        Ok(Child { run: run.head.id, invocation: run.status.invocation })
    }

    /// The folder of an ended step, and its worktree as if that started with what it has saved.
    async fn files_of(&self, caller: &Caller, run: &str) -> Result<(String, WorktreePlan)> {
        let Run { head, status } = self.access.find_run(caller, run).await?.run;
        if status.phase != Phase::Terminal {
            return Err(Code::StillRunning.because("the step in `from` has been resumed; await that first"));
        }
        let setup = self.store.setup(head.id).await?;
        let Some((plan, shown)) = setup.source.own_worktree().zip(status.worktree) else {
            return Err(Code::NoWorktree.because("the step in `from` has no worktree; give it `isolation: 'worktree'`"));
        };
        let plan = Plan::from(plan).as_of(Some(&shown)).0;
        Ok((head.cwd, WorktreePlan { start: shown.head_sha.unwrap_or_else(|| plan.start.clone()), ..plan }))
    }

    /// The child that [`Self::start_step`] has started under `call_id`, if any. `resumed` is the run of a resume.
    pub async fn find_step(
        &self,
        workflow: RunId,
        epoch: Epoch,
        call_id: &str,
        resumed: Option<RunId>,
    ) -> Result<Option<Child>> {
        let once = Once::tool_call(workflow, epoch, call_id);
        Ok(match resumed {
            Some(run) => self.store.recall(Some(&once)).await?.map(|invocation| Child { run, invocation }),
            None => self.store.recall::<[RunId; 1]>(Some(&once)).await?.map(|[run]| Child { run, invocation: 1 }),
        })
    }

    pub async fn saved_script(&self, workflow: &State, name: String) -> Result<String> {
        let workflow = self.planner.with_files_here(workflow.clone()).await?;
        blocking_with(&self.planner, move |planner| planner.saved_script(&workflow, &name)).await
    }

    pub async fn step_result(&self, Child { run, invocation }: Child) -> Result<RunResult> {
        self.store.result(&self.store.reread(run).await?.run.head, invocation).await?.ok_or_else(|| purged(run))
    }
}
