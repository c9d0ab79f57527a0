//! Files at ignored paths: the user's, which git would overwrite without a word, and the run's, which no commit has.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::git::path_list;
use super::{Checkout, Snapshot};

impl Checkout {
    /// Adds to the snapshot the ignored files that are in the way of the `added` ones, so they are merged like any other.
    pub(super) fn with_ignored_in_the_way(&self, now: Snapshot, added: &BTreeSet<PathBuf>) -> Result<Snapshot> {
        let obstacles: BTreeSet<_> = added.iter().filter_map(|file| self.obstacle_to(file)).collect();
        if obstacles.is_empty() {
            return Ok(now);
        }
        let args = ["ls-files", "-z", "--others", "--"].map(OsStr::new).into_iter();
        let ignored = now.git.run(&args.chain(obstacles.into_iter().map(Path::as_os_str)).collect::<Vec<_>>(), &[])?;
        now.git.run(&["update-index", "--add", "-z", "--stdin"], &ignored)?;
        Ok(Snapshot { tree: now.git.text(&["write-tree"])?, ..now })
    }

    /// Writes the files of `tree`, except where something is in the way. Returns those that differ.
    pub(super) fn copy_out(&self, tree: &str, scratch: &Path) -> Result<BTreeSet<PathBuf>> {
        let git = self.git.with("GIT_INDEX_FILE", scratch.join("ignored"));
        git.text(&["read-tree", "--no-sparse-checkout", tree])?;
        let files = git.paths(&["ls-files", "-z"])?;
        let free = path_list(files.iter().filter(|file| self.obstacle_to(file).is_none()));
        git.attempt(&["checkout-index", "--quiet", "-z", "--stdin"], &free, u64::MAX)?;
        git.answer(&["update-index", "-q", "--refresh"])?;
        git.paths(&["diff-files", "-z", "--name-only"])
    }

    /// Whatever is at the path of `file`, or else what is no folder where that path needs one.
    fn obstacle_to<'a>(&self, file: &'a Path) -> Option<&'a Path> {
        file.ancestors()
            .find(|&place| self.root.join(place).symlink_metadata().is_ok_and(|found| place == file || !found.is_dir()))
    }
}
