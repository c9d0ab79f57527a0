//! Which real paths may be read and written.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Each path stands for all that is below it. Everything may be read that is not hidden. A hidden path takes away
/// what was allowed at or above it, and a path further down may be allowed again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rules {
    pub hidden: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

impl Rules {
    pub fn may_read(&self, path: &Path) -> bool {
        self.reaches(Path::new("/"), path)
            || self.readable.iter().any(|allowed| self.reaches(allowed, path))
            || self.may_write(path)
    }

    pub fn may_write(&self, path: &Path) -> bool {
        self.writable.iter().any(|allowed| self.reaches(allowed, path))
    }

    /// Whether `path` is below `allowed`, with nothing hidden on the way.
    fn reaches(&self, allowed: &Path, path: &Path) -> bool {
        path.starts_with(allowed) && !self.hidden_in(allowed).any(|hidden| path.starts_with(hidden))
    }

    pub fn hidden_in(&self, folder: &Path) -> impl Iterator<Item = &Path> {
        self.hidden.iter().map(PathBuf::as_path).filter(move |hidden| hidden.starts_with(folder))
    }
}

/// All that a helper needs to put a command in the sandbox.
#[derive(Serialize, Deserialize)]
pub struct Confinement {
    pub(super) rules: Rules,
    pub(super) network: bool,
}
