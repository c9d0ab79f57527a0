//! A run's own worktree, from its preparation to the saving of its changes.

use api::{Outcome, SandboxMode};
use journal::{End, State, Step};
use runtime::{Driver, Halt, Order};
use workspace::tools::Workspace;
use workspace::worktree::{GracePeriod, Plan, Saved, Worktree, Written};

use super::Host;
use super::command::{self, Steers, failure};
use super::lease::unless_lapsed;

/// Opens the worktree of a new `workspace`, and runs its setup if the folder is new. `None` when something interrupts that.
pub async fn prepare<H: Host>(
    driver: &mut Driver<'_, H>,
    workspace: Workspace,
) -> Result<Result<Option<Workspace>, End>, Halt> {
    let lease = workspace.watch_lease();
    Ok(match open_and_set_up(driver, workspace).await? {
        Err(end) => unless_lapsed(driver, &lease, end).await?.map_or(Ok(None), Err),
        prepared => prepared,
    })
}

async fn open_and_set_up<H: Host>(
    driver: &mut Driver<'_, H>,
    mut workspace: Workspace,
) -> Result<Result<Option<Workspace>, End>, Halt> {
    // The worktree of a run above it is open already, unless it started from a URL and has come to a new disk.
    let source = &driver.state.setup.source;
    if source.own_worktree().is_none() && source.clone_id().is_none() {
        return Ok(Ok(Some(workspace)));
    }
    take_up(driver);
    let opening = open(driver.host, &driver.state, &GracePeriod::default());
    let mut worktree = match driver.unless_stopped(Some(Order::Leave), opening).await? {
        None => return Ok(Ok(None)),
        Some(Ok(worktree)) => worktree,
        Some(Err(fault))
            if driver.state.head.repo.is_some() || std::path::Path::new(&driver.state.head.cwd).exists() =>
        {
            return Ok(Err(End::error("worktree_failed", fault)));
        }
        Some(Err(fault)) => return Ok(Err(End::because(Outcome::Lost, format!("its workspace is gone: {fault}")))),
    };
    let setup = driver.state.setup.clone();
    let is_own = setup.source.own_worktree().is_some();
    if let Some(folder) = worktree.folder_id().filter(|id| driver.state.checkpoints.folder != Some(*id)) {
        driver.record(Step::FolderEntered(folder));
    }
    // Several runs may come to a new folder at once. One that may only read leaves its setup to the others.
    let sets_up = is_own || setup.sandbox != SandboxMode::ReadOnly;
    let mut _turn = None;
    if sets_up && worktree.needs_setup() && worktree.folder_id().is_some() {
        match driver.unless_stopped(Some(Order::Leave), worktree.turn_to_set_up()).await? {
            None => return Ok(Ok(None)),
            Some(Err(fault)) => return Ok(Err(End::error("worktree_failed", fault))),
            Some(Ok(turn)) => _turn = Some(turn),
        }
    }
    if sets_up && worktree.needs_setup() {
        // A command that was cut off might trip over what it has done already. Before a turn, nothing else is there.
        if is_own && !setup.prepare.is_empty() && driver.state.status.turns == 0 {
            let head = head_sha(&driver.state);
            match driver.unless_stopped(Some(Order::Leave), worktree.renew(head.as_deref())).await? {
                None => return Ok(Ok(None)),
                Some(Err(fault)) => return Ok(Err(End::error("worktree_failed", fault))),
                Some(Ok(())) => {}
            }
        }
        for command in &setup.prepare {
            let failure = match command::run(driver, &workspace, command, Steers::Wait).await? {
                Some(output) if !output.is_error => continue,
                Some(output) => {
                    Err(End::error("setup_failed", format!("the setup command {}", failure(command, &output.text))))
                }
                None => Ok(None),
            };
            workspace.close().await;
            return Ok(failure);
        }
        if let Err(fault) = worktree.mark_set_up().await {
            return Ok(Err(End::error("worktree_failed", fault)));
        }
    }
    workspace.set_worktree(worktree);
    Ok(Ok(Some(workspace)))
}

pub fn new_folder_notice(state: &State) -> String {
    format!(
        "The server has made your working folder anew, at {}. It has your changes and the commits on your branch. It \
         lacks the files that git ignores, uncommitted files over 32 MiB, your other branches, stashes and staging, and \
         whatever an interrupted call had done.{}",
        state.setup.source.folder(&state.head).display(),
        if state.setup.prepare.is_empty() { "" } else { " The project's setup command has run again." }
    )
}

/// Commits the worktree's changes to its branch. Returns whether all of them are saved.
pub async fn save<H: Host>(driver: &mut Driver<'_, H>, grace: &GracePeriod) -> Result<bool, Halt> {
    let setup = driver.state.setup.clone();
    let Some(plan) = setup.source.own_worktree().map(Plan::from) else { return Ok(false) };
    // The files of a run that started from a URL may be in the database all the same.
    let is_archived = plan.remote.is_some() && driver.state.status.started_at.is_some();
    let has_no_folder = driver.host.git().is_some() && !plan.has_folder() && !is_archived;
    let without_folder = |shown: &mut api::Worktree| shown.branch = shown.branch.take().filter(|_| shown.has_changes);
    let (has_started, turns) = (driver.state.status.started_at.is_some(), driver.state.status.turns);
    // A missing folder is made if it would hold changes: those of the latest checkpoint, or those that a fork inherits.
    if has_no_folder && !(has_started && (turns > 0 || plan.starts_with_changes())) {
        update(driver, without_folder);
        // A run that has started may have half of one.
        return Ok(has_started);
    }
    take_up(driver);
    let (written, opening) = (written(driver.host, &driver.state), open(driver.host, &driver.state, grace));
    let saving = async {
        let written = written.await?;
        opening.await?.save(&written).await
    };
    let unsaved = match driver.with_grace(grace, saving).await? {
        Ok(Saved { head_sha, has_changes, left_out, warning, checkpoint, .. }) => {
            let warning = warning.filter(|warning| !driver.state.status.warnings.contains(warning));
            let checkpoint = checkpoint.map(|checkpoint| Step::Checkpointed(Box::new(checkpoint)));
            driver.record_all(checkpoint.into_iter().chain(warning.map(Step::Warned)).collect());
            let (branch, head_sha) = (has_changes.then(|| plan.branch.clone()), Some(head_sha));
            // Recorded even when nothing changed, since this is what clears the incident of an earlier failure.
            if let Some(shown) = driver.state.status.worktree.clone() {
                driver.record(Step::Worktree(Box::new(api::Worktree { branch, head_sha, has_changes, ..shown })));
            }
            left_out
        }
        Err(fault) if has_no_folder && !plan.has_folder() => {
            driver.record(Step::Warned(format!("the worktree has no folder, so nothing was saved: {fault}")));
            update(driver, without_folder);
            return Ok(true);
        }
        Err(fault) => Some(fault),
    };
    let Some(fault) = unsaved else { return Ok(true) };
    driver.record(Step::WorktreeKept { detail: plan.why_kept(&fault) });
    Ok(false)
}

/// What the run and those in its folder have written with their tools.
pub(crate) fn written<'h, H: Host>(
    host: &'h H,
    state: &State,
) -> impl Future<Output = Result<Written, String>> + use<'h, H> {
    let (has_children, mut own) =
        (state.may_have_children || state.head.kind != api::RunKind::Agent, Written::default());
    own.add(&state.checkpoints);
    async move { if has_children { host.written().await } else { Ok(own) } }
}

/// Lets the folder go when room is needed. Call this only once the end is stored: until then, a successor needs it.
pub async fn close(host: &impl Host, state: &State) {
    let (Some(plan), Some((git, _))) = (state.setup.source.own_worktree(), host.git()) else { return };
    let closed = Plan::from(plan).as_of(state.status.worktree.as_ref()).close(git, state.status.invocation).await;
    if let Err(fault) = closed.and(git.trim_folders().await) {
        tracing::warn!(fault, "saved worktrees could not be tidied");
    }
}

/// After a merge the run goes on from what was merged, and after a discard it starts over from its base.
fn take_up<H: Host>(driver: &mut Driver<'_, H>) {
    let branch = driver.state.setup.source.own_worktree().map(|plan| plan.branch.clone());
    update(driver, |shown| {
        if let (None, Some(head)) = (&shown.branch, &mut shown.head_sha) {
            if shown.merged {
                shown.base_sha.clone_from(head)
            } else {
                head.clone_from(&shown.base_sha)
            }
            shown.has_changes = false;
        }
        (shown.branch, shown.merged) = (branch, false);
    });
}

/// The future borrows nothing, so the driver can read mail and commit while it runs.
pub(crate) fn open<H: Host>(
    host: &H,
    state: &State,
    grace: &GracePeriod,
) -> impl Future<Output = Result<Worktree, String>> + use<H> {
    let plan = state.setup.source.worktree().map(|plan| Plan::from(plan).as_of(state.status.worktree.as_ref()));
    let is_own = state.setup.source.own_worktree().is_some();
    let git = host.git().map(|(git, lease)| (git.with_grace(grace), lease));
    let (plan, head) = match state.checkpoints.latest.clone().filter(|_| is_own) {
        Some(latest) => (plan.map(|plan| plan.starting_at(latest)), None),
        None => (plan, head_sha(state)),
    };
    let invocation = state.status.invocation;
    async move {
        let (plan, (git, lease)) = plan.zip(git).ok_or("no node of its site is left")?;
        match is_own {
            true => Worktree::open(&git, &plan, invocation, head.as_deref(), lease).await,
            false => Box::pin(Worktree::borrow(&git, &plan, lease)).await,
        }
    }
}

fn head_sha(state: &State) -> Option<String> {
    state.status.worktree.as_ref()?.head_sha.clone()
}

/// Records a change to what clients see of the worktree, if it is one.
pub(crate) fn update<H: Host>(driver: &mut Driver<'_, H>, change: impl FnOnce(&mut api::Worktree)) {
    let Some(mut shown) = driver.state.status.worktree.clone() else { return };
    change(&mut shown);
    if Some(&shown) != driver.state.status.worktree.as_ref() {
        driver.record(Step::Worktree(Box::new(shown)));
    }
}
