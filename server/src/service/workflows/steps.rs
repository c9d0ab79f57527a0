//! What a workflow at work asks of the server, with itself as the caller.

use agent::journal::{Child, Gate, State, Step};
use agent::workflow::{self, Call, Task};
use api::{Code, Error, Result, RunId, RunResult, SandboxMode};

use crate::service::runs::Origin;
use crate::service::{App, quoted};
use crate::store::{Epoch, Once, Opening, StoredRun, purged};

impl App {
    /// Starts a step of the workflow that is claimed at `epoch`, or finds the one that `call_id` has started before.
    pub async fn start_step(&self, parent: &State, epoch: Epoch, call_id: &str, call: &Call) -> Result<Child> {
        let once = Once::tool_call(parent.head.id, epoch, call_id);
        let caller = &self.caller_for(&parent.head, Some(once)).await?;
        let RunResult { run, .. } = match &call.task {
            Task::Spawn(spawn) => {
                let origin =
                    Origin::Parent { parent: parent.clone().into(), call_id: call_id.into(), background: None };
                let (planner, spawn, gate) = (caller.clone(), *spawn.clone(), call.gate.clone());
                let plan = self.blocking(move |app| Ok(vec![gated(app.plan(&planner, spawn, &origin)?, gate)?]));
                self.create_and_wait(caller, Some(once), plan, None).await?
            }
            Task::Resume(resume) => {
                let plan = |stored: StoredRun| async move {
                    gated(self.plan_resume(caller, &stored, resume, false).await?, call.gate.clone())
                };
                self.reopen(caller, self.find_run(caller, &resume.run).await?, Some(once), None, plan).await?
            }
        };
        Ok(Child { run: run.head.id, invocation: run.status.invocation })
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

    pub async fn step_result(&self, Child { run, invocation }: Child) -> Result<RunResult> {
        self.store.result(&self.reread(run).await?.run.head, invocation).await?.ok_or_else(|| purged(run))
    }

    /// A script of the workflow's workspace, read as its sandbox allows, and checked. It blocks.
    pub fn saved_script(&self, workflow: &State, name: &str) -> Result<String> {
        let source = workflow::read_saved(&self.policy(&workflow.setup, &workflow.head), name)?;
        let named =
            |error: Error| Error { detail: format!("the workflow {}, {}", quoted(name), error.detail), ..error };
        workflow::check(&source).map(|()| source).map_err(named)
    }
}

fn gated(mut opening: Opening, gate: Option<String>) -> Result<Opening> {
    let Some(command) = gate else { return Ok(opening) };
    // Nobody is asked to approve a gate, so approvals cannot stand in for the sandbox.
    if opening.state.setup.sandbox != SandboxMode::Off {
        let refusal = |cause| format!("{cause}; a `gate` needs the sandbox, or `sandbox.mode = \"off\"`");
        agent::sandbox::available().map_err(|cause| Code::SandboxUnavailable.because(refusal(cause)))?;
    }
    opening.records.push(opening.state.record(Step::Gate(Gate::Set(command))));
    Ok(opening)
}
