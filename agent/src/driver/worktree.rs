//! A run's own worktree, from its preparation to the saving of its changes.

use api::Outcome;

use super::gate::Steers;
use super::kit::Kit;
use super::ledger::Ledger;
use super::{Halt, Host};
use crate::journal::{End, State, Step};
use crate::worktree::{Saved, Worktree};

impl Kit {
    /// Opens the worktree, and runs its setup if the folder is new. `None` when something interrupts that.
    pub(super) async fn with_worktree<H: Host>(
        mut self,
        ledger: &mut Ledger<'_, H>,
    ) -> Result<Result<Option<Self>, End>, Halt> {
        take_up(ledger);
        let mut worktree = match open(ledger.host, &ledger.state).await {
            Ok(worktree) => worktree,
            Err(fault) if std::path::Path::new(&ledger.state.head.cwd).exists() => {
                return Ok(Err(End::error("worktree_failed", fault)));
            }
            Err(fault) => return Ok(Err(End::because(Outcome::Lost, format!("its workspace is gone: {fault}")))),
        };
        let setup = ledger.state.setup.clone();
        if worktree.needs_setup() {
            // A command that was cut off might trip over what it has done already. Before a turn, nothing else is there.
            if !setup.prepare.is_empty()
                && ledger.state.status.turns == 0
                && let Err(fault) = worktree.renew(head_sha(&ledger.state)).await
            {
                return Ok(Err(End::error("worktree_failed", fault)));
            }
            for command in &setup.prepare {
                let failure = match self.run_command(ledger, command, Steers::Wait).await? {
                    Some(Ok(())) => continue,
                    Some(Err(failure)) => Err(End::error("setup_failed", format!("the setup command {failure}"))),
                    None => Ok(None),
                };
                self.close().await;
                return Ok(failure);
            }
            if let Err(fault) = worktree.mark_set_up().await {
                return Ok(Err(End::error("worktree_failed", fault)));
            }
        }
        self.worktree = Some(Box::new(worktree));
        Ok(Ok(Some(self)))
    }

    pub(super) fn may_have_changed_files(&self) -> bool {
        self.has_written && self.worktree.is_some()
    }

    /// Records the files as they are after a turn, for forks. A failure loses nothing else, so it is only a warning.
    pub(super) async fn checkpoint<H: Host>(&mut self, ledger: &mut Ledger<'_, H>) {
        self.has_written = false;
        let Some(worktree) = &self.worktree else { return };
        match worktree.checkpoint(head_sha(&ledger.state)).await {
            Ok(None) => {}
            Ok(commit) => update(ledger, |shown| (shown.head_sha, shown.has_changes) = (commit, true)),
            Err(fault) => {
                tracing::warn!(fault, "a checkpoint failed");
                ledger.record(Step::Warned(
                    "a turn's files could not be checkpointed, so a fork may get older ones".into(),
                ));
            }
        }
    }
}

/// Commits the worktree's changes to its branch. Returns whether its folder may now be removed.
pub(super) async fn save<H: Host>(ledger: &mut Ledger<'_, H>) -> bool {
    let setup = ledger.state.setup.clone();
    let Some(plan) = &setup.worktree else { return false };
    let has_no_folder = ledger.host.git().is_some() && !plan.has_folder();
    let without_folder = |shown: &mut api::Worktree| shown.branch = shown.branch.take().filter(|_| shown.has_changes);
    // A folder that has vanished under a running agent is made again, from the latest checkpoint.
    if has_no_folder && ledger.state.status.started_at.is_none() {
        update(ledger, without_folder);
        return false;
    }
    take_up(ledger);
    let message = format!("{}: {}", ledger.state.head.agent, api::text::one_line(&ledger.state.head.description, 200));
    let (host, state) = (ledger.host, &ledger.state);
    let unsaved = match async { open(host, state).await?.save(&message).await }.await {
        Ok(Saved { head_sha, has_changes, left_out }) => {
            let (branch, head_sha) = (has_changes.then(|| plan.branch.clone()), Some(head_sha));
            // Recorded even when nothing changed, since this is what clears the incident of an earlier failure.
            if let Some(shown) = ledger.state.status.worktree.clone() {
                ledger.record(Step::Worktree(Box::new(api::Worktree { branch, head_sha, has_changes, ..shown })));
            }
            left_out
        }
        Err(fault) if has_no_folder && !plan.has_folder() => {
            ledger.record(Step::Warned(format!("the worktree has no folder, so nothing was saved: {fault}")));
            update(ledger, without_folder);
            return true;
        }
        Err(fault) => Some(fault),
    };
    let Some(fault) = unsaved else { return true };
    ledger.record(Step::WorktreeKept { detail: plan.why_kept(&fault) });
    false
}

/// Call this only once the end is stored: until then, a successor needs the folder.
pub(super) async fn remove(host: &impl Host, state: &State) {
    if let (Some(plan), Some((git, _))) = (&state.setup.worktree, host.git())
        && let Err(fault) = plan.as_of(state.status.worktree.as_ref()).remove(git, state.status.invocation).await
    {
        tracing::warn!(fault, "a saved worktree's folder could not be removed");
    }
}

/// After a merge the run goes on from what was merged, and after a discard it starts over from its base.
fn take_up<H: Host>(ledger: &mut Ledger<'_, H>) {
    let branch = ledger.state.setup.worktree.as_ref().map(|plan| plan.branch.clone());
    update(ledger, |shown| {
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

async fn open(host: &impl Host, state: &State) -> Result<Worktree, String> {
    let (plan, (git, lease)) = state.setup.worktree.as_ref().zip(host.git()).ok_or("no node of its site is left")?;
    let plan = plan.as_of(state.status.worktree.as_ref());
    Worktree::open(git, &plan, state.status.invocation, head_sha(state), lease).await
}

fn head_sha(state: &State) -> Option<&str> {
    state.status.worktree.as_ref()?.head_sha.as_deref()
}

/// Records a change to what clients see of the worktree, if it is one.
fn update<H: Host>(ledger: &mut Ledger<'_, H>, change: impl FnOnce(&mut api::Worktree)) {
    let Some(mut shown) = ledger.state.status.worktree.clone() else { return };
    change(&mut shown);
    if Some(&shown) != ledger.state.status.worktree.as_ref() {
        ledger.record(Step::Worktree(Box::new(shown)));
    }
}
