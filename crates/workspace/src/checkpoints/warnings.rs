//! Telling a run's owner what its checkpoints lack.

use std::path::{Path, PathBuf};

use api::text::preview;

use super::MAX_FILE_BYTES;
use super::listing::{FOLDER_LIMIT, IGNORED_FOLDER_LIMIT, IGNORED_LIMIT};

/// For each reason.
const MAX_NAMED: usize = 5;

#[derive(Default)]
pub(super) struct LeftOut {
    pub is_folder_too_large: bool,
    /// Those that are too large, or cannot be read.
    pub files: Vec<PathBuf>,
    /// Ignored files and folders that there is no room for.
    pub ignored: Vec<PathBuf>,
    pub moved_in: Vec<PathBuf>,
}

impl LeftOut {
    pub fn warnings(&self, root: &Path) -> Vec<String> {
        let (files, gib, mib) = (FOLDER_LIMIT.files, FOLDER_LIMIT.bytes >> 30, MAX_FILE_BYTES >> 20);
        let folder = self.is_folder_too_large.then(|| {
            format!("its folder has over {files} files or {gib} GiB, so what commands change there is not checkpointed")
        });
        let large = |name| format!("{name} is over {mib} MiB or cannot be read, so it is not checkpointed");
        let ignored = |name| {
            let [each, all] = [IGNORED_FOLDER_LIMIT, IGNORED_LIMIT]
                .map(|it| format!("{} files and {} MiB", it.files, it.bytes >> 20));
            format!(
                "{name} is ignored and too large to checkpoint, so a rewind does not restore it (the limits are {mib} MiB \
                 for a file, {each} for a folder, and {all} in all)"
            )
        };
        let moved_in = |name| format!("{name} came from a place that is not checkpointed, so a rewind leaves it");
        let large = names(root, &self.files).map(large);
        let (ignored, moved_in) = (names(root, &self.ignored).map(ignored), names(root, &self.moved_in).map(moved_in));
        folder.into_iter().chain(large).chain(ignored).chain(moved_in).collect()
    }
}

/// The last name tells of those that are not named.
fn names(root: &Path, paths: &[PathBuf]) -> impl Iterator<Item = String> {
    paths.iter().take(MAX_NAMED).enumerate().map(move |(at, path)| {
        let name = preview(&path.strip_prefix(root).unwrap_or(path).to_string_lossy(), 200);
        match paths.len().saturating_sub(MAX_NAMED) {
            more if more > 0 && at + 1 == MAX_NAMED => format!("{name}, like {more} more,"),
            _ => name,
        }
    })
}
