//! Checkpointing a run's files around whatever may change them.
//!
//! A checkpoint is opened in the commit that starts the work. Whoever holds the run next closes it, so what a command did
//! before a crash is recorded too.

use std::io;

use journal::{Digest, End, OpenCheckpoint, Step, now};
use runtime::{Driver, Halt, Order};
use workspace::checkpoints::Taken;
use workspace::tools::{Reach, Workspace};
use workspace::worktree::GracePeriod;

use super::{Host, worktree};

/// A run that keeps making large files stops being warned of them.
const MAX_WARNINGS: usize = 100;

/// Records the files as they are. After a stop or the deadline it records nothing, and the work must not start.
pub async fn open<H: Host>(driver: &mut Driver<'_, H>, workspace: &Workspace, reach: Reach) -> Result<(), Halt> {
    let path = match reach {
        Reach::Nothing => return Ok(()),
        Reach::File(path) => Some(path),
        Reach::Anything => None,
    };
    let opening = Box::pin(workspace.open_checkpoint(path, driver.state.checkpoints.written.clone()));
    if let Some(taken) = driver.unless_stopped(Some(Order::Leave), opening).await?
        && let Some(open) = with_warnings(driver, taken)
    {
        driver.record(Step::CheckpointOpened(open));
    }
    Ok(())
}

/// Closes the checkpoint that is open, if one is.
pub async fn close<H: Host>(driver: &mut Driver<'_, H>, workspace: &Workspace) -> Result<(), Halt> {
    close_at_tree(driver, workspace).await.map(drop)
}

/// Closes the open checkpoint and opens the next on the same tree, for work that goes on meanwhile.
pub async fn renew<H: Host>(driver: &mut Driver<'_, H>, workspace: &Workspace) -> Result<(), Halt> {
    let since = now();
    if let Some(before) = close_at_tree(driver, workspace).await? {
        driver.record(Step::CheckpointOpened(OpenCheckpoint { before, since, path: None }));
    }
    Ok(())
}

async fn close_at_tree<H: Host>(driver: &mut Driver<'_, H>, workspace: &Workspace) -> Result<Option<Digest>, Halt> {
    let Some(open) = driver.state.checkpoints.open.clone() else { return Ok(None) };
    let (grace, closing) =
        (GracePeriod::default(), workspace.close_checkpoint(open, driver.state.checkpoints.written.clone()));
    let closing = Box::pin(grace.limit("a checkpoint", async { Ok(closing.await) }));
    // A run that started from a URL may lose its disk, so a result is stored only after the files that it tells of.
    driver.holds_steps_back = driver.state.head.repo.is_some();
    let taken = driver.with_grace(&grace, closing).await?.map_err(io::Error::other).flatten();
    driver.holds_steps_back = false;
    let closed = with_warnings(driver, taken);
    let after = closed.as_ref().map(|checkpoint| checkpoint.after);
    driver.record(closed.map_or(Step::CheckpointDropped, |checkpoint| Step::Checkpointed(Box::new(checkpoint))));
    Ok(after)
}

/// Closes the checkpoint that an earlier owner left open, for a run that ends before it does any more work.
pub(crate) async fn close_abandoned<H: Host>(driver: &mut Driver<'_, H>) -> Result<(), Halt> {
    if driver.state.checkpoints.open.is_none() {
        return Ok(());
    }
    let is_at_this_site = driver.host.git().is_some();
    if is_at_this_site && let Ok(mut workspace) = driver.host.workspace(&driver.state).await {
        if driver.state.head.repo.is_some() {
            let grace = GracePeriod::default();
            let opening = worktree::open(driver.host, &driver.state, &grace);
            let Ok(opened) = driver.with_grace(&grace, opening).await? else {
                drop_unreached(driver);
                return Ok(());
            };
            workspace.set_worktree(opened);
        }
        return close(driver, &workspace).await;
    }
    drop_unreached(driver);
    Ok(())
}

/// The end of a run from a URL whose files cannot be stored. To go on would tell the model of changes that a lost disk
/// could take back.
pub fn end_if_unstored(workspace: &Workspace) -> Option<End> {
    let fault = workspace.why_not_archived()?;
    Some(End::error("files_not_stored", format!("its files cannot be stored: {fault}")))
}

fn drop_unreached<H: Host>(driver: &mut Driver<'_, H>) {
    with_warnings::<H, ()>(driver, Err(io::Error::other("its files cannot be reached")));
    driver.record(Step::CheckpointDropped);
}

/// A checkpoint that fails must not stop the work, so it is a warning too.
fn with_warnings<H: Host, T>(driver: &mut Driver<'_, H>, taken: io::Result<Taken<T>>) -> Option<T> {
    let (value, warnings) = match taken {
        Ok(Taken { value, warnings }) => (Some(value), warnings),
        Err(fault) => {
            (None, vec![format!("some of its changes could not be checkpointed, and cannot be undone: {fault}")])
        }
    };
    for warning in warnings {
        let known = &driver.state.status.warnings;
        if known.len() < MAX_WARNINGS && !known.contains(&warning) {
            driver.record(Step::Warned(warning));
        }
    }
    value
}
