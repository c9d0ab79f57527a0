//! Keeping the store within its bound, and free of what no run refers to.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use journal::Digest;

use super::Store;
use super::tree::Kind;

/// An index only saves time, so that of a folder in which nothing has run for this long is dropped.
const INDEX_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// A rewind's note is for the checkpoints that were open at the time.
const NOTE_LIFETIME: Duration = Duration::from_secs(3600);

/// The objects that stay.
#[derive(Default)]
struct Marks {
    objects: HashSet<Digest>,
    /// Apart from `objects`, since a file may have the same content as a tree.
    trees: HashSet<Digest>,
    bytes: u64,
}

impl Store {
    /// Whether enough has been added that it may be well past its bound.
    pub fn has_grown(&self) -> bool {
        self.added_bytes.load(Relaxed) > self.max_bytes / 8
    }

    /// Keeps the checkpoints of the runs whose files changed last, each if it still fits, and deletes all others.
    pub fn collect(&self) -> io::Result<()> {
        self.added_bytes.store(0, Relaxed);
        let (mut marks, mut dropped) = (Marks::default(), Vec::new());
        for run in newest_first(&self.runs()) {
            if !self.mark_within_bound(&run, &mut marks) {
                dropped.push(run);
            }
        }
        let folders = entries(&self.objects());
        let unmarked = folders.iter().flat_map(|folder| entries(folder)).filter(|object| !marks.has(object));
        let unmarked: Vec<_> = unmarked.collect();

        // Runs wait while the lock is held, so the long part came before. They may have used old objects meanwhile.
        let lock = self.lock_file()?;
        lock.lock()?;
        dropped.iter().for_each(|run| drop(fs::remove_file(run)));
        entries(&self.runs()).iter().for_each(|run| drop(self.mark(run, &mut marks)));
        let old = older_than(INDEX_LIFETIME, &self.indexes()).chain(older_than(NOTE_LIFETIME, &self.rewinds()));
        let unused = unmarked.into_iter().filter(|object| !marks.has(object));
        unused.chain(old).for_each(|path| drop(fs::remove_file(path)));
        fs::remove_dir_all(self.drafts()).ok();
        Ok(())
    }

    /// Marks nothing, and returns false, if the run's objects do not fit.
    fn mark_within_bound(&self, run: &Path, marks: &mut Marks) -> bool {
        let (bytes, added) = (marks.bytes, self.mark(run, marks));
        if marks.bytes <= self.max_bytes {
            return true;
        }
        marks.bytes = bytes;
        for id in &added {
            marks.objects.remove(id);
            marks.trees.remove(id);
        }
        false
    }

    /// Returns the objects that were not marked before.
    fn mark(&self, run: &Path, marks: &mut Marks) -> Vec<Digest> {
        let roots = fs::read(run).unwrap_or_default();
        let mut due: Vec<_> = roots.as_chunks().0.iter().map(|bytes| (Digest::from_bytes(*bytes), true)).collect();
        let mut added = Vec::new();
        while let Some((id, is_tree)) = due.pop() {
            if marks.objects.insert(id) {
                marks.bytes += self.path_of(id).metadata().map_or(0, |found| found.blocks() * 512);
                added.push(id);
            }
            if is_tree && marks.trees.insert(id) {
                let entries = self.tree(id).into_iter().flat_map(|tree| tree.entries.into_values());
                let versions = entries.filter_map(|entry| entry.version).filter(|it| it.kind != Kind::Unrecorded);
                due.extend(versions.map(|version| (version.id, version.kind == Kind::Folder)));
            }
        }
        added
    }
}

impl Marks {
    fn has(&self, object: &Path) -> bool {
        let parts: Vec<_> = object.iter().rev().take(2).map(|part| part.to_string_lossy()).collect();
        format!("{}{}", parts[1], parts[0]).parse().is_ok_and(|id| self.objects.contains(&id))
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn older_than(age: Duration, folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(folder).into_iter().filter(move |file| modified(file).elapsed().is_ok_and(|elapsed| elapsed > age))
}

fn newest_first(folder: &Path) -> Vec<PathBuf> {
    let mut files = entries(folder);
    files.sort_by_cached_key(|file| std::cmp::Reverse(modified(file)));
    files
}

fn modified(file: &Path) -> SystemTime {
    file.metadata().and_then(|found| found.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
}
