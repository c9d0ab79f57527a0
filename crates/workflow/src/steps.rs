//! A step's way through the journal, from its start to the answer that the script gets.

use api::{Code, Outcome, RunError, RunId, RunResult, WorkflowStep};
use journal::{Child, End, Mail, State, Step, WorkflowChange};
use runtime::{Driver, Halt, Update};
use serde_json::{Value, json};

use super::script::StepAction;
use super::{Action, Call, Host, Task, answer};

/// Notes a step that is about to be started, unless an earlier owner has.
pub(super) fn ask<H: Host>(driver: &mut Driver<'_, H>, key: &str, call: &Call) {
    if !driver.state.workflow_state().asked.iter().any(|step| step.key == key) {
        let step = WorkflowStep { run_id: resumed_run(&driver.state, call), ..row(key.into(), call) };
        driver.record(Step::Workflow(WorkflowChange::StepAsked(step).into()));
    }
}

/// Records the steps that an earlier owner started, and crashed before recording.
pub(super) async fn adopt<H: Host>(driver: &mut Driver<'_, H>) {
    for step in driver.state.workflow_state().asked.clone() {
        if let Ok(Some(child)) = driver.host.find_step(&call_id(&driver.state, &step.key), step.run_id).await {
            record_start(driver, step, child);
        }
    }
}

/// Returns the workflow's end when no step can be started any more.
pub(super) async fn start<H: Host>(
    driver: &mut Driver<'_, H>,
    key: String,
    mut call: Call,
) -> Result<Option<End>, Halt> {
    let step = row(key, &call);
    let (host, state) = (driver.host, driver.state.clone());
    // Planning a step may wait for git or an MCP server. If it starts all the same, the workflow's end adopts it.
    let error = match driver.unless_stopped(None, launch(host, &state, &step.key, &mut call)).await? {
        None => return Ok(None),
        Some(Ok(child)) => {
            record_start(driver, step, child);
            return Ok(None);
        }
        Some(Err(error)) => error,
    };
    // This also halts an owner who was refused for being stale.
    driver.commit().await?;
    match (error.code, driver.spent.clone(), &call.task) {
        (Code::BudgetExhausted, Some(spent), _) => return Ok(Some(End::because(Outcome::BudgetLimit, spent))),
        (Code::BudgetExhausted, None, Task::Spawn(_)) => return Ok(Some(End::error("agent_limit", error.detail))),
        _ => end(driver, failed(step, error), None, Value::Null),
    }
    Ok(None)
}

async fn launch(host: &impl Host, state: &State, key: &str, call: &mut Call) -> api::Result<Child> {
    let run = resumed_run(state, call);
    if let Task::Resume(resume) = &mut call.task {
        resume.run =
            run.ok_or_else(|| Code::NotResumable.because("the step that it resumes never started"))?.to_string();
    }
    if let Some(from) = &mut call.from {
        let source = state.workflow_state().step(from).filter(|step| step.outcome.is_some());
        let source =
            source.ok_or_else(|| Code::StillRunning.because("the step in `from` has not ended; await it first"))?;
        *from = source.run_id.ok_or_else(|| Code::NoWorktree.because("the step in `from` never started"))?.to_string();
    }
    host.start_step(state, &call_id(state, key), call).await
}

fn row(key: String, Call { label, phase, description, .. }: &Call) -> WorkflowStep {
    let (label, phase, description) = (label.clone(), phase.clone(), description.clone());
    WorkflowStep { key, label, phase, description, run_id: None, outcome: None, error: None, result_preview: None }
}

fn resumed_run(state: &State, call: &Call) -> Option<RunId> {
    let Task::Resume(resume) = &call.task else { return None };
    state.workflow_state().step(&resume.run)?.run_id
}

/// The id includes the invocation, so that a retry of the workflow starts a failed step anew.
fn call_id(state: &State, key: &str) -> String {
    format!("{}/{key}", state.status.invocation)
}

fn record_start<H: Host>(driver: &mut Driver<'_, H>, step: WorkflowStep, child: Child) {
    let step = WorkflowStep { run_id: Some(child.run), ..step };
    driver.record(Step::Workflow(WorkflowChange::StepStarted { step, child }.into()));
}

/// Settles the steps whose ends are in the inbox, in the order of those ends.
pub(super) async fn collect<H: Host>(driver: &mut Driver<'_, H>) {
    let (mut taken, mut ended) = (Vec::new(), Vec::new());
    for letter in &driver.inbox {
        match &letter.mail {
            Mail::Stop(_) => continue,
            Mail::ChildEnded(report) => ended.push(report.child),
            _ => {}
        }
        taken.push(letter.id);
    }
    for child in ended {
        settle(driver, child).await;
    }
    driver.apply(Update { taken, steps: Vec::new() });
}

/// Records the end of the step that waits for `child`. None does when a client has resumed that run by itself.
pub(super) async fn settle<H: Host>(driver: &mut Driver<'_, H>, child: Child) {
    let Some(step) = driver.state.workflow_state().step_of(child).cloned() else { return };
    let (step, value) = match driver.host.result_of(child).await {
        Ok(RunResult { run, result, structured }) => {
            let api::RunStatus { outcome, error, result_preview, .. } = run.status;
            let value = structured.or(result.map(Value::String)).filter(|_| outcome == Some(Outcome::Completed));
            (WorkflowStep { outcome, error, result_preview, ..step }, value.unwrap_or_default())
        }
        Err(error) => (failed(step, error), Value::Null),
    };
    end(driver, step, Some(child), value);
}

/// Answers a script's question about an ended step, after any action on that step's changes.
pub(super) async fn act<H: Host>(driver: &mut Driver<'_, H>, key: String, asked: &StepAction) -> Result<(), Halt> {
    let (host, step) = (driver.host, driver.state.workflow_state().step(&asked.step).cloned());
    // A retry runs any other step anew, so what is known of it now will not hold then.
    let has_completed = step.as_ref().is_some_and(|step| step.outcome == Some(Outcome::Completed));
    let acted = match step.filter(|step| step.outcome.is_some()) {
        None => Err(Code::StillRunning.because("the step has not ended; await it first")),
        Some(WorkflowStep { run_id: Some(run), .. }) => {
            let Some(acted) = driver.unless_stopped(None, host.act_on_step(run, &asked.action)).await? else {
                return Ok(());
            };
            acted
        }
        Some(WorkflowStep { outcome, error, .. }) => match asked.action {
            Action::Inspect | Action::Discard => Ok(json!({ "run_id": null, "outcome": outcome, "error": error })),
            Action::Merge(_) | Action::Publish(_) => {
                Err(Code::NoWorktree.because("the step was refused, and never ran"))
            }
        },
    };
    match acted {
        Ok(step) => answer(driver, key, &json!({ "step": step }), !has_completed),
        Err(refusal) => answer(driver, key, &json!({ "refusal": refusal }), true),
    }
    Ok(())
}

/// A script that returns has not completed if the budget cut one of its steps short.
pub(super) async fn judge<H: Host>(driver: &mut Driver<'_, H>, end: End) -> Result<End, Halt> {
    if !driver.state.workflow_state().steps.iter().any(|step| step.outcome == Some(Outcome::BudgetLimit)) {
        return Ok(end);
    }
    // The receipt says whether that budget was the workflow's, or only the step's.
    driver.commit().await?;
    Ok(match driver.spent.clone() {
        Some(spent) => {
            End { result: end.result, structured: end.structured, ..End::because(Outcome::BudgetLimit, spent) }
        }
        None => end,
    })
}

fn failed(step: WorkflowStep, error: api::Error) -> WorkflowStep {
    let error = RunError { code: error.code.as_str().into(), message: error.detail };
    WorkflowStep { outcome: Some(Outcome::Error), error: Some(error), ..step }
}

fn end<H: Host>(driver: &mut Driver<'_, H>, step: WorkflowStep, child: Option<Child>, value: Value) {
    let (key, failed) = (step.key.clone(), step.outcome != Some(Outcome::Completed));
    driver.record(Step::Workflow(WorkflowChange::StepEnded { step, child }.into()));
    answer(driver, key, &value, failed);
}
