//! A run's gate: commands that must pass on its final files before its answer counts.
//!
//! The run's jobs live while the gate runs, since tests may need them, and are ended as soon as it has passed. If the files
//! are then not those that it began with, it runs once more, and fails if they change again.

use api::text::{preview, tail};
use journal::{Digest, Gate, GateStage, GateVerdict, Step};
use runtime::{Driver, Halt, Order};
use workspace::tools::Reach;
use workspace::worktree::{GracePeriod, named};

use super::command::Steers;
use super::resources::Resources;
use super::{Host, checkpoints, worktree};

const OUTPUT_BYTES: usize = 16 << 10;
const NAMES_CHARS: usize = 1000;

impl Resources {
    pub(super) async fn run_gate<H: Host>(&self, driver: &mut Driver<'_, H>, commands: &[String]) -> Result<(), Halt> {
        let is_rerun = matches!(driver.state.progress.gate.stage, GateStage::DueAgain);
        // A client may have resumed a child, which the run does not wait for.
        if driver.state.may_have_children {
            driver.stop_descendants().await?;
        }
        // In a shared folder a change may be anybody's, so it counts only if a job of the run's could have made it.
        let owns_changes = driver.state.setup.source.own_worktree().is_some() || self.workspace.jobs().any_running();
        let reach = self.workspace.reach_of_commands();
        let watches_files = owns_changes && !matches!(reach, Reach::Nothing);
        checkpoints::open(driver, &self.workspace, reach).await?;
        if driver.interruption(Order::Leave).is_some() {
            return Ok(());
        }
        driver.record(Step::Gate(Gate::Started));
        driver.commit().await?;

        let Some(mut verdict) = self.judge(driver, commands).await? else { return Ok(()) };
        if verdict.failed.is_none() {
            self.workspace.close().await;
            let before = driver.state.checkpoints.open.as_ref().map(|open| open.before);
            // Saving can change files too, when it takes in the user's commits.
            let is_saved = worktree::save(driver, &GracePeriod::default()).await?;
            verdict.commit =
                driver.state.status.worktree.as_ref().filter(|_| is_saved).and_then(|it| it.head_sha.clone());
            checkpoints::close(driver, &self.workspace).await?;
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
        &self,
        driver: &mut Driver<'_, H>,
        commands: &[String],
    ) -> Result<Option<GateVerdict>, Halt> {
        let mut verdict = GateVerdict::default();
        for command in commands {
            let Some(output) = self.run_command(driver, command, Steers::Interrupt).await? else { return Ok(None) };
            verdict.output = tail(&output.text, OUTPUT_BYTES).into();
            if output.is_error {
                verdict.failed = Some(command.clone());
                break;
            }
        }
        Ok(Some(verdict))
    }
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
