//! Making recorded changes again, forwards or backwards, on files that others may have changed since.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use journal::{Digest, Transition};
use similar::TextMerge;

use super::Store;
use super::tree::{Change, Kind, Version, is};

/// Comparing lines can take time in the square of their number.
const MAX_MERGED_BYTES: usize = 2 << 20;

/// The changes of each path, in order.
pub(super) type ByPath = BTreeMap<PathBuf, Vec<Change>>;

/// Changes that follow on from each other become one, so that replaying them on their own result changes nothing.
pub(super) fn by_path(changes: impl IntoIterator<Item = Change>) -> ByPath {
    let mut by_path = ByPath::new();
    changes.into_iter().for_each(|change| by_path.entry(change.path.clone()).or_default().push(change));
    for changes in by_path.values_mut() {
        let is_ignored = changes.iter().all(|change| change.is_ignored);
        for mut change in std::mem::take(changes) {
            if let Some(last) = changes.pop_if(|last| last.to == change.from) {
                change.from = last.from;
            }
            let is_repeated = changes.last().is_some_and(|last| (last.from, last.to) == (change.from, change.to));
            if change.from != change.to && !is_repeated {
                changes.push(Change { is_ignored, ..change });
            }
        }
    }
    by_path.retain(|_, changes| !changes.is_empty());
    by_path
}

impl Store {
    pub(super) fn changes_by_path(&self, transitions: &[Transition]) -> io::Result<ByPath> {
        let changes = transitions.iter().map(|(from, to)| self.changes(*from, *to));
        Ok(by_path(changes.collect::<io::Result<Vec<_>>>()?.into_iter().flatten()))
    }

    /// One change for each file: from its last version with the run's changes taken back, to that last version.
    pub(crate) fn sum(&self, transitions: &[Transition], prefix: &Path) -> io::Result<Vec<Change>> {
        let backwards: Vec<_> = transitions.iter().rev().map(|(from, to)| (*to, *from)).collect();
        let mut sums = Vec::new();
        for (path, undone) in self.changes_by_path(&backwards)? {
            let (last, mut first) = (undone[0].from, undone[0].from);
            for change in &undone {
                // Where somebody else's change overlaps with the run's, both are shown.
                first = self.replay(change, first)?.unwrap_or(change.to);
            }
            let [from, to] = [first, last].map(|version| version.filter(|it| it.kind != Kind::Folder));
            if from != to && undone.iter().any(|change| !change.is_ignored) {
                sums.push(Change { path: prefix.join(path), from, to, is_ignored: false });
            }
        }
        Ok(sums)
    }

    /// What `changes` make of a path that is at `now`. `None` when one overlaps with what else has changed there.
    pub(super) fn replay_all(&self, changes: &[Change], now: Option<Version>) -> io::Result<Option<Option<Version>>> {
        changes.iter().try_fold(Some(now), |now, change| now.map_or(Ok(None), |now| self.replay(change, now)))
    }

    fn replay(&self, change: &Change, now: Option<Version>) -> io::Result<Option<Option<Version>>> {
        let Change { from, to, .. } = *change;
        let same = |one: Option<Version>, other| one == other || (is(one, Kind::Folder) && is(other, Kind::Folder));
        Ok(match (from, now, to) {
            // Only a folder's permissions differ, and anybody else's change to it wins.
            _ if change.keeps_folder() => Some(if now == from { to } else { now }),
            _ if same(now, to) => Some(now),
            _ if same(now, from) => Some(to),
            (Some(from), Some(now), Some(to)) if [from, now, to].iter().all(|it| it.kind == Kind::File) => {
                let mode = if from.mode == to.mode { now.mode } else { to.mode };
                self.merge(from.id, now.id, to.id)?.map(|id| Some(Version { kind: Kind::File, mode, id }))
            }
            // Git keeps neither all of a file's permissions nor always its line ends, so they are nobody's edit.
            (Some(from), Some(now), None) if [from, now].iter().all(|it| it.kind == Kind::File) => {
                (from.id == now.id || self.conversion(from.id, now.id)?.is_some()).then_some(None)
            }
            _ => None,
        })
    }

    fn merge(&self, base: Digest, ours: Digest, theirs: Digest) -> io::Result<Option<Digest>> {
        if base == theirs || ours == theirs || base == ours {
            return Ok(Some(if base == ours { theirs } else { ours }));
        }
        let Some(theirs) = self.text(theirs)? else { return Ok(None) };
        if let Some(line_end) = self.conversion(base, ours)? {
            return self.put(with_line_ends(&theirs, line_end).as_bytes()).map(Some);
        }
        let (Some(base), Some(ours)) = (self.text(base)?, self.text(ours)?) else { return Ok(None) };
        let merge = TextMerge::from_lines(base.as_str(), ours.as_str(), theirs.as_str());
        (!merge.is_conflicted()).then(|| self.put(merge.to_string().as_bytes())).transpose()
    }

    /// The line end that makes `from` into `to`, if that is all the difference.
    fn conversion(&self, from: Digest, to: Digest) -> io::Result<Option<&'static str>> {
        let Some(from) = self.text(from)? else { return Ok(None) };
        Ok(["\n", "\r\n"].into_iter().find(|line_end| Digest::of(with_line_ends(&from, line_end).as_bytes()) == to))
    }

    /// `None` for content that cannot be merged.
    fn text(&self, id: Digest) -> io::Result<Option<String>> {
        let text = String::from_utf8(self.get(id)?).ok();
        Ok(text.filter(|text| text.len() <= MAX_MERGED_BYTES && !text.contains('\0')))
    }
}

fn with_line_ends(text: &str, line_end: &str) -> String {
    text.replace("\r\n", "\n").replace('\n', line_end)
}

impl Change {
    pub(super) fn keeps_folder(&self) -> bool {
        is(self.from, Kind::Folder) && is(self.to, Kind::Folder)
    }

    /// Whether the content on both sides is at hand.
    pub(crate) fn is_recorded(&self) -> bool {
        !is(self.from, Kind::Unrecorded) && !is(self.to, Kind::Unrecorded)
    }
}
