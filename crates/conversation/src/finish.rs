//! The end of an invocation: its answer, its conversation and its files.

use api::Outcome;
use chrono::{DateTime, Utc};
use journal::{End, State, Step};
use runtime::{Driver, Halt};
use workspace::worktree::GracePeriod;

use super::results::abandoned;
use super::{Host, checkpoints, letters, worktree};

pub const EMPTY_REPLY: &str = "Your reply was empty. Go on with the task, or give your answer.";
pub const REMINDER: &str = "Your answer counts only through the StructuredOutput tool. Call it now.";

pub fn without_structure() -> End {
    End::error("structured_output_missing", "the agent ended without calling StructuredOutput")
}

pub fn at_turn_limit(state: &State) -> End {
    End::because(Outcome::TurnLimit, format!("it reached its limit of {} turns", state.status.limits.max_turns))
}

/// Records what is left to say and saves the files. Returns the end to store, and whether the run has a worktree of which
/// all is saved.
pub(crate) async fn conclude<H: Host>(driver: &mut Driver<'_, H>, end: End) -> Result<(End, bool), Halt> {
    let end = conclusion(driver, end);
    close_conversation(driver, end.outcome);
    Box::pin(checkpoints::close_abandoned(driver)).await?;
    Ok((end, Box::pin(save_files(driver)).await?))
}

fn conclusion<H: Host>(driver: &Driver<'_, H>, end: End) -> End {
    let (progress, completed) = (&driver.state.progress, end.outcome == Outcome::Completed);
    End {
        result: progress.answer.clone(),
        structured: progress.structured.clone().filter(|_| completed).map(Box::new),
        wrapped_up: progress.told_to_wrap_up && completed,
        ..end
    }
}

/// Gives every call a result, and moves what is left in the inbox into the history, where a resume finds it.
pub(crate) fn close_conversation<H: Host>(driver: &mut Driver<'_, H>, outcome: Outcome) {
    while let Some(answer) = letters::answer_a_call(&driver.state, &driver.inbox) {
        driver.apply(answer);
    }
    while let Some(open) = driver.state.open_calls.first() {
        let steps = abandoned(open, &format!("the run ended as {outcome}"));
        driver.record_all(steps);
    }
    let settings = driver.host.settings();
    while let Ok(delivery) = letters::deliver(&driver.state, &driver.inbox, &settings, DateTime::<Utc>::MAX_UTC) {
        driver.apply(delivery);
    }
}

/// Returns whether the run has a worktree, and all of it is saved.
async fn save_files<H: Host>(driver: &mut Driver<'_, H>) -> Result<bool, Halt> {
    let (setup, grace) = (driver.state.setup.clone(), &GracePeriod::default());
    if let Some(folder) = setup.definition.session_dir.as_ref().filter(|_| driver.state.status.started_at.is_some()) {
        driver.commit().await?;
        let (host, state) = (driver.host, driver.state.clone());
        let export = grace.limit("writing it", host.export_transcript(&state, folder));
        if let Err(fault) = driver.with_grace(grace, export).await? {
            driver.record(Step::Warned(format!("the transcript could not be written to `session_dir`: {fault}")));
        }
    }
    if setup.source.own_worktree().is_some() && !driver.is_stored() {
        // Saving takes a while, and a crash in it must not cost the answer.
        driver.commit().await?;
    }
    worktree::save(driver, grace).await
}
