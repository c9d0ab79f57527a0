//! Reviewing any run's changes, and taking them back.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use api::operations::{GetDiff, RewindRun};
use api::{Code, Diff, DiffQuery, Phase, Result, Rewind, Rewound, Run, RunHead};
use journal::{Rewinding, Setup, Source, Step, Timeline, Transition};
use workspace::checkpoints::{self, Applied, NotApplied};
use workspace::repository::Repository;
use workspace::worktree::named;

use super::{Worktrees, to_the_end};
use crate::blocking::{blocking, blocking_with};
use crate::config::Config;
use crate::service::access::Access;
use crate::service::credentials::mask_of;
use crate::service::site::Site;
use crate::service::{Caller, Handle, invalid};
use crate::store::{Store, Stored, StoredRun, purged};

/// Works with the checkpoints of this site's runs.
#[derive(Clone)]
pub struct Changes {
    pub(in crate::service) config: Arc<Config>,
    pub(in crate::service) store: Store,
    pub(in crate::service) access: Access,
    pub(in crate::service) site: Site,
    pub(in crate::service) checkpoints: checkpoints::Store,
    pub(in crate::service) worktrees: Worktrees,
}

/// A run's past, as far as it concerns its files.
struct History {
    timeline: Timeline,
    /// The folder that is checkpointed.
    root: PathBuf,
    /// The way to it from the top of its repository, where a diff's paths start.
    prefix: PathBuf,
}

impl Handle<GetDiff> for Changes {
    async fn handle(&self, caller: &Caller, DiffQuery { run, from_turn, to_turn }: DiffQuery) -> Result<Diff> {
        let stored = self.access.find_run(caller, &run).await?;
        let setup = self.store.skim_setup(stored.run.head.id).await?;
        let diff = match (&stored.run.status.worktree, from_turn.or(to_turn)) {
            (Some(_), None) => self.worktrees.diff(stored).await?,
            _ => self.diff_of_turns(&stored.run.head, &setup, from_turn.unwrap_or(0), to_turn).await?,
        };
        let mask = move |config: &Arc<Config>| Diff { patch: mask_of(config, &setup.secrets).text(diff.patch), ..diff };
        Ok(blocking_with(&self.config, mask).await)
    }
}

impl Handle<RewindRun> for Changes {
    async fn handle(&self, caller: &Caller, Rewind { run, to_turn }: Rewind) -> Result<Rewound> {
        let turn = self.worktrees.take_turn(caller, &run).await?;
        let (changes, run) = (self.clone(), self.access.find_run(caller, &run).await?.run.head.id);
        to_the_end(async move {
            let _turns = (turn, blocking_with(&changes.checkpoints, |it| it.turn_to_rewind()).await.map_err(unusable)?);
            changes.rewind(changes.store.reread(run).await?, to_turn).await
        })
        .await
    }
}

impl Changes {
    /// Keeps the checkpoints within their bound, and drops those of runs that have been purged.
    pub async fn collect(&self) -> Result<()> {
        for runs in blocking_with(&self.checkpoints, |it| it.runs_on_disk()).await.chunks(1000) {
            let (runs, left) = (runs.to_vec(), self.store.existing(runs).await?);
            let forget = move |it: &checkpoints::Store| {
                runs.iter().filter(|run| !left.contains(run)).for_each(|run| it.forget(*run))
            };
            blocking_with(&self.checkpoints, forget).await;
        }
        if let Err(error) = blocking_with(&self.checkpoints, checkpoints::Store::collect).await {
            tracing::warn!(%error, "old checkpoints could not be removed");
        }
        Ok(())
    }

    pub async fn collect_if_grown(&self) -> Result<()> {
        if self.checkpoints.has_grown() { self.collect().await } else { Ok(()) }
    }

    async fn diff_of_turns(&self, run: &RunHead, setup: &Setup, from_turn: u32, to_turn: Option<u32>) -> Result<Diff> {
        let History { timeline, prefix, .. } = self.history(run, setup, &self.store.tree(run).await?).await?;
        require_turn(&timeline, "from_turn", from_turn)?;
        if let Some(to_turn) = to_turn {
            require_turn(&timeline, "to_turn", to_turn)?;
            if from_turn > to_turn {
                return Err(invalid(format!("`from_turn` is {from_turn}, which is after `to_turn`")));
            }
        }
        let transitions = timeline.between(from_turn, to_turn.unwrap_or_else(|| timeline.current_turn()));
        self.worktrees.git.diff_of_checkpoints(transitions, prefix).await.map_err(unusable)
    }

    async fn rewind(&self, stored: StoredRun, to_turn: u32) -> Result<Rewound> {
        let Run { head, status } = &stored.run;
        if status.phase != Phase::Terminal {
            return Err(Code::StillRunning.because("the run has not ended; wait for it, or stop it"));
        }
        let (setup, tree) = (self.store.setup(head.id).await?, self.store.tree(head).await?);
        if tree.iter().any(|below| below.run.status.phase != Phase::Terminal) {
            return Err(Code::StillRunning.because("a run under it has not ended; wait for that, or stop it"));
        }
        let history = self.history(head, &setup, &tree).await?;
        require_turn(&history.timeline, "to_turn", to_turn)?;
        let from_turn = history.timeline.current_turn();
        if to_turn == from_turn {
            return Ok(Rewound { run: stored.run, from_turn, files: Vec::new(), left: Vec::new() });
        }
        let done = self.go_to(to_turn, &stored, &setup.source, &history).await;
        if setup.source.own_worktree().is_some() {
            self.worktrees.tidy(head.id).await?;
        }
        let (run, Applied { changed, left }) = done?;
        Ok(Rewound { run, from_turn, files: history.names(changed), left: history.names(left) })
    }

    /// Changes the files, then an isolated run's branch, and then the journal: all of them, or none.
    async fn go_to(&self, turn: u32, stored: &StoredRun, source: &Source, history: &History) -> Result<(Run, Applied)> {
        let (run, timeline, way) = (&stored.run.head, &history.timeline, history.timeline.way_to(turn));
        let rewinding = Rewinding::to(turn, run, &self.store.journal(run.id).await?, timeline);
        let (rewinding, head_then) = (rewinding.ok_or_else(|| purged(run.id))?, timeline.head_at(turn));
        let worktree = match source {
            _ if way.is_empty() && head_then == timeline.head_at(timeline.current_turn()) => None,
            Source::Folder | Source::Unfetched(_) => None,
            Source::Parent(_) => {
                return Err(invalid("it worked in the worktree of a run above it; rewind that run instead"));
            }
            Source::Isolated { .. } => Some(self.worktrees.open_for_rewind(stored, head_then).await?),
        };

        let applied = self.apply(history, way.clone()).await?;
        let finish = async {
            if let Some((worktree, heads)) = &worktree {
                self.worktrees.save_at(stored, worktree, &heads.then).await?;
            }
            self.record(stored, rewinding).await
        };
        let finished = finish.await;
        // Without the database it is not known whether the rewind was stored, and a repeat finishes it either way.
        if finished.as_ref().is_err_and(|error| error.code != Code::Unavailable) {
            self.apply(history, reversed(way)).await?;
            if let Some((worktree, heads)) = &worktree {
                // What made the save fail may do so again, and the first failure says more.
                self.worktrees.save_at(stored, worktree, &heads.now).await.ok();
            }
        }
        Ok((finished?, applied))
    }

    async fn apply(&self, history: &History, way: Vec<Transition>) -> Result<Applied> {
        let root = history.root.clone();
        let apply = move |checkpoints: &checkpoints::Store| match root.is_dir() {
            _ if way.is_empty() => Ok(Applied::default()),
            true => checkpoints.apply(&root, &way),
            false => Err(std::io::Error::other(format!("its folder {} is gone", root.display())).into()),
        };
        blocking_with(&self.checkpoints, apply).await.map_err(|fault| match fault {
            NotApplied::Failed(error) => unusable(error),
            NotApplied::Conflict(paths) => {
                let names = named(history.names(paths));
                Code::MergeConflict
                    .because(format!("nothing was rewound: the run's changes overlap with later ones in {names}"))
            }
        })
    }

    async fn record(&self, before: &StoredRun, rewinding: Rewinding) -> Result<Run> {
        loop {
            let stored = self.store.reread(before.run.head.id).await?;
            if stored.run.status.invocation != before.run.status.invocation {
                return Err(Code::StillRunning.because("nothing was rewound: the run has just been resumed"));
            }
            let mut state = self.store.state_of(&stored).await?;
            let record = state.record(Step::Rewound(Box::new(rewinding.clone())));
            if let Stored::Done(()) = self.store.annotate(&state.to_run(), stored.epoch, vec![record]).await? {
                return Ok(state.to_run());
            }
        }
    }

    /// `tree` has the run and those under it.
    async fn history(&self, run: &RunHead, setup: &Setup, tree: &[StoredRun]) -> Result<History> {
        self.site.require_files_of(run)?;
        let source = setup.source.moved_to(self.worktrees.git.worktrees());
        if let Some(plan) = source.worktree() {
            self.worktrees.restore(&plan.into()).await?;
        }
        let root = source.root(run);
        let own = self.store.fold_if_in(&root, run, Timeline::new(run.kind), Timeline::apply).await?;
        let mut timeline = own.ok_or_else(|| purged(run.id))?;
        for StoredRun { run: Run { head, .. }, .. } in tree {
            if head.id != run.id
                && let Some(below) = self.timeline_in(&root, head).await?
            {
                timeline.adopt(&below);
            }
        }
        let folder = root.clone();
        let prefix =
            blocking(move || Some(folder.strip_prefix(Repository::containing(&folder)?.root()).ok()?.to_owned()));
        let prefix = if setup.source.worktree().is_some() { None } else { prefix.await };
        Ok(History { timeline, root, prefix: prefix.unwrap_or_default() })
    }

    /// That of a run which has worked in `root` or in a subfolder of it, as seen from `root`.
    async fn timeline_in(&self, root: &Path, run: &RunHead) -> Result<Option<Timeline>> {
        let subfolder = Path::new(&run.cwd).strip_prefix(root).ok().filter(|it| it.file_name().is_some());
        let folder = subfolder.map_or(root, |_| Path::new(&run.cwd));
        let found = self.store.fold_if_in(folder, run, Timeline::new(run.kind), Timeline::apply).await?;
        let (mut timeline, root, subfolder) = match (found, subfolder) {
            (Some(timeline), Some(subfolder)) => (timeline, root.to_owned(), subfolder.to_owned()),
            (found, _) => return Ok(found),
        };
        let move_up = move |store: &checkpoints::Store| {
            let lift = |tree| store.seen_from(&root, &subfolder, tree);
            timeline.move_up(&subfolder.to_string_lossy(), lift).map(|()| Some(timeline))
        };
        blocking_with(&self.checkpoints, move_up).await.map_err(unusable)
    }
}

impl History {
    fn names(&self, paths: Vec<PathBuf>) -> Vec<String> {
        paths.iter().map(|path| self.prefix.join(path).to_string_lossy().into_owned()).collect()
    }
}

fn reversed(way: Vec<Transition>) -> Vec<Transition> {
    way.into_iter().rev().map(|(from, to)| (to, from)).collect()
}

fn require_turn(timeline: &Timeline, parameter: &str, turn: u32) -> Result<()> {
    match timeline.turns() {
        turns if turn > turns => Err(invalid(format!("`{parameter}` is {turn}, but the run has had {turns} turns"))),
        _ => Ok(()),
    }
}

fn unusable(cause: impl std::fmt::Display) -> api::Error {
    Code::NoCheckpoint.because(format!("the run's checkpoints cannot be used: {cause}"))
}
