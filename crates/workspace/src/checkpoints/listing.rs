//! Choosing what a checkpoint holds, before any file is read.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::fs::{self, FileType, OFlags};
use rustix::io::Errno;
use tokio_util::sync::CancellationToken;

use super::MAX_FILE_BYTES;
use super::names::{Name, Names};
use super::preload::Preload;
use super::stamp::{Facts, Stamp, stamp_of};
use crate::ignores::{Ignores, is_installed, is_installed_with};
use crate::sandbox::{Policy, open_exact};

/// For all that git would not ignore. A folder with more is not checkpointed.
pub(super) const FOLDER_LIMIT: Room = Room { files: 200_000, bytes: 1 << 30 };
/// For each ignored folder. This keeps notes and local settings, and leaves out builds and dependencies.
pub(super) const IGNORED_FOLDER_LIMIT: Room = Room { files: 500, bytes: 16 << 20 };
/// For all that is ignored, together.
pub(super) const IGNORED_LIMIT: Room = Room { files: 10_000, bytes: 128 << 20 };
const MAX_DEPTH: usize = 100;
/// An ignored folder that was too large is counted again after this time.
const IGNORED_RECOUNT: Duration = Duration::from_secs(60);
/// The run's own folder is after this many times as long as counting it took.
const RECOUNT_FACTOR: u32 = 10;

/// What a record is taken of.
pub(super) struct Scope<'a> {
    /// The whole folder, as far as the limits allow. Otherwise only `pinned`.
    pub is_whole: bool,
    /// Paths from the folder that count even if they are ignored.
    pub pinned: &'a BTreeSet<PathBuf>,
    /// Those that the folder is under.
    pub ignores: Ignores,
}

/// What one listing of a folder leaves for the next.
#[derive(Default)]
pub(super) struct Memory {
    /// From the top, those with a file that git tracks. They are the project's own, even if they look installed.
    pub tracked_folders: HashSet<PathBuf>,
    /// What the latest whole listing took for installed dependencies, though git does not ignore it.
    pub installed: Vec<PathBuf>,
    /// The ignored folders that it had no room for, but for installed dependencies.
    pub large_ignored: Vec<PathBuf>,
    large: HashMap<PathBuf, Large>,
    names: Names,
    /// The folders that the latest whole listing has all of, with their names.
    whole_folders: Vec<(PathBuf, Arc<[Name]>)>,
}

/// A folder that was found too large. It is counted again when its stamp changes, it is allowed more, or the time has come.
struct Large {
    stamp: Option<Stamp>,
    allowed: Room,
    recount_at: Instant,
    is_worth_naming: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Room {
    pub files: u64,
    pub bytes: u64,
}

pub(super) struct Listing {
    pub is_whole: bool,
    pub entries: Vec<Listed>,
}

pub(super) struct Listed {
    pub name: Name,
    pub is_ignored: bool,
    pub found: Found,
}

pub(super) enum Found {
    Nothing,
    File(Facts),
    Symlink,
    Folder(Facts, Listing),
    /// A file that there is no room for.
    Large(Facts),
    /// Hidden by the sandbox, or neither a file, a folder nor a symlink.
    Other,
}

/// A folder that is being listed, with what holds for all its entries.
struct Parent {
    is_ignored: bool,
    is_whole: bool,
    is_all_readable: bool,
    has_pins: bool,
}

enum Stop {
    NoRoom,
    Cancelled,
}

pub(super) struct Lister<'a> {
    root: &'a Path,
    policy: &'a Policy,
    pinned: &'a BTreeSet<PathBuf>,
    cancel: &'a CancellationToken,
    memory: &'a mut Memory,
    preload: &'a Preload,
    ignores: Ignores,
    room: Room,
    ignored_room: Room,
}

impl Memory {
    pub fn is_too_large(&self, folder: &Path) -> bool {
        self.large.contains_key(folder)
    }
}

impl Lister<'_> {
    pub fn list(
        root: &Path,
        policy: &Policy,
        Scope { is_whole, pinned, ignores }: Scope<'_>,
        memory: &mut Memory,
        cancel: &CancellationToken,
    ) -> io::Result<Listing> {
        if is_whole {
            memory.names.begin_walk();
            memory.installed.clear();
            memory.large_ignored.clear();
        }
        let preload = &Preload::of(if is_whole { std::mem::take(&mut memory.whole_folders) } else { Vec::new() });
        let (room, ignored_room) = (FOLDER_LIMIT, IGNORED_LIMIT);
        let mut lister = Lister { root, policy, pinned, cancel, memory, preload, ignores, room, ignored_room };
        let listed = preload
            .beside(|| if is_whole { lister.if_it_fits(root, false) } else { lister.folder(root, false, false) });
        listed.map_err(|_| io::ErrorKind::Interrupted.into())
    }

    /// All of `path`, or else only what is pinned in it.
    fn if_it_fits(&mut self, path: &Path, is_ignored: bool) -> Result<Listing, Stop> {
        let (depth, before, folders) = (self.ignores.depth(), self.ignored_room, self.memory.whole_folders.len());
        let allowed = if is_ignored { before.min(IGNORED_FOLDER_LIMIT) } else { before };
        let stamp = || fs::lstat(path).ok().as_ref().map(stamp_of);
        let began = Instant::now();
        let holds = |it: &Large| began < it.recount_at && allowed.min(it.allowed) == allowed && it.stamp == stamp();
        if !self.memory.large.get(path).is_some_and(holds) {
            self.ignored_room = allowed;
            match self.folder(path, is_ignored, true) {
                Err(Stop::NoRoom) => self.ignored_room = before,
                listed => {
                    self.ignored_room = before.less(allowed.less(self.ignored_room));
                    self.memory.large.remove(path);
                    return listed;
                }
            }
            self.ignores.leave_to(depth);
            self.memory.whole_folders.truncate(folders);
            let recount_at = began + if is_ignored { IGNORED_RECOUNT } else { began.elapsed() * RECOUNT_FACTOR };
            let is_worth_naming = is_ignored && !is_installed(path);
            self.memory.large.insert(path.into(), Large { stamp: stamp(), allowed, recount_at, is_worth_naming });
        }
        if self.memory.large[path].is_worth_naming {
            self.memory.large_ignored.push(path.into());
        }
        self.folder(path, is_ignored, false)
    }

    fn folder(&mut self, path: &Path, is_ignored: bool, wants_all: bool) -> Result<Listing, Stop> {
        let Ok(handle) = open_exact(path, OFlags::RDONLY | OFlags::DIRECTORY) else {
            return Ok(Listing { is_whole: false, entries: Vec::new() });
        };
        let is_shallow = path.iter().count() < self.root.iter().count() + MAX_DEPTH;
        let all = (wants_all && is_shallow).then(|| self.memory.names.of(&handle).ok()).flatten();
        let (is_whole, depth) = (all.is_some(), self.ignores.depth());
        let has_pins = self.pinned_in(path).next().is_some();
        let names = all.unwrap_or_else(|| self.pinned_in(path).map(Name::from).collect());
        if is_whole && !is_ignored {
            self.ignores.enter(self.policy, path, names.iter().map(|name| &**name));
        }
        let is_all_readable = self.policy.may_read_all_in(path);
        let parent = Parent { is_ignored, is_whole, is_all_readable, has_pins };
        let (mut entries, mut entry_path) = (Vec::with_capacity(names.len()), PathBuf::new());
        let preloaded = self.preload.claim(path, &names);
        for (at, name) in names.iter().enumerate().filter(|(_, name)| &***name != ".git") {
            if self.cancel.is_cancelled() {
                return Err(Stop::Cancelled);
            }
            set_joined(&mut entry_path, path, name);
            let facts = preloaded.map_or_else(|| Facts::at(&handle, name), |facts| facts[at]);
            let listed = self.entry(&parent, &entry_path, name.clone(), facts)?;
            entries.extend((!is_whole || !matches!(listed.found, Found::Nothing)).then_some(listed));
        }
        self.ignores.leave_to(depth);
        if is_whole {
            self.memory.whole_folders.push((path.into(), names));
        }
        Ok(Listing { is_whole, entries })
    }

    fn entry(&mut self, parent: &Parent, path: &Path, name: Name, facts: Result<Facts, Errno>) -> Result<Listed, Stop> {
        let (in_ignored, in_whole) = (parent.is_ignored, parent.is_whole);
        let facts = match facts {
            Ok(facts) if parent.is_all_readable || self.policy.may_read(path) => facts,
            Err(Errno::NOENT) => return Ok(Listed { name, is_ignored: true, found: Found::Nothing }),
            _ => return Ok(Listed { name, is_ignored: true, found: Found::Other }),
        };
        let is_folder = facts.kind == FileType::Directory;
        let is_pinned = parent.has_pins && self.pinned.contains(self.relative(path));
        let is_ignored = !is_pinned
            && (in_ignored
                || self.ignores.ignores(path, is_folder)
                || (is_folder && in_whole && self.note_installed(path, facts.stamp)));
        let size = if facts.kind == FileType::RegularFile { facts.size } else { 0 };
        let room = if is_ignored { &mut self.ignored_room } else { &mut self.room };
        let has_room = !in_whole || room.take(if size > MAX_FILE_BYTES { 0 } else { size });
        let found = match facts.kind {
            _ if !has_room && (in_ignored || !is_ignored) => return Err(Stop::NoRoom),
            FileType::RegularFile if !has_room || size > MAX_FILE_BYTES => Found::Large(facts),
            FileType::RegularFile => Found::File(facts),
            FileType::Symlink => Found::Symlink,
            FileType::Directory if in_whole && is_ignored && !in_ignored => {
                Found::Folder(facts, self.if_it_fits(path, true)?)
            }
            FileType::Directory => Found::Folder(facts, self.folder(path, is_ignored, in_whole)?),
            _ => return Ok(Listed { name, is_ignored: true, found: Found::Other }),
        };
        Ok(Listed { name, is_ignored, found })
    }

    /// Returns whether `folder` holds installed dependencies.
    fn note_installed(&mut self, folder: &Path, stamp: Stamp) -> bool {
        let names = self.memory.names.known(stamp);
        let may_hold = |wanted: &str| names.is_none_or(|names| names.iter().any(|name| &**name == wanted));
        let is_installed =
            is_installed_with(folder, may_hold) && !self.memory.tracked_folders.contains(self.relative(folder));
        self.memory.installed.extend(is_installed.then(|| folder.to_owned()));
        is_installed
    }

    /// The names in `folder` that are pinned, or lead to something that is.
    fn pinned_in(&self, folder: &Path) -> impl Iterator<Item = &OsStr> {
        let (folder, mut last) = (self.relative(folder), None);
        let after = self.pinned.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
        let below = after.map_while(move |path| path.strip_prefix(folder).ok()?.iter().next());
        below.filter(move |&name| last.replace(name) != Some(name))
    }

    fn relative<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.root).unwrap_or(path)
    }
}

/// Like [`Path::join`], without an allocation for each file.
pub(super) fn set_joined(path: &mut PathBuf, folder: &Path, name: &OsStr) {
    path.as_mut_os_string().clear();
    path.extend([folder.as_os_str(), name]);
}

impl Room {
    /// Takes the room for one file, if there is any.
    fn take(&mut self, bytes: u64) -> bool {
        let fits = self.files > 0 && self.bytes >= bytes;
        if fits {
            *self = self.less(Self { files: 1, bytes });
        }
        fits
    }

    fn less(self, other: Self) -> Self {
        Self { files: self.files - other.files, bytes: self.bytes - other.bytes }
    }

    fn min(self, other: Self) -> Self {
        Self { files: self.files.min(other.files), bytes: self.bytes.min(other.bytes) }
    }
}
