//! Which of a run's changes to files are in effect, and which must be undone or redone to get to another turn.
//!
//! A rewind deletes nothing. It marks turns as taken back, and later turns go on counting, so any turn can be returned to.

mod overlap;

use api::{RunKind, Turns, Worktree};
use chrono::{DateTime, Utc};

use self::overlap::{Span, Times};
use crate::{Digest, Record, Step, Syncing};

/// From one tree of the store of checkpoints to another.
pub type Transition = (Digest, Digest);

#[derive(Debug, Default)]
pub struct Timeline {
    /// A team or a workflow has no turns, so its invocations stand for them.
    counts_invocations: bool,
    /// When each turn began, from the first.
    starts: Vec<DateTime<Utc>>,
    spans: Vec<Span>,
    rewinds: Vec<Rewind>,
    discards: Vec<Discard>,
    /// The commits that an isolated run has been at since its latest merge or discard, with their turns.
    heads: Vec<(u32, String)>,
    /// What later records are read by: the latest one's time, the open checkpoint's times and the run's worktree.
    latest_at: DateTime<Utc>,
    opening: Option<(DateTime<Utc>, DateTime<Utc>)>,
    worktree: Option<Box<Worktree>>,
    /// The latest turn's invocation has not ended, so a save is of what that turn left.
    is_at_work: bool,
    /// How many spans and heads there were when a sync began, until the turn that its merge belongs to.
    before_sync: Option<(usize, usize)>,
}

#[derive(Debug)]
struct Rewind {
    at: DateTime<Utc>,
    /// The turns that there had been, and those that it left taken back.
    turns: u32,
    rewound: Vec<Turns>,
}

/// It removed all of an isolated run's earlier changes, for good.
#[derive(Debug)]
struct Discard {
    at: DateTime<Utc>,
    turns: u32,
}

#[derive(Debug)]
struct Change {
    at: DateTime<Utc>,
    turn: u32,
    transition: Transition,
}

impl Timeline {
    pub fn new(kind: RunKind) -> Self {
        Self { counts_invocations: kind != RunKind::Agent, ..Self::default() }
    }

    /// Takes in the next record of the run's journal.
    pub fn apply(&mut self, record: &Record) {
        let (at, turn) = (record.at, self.turns());
        match &record.step {
            Step::Replied(_) => {
                self.starts.push(at);
                self.is_at_work = true;
                if let Some((spans, heads)) = self.before_sync.take() {
                    self.spans.iter_mut().skip(spans).for_each(|span| span.turn = turn + 1);
                    self.heads.iter_mut().skip(heads).for_each(|head| head.0 = turn + 1);
                }
            }
            Step::Sync(Syncing::Fetched(_)) => {
                self.before_sync = self.before_sync.or(Some((self.spans.len(), self.heads.len())))
            }
            Step::Ended(_) => self.is_at_work = false,
            Step::Invoked(_) if self.counts_invocations => self.starts.push(at),
            Step::CheckpointOpened(open) => self.opening = Some((open.since, at)),
            Step::CheckpointDropped => self.opening = None,
            Step::Checkpointed(checkpoint) => {
                let (began, opened) = self.opening.take().unwrap_or((at, at));
                let times = Times { began, opened, ended: self.latest_at.max(opened), closed: at };
                self.spans.push(Span { turn, times, checkpoint: *checkpoint.clone() });
                self.heads.extend(checkpoint.head.clone().map(|head| (turn, head)));
            }
            Step::Rewound(it) => {
                self.rewinds.push(Rewind { at, turns: turn, rewound: it.rewound_turns.clone() });
                self.before_sync = None;
            }
            Step::Worktree(worktree) => {
                if worktree.merged {
                    self.start_over_at(worktree.head_sha.clone());
                } else if self.is_at_work {
                    self.heads.extend(worktree.head_sha.clone().map(|head| (turn, head)));
                }
                self.worktree = Some(worktree.clone());
            }
            Step::Discarded => {
                self.discards.push(Discard { at, turns: turn });
                self.start_over_at(self.worktree.as_ref().map(|worktree| worktree.base_sha.clone()));
            }
            _ => {}
        }
        self.latest_at = at;
    }

    /// No rewind takes back turn 0, so none leads to an earlier commit.
    fn start_over_at(&mut self, head: Option<String>) {
        self.heads = head.map(|head| (0, head)).into_iter().collect();
        self.before_sync = None;
    }

    /// Adds the changes of a run below that worked in the same folder. Each belongs to the turn that was in effect then.
    pub fn adopt(&mut self, below: &Self) {
        for span in below.spans.iter().filter(|span| !holds(below.rewound(), span.turn)) {
            let at = span.times.closed;
            let turns = self.starts.partition_point(|start| *start <= at).max(1) as u32;
            let rewound = self.rewinds.iter().rfind(|it| it.at <= at).map_or(&[][..], |it| &it.rewound);
            self.spans.push(Span { turn: latest_in_effect(turns, rewound).unwrap_or(turns), ..span.clone() });
        }
    }

    /// Makes the checkpoints of a run that worked in `subfolder` those of the folder above. `lift` does so for a tree.
    pub fn move_up<E>(&mut self, subfolder: &str, lift: impl Fn(Digest) -> Result<Digest, E>) -> Result<(), E> {
        for Span { checkpoint, .. } in &mut self.spans {
            (checkpoint.before, checkpoint.after) = (lift(checkpoint.before)?, lift(checkpoint.after)?);
            // Up there, even a command's checkpoint is of one path only.
            checkpoint.path =
                Some(checkpoint.path.iter().fold(subfolder.to_owned(), |top, path| format!("{top}/{path}")));
        }
        Ok(())
    }

    pub fn turns(&self) -> u32 {
        self.starts.len() as u32
    }

    /// The latest turn that is in effect, or 0.
    pub fn current_turn(&self) -> u32 {
        latest_in_effect(self.turns(), self.rewound()).unwrap_or(0)
    }

    /// The commit that an isolated run was at by the end of `turn`, if it had made a checkpoint.
    pub fn head_at(&self, turn: u32) -> Option<&str> {
        let rewound = self.rewound_at(turn);
        self.heads.iter().rfind(|(turn, _)| !holds(&rewound, *turn)).map(|(_, head)| head.as_str())
    }

    /// The turns that are taken back now.
    pub fn rewound(&self) -> &[Turns] {
        self.rewinds.last().map_or(&[], |rewind| &rewind.rewound)
    }

    /// The turns that are taken back after a rewind to `turn`: those that were when it ran, and all later ones.
    pub fn rewound_at(&self, turn: u32) -> Vec<Turns> {
        let earlier = self.rewinds.iter().rfind(|it| it.turns < turn).map(|it| it.rewound.clone());
        let later = (turn < self.turns()).then_some(Turns { first: turn + 1, last: self.turns() });
        earlier.into_iter().flatten().chain(later).collect()
    }

    /// What takes the files as `from_turn` left them to those that `to_turn` left.
    pub fn between(&self, from_turn: u32, to_turn: u32) -> Vec<Transition> {
        let changes = self.changes_since_discard(from_turn.max(to_turn));
        way(&changes, &self.rewound_at(from_turn), &self.rewound_at(to_turn))
    }

    /// What takes the files from where they are to where `turn` left them, but for what has been discarded.
    pub fn way_to(&self, turn: u32) -> Vec<Transition> {
        way(&self.changes_since_discard(u32::MAX), self.rewound(), &self.rewound_at(turn))
    }

    /// Those after the latest discard that came before `turn`, oldest first.
    fn changes_since_discard(&self, turn: u32) -> Vec<Change> {
        let discard = self.discards.iter().rfind(|discard| discard.turns < turn);
        let mut changes = overlap::in_sequence(&self.spans);
        changes.retain(|change| discard.is_none_or(|discard| change.at > discard.at));
        changes
    }
}

/// `now` and `then` are the turns that are taken back at its start and at its end.
fn way(changes: &[Change], now: &[Turns], then: &[Turns]) -> Vec<Transition> {
    let undone = changes.iter().filter(|it| !holds(now, it.turn) && holds(then, it.turn)).rev();
    let redone = changes.iter().filter(|it| holds(now, it.turn) && !holds(then, it.turn));
    undone.map(|it| (it.transition.1, it.transition.0)).chain(redone.map(|it| it.transition)).collect()
}

fn latest_in_effect(turns: u32, rewound: &[Turns]) -> Option<u32> {
    (1..=turns).rfind(|turn| !holds(rewound, *turn))
}

fn holds(turns: &[Turns], turn: u32) -> bool {
    turns.iter().any(|turns| turns.holds(turn))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Checkpoint;

    fn tree(turn: u32) -> Digest {
        Digest::of(&turn.to_be_bytes())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Each turn leaves a tree of its own, so a way is right if its transitions join up and end at that tree.
        #[test]
        fn any_turn_can_be_reached_after_any_rewinds(rewinds in prop::collection::vec(any::<Option<prop::sample::Index>>(), 0..30)) {
            let mut timeline = Timeline::default();
            let mut files = tree(0);
            for rewind in rewinds {
                let (at, turns) = (DateTime::UNIX_EPOCH, timeline.turns());
                let turn = rewind.map_or(turns + 1, |to| to.index(turns as usize + 1) as u32);
                if rewind.is_some() {
                    let follow = |at, (from, to): Transition| (at == from).then_some(to);
                    prop_assert_eq!(timeline.way_to(turn).into_iter().try_fold(files, follow), Some(tree(turn)));
                    timeline.rewinds.push(Rewind { at, turns, rewound: timeline.rewound_at(turn) });
                    for from in 0..=turns {
                        prop_assert_eq!(timeline.between(from, turn).into_iter().try_fold(tree(from), follow), Some(tree(turn)));
                    }
                } else {
                    timeline.starts.push(at);
                    let checkpoint = Checkpoint { before: files, after: tree(turn), has_changes: true, path: None, written: Vec::new(), head: None };
                    timeline.spans.push(Span { turn, times: Times::default(), checkpoint });
                }
                files = tree(turn);
                prop_assert_eq!(timeline.current_turn(), turn);
            }
        }
    }
}
