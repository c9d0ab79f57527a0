//! Looking at files on other threads while a walk goes on. Most of a walk's time goes into `stat`, and the folders of the
//! walk before tell which files it is likely to ask for.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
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
pub struct Preload(HashMap<PathBuf, Folder>);

struct Folder {
    names: Arc<[Name]>,
    /// One for each name. `None` if the walk came first, or the folder could not be opened.
    facts: OnceLock<Option<Vec<Result<Facts>>>>,
}

impl Preload {
    pub fn expect(&mut self, folder: &Path, names: Arc<[Name]>) {
        self.0.insert(folder.into(), Folder { names, facts: OnceLock::new() });
    }

    /// Runs `walk`, and looks at the expected files until it ends.
    pub fn beside<T>(&self, walk: impl FnOnce() -> T) -> T {
        let left = Mutex::new(self.0.iter());
        let left = || left.lock().unwrap_or_else(PoisonError::into_inner);
        let help = || {
            for (path, folder) in std::iter::from_fn(|| left().next()) {
                folder.facts.get_or_init(|| look_at(path, &folder.names));
            }
        };
        thread::scope(|scope| {
            for _ in 0..self.helpers() {
                // The walk does the work of one that cannot be started.
                thread::Builder::new().spawn_scoped(scope, help).ok();
            }
            let walked = walk();
            *left() = Default::default();
            walked
        })
    }

    /// The facts of `names` in `folder`, if a helper has got there first. Otherwise none will.
    pub fn claim(&self, folder: &Path, names: &Arc<[Name]>) -> Option<&[Result<Facts>]> {
        let expected = self.0.get(folder)?;
        expected.facts.get_or_init(|| None).as_deref().filter(|_| expected.names == *names)
    }

    fn helpers(&self) -> usize {
        match self.0.values().map(|folder| folder.names.len()).sum::<usize>() / FILES_FOR_A_HELPER {
            0 => 0,
            wanted => wanted.min(MAX_HELPERS).min(thread::available_parallelism().map_or(1, usize::from) - 1),
        }
    }
}

fn look_at(folder: &Path, names: &[Name]) -> Option<Vec<Result<Facts>>> {
    let handle = open_exact(folder, OFlags::RDONLY | OFlags::DIRECTORY).ok()?;
    Some(names.iter().map(|name| Facts::at(&handle, name)).collect())
}
