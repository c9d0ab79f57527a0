//! Keeping a rewind or a merge out of the checkpoints that other runs have open in the same folder.
//!
//! Each leaves a note: an empty file whose name has the time of its end, and two trees with what it found and what it
//! left at each absolute path.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use journal::Digest;

use super::Store;
use super::apply::Plan;
use super::replay::{ByPath, by_path};
use super::tree::{Change, Entry, Kind, Tree, Version, is};

/// The end that a note names while its rewind writes. Only after a crash does it stay.
const LONGEST_REWIND_MS: i64 = 60_000;

/// What is at some paths of a folder, and at the folders on the way to them.
pub(crate) struct Looked {
    root: PathBuf,
    versions: BTreeMap<PathBuf, Option<Version>>,
}

impl Store {
    /// For before something else than a run changes `paths` in `root`.
    pub(crate) fn look_before(&self, root: PathBuf, paths: &[PathBuf]) -> io::Result<Looked> {
        let _hold = self.hold()?;
        let paths: BTreeSet<_> =
            paths.iter().flat_map(|path| path.ancestors()).filter(|it| it.file_name().is_some()).collect();
        let versions = paths.into_iter().map(|path| Ok((path.to_owned(), self.look(&root.join(path))?)));
        Ok(Looked { versions: versions.collect::<io::Result<_>>()?, root })
    }

    /// Notes what has changed since as the work of no run.
    pub(crate) fn note_since(&self, Looked { root, versions }: Looked) -> io::Result<()> {
        let (_hold, mut plan) = (self.hold()?, Plan::new());
        for (path, from) in versions {
            let to = self.look(&root.join(&path))?;
            plan.extend((from != to).then(|| (path.clone(), Change { path, from, to, is_ignored: false })));
        }
        self.as_rewind(&root, &plan, || Ok(()))
    }

    /// Runs `write`, which carries out `plan` in `root`.
    pub(super) fn as_rewind(&self, root: &Path, plan: &Plan, write: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let side = |version: fn(&Change) -> Option<Version>| {
            let entry = |it: &Change| (root.join(&it.path).into(), Entry { version: version(it), is_ignored: false });
            self.put(&Tree { is_whole: false, entries: plan.values().map(entry).collect() }.encode())
        };
        let (from, to) = (side(|change| change.from)?, side(|change| change.to)?);
        let note = |in_ms| self.rewinds().join(format!("{}-{from}-{to}", journal::now().timestamp_millis() + in_ms));
        let under_way = note(LONGEST_REWIND_MS);
        self.append(&under_way, b"")?;
        let written = write();
        fs::rename(under_way, note(0)).ok();
        written
    }

    /// The tree `before` of the folder `root`, with what rewinds have changed since `since_ms` and `after` shows.
    pub(super) fn with_rewinds(&self, root: &Path, since_ms: i64, before: Digest, after: Digest) -> io::Result<Digest> {
        let names = self.rewinds().read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
        let mut notes: Vec<_> = names.filter_map(|name| parse(name.to_str()?)).filter(|it| it.0 > since_ms).collect();
        notes.sort_by_key(|(ended_ms, ..)| *ended_ms);
        // A collection may have taken a note's trees.
        let trees = notes.iter().filter_map(|(_, from, to)| self.tree(*from).ok().zip(self.tree(*to).ok()));
        let entries = trees.flat_map(|(from, to)| from.entries.into_iter().zip(to.entries.into_values()));
        let changes = entries.map(|((path, from), to)| Change {
            path: PathBuf::from(path),
            from: from.version,
            to: to.version,
            is_ignored: false,
        });
        match by_path(changes.filter(|change| change.path.starts_with(root))) {
            rewound if rewound.is_empty() => Ok(before),
            rewound => self.put(&self.amend(root, Some(before), Some(after), &rewound)?.encode()),
        }
    }

    fn amend(&self, at: &Path, before: Option<Digest>, after: Option<Digest>, rewound: &ByPath) -> io::Result<Tree> {
        let (mut before, after) = (self.tree_or_empty(before)?, self.tree_or_empty(after)?);
        let later = rewound.range::<Path, _>((Bound::Excluded(at), Bound::Unbounded));
        let names: BTreeSet<_> = later.map_while(|(path, _)| path.strip_prefix(at).ok()?.iter().next()).collect();
        for name in names {
            let Some((was, now)) = before.find(name).zip(after.find(name)) else { continue };
            let (path, mut version) = (at.join(name), was.alone());
            if let Some(changes) = rewound.get(&path)
                && self.replay_all(changes, now.alone())? == Some(now.alone())
            {
                version = self.replay_all(changes, version)?.unwrap_or(version);
            }
            let contents = self.amend(&path, was.tree(), now.tree(), rewound)?;
            // A folder that the rewind removed stays for what the run had removed from it.
            let folder = version.filter(|_| is(version, Kind::Folder));
            let folder = folder.or(was.version.filter(|it| it.kind == Kind::Folder && !contents.entries.is_empty()));
            if let Some(folder) = folder {
                version = Some(Version { id: self.put(&contents.encode())?, ..folder });
            }
            match version {
                None if before.is_whole => before.entries.remove(name),
                _ => {
                    before.entries.insert(name.into(), Entry { version, is_ignored: was.is_ignored && now.is_ignored })
                }
            };
        }
        Ok(before)
    }
}

fn parse(note: &str) -> Option<(i64, Digest, Digest)> {
    let mut parts = note.split('-');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}
