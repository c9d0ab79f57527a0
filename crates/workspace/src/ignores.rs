//! What git ignores, and what nobody means to keep although git is not told to ignore it.
//!
//! The `ignore` crate's own walker opens ignore files itself: it would follow a symlink out of the sandbox, and wait for
//! ever on a pipe.

use std::ffi::OsStr;
use std::io::Read;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::repository::Repository;
use crate::sandbox::Policy;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Folders of installed dependencies and caches.
const INSTALLED_NAMES: &str = "
    node_modules bower_components jspm_packages .pnpm-store site-packages __pypackages__ __pycache__ .eggs .tox .nox
    .pytest_cache .mypy_cache .ruff_cache .gradle .terraform .dart_tool .stack-work
";
const FOLDER_ENDINGS: [&str; 3] = [".egg-info", ".dist-info", "vendor/bundle"];
/// What a virtual environment, a conda environment, a cache such as Cargo's `target`, or Composer's `vendor` holds.
const MARKERS: [&str; 4] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "composer/installed.json"];

/// The rules of the folders that a walk is in, the outermost first.
#[derive(Default)]
pub struct Ignores(Vec<Rules>);

struct Rules {
    patterns: Gitignore,
    /// The folder is the top of a repository, in which the rules from above do not hold.
    is_top: bool,
}

impl Ignores {
    /// The rules that the folders of its repository above `start` have. There are none if they ignore `start` itself,
    /// since it was asked for by name.
    pub fn above(policy: &Policy, start: &Path) -> Self {
        Repository::containing(start).map_or_else(Self::default, |it| Self::above_in(&it, policy, start))
    }

    /// Like [`Self::above`], for a caller that has found the repository.
    pub fn above_in(repository: &Repository, policy: &Policy, start: &Path) -> Self {
        let levels = start.iter().count() - repository.root().iter().count();
        let folders = start.ancestors().skip(1).take(levels);
        let mut rules: Vec<_> =
            folders.map(|folder| Rules { patterns: rules_of(policy, folder), is_top: false }).collect();
        rules.reverse();
        let above = Self(rules);
        let is_ignored = start.ancestors().take(levels).any(|folder| above.ignores(folder, true));
        if is_ignored { Self::default() } else { above }
    }

    /// Adds the rules of a folder that holds `names`.
    pub fn enter<'a>(&mut self, policy: &Policy, folder: &Path, names: impl Iterator<Item = &'a OsStr>) {
        let gits: Vec<_> = names.filter(|&name| name == ".gitignore" || name == ".git").collect();
        if !gits.is_empty() {
            self.0.push(Rules { patterns: rules_of(policy, folder), is_top: gits.contains(&OsStr::new(".git")) });
        }
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    /// Drops the rules that were added since it had that [`depth`](Self::depth).
    pub fn leave_to(&mut self, depth: usize) {
        self.0.truncate(depth);
    }

    /// `path` is in the folder that the walk is in, or on the way to it.
    pub fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let top = self.0.iter().rposition(|rules| rules.is_top).unwrap_or(0);
        let in_force = self.0[top..].iter().rev().map(|rules| &rules.patterns);
        let above = in_force.filter(|rules| rules.path().as_os_str().len() < path.as_os_str().len());
        let mut verdicts = above.map(|rules| rules.matched(path, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}

pub fn is_installed(folder: &Path) -> bool {
    is_installed_with(folder, |_| true)
}

/// [`is_installed`], for a caller that knows which names `folder` cannot hold.
pub fn is_installed_with(folder: &Path, may_hold: impl Fn(&str) -> bool) -> bool {
    let has = |marker: &&str| marker.split('/').take(1).all(&may_hold) && folder.join(marker).exists();
    folder.file_name().is_some_and(|name| INSTALLED_NAMES.split_whitespace().any(|known| name == known))
        || FOLDER_ENDINGS.iter().any(|ending| folder.to_string_lossy().ends_with(ending))
        || MARKERS.iter().any(has)
}

fn rules_of(policy: &Policy, folder: &Path) -> Gitignore {
    let mut builder = GitignoreBuilder::new(folder);
    for file in [".git/info/exclude", ".gitignore"].iter().filter_map(|name| policy.open_read(&folder.join(name)).ok())
    {
        let mut bytes = Vec::new();
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok();
        for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
            // Git skips a line that it does not understand, too.
            builder.add_line(None, line).ok();
        }
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
