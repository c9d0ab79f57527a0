//! Putting the checkpoints of runs that share a folder in one sequence.
//!
//! Checkpoints that were open together each hold the other's changes too, and a change cannot be taken back twice. But
//! each tree is a true record of one moment, so the changes are those from each such record to the next.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem::take;

use chrono::{DateTime, Utc};

use super::Change;
use crate::{Checkpoint, Digest};

#[derive(Clone, Debug)]
pub struct Span {
    pub turn: u32,
    pub times: Times,
    pub checkpoint: Checkpoint,
}

/// `before` was recorded from `began` to `opened`, the call ran until `ended`, and `after` was recorded by `closed`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub began: DateTime<Utc>,
    pub opened: DateTime<Utc>,
    pub ended: DateTime<Utc>,
    pub closed: DateTime<Utc>,
}

/// Oldest first.
pub fn in_sequence(spans: &[Span]) -> Vec<Change> {
    let mut spans: Vec<_> = spans.iter().collect();
    spans.sort_by_key(|span| span.times.began);
    let mut busy_until = DateTime::<Utc>::MIN_UTC;
    let groups = spans.chunk_by_mut(|earlier, later| {
        busy_until = busy_until.max(earlier.times.closed);
        later.times.began < busy_until
    });
    groups.flat_map(chain).collect()
}

/// The changes during checkpoints that overlap.
fn chain(group: &mut [&Span]) -> Vec<Change> {
    // No command had started when the first record of the whole folder was taken, though writes may have.
    group.sort_by_key(|span| span.times.opened);
    let mut folder = group.iter().map(|span| &span.checkpoint).find(|it| it.path.is_none()).map(|it| it.before);
    // The latest records of single files, where they are later than that of `folder`.
    let (mut files, mut changes) = (BTreeMap::new(), Vec::new());
    for (path, span) in group.iter().map_while(|span| Some((span.checkpoint.path.as_ref()?, span))) {
        if let Entry::Vacant(file) = files.entry(path) {
            let before = span.checkpoint.before;
            changes.extend(span.change(before, *file.insert(folder.unwrap_or(before))));
        }
    }

    // All calls had ended when the last record was taken.
    group.sort_by_key(|span| span.times.ended);
    for span in group {
        let Checkpoint { before, after, path, head, .. } = &span.checkpoint;
        let mut add = |from, to| changes.extend(span.change(from, to));
        if let Some(path) = path {
            if let Some(known) = files.remove(path).or(folder) {
                add(known, *before);
            }
            add(*before, *after);
            // An isolated run's `after` is of the whole folder in any case.
            if head.is_none() || folder.is_none() {
                files.insert(path, *after);
                continue;
            }
        }
        if let Some(earlier) = folder.replace(*after) {
            // The next change of the whole folder starts from before those files' changes, and holds them again.
            take(&mut files).into_values().for_each(|file| add(file, earlier));
            add(earlier, *after);
        }
    }
    changes
}

impl Span {
    fn change(&self, from: Digest, to: Digest) -> Option<Change> {
        (from != to).then_some(Change { at: self.times.closed, turn: self.turn, transition: (from, to) })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use chrono::TimeDelta;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The version of each of two files, where it is known.
    type Tree = [Option<u32>; 2];

    #[derive(Default)]
    struct Folder {
        files: [u32; 2],
        trees: HashMap<Digest, Tree>,
    }

    impl Folder {
        fn record(&mut self, only: Option<usize>) -> Digest {
            let tree = [0, 1].map(|file| only.is_none_or(|only| only == file).then_some(self.files[file]));
            let id = Digest::of(format!("{tree:?}").as_bytes());
            self.trees.insert(id, tree);
            id
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1024, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Each move takes one of three runs a step further: it opens a checkpoint, changes a file, or closes it.
        #[test]
        fn each_change_is_in_the_sequence_once_however_calls_overlap(
            moves in prop::collection::vec((0..3_usize, 0..2_usize, any::<bool>()), 0..60),
        ) {
            let (mut folder, mut spans) = (Folder::default(), Vec::new());
            let mut calls = [None; 3];
            let endings = [0, 0, 1, 1, 2, 2].map(|run| (run, 0, false));
            for (tick, &(run, file, is_write)) in moves.iter().chain(&endings).enumerate() {
                let now = DateTime::UNIX_EPOCH + TimeDelta::seconds(tick as i64);
                calls[run] = match calls[run] {
                    None if tick >= moves.len() => None,
                    None => Some((now, folder.record(is_write.then_some(file)), is_write.then_some(file), false)),
                    Some((began, before, only, false)) => {
                        folder.files[only.unwrap_or(file)] += 1;
                        Some((began, before, only, true))
                    }
                    Some((began, before, only, true)) => {
                        let (after, path) = (folder.record(only), only.map(|file| file.to_string()));
                        let checkpoint = Checkpoint { before, after, has_changes: true, path, written: Vec::new(), head: None };
                        spans.push(Span { turn: 1, times: Times { began, opened: began, ended: now, closed: now }, checkpoint });
                        None
                    }
                };
            }
            let mut files = [0; 2];
            for Change { transition: (from, to), .. } in in_sequence(&spans) {
                for (file, version) in files.iter_mut().enumerate() {
                    if let (Some(from), Some(to)) = (folder.trees[&from][file], folder.trees[&to][file]) && from != to {
                        prop_assert_eq!(std::mem::replace(version, to), from);
                    }
                }
            }
            prop_assert_eq!(files, folder.files);
        }
    }
}
