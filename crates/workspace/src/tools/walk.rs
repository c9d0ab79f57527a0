//! Walking a folder in the order of its names, as `.gitignore` files and the sandbox allow.

use std::io;
use std::path::{Path, PathBuf};

use api::text::preview;
use globset::{GlobBuilder, GlobSet};
use tokio_util::sync::CancellationToken;

use super::Result;
use super::context::Context;
use super::output::with_note;
use crate::ignores::Ignores;
use crate::sandbox::{Entry, Kind, Policy};

/// The most paths in a note.
const MAX_NAMED: usize = 5;

/// Yields real paths. It follows no symlink, and ends early when it is cancelled.
pub struct Walk<'a> {
    policy: &'a Policy,
    cancel: &'a CancellationToken,
    /// From the start down to the folder that is being read.
    levels: Vec<Level>,
    ignores: Ignores,
    max_levels: usize,
    pub skipped: Skipped,
}

/// What a search has not looked into, so that its result is not taken for the whole truth. What the sandbox hides is
/// not among it.
#[derive(Default)]
pub struct Skipped {
    pub unreadable: Vec<PathBuf>,
    pub linked_files: Vec<PathBuf>,
    linked_folders: Vec<PathBuf>,
    ignored: usize,
}

impl Skipped {
    /// For a search that ends at `last`, so that its notes do not depend on how far the walk had run ahead.
    pub fn forget_after(&mut self, last: &Path) {
        for paths in [&mut self.unreadable, &mut self.linked_files, &mut self.linked_folders] {
            paths.retain(|path| path.as_path() < last);
        }
    }

    /// Nearly every search passes over ignored files, so only one that has `found_nothing` mentions them.
    pub fn noted(self, text: String, context: &Context, found_nothing: bool) -> String {
        let named = |what: &str, paths: &[PathBuf]| {
            let names: Vec<_> = paths.iter().take(MAX_NAMED).map(|path| preview(&context.shown(path), 200)).collect();
            let more =
                if paths.len() > MAX_NAMED { format!(" and {} more", paths.len() - MAX_NAMED) } else { String::new() };
            (!paths.is_empty()).then(|| format!("{what}: {}{more}.", names.join(", ")))
        };
        let ignored = format!("Files and folders that git ignores, and were skipped: {}.", self.ignored);
        let notes = [
            named("These could not be searched", &self.unreadable),
            named("Symlinks that were not followed", &[self.linked_files, self.linked_folders].concat()),
            (found_nothing && self.ignored > 0).then_some(ignored),
        ];
        let notes: Vec<_> = notes.into_iter().flatten().collect();
        if notes.is_empty() { text } else { with_note(text, &notes.join(" ")) }
    }
}

struct Level {
    folder: PathBuf,
    ignores_above: usize,
    /// The next one is last.
    entries: Vec<Entry>,
}

impl<'a> Walk<'a> {
    /// `start` is a real path. It is walked even if it is ignored, since it was asked for by name.
    pub fn new(policy: &'a Policy, start: &Path, cancel: &'a CancellationToken) -> io::Result<Self> {
        let (ignores, skipped) = (Ignores::above(policy, start), Skipped::default());
        let mut walk = Self { policy, cancel, levels: Vec::new(), ignores, max_levels: usize::MAX, skipped };
        walk.enter(start)?;
        Ok(walk)
    }

    /// Only the entries of the first folder.
    pub fn shallow(self) -> Self {
        Self { max_levels: self.levels.len(), ..self }
    }

    fn enter(&mut self, folder: &Path) -> io::Result<()> {
        let mut entries: Vec<_> = self.policy.read_dir(folder)?.collect();
        entries.sort_unstable_by(|one, other| other.name.cmp(&one.name));
        let ignores_above = self.ignores.depth();
        self.ignores.enter(self.policy, folder, entries.iter().map(|entry| entry.name.as_os_str()));
        self.levels.push(Level { folder: folder.into(), ignores_above, entries });
        Ok(())
    }

    fn look_into(&mut self, path: &Path, kind: Kind) {
        let skipped = match kind {
            Kind::Folder if self.enter(path).is_err() => &mut self.skipped.unreadable,
            Kind::Other => match self.policy.resolve_read(path) {
                Ok(target) if target.is_file() => &mut self.skipped.linked_files,
                Ok(target) if target.is_dir() => &mut self.skipped.linked_folders,
                _ => return,
            },
            Kind::Folder | Kind::File => return,
        };
        skipped.push(path.into());
    }
}

impl Iterator for Walk<'_> {
    type Item = (PathBuf, Kind);

    fn next(&mut self) -> Option<Self::Item> {
        while !self.cancel.is_cancelled() {
            let level = self.levels.last_mut()?;
            let Some(Entry { name, kind }) = level.entries.pop() else {
                self.ignores.leave_to(level.ignores_above);
                self.levels.pop();
                continue;
            };
            let path = level.folder.join(&name);
            if name == ".git" || !self.policy.may_read(&path) {
                continue;
            }
            if self.ignores.ignores(&path, kind == Kind::Folder) {
                self.skipped.ignored += 1;
                continue;
            }
            if self.levels.len() < self.max_levels {
                self.look_into(&path, kind);
            }
            return Some((path, kind));
        }
        None
    }
}

/// A pattern for paths. It matches at any depth, unless it starts with `/` or `./`. A leading `!` inverts it.
pub struct Glob {
    matcher: GlobSet,
    inverted: bool,
}

impl Glob {
    pub fn new(written: &str, start: &Path) -> Result<Self> {
        let pattern = written.strip_prefix('!').unwrap_or(written).trim_end_matches('/');
        let start = globset::escape(start.to_string_lossy().trim_end_matches('/'));
        let anchored = match pattern.strip_prefix("./") {
            Some(rest) => format!("{start}/{rest}"),
            None if pattern.starts_with('/') => pattern.to_owned(),
            None if matches!(pattern, "" | ".") => "**".to_owned(),
            None if pattern.starts_with("**/") => format!("{start}/{pattern}"),
            None => format!("{start}/**/{pattern}"),
        };
        let glob = GlobBuilder::new(&anchored).literal_separator(true).build();
        let invalid =
            |error: globset::Error| format!("`{}` is not a valid glob: {}.", preview(written, 200), error.kind());
        // Unlike a single matcher, a set reports a pattern that is too complex, instead of panicking.
        let matcher = glob.and_then(|glob| GlobSet::new([glob])).map_err(invalid)?;
        Ok(Self { matcher, inverted: written.starts_with('!') })
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.matcher.is_match(path) != self.inverted
    }
}
