//! A sync: the server merges a branch into the run's own, and the model resolves what conflicts.
//!
//! Each stage looks at the repository first, so it is simply begun again after a crash. The merge is made once more if the
//! model has aborted it, or a lost disk has taken it.

use api::text::preview;
use journal::{End, Sender, Step, SyncProgress, Syncing};
use runtime::{Driver, Halt, Order};
use workspace::tools::Workspace;
use workspace::worktree::{GracePeriod, Worktree};

use super::lease::unless_lapsed;
use super::{Host, checkpoints, worktree};

/// How often an answer that leaves conflicts goes back to the model.
const MAX_REPAIRS: u32 = 2;
const CONFLICTS_CHARS: usize = 8000;

/// Why a stage did not get to its end.
enum Stopped {
    Halted(Halt),
    Interrupted,
    Failed(String),
}

impl From<Halt> for Stopped {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

/// Returns the end that a failure calls for.
pub async fn advance<H: Host>(driver: &mut Driver<'_, H>, workspace: &mut Workspace) -> Result<Option<End>, Halt> {
    let Some(sync) = driver.state.progress.sync.clone() else { return Ok(None) };
    let lease = workspace.watch_lease();
    let done = match &sync.commit {
        None => fetch(driver, workspace, &sync.branch).await.map(|()| None),
        Some(commit) => {
            merge(driver, workspace, &sync, commit).await.map(|unresolved| report(driver, &sync, unresolved))
        }
    };
    match done {
        Ok(end) => Ok(end),
        Err(Stopped::Halted(halt)) => Err(halt),
        Err(Stopped::Interrupted) => Ok(None),
        Err(Stopped::Failed(fault)) => {
            let end = End::error("sync_failed", format!("{} cannot be taken in: {fault}", sync.branch));
            unless_lapsed(driver, &lease, end).await
        }
    }
}

async fn fetch<H: Host>(driver: &mut Driver<'_, H>, workspace: &mut Workspace, branch: &str) -> Result<(), Stopped> {
    let opened = open(driver).await?;
    let commit = attempt(driver, opened.fetch_branch(branch)).await?;
    // A run from a URL has no lasting copy of its target, so its base stands for that.
    if driver
        .state
        .setup
        .source
        .own_worktree()
        .is_some_and(|it| it.remote.is_some() && it.target.as_deref() == Some(branch))
    {
        worktree::update(driver, |shown| shown.base_sha.clone_from(&commit));
        workspace.set_worktree(open(driver).await?);
    }
    driver.record(Step::Sync(Syncing::Fetched(commit)));
    Ok(())
}

/// Says what is unresolved afterwards.
async fn merge<H: Host>(
    driver: &mut Driver<'_, H>,
    workspace: &Workspace,
    sync: &SyncProgress,
    commit: &str,
) -> Result<Option<String>, Stopped> {
    let (opened, written) = (open(driver).await?, worktree::written(driver.host, &driver.state));
    let written = attempt(driver, written).await?;
    let unresolved = attempt(driver, opened.unfinished(&written)).await?;
    if unresolved.is_some() || sync.notices > 0 && attempt(driver, opened.holds(commit)).await? {
        return Ok(unresolved);
    }
    workspace.close().await;
    worktree::save(driver, &GracePeriod::default()).await?;
    checkpoints::open(driver, workspace, workspace.reach_of_commands()).await?;
    driver.commit().await?;
    attempt(driver, opened.take_in(commit)).await?;
    let unresolved = attempt(driver, opened.unfinished(&written)).await?;
    if unresolved.is_none() {
        worktree::save(driver, &GracePeriod::default()).await?;
    }
    checkpoints::close(driver, workspace).await?;
    Ok(unresolved)
}

async fn open<H: Host>(driver: &mut Driver<'_, H>) -> Result<Worktree, Stopped> {
    let opening = worktree::open(driver.host, &driver.state, &GracePeriod::default());
    attempt(driver, opening).await
}

async fn attempt<H: Host, T>(
    driver: &mut Driver<'_, H>,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, Stopped> {
    let done = driver.unless_stopped(Some(Order::Leave), Box::pin(work)).await?;
    done.ok_or(Stopped::Interrupted)?.map_err(Stopped::Failed)
}

/// Tells the model how the merge stands, unless it has answered and all is well, or it has had its chances.
fn report<H: Host>(driver: &mut Driver<'_, H>, sync: &SyncProgress, unresolved: Option<String>) -> Option<End> {
    let (SyncProgress { branch, notices, .. }, status) = (sync, &driver.state.status);
    let text = match unresolved.map(|it| preview(&it, CONFLICTS_CHARS)) {
        None if *notices > 0 => {
            driver.record(Step::Sync(Syncing::Verified));
            return None;
        }
        None => format!(
            "Your branch now has all of {branch}, and nothing conflicted. Mend your work if it no longer fits what has \
             changed there. Then give your whole answer again, for the work as it now is."
        ),
        Some(unresolved) if *notices > MAX_REPAIRS || status.turns >= status.limits.max_turns => {
            return Some(End::error("merge_conflict", format!("it is not up to date with {branch}: {unresolved}")));
        }
        Some(unresolved) => format!(
            "The server is merging {branch} into your branch, and {unresolved}. Edit those files so that they keep what \
             both sides meant, and leave no conflict marker. Settle a file that has no markers with `git add` or `git rm`. \
             Do not abort the merge: the server commits it. Then give your whole answer again, for the work as it now is."
        ),
    };
    driver.record(Step::Told { source: Sender::Sync, text });
    None
}
