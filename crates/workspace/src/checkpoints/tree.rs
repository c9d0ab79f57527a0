//! A folder as a checkpoint records it, and the changes between two such records.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use journal::Digest;

use super::Store;
use super::stamp::mode_of;

#[derive(Debug, PartialEq)]
pub struct Tree {
    /// Whether it lists all that the folder held. Otherwise nothing is known of the names that it lacks.
    pub is_whole: bool,
    pub entries: BTreeMap<OsString, Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    /// `None` where a tree that is not whole knows that nothing was there.
    pub version: Option<Version>,
    /// Git ignores it, so it is restored where that is possible, but neither shown nor fought over.
    pub is_ignored: bool,
}

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    pub kind: Kind,
    /// The permissions.
    pub mode: u16,
    pub id: Digest,
}

/// With what a version's `id` stands for. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Its content.
    File = 1,
    /// Its target.
    Symlink = 2,
    /// Its tree.
    Folder = 3,
    /// Something too large, unreadable or special. Its size and time, which tell only whether it has changed.
    Unrecorded = 4,
}

/// What became of one path. A folder's contents have changes of their own.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: PathBuf,
    pub from: Option<Version>,
    pub to: Option<Version>,
    pub is_ignored: bool,
}

impl Version {
    /// In a [`Change`], where a folder's contents do not count.
    pub fn folder(mode: u16) -> Self {
        Self { kind: Kind::Folder, mode, id: Digest::from_bytes([0; _]) }
    }
}

pub fn is(version: Option<Version>, kind: Kind) -> bool {
    version.is_some_and(|version| version.kind == kind)
}

impl Entry {
    /// Adds its kind or 0, `is_ignored`, its mode, its id, its name and a NUL.
    pub fn encode(self, name: &OsStr, bytes: &mut Vec<u8>) {
        let (kind, mode, id) = self.version.map_or((0, 0, [0; _]), |it| (it.kind as u8, it.mode, it.id.to_bytes()));
        for part in [&[kind, u8::from(self.is_ignored)][..], &mode.to_be_bytes(), &id, name.as_bytes(), &[0]] {
            bytes.extend_from_slice(part);
        }
    }

    /// The tree of a folder.
    pub fn tree(self) -> Option<Digest> {
        self.version.filter(|it| it.kind == Kind::Folder).map(|it| it.id)
    }

    /// Its version, without a folder's contents.
    pub fn alone(self) -> Option<Version> {
        self.version.map(|it| if it.kind == Kind::Folder { Version::folder(it.mode) } else { it })
    }
}

impl Tree {
    /// A byte for `is_whole`, and then the entries in the order of their names.
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = vec![self.is_whole.into()];
        self.entries.iter().for_each(|(name, entry)| entry.encode(name, &mut bytes));
        bytes
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (is_whole, mut rest) = bytes.split_first()?;
        let mut entries = BTreeMap::new();
        while let Some((&[kind, is_ignored, high, low], after)) = rest.split_first_chunk() {
            let (id, after) = after.split_first_chunk()?;
            let (name, after) = after.split_at(memchr::memchr(0, after)?);
            let kind = [None, Some(Kind::File), Some(Kind::Symlink), Some(Kind::Folder), Some(Kind::Unrecorded)]
                .get(usize::from(kind))
                .copied()?;
            let version =
                kind.map(|kind| Version { kind, mode: u16::from_be_bytes([high, low]), id: Digest::from_bytes(*id) });
            entries.insert(OsStr::from_bytes(name).into(), Entry { version, is_ignored: is_ignored != 0 });
            rest = &after[1..];
        }
        rest.is_empty().then_some(Self { is_whole: *is_whole != 0, entries })
    }

    /// `None` when it is not known.
    pub fn find(&self, name: &OsStr) -> Option<Entry> {
        self.entries.get(name).copied().or(self.is_whole.then_some(Entry { version: None, is_ignored: true }))
    }
}

impl Store {
    pub(super) fn tree(&self, id: Digest) -> io::Result<Tree> {
        Tree::decode(&self.get(id)?).ok_or_else(|| io::Error::other("a checkpoint is damaged"))
    }

    /// Where there is no folder, nothing is in it.
    pub(super) fn tree_or_empty(&self, id: Option<Digest>) -> io::Result<Tree> {
        id.map_or(Ok(Tree { is_whole: true, entries: BTreeMap::new() }), |id| self.tree(id))
    }

    /// The changes from one tree to another, at the paths that both know about.
    pub(super) fn changes(&self, from: Digest, to: Digest) -> io::Result<Vec<Change>> {
        let mut changes = Vec::new();
        self.compare(Path::new(""), Some(from), Some(to), &mut changes)?;
        Ok(changes)
    }

    /// The `tree` of `subfolder`, as a tree of `root` that knows of nothing else.
    pub fn seen_from(&self, root: &Path, subfolder: &Path, tree: Digest) -> io::Result<Digest> {
        let _hold = self.hold()?;
        let mut folders = subfolder.ancestors().filter_map(|folder| Some((folder, folder.file_name()?)));
        folders.try_fold(tree, |id, (folder, name)| {
            let mode = rustix::fs::lstat(root.join(folder)).map_or(0o755, |stat| mode_of(&stat));
            let entry = Entry { version: Some(Version { kind: Kind::Folder, mode, id }), is_ignored: false };
            self.put(&Tree { is_whole: false, entries: [(name.into(), entry)].into() }.encode())
        })
    }

    /// Whether `tree` knows that no content of `path` is recorded: nothing was there, or something unrecorded.
    pub(super) fn holds_nothing_at(&self, tree: Digest, path: &Path) -> io::Result<bool> {
        let (mut folder, mut version) = (Some(tree), None);
        for name in path {
            let Some(entry) = self.tree_or_empty(folder)?.find(name) else { return Ok(false) };
            (folder, version) = (entry.tree(), entry.version);
        }
        Ok(version.is_none_or(|it| it.kind == Kind::Unrecorded))
    }

    /// The version as a [`Change`] has it. An ignored folder that was too large can be neither made again nor emptied.
    fn bare(&self, entry: Entry) -> io::Result<Option<Version>> {
        match entry.tree().filter(|_| entry.is_ignored) {
            Some(id) if !self.tree(id)?.is_whole => {
                Ok(entry.version.map(|it| Version { kind: Kind::Unrecorded, ..it }))
            }
            _ => Ok(entry.alone()),
        }
    }

    fn compare(
        &self,
        at: &Path,
        from: Option<Digest>,
        to: Option<Digest>,
        changes: &mut Vec<Change>,
    ) -> io::Result<()> {
        if from == to {
            return Ok(());
        }
        let (from, to) = (self.tree_or_empty(from)?, self.tree_or_empty(to)?);
        for name in from.entries.keys().chain(to.entries.keys()).collect::<BTreeSet<_>>() {
            let Some((old, new)) = from.find(name).zip(to.find(name)) else { continue };
            let (path, is_ignored) = (at.join(name), old.is_ignored && new.is_ignored);
            if old.alone() != new.alone() {
                changes.push(match old.tree().and(new.tree()) {
                    // No diff shows a folder's permissions.
                    Some(_) => Change { path: path.clone(), from: old.alone(), to: new.alone(), is_ignored: true },
                    None => Change { path: path.clone(), from: self.bare(old)?, to: self.bare(new)?, is_ignored },
                });
            }
            if !is(old.version, Kind::Unrecorded) && !is(new.version, Kind::Unrecorded) {
                self.compare(&path, old.tree(), new.tree(), changes)?;
            }
        }
        Ok(())
    }
}
