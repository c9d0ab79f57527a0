//! A run's gate: commands that must pass on its final files before its answer counts.
//!
//! The run's jobs live while the gate runs, since tests may need them, and are ended as soon as it has passed. If the files
//! are then not those that it began with, it runs once more, and fails if they change again.

use api::Outcome;
use api::text::{preview, tail};
use journal::{Digest, End, Gate, GateProgress, GateStage, GateTerms, GateVerdict, State, Step};
use runtime::{Driver, Halt, Order};
use workspace::tools::{Reach, Workspace};
use workspace::worktree::{GracePeriod, named};

use super::command::{self, Steers, failure};
use super::{Host, checkpoints, worktree};

const OUTPUT_BYTES: usize = 16 << 10;
const NAMES_CHARS: usize = 1000;
const INTERRUPTED: &str = "The check of your work was interrupted, outcome unknown. It may have left things half \
    done. Give your whole answer again when you are ready, and it will run anew.";

/// What the gate calls for, once the run has its answer.
pub enum Due {
    Run(Vec<String>),
    /// With what to tell the model.
    Repair(String),
    End(End),
}

pub fn next(state: &State, turns_left: u32) -> Due {
    let GateProgress { terms, stage, repairs_used, .. } = &state.progress.gate;
    let Some(GateTerms { commands, repairs }) = terms else { return Due::End(End::plain(Outcome::Completed)) };
    let may_repair = repairs_used < repairs && turns_left > 0;
    match stage {
        GateStage::Due | GateStage::DueAgain => Due::Run(commands.clone()),
        GateStage::Started if may_repair => Due::Repair(INTERRUPTED.into()),
        GateStage::Started => {
            let command = preview(&commands.join(" && "), 200);
            let message = format!("the gate {command:?} was interrupted, and its outcome is unknown");
            Due::End(End::error("gate_interrupted", message))
        }
        GateStage::Ended(verdict) => match &verdict.failed {
            None => Due::End(End::plain(Outcome::Completed)),
            Some(command) if may_repair => Due::Repair(failure_notice(command, &verdict.output)),
            Some(command) => {
                Due::End(End::error("gate_failed", format!("the gate {}", failure(command, &verdict.output))))
            }
        },
    }
}

fn failure_notice(command: &str, output: &str) -> String {
    format!(
        "Your work must pass a check, and it does not yet. Fix the cause, not the check, and then give your whole answer \
         again.\n\n$ {}\n{output}",
        preview(command, 2000)
    )
}

pub async fn run<H: Host>(driver: &mut Driver<'_, H>, workspace: &Workspace, commands: &[String]) -> Result<(), Halt> {
    let is_rerun = matches!(driver.state.progress.gate.stage, GateStage::DueAgain);
    // A client may have resumed a child, which the run does not wait for.
    if driver.state.may_have_children {
        driver.stop_descendants().await?;
    }
    // In a shared folder a change may be anybody's, so it counts only if a job of the run's could have made it.
    let owns_changes = driver.state.setup.source.own_worktree().is_some() || workspace.jobs().any_running();
    let reach = workspace.reach_of_commands();
    let watches_files = owns_changes && !matches!(reach, Reach::Nothing);
    checkpoints::open(driver, workspace, reach).await?;
    if driver.interruption(Order::Leave).is_some() {
        return Ok(());
    }
    driver.record(Step::Gate(Gate::Started));
    driver.commit().await?;

    let Some(mut verdict) = judge(driver, workspace, commands).await? else { return Ok(()) };
    if verdict.failed.is_none() {
        workspace.close().await;
        let before = driver.state.checkpoints.open.as_ref().map(|open| open.before);
        // Saving can change files too, when it takes in the user's commits.
        let is_saved = worktree::save(driver, &GracePeriod::default()).await?;
        verdict.commit = driver.state.status.worktree.as_ref().filter(|_| is_saved).and_then(|it| it.head_sha.clone());
        checkpoints::close(driver, workspace).await?;
        if watches_files && !driver.state.progress.gate.files_are_unchanged {
            if !is_rerun {
                driver.record(Step::Gate(Gate::Outdated));
                return Ok(());
            }
            let output = format!("{}\n\n{}", verdict.output.trim_end(), why_unsettled(driver, before).await?);
            verdict = GateVerdict { failed: commands.last().cloned(), output, commit: None };
        }
    }
    driver.record(Step::Gate(Gate::Ended(Box::new(verdict))));
    Ok(())
}

/// `None` when something interrupts a command.
async fn judge<H: Host>(
    driver: &mut Driver<'_, H>,
    workspace: &Workspace,
    commands: &[String],
) -> Result<Option<GateVerdict>, Halt> {
    let mut verdict = GateVerdict::default();
    for command in commands {
        let Some(output) = command::run(driver, workspace, command, Steers::Interrupt).await? else { return Ok(None) };
        verdict.output = tail(&output.text, OUTPUT_BYTES).into();
        if output.is_error {
            verdict.failed = Some(command.clone());
            break;
        }
    }
    Ok(Some(verdict))
}

/// For the model, and for the run's error. `before` is the tree that the gate began with.
async fn why_unsettled<H: Host>(driver: &mut Driver<'_, H>, before: Option<Digest>) -> Result<String, Halt> {
    let (host, after) = (driver.host, driver.state.checkpoints.latest.as_ref().map(|latest| latest.tree));
    let compare = async { host.git()?.0.diff_of_checkpoints(vec![before.zip(after)?], "".into()).await.ok() };
    let Some(diff) = driver.unless_stopped(Some(Order::Leave), Box::pin(compare)).await?.flatten() else {
        return Ok("The check exited with 0, but no checkpoint shows that it left the files as they were.".into());
    };
    let files = preview(&named(diff.files.iter().map(|file| &file.path)), NAMES_CHARS);
    Ok(format!(
        "The check exited with 0, but changes files each time that it runs, so it has not passed on the final ones: \
         {files}. If they are its output, have git ignore them, and untrack them with `git rm --cached`."
    ))
}
