//! What clients do with a run's worktree: diff, merge and discard.

mod pack;
mod rewind;
mod sweep;

use api::operations::{DiscardRun, MergeRun};
use api::{Code, Commit, Diff, IncidentKind, Merge, Phase, Result, Run, RunHead, RunRef};
use journal::{Checkpoints, Record, Step};
use workspace::process::Lease;
use workspace::worktree::{Git, MergeOptions, Merged, Plan, Saved, Turn, Worktree, Written};

use super::to_the_end;
use crate::home::Home;
use crate::service::access::Access;
use crate::service::archive::Archives;
use crate::service::site::Site;
use crate::service::{Caller, Handle};
use crate::store::{Store, Stored, StoredRun};

const MAX_BRANCH_BYTES: usize = 1024;
const MAX_MESSAGE_BYTES: usize = 64 << 10;

/// Acts on the files of isolated runs.
#[derive(Clone)]
pub struct Worktrees {
    pub(in crate::service) store: Store,
    pub(in crate::service) access: Access,
    pub(in crate::service) site: Site,
    pub(in crate::service) home: Home,
    pub(in crate::service) git: Git,
    pub(in crate::service) archives: Archives,
}

/// A run that has a worktree at this site.
struct Work {
    stored: StoredRun,
    plan: Plan,
    shown: api::Worktree,
    /// The run has ended, and its folder holds something that its branch does not.
    is_kept: bool,
}

impl Handle<MergeRun> for Worktrees {
    async fn handle(&self, caller: &Caller, Merge { run, into, squash, message }: Merge) -> Result<Commit> {
        require_text("into", into.as_deref(), MAX_BRANCH_BYTES)?;
        require_text("message", message.as_deref(), MAX_MESSAGE_BYTES)?;
        let turn = self.take_turn(caller, &run).await?;
        let work = self.ended_work(caller, &run).await?;
        if let Some(cloned) = &work.plan.remote {
            return Err(Code::NoWorktree.because(match cloned.origin.sent {
                Some(_) => "the run's checkout is on a client's machine; run `subagentd merge` there, or publish it",
                None => "the run started from a URL, so it has no checkout to merge into; publish it",
            }));
        }
        if !work.is_kept {
            work.require_branch()?;
        }
        let (caller, options) = (caller.clone(), MergeOptions { into, squash: squash.unwrap_or_default(), message });
        let worktrees = self.clone();
        to_the_end(async move {
            let _turn = turn;
            worktrees.merge(&caller, work, &options).await
        })
        .await
    }
}

impl Handle<DiscardRun> for Worktrees {
    async fn handle(&self, caller: &Caller, RunRef { run }: RunRef) -> Result<Commit> {
        let turn = self.take_turn(caller, &run).await?;
        let work = self.ended_work(caller, &run).await?;
        if !work.is_kept && !work.plan.has_folder() {
            work.require_branch()?;
        }
        let worktrees = self.clone();
        to_the_end(async move {
            let _turn = turn;
            worktrees.discard(work).await
        })
        .await
    }
}

fn require_text(field: &str, text: Option<&str>, max_bytes: usize) -> Result<()> {
    match text.is_some_and(|text| text.trim().is_empty() || text.len() > max_bytes || text.contains('\0')) {
        true => {
            Err(Code::InvalidRequest.because(format!("`{field}` must be text of 1 to {max_bytes} bytes, with no NUL")))
        }
        false => Ok(()),
    }
}

impl Work {
    fn require_branch(&self) -> Result<()> {
        let why = if self.shown.merged { "have been merged" } else { "were discarded, or it made none" };
        let refusal = || Code::NoWorktree.because(format!("the run has no branch: its changes {why}"));
        self.shown.branch.as_ref().map(drop).ok_or_else(refusal)
    }

    fn invocation(&self) -> u32 {
        self.stored.run.status.invocation
    }
}

/// The next sweep tries again.
fn or_warn(outcome: Result<(), String>) {
    if let Err(fault) = outcome {
        tracing::warn!(fault, "a worktree could not be tidied");
    }
}

impl Worktrees {
    /// What a merge would bring in.
    pub(super) async fn diff(&self, stored: StoredRun) -> Result<Diff> {
        let Work { stored, plan, shown, is_kept } = self.work(stored).await?;
        let is_in_folder = stored.run.status.phase != Phase::Terminal || is_kept;
        let written = if is_in_folder { Some(self.written(&stored.run.head).await?.files) } else { None };
        plan.diff(&self.git, &shown, written.as_deref()).await
    }

    /// The files that a run and those in its folder have written with their tools, from the top of that folder.
    pub async fn written(&self, run: &RunHead) -> Result<Written> {
        let (root, mut written) = (self.store.setup(run.id).await?.source.root(run), Written::default());
        for StoredRun { run, .. } in self.store.tree(run).await? {
            let apply = |it: &mut Checkpoints, record: &Record| it.apply(&record.step);
            let found = self.store.fold_if_in(&root, &run.head, Checkpoints::default(), apply).await?;
            found.iter().for_each(|it| written.add(it));
        }
        Ok(written)
    }

    /// Brings a worktree that started from a URL to this node, with its checkpoints.
    pub(super) async fn restore(&self, plan: &Plan) -> Result<()> {
        let unusable =
            |fault| Code::RemoteFailed.because(format!("the run's files cannot be made on this node: {fault}"));
        plan.restore(&self.git).await.map_err(unusable)
    }

    /// Git that may change the files of an ended run, until that is resumed.
    fn git_for(&self, stored: &StoredRun) -> Git {
        self.git.with_archive(self.archives.for_holder(stored.run.head.id, stored.epoch))
    }

    async fn work(&self, stored: StoredRun) -> Result<Work> {
        let work = self.work_as_it_is(stored).await?;
        self.restore(&work.plan).await.map(|()| work)
    }

    async fn work_as_it_is(&self, stored: StoredRun) -> Result<Work> {
        let Run { head, status } = &stored.run;
        let none =
            || Code::NoWorktree.because("the run has no worktree of its own; spawn with `isolation: \"worktree\"`");
        let shown = status.worktree.clone().ok_or_else(none)?;
        self.site.require_files_of(head)?;
        let plan = self
            .store
            .setup(head.id)
            .await?
            .source
            .own_worktree()
            .map(Plan::from)
            .ok_or_else(none)?
            .here(&self.git)
            .as_of(Some(&shown));
        let is_kept = status.phase == Phase::Terminal && self.why_kept(&stored).await?.is_some();
        Ok(Work { stored, plan, shown, is_kept })
    }

    async fn why_kept(&self, stored: &StoredRun) -> Result<Option<String>> {
        if stored.run.status.incidents == 0 {
            return Ok(None);
        }
        let mut incidents = self.store.incidents(&stored.run.head).await?.into_iter();
        Ok(incidents.find(|it| it.kind == IncidentKind::WorktreeKept && it.active).map(|incident| incident.detail))
    }

    /// An ended run whose branch is here, and holds all that can be saved.
    pub(in crate::service) async fn with_saved_branch(&self, caller: &Caller, run: &str) -> Result<StoredRun> {
        let mut work = self.ended_work(caller, run).await?;
        if work.is_kept {
            work = self.save_again(work).await?;
        }
        work.require_branch().map(|()| work.stored)
    }

    /// Merges, publishes, discards and rewinds of one run take turns, since each acts on what the one before has left.
    pub(in crate::service) async fn take_turn(&self, caller: &Caller, run: &str) -> Result<Turn> {
        let run = self.access.find_run(caller, run).await?.run.head.id;
        self.git.take_turn_at(run).await.map_err(|fault| Code::Unavailable.because(fault))
    }

    async fn ended_work(&self, caller: &Caller, run: &str) -> Result<Work> {
        let work = self.work(self.access.find_run(caller, run).await?).await?;
        if work.stored.run.status.phase != Phase::Terminal {
            return Err(Code::StillRunning.because("the run has not ended; wait for it, or stop it"));
        }
        Ok(work)
    }

    async fn merge(&self, caller: &Caller, mut work: Work, options: &MergeOptions) -> Result<Commit> {
        if work.is_kept {
            work = self.save_again(work).await?;
            work.require_branch()?;
        }
        if !work.is_kept {
            // The run's own node may not have got to it yet.
            or_warn(work.plan.close(&self.git, work.invocation()).await);
        }
        let merged =
            work.plan.merge(&self.git, work.invocation(), options, |path| caller.principal().may_work_in(path)).await?;
        self.record_merge(work, &merged).await?;
        or_warn(merged.clean_up(&self.git).await);
        let not_copied = merged.not_copied.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        Ok(Commit { commit: Some(merged.commit), target: Some(merged.target), not_copied })
    }

    async fn record_merge(&self, Work { stored, shown, .. }: Work, merged: &Merged) -> Result<()> {
        let kept = self.why_kept(&stored).await?;
        let shown = api::Worktree { branch: None, merged: true, head_sha: Some(merged.head_sha.clone()), ..shown };
        self.record(stored, shown, kept.map(|detail| Step::WorktreeKept { detail })).await
    }

    /// Whatever made saving fail may have been mended.
    async fn save_again(&self, work: Work) -> Result<Work> {
        let saved = self.save(&work).await?;
        if let Some(fault) = saved.left_out.as_ref().filter(|_| saved.is_unfinished) {
            let why = work.plan.why_kept(fault);
            return Err(Code::MergeConflict.because(format!("{why}; resume the run, or finish that there")));
        }
        self.record_save(work, saved).await
    }

    async fn save(&self, Work { stored, plan, shown, .. }: &Work) -> Result<Saved> {
        let (Run { head, status }, git) = (&stored.run, &self.git_for(stored));
        let written = self.written(head).await?;
        let save = async {
            let head = shown.head_sha.as_deref();
            let worktree = Worktree::open(git, plan, status.invocation, head, Lease::forever()).await?;
            worktree.refresh().await?;
            worktree.save(&written).await
        };
        save.await.map_err(|fault| Code::MergeConflict.because(plan.why_kept(&fault)))
    }

    async fn record_save(&self, Work { stored, plan, shown, .. }: Work, saved: Saved) -> Result<Work> {
        let (Run { head, status }, kept) = (stored.run.clone(), saved.left_out.map(|fault| plan.why_kept(&fault)));
        let shown = match saved.has_changes {
            true => api::Worktree {
                branch: Some(plan.branch.clone()),
                head_sha: Some(saved.head_sha),
                has_changes: true,
                merged: false,
                ..shown
            },
            false if shown.merged => api::Worktree { branch: None, ..shown },
            false => api::Worktree { branch: None, head_sha: Some(saved.head_sha), has_changes: false, ..shown },
        };
        self.record(stored, shown, kept.map(|detail| Step::WorktreeKept { detail })).await?;
        let stored = self.store.reread(head.id).await?;
        match stored.run.status.invocation == status.invocation {
            true => self.work(stored).await,
            false => Err(Code::StillRunning.because("the run has just been resumed")),
        }
    }

    async fn discard(&self, Work { stored, plan, shown, .. }: Work) -> Result<Commit> {
        let commit = plan.discard(&self.git_for(&stored), stored.run.status.invocation).await?;
        // After a merge, only its folder was left to discard.
        let step = (!shown.merged).then_some(Step::Discarded);
        self.record(stored, api::Worktree { branch: None, has_changes: shown.merged, ..shown }, step).await?;
        Ok(Commit { commit, target: None, not_copied: Vec::new() })
    }

    /// These steps end or renew an incident, which takes the run's history. A run that was resumed meanwhile is left
    /// alone: it makes its branch again.
    async fn record(&self, mut stored: StoredRun, shown: api::Worktree, then: Option<Step>) -> Result<()> {
        let invocation = stored.run.status.invocation;
        while stored.run.status.invocation == invocation {
            let mut state = self.store.state_of(&stored).await?;
            let mut records = vec![state.record(Step::Worktree(Box::new(shown.clone())))];
            records.extend(then.clone().map(|step| state.record(step)));
            match self.store.annotate(&state.to_run(), stored.epoch, records).await? {
                Stored::Done(()) => break,
                Stored::Stale => stored = self.store.reread(state.head.id).await?,
            }
        }
        Ok(())
    }
}
