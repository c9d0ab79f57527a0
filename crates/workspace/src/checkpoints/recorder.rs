//! Taking checkpoints of one folder, reading only the files that have changed.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use api::RunId;
use journal::Digest;
use rustix::fs::OFlags;
use tokio_util::sync::CancellationToken;

use super::index::Index;
use super::listing::{Found, Listed, Lister, Listing, Memory, Scope, set_joined};
use super::stamp::{FINE_TICK, Facts, stamp_of};
use super::tree::{Change, Entry, Kind, Version};
use super::warnings::LeftOut;
use super::{MAX_FILE_BYTES, NotApplied, Store, Taken};
use crate::ignores::Ignores;
use crate::repository::Repository;
use crate::sandbox::{Policy, open_exact};

/// Records one run's folder.
pub struct Recorder {
    store: Store,
    run: RunId,
    root: PathBuf,
    policy: Policy,
    /// It is loaded for the first whole checkpoint.
    index: Option<Index>,
    /// The objects that it has put in the store.
    stored: HashSet<Digest>,
    /// The tree that was last entered among the run's.
    kept: Option<Digest>,
    listed: Memory,
    began_at: SystemTime,
    /// The inodes of the files at the start of the latest checkpoint, if that record was whole.
    inodes: Option<HashSet<u64>>,
    /// Paths from the folder that count even if they are ignored.
    pinned: BTreeSet<PathBuf>,
    /// The contents of the `.gitignore` files in the latest whole record.
    ignore_files: Vec<Digest>,
    /// The one that the latest whole record found the folder in.
    repository: Option<Repository>,
    /// What [`Self::has_new_rules`] last went by.
    rules: Option<Vec<Digest>>,
}

/// One side of a checkpoint.
#[derive(Clone, Debug, Default)]
pub(super) struct Side {
    /// The file that the call is for.
    pub file: Option<PathBuf>,
    /// Only that is recorded.
    pub is_partial: bool,
    /// For the closing side, the tree of the opening one.
    pub before: Option<Digest>,
}

/// What one checkpoint has come across.
struct Pass<'a> {
    cancel: &'a CancellationToken,
    started_at: SystemTime,
    before: Option<Digest>,
    left_out: LeftOut,
    inodes: HashSet<u64>,
    ignore_files: Vec<Digest>,
}

impl Recorder {
    /// `root` is a real path.
    pub fn new(store: Store, run: RunId, root: PathBuf, policy: Policy) -> Self {
        Self {
            store,
            run,
            root,
            policy,
            index: None,
            stored: HashSet::new(),
            kept: None,
            listed: Memory::default(),
            began_at: SystemTime::now(),
            inodes: None,
            pinned: BTreeSet::new(),
            ignore_files: Vec::new(),
            repository: None,
            rules: None,
        }
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// Makes `paths` count from now on, even if they are ignored. Returns whether any did not yet.
    pub(super) fn pin(&mut self, paths: impl IntoIterator<Item = impl AsRef<Path>>) -> bool {
        let count = self.pinned.len();
        for path in paths {
            if !self.pinned.contains(path.as_ref()) {
                self.pinned.insert(path.as_ref().into());
            }
        }
        self.pinned.len() > count
    }

    /// Whether the latest record has passed over folders that only look installed.
    pub(super) fn has_installed(&self) -> bool {
        !self.listed.installed.is_empty()
    }

    /// Makes the folders above `files` count, even if they look installed. Returns whether that concerns the latest record.
    pub(super) fn track_folders_of(&mut self, files: &[PathBuf]) -> bool {
        let Memory { tracked_folders, installed, .. } = &mut self.listed;
        let folders: HashSet<_> = files.iter().filter_map(|file| file.parent()).collect();
        *tracked_folders = folders.into_iter().flat_map(Path::ancestors).map(Path::to_owned).collect();
        installed.iter().filter_map(|it| it.strip_prefix(&self.root).ok()).any(|it| tracked_folders.contains(it))
    }

    /// Whether what git tracks, what it is told to ignore, or what looks installed may have changed between the last call
    /// and the latest record.
    pub(super) fn has_new_rules(&mut self) -> bool {
        let Some(repository) = &self.repository else { return false };
        let above = self.root.ancestors().skip(1).take_while(|folder| folder.starts_with(repository.root()));
        let files = [repository.git_dir().join("index"), repository.common_dir().join("info/exclude")];
        let files = files.into_iter().chain(above.map(|folder| folder.join(".gitignore")));
        let stamps = files.filter_map(|file| rustix::fs::lstat(file).ok()).map(|stat| stamp_of(&stat));
        let installed = self.listed.installed.iter().map(|folder| Digest::of(folder.as_os_str().as_bytes()));
        let rules = Some(stamps.chain(self.ignore_files.iter().copied()).chain(installed).collect());
        std::mem::replace(&mut self.rules, rules) != self.rules
    }

    /// Returns `before` as it would have been after the rewinds since `since_ms`, and the changes from that to `after`.
    pub(super) fn compare(&self, since_ms: i64, before: Digest, after: Digest) -> io::Result<(Digest, Vec<Change>)> {
        let _hold = self.store.hold()?;
        let amended = self.store.with_rewinds(&self.root, since_ms, before, after)?;
        if amended != before {
            self.store.keep(self.run, amended)?;
        }
        Ok((amended, self.store.changes(amended, after)?))
    }

    /// Records the whole folder.
    pub fn record_folder(&mut self) -> io::Result<Digest> {
        Ok(self.record(&Side::default(), &CancellationToken::new())?.value)
    }

    /// Makes the folder's files those of `tree`, as far as both are checkpointed and git does not ignore them.
    pub fn restore(&mut self, tree: Digest) -> Result<(), NotApplied> {
        self.store.keep(self.run, tree)?;
        let now = self.record_folder()?;
        self.store.restore(&self.root, now, tree)
    }

    pub(super) fn record(&mut self, side: &Side, cancel: &CancellationToken) -> io::Result<Taken<Digest>> {
        let started_at = SystemTime::now();
        self.inodes.take_if(|_| side.before.is_none());
        let ignores = if side.is_partial { Ignores::default() } else { self.find_rules() };
        let mut pinned = if side.is_partial { Cow::default() } else { Cow::Borrowed(&self.pinned) };
        if let Some(file) = side.file.as_ref().filter(|file| !pinned.contains(*file)) {
            pinned.to_mut().insert(file.clone());
        }
        let scope = Scope { is_whole: !side.is_partial, pinned: &pinned, ignores };
        let listing = Lister::list(&self.root, &self.policy, scope, &mut self.listed, cancel)?;
        let mut left_out = LeftOut::default();
        if !side.is_partial {
            left_out.is_folder_too_large = self.listed.is_too_large(&self.root);
            left_out.ignored.clone_from(&self.listed.large_ignored);
        }

        let _hold = self.store.hold()?;
        if !self.store.has_run(self.run) {
            self.doubt_the_store();
            self.kept = None;
        }
        if listing.is_whole && self.index.is_none() {
            self.index = Some(Index::load(self.store.clone(), &self.root));
        }
        let mut pass = Pass {
            cancel,
            started_at,
            before: side.before,
            left_out,
            inodes: HashSet::new(),
            ignore_files: Vec::new(),
        };
        let (root, is_whole) = (self.root.clone(), listing.is_whole);
        let tree = self.tree(&root, listing, &mut pass).and_then(|tree| self.keep(tree));
        if tree.is_err() {
            // No run refers to what this pass has stored, so it may be collected.
            self.doubt_the_store();
        }
        if let Some(index) = &mut self.index {
            index.save(is_whole && tree.is_ok()).ok();
        }
        let taken = Taken { value: tree?, warnings: pass.left_out.warnings(&self.root) };
        if is_whole {
            self.ignore_files = pass.ignore_files;
        }
        if is_whole && side.before.is_none() {
            self.inodes = Some(pass.inodes);
        }
        Ok(taken)
    }

    fn find_rules(&mut self) -> Ignores {
        self.repository = Repository::containing(&self.root);
        self.repository.as_ref().map_or_else(Ignores::default, |it| Ignores::above_in(it, &self.policy, &self.root))
    }

    fn keep(&mut self, tree: Digest) -> io::Result<Digest> {
        if self.kept != Some(tree) {
            self.store.keep(self.run, tree)?;
        }
        Ok(*self.kept.insert(tree))
    }

    fn tree(&mut self, folder: &Path, Listing { is_whole, entries }: Listing, pass: &mut Pass) -> io::Result<Digest> {
        let (mut recorded, mut path) = (vec![u8::from(is_whole)], PathBuf::new());
        for Listed { name, is_ignored, found } in entries {
            set_joined(&mut path, folder, &name);
            let (is_moved_in, is_large) = (self.is_moved_in(&path, &found, pass), matches!(found, Found::Large(_)));
            let version = self.version(&path, if is_moved_in { Found::Other } else { found }, pass)?;
            if !is_ignored && version.is_some_and(|version| version.kind == Kind::Unrecorded) {
                if is_moved_in { &mut pass.left_out.moved_in } else { &mut pass.left_out.files }.push(path.clone());
            } else if is_large {
                pass.left_out.ignored.push(path.clone());
            }
            if &*name == ".gitignore" {
                pass.ignore_files.extend(version.map(|version| version.id));
            }
            Entry { version, is_ignored }.encode(&name, &mut recorded);
        }
        self.put(&recorded)
    }

    /// Whether a call has moved an old file here from a place that is not checkpointed. A rewind could not put it back
    /// there, so it must not take it for a new one, and delete the only copy. One that has replaced a recorded file
    /// does not count: a rewind must restore that, and can be undone.
    fn is_moved_in(&self, path: &Path, found: &Found, pass: &mut Pass) -> bool {
        let (Found::File(facts) | Found::Large(facts)) = found else { return false };
        let Some(before) = pass.before else {
            pass.inodes.insert(facts.inode);
            return false;
        };
        let born_at = || path.symlink_metadata().and_then(|it| it.created().or_else(|_| it.modified()));
        let was_free = || {
            path.strip_prefix(&self.root).is_ok_and(|path| self.store.holds_nothing_at(before, path).unwrap_or(true))
        };
        self.inodes.as_ref().is_some_and(|inodes| !inodes.contains(&facts.inode))
            && facts.has_one_name
            && born_at().is_ok_and(|at| at + FINE_TICK < self.began_at)
            && was_free()
    }

    fn version(&mut self, path: &Path, found: Found, pass: &mut Pass) -> io::Result<Option<Version>> {
        let (kind, mode, id) = match found {
            Found::Nothing => return Ok(None),
            Found::Folder(facts, listing) => (Kind::Folder, facts.mode, self.tree(path, listing, pass)?),
            Found::File(facts) => match self.content(path, &facts, pass)? {
                Some(id) => (Kind::File, facts.mode, id),
                None => (Kind::Unrecorded, 0, facts.stamp),
            },
            Found::Symlink if let Ok(target) = path.read_link() => {
                (Kind::Symlink, 0, self.put(target.as_os_str().as_bytes())?)
            }
            Found::Large(facts) => (Kind::Unrecorded, 0, facts.stamp),
            Found::Symlink | Found::Other => (Kind::Unrecorded, 0, Digest::of(b"")),
        };
        Ok(Some(Version { kind, mode, id }))
    }

    /// `None` when the file cannot be read.
    fn content(&mut self, path: &Path, facts: &Facts, pass: &Pass) -> io::Result<Option<Digest>> {
        if let Some(id) = self.index.as_mut().and_then(|index| index.find(facts)) {
            return Ok(Some(id));
        }
        if pass.cancel.is_cancelled() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let Ok(content) = read_file(path) else { return Ok(None) };
        let id = self.put(&content)?;
        if let Some(index) = self.index.as_mut().filter(|_| facts.is_settled(pass.started_at)) {
            index.learn(facts.stamp, id);
        }
        Ok(Some(id))
    }

    fn put(&mut self, content: &[u8]) -> io::Result<Digest> {
        let id = Digest::of(content);
        if self.stored.insert(id) {
            self.store.put_as(id, content)?;
        }
        Ok(id)
    }

    fn doubt_the_store(&mut self) {
        self.stored.clear();
        self.index.iter_mut().for_each(Index::doubt_the_store);
    }
}

/// Follows no symlink, and waits for no pipe that has taken the file's place.
pub(super) fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::from(open_exact(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?);
    let mut content = Vec::with_capacity(file.metadata()?.len().min(MAX_FILE_BYTES) as usize + 1);
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut content)?;
    if content.len() as u64 > MAX_FILE_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(content) }
}
