//! Looking at files on other threads while a walk goes on. Most of a walk's time goes into `stat`, and the folders of the
//! walk before tell which files it is likely to ask for.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::thread;

use rustix::fs::OFlags;
use rustix::io::Result;

use super::names::Name;
use super::stamp::Facts;
use crate::sandbox::open_exact;

/// A helper opens each folder a second time, which is worth it only for a walk that is long enough to notice.
pub const FILES_FOR_A_HELPER: usize = 20_000;
const MAX_HELPERS: usize = 3;

/// It serves one walk, so nothing in it was looked at before that walk began.
#[derive(Default)]
pub struct Preload {
    folders: HashMap<PathBuf, Folder>,
    helpers: usize,
}

#[derive(Default)]
struct Folder {
    names: Arc<[Name]>,
    /// One for each name.
    facts: OnceLock<Vec<Result<Facts>>>,
    has_helper: AtomicBool,
    /// The walk has come to it, or has ended.
    is_passed: AtomicBool,
}

impl Preload {
    /// For `folders` that are expected to hold these names.
    pub fn of(folders: Vec<(PathBuf, Arc<[Name]>)>) -> Self {
        let wanted = folders.iter().map(|(_, names)| names.len()).sum::<usize>() / FILES_FOR_A_HELPER;
        if wanted == 0 {
            return Self::default();
        }
        let other_cores = thread::available_parallelism().map_or(0, |cores| cores.get() - 1);
        let folders = folders.into_iter().map(|(path, names)| (path, Folder { names, ..Folder::default() }));
        Self { folders: folders.collect(), helpers: wanted.min(other_cores).min(MAX_HELPERS) }
    }

    /// Runs `walk`, and looks at the expected files until it ends.
    pub fn beside<T>(&self, walk: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            for _ in 0..self.helpers {
                // The walk does the work of one that cannot be started.
                thread::Builder::new().spawn_scoped(scope, || self.help()).ok();
            }
            let walked = walk();
            self.folders.values().for_each(|folder| folder.is_passed.store(true, Relaxed));
            walked
        })
    }

    /// The facts of `names` in `folder`, if a helper has finished with just those names. The walk never waits for one.
    pub fn claim(&self, folder: &Path, names: &Arc<[Name]>) -> Option<&[Result<Facts>]> {
        let expected = self.folders.get(folder)?;
        expected.is_passed.store(true, Relaxed);
        expected.facts.get().map(Vec::as_slice).filter(|_| expected.names == *names)
    }

    /// The map's order has nothing to do with the walk's, so the two seldom meet in a folder.
    fn help(&self) {
        for (path, folder) in &self.folders {
            if !folder.has_helper.swap(true, Relaxed)
                && let Some(facts) = folder.look(path)
            {
                folder.facts.set(facts).ok();
            }
        }
    }
}

impl Folder {
    /// Gives up as soon as it is too late.
    fn look(&self, path: &Path) -> Option<Vec<Result<Facts>>> {
        let in_time = || (!self.is_passed.load(Relaxed)).then_some(());
        in_time()?;
        let handle = open_exact(path, OFlags::RDONLY | OFlags::DIRECTORY).ok()?;
        self.names.iter().map(|name| in_time().map(|()| Facts::at(&handle, name))).collect()
    }
}
