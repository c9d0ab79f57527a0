//! Files that the agent wrote with its tools to paths that are not committed. They are kept as a tree beside the branch.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::archive::labels;
use super::git::{Git, Repo, path_list};
use super::record::Record;
use super::snapshot::Snapshot;
use super::{Plan, Result, disk};

/// The exit status of a git that has met a fatal error.
const GAVE_UP: i32 = 128;

/// The tree of those `written` files that exist and are not in `snapshot`. A relative path starts at the top of the folder.
pub async fn record(plan: &Plan, snapshot: &Snapshot, written: &[PathBuf]) -> Result<Option<String>> {
    let (root, written) = (plan.path.clone(), written.to_vec());
    let look = move || Ok(written.iter().filter_map(|path| file_in(&root, path)).collect());
    let mut files: BTreeSet<_> = disk::blocking(look).await?;
    if files.is_empty() {
        return Ok(None);
    }
    let tracked: BTreeSet<_> = snapshot.repo.git("ls-files", ["-z"]).paths().await?.into_iter().collect();
    // A tracked path above a file is a submodule, whose files are its own.
    files.retain(|file| !file.ancestors().any(|path| tracked.contains(path)));
    if files.is_empty() {
        return Ok(None);
    }
    let (repo, _scratch) = snapshot.repo.with_scratch_index(&plan.annex())?;
    repo.update_index(&["--add"], &path_list(files)).await?;
    repo.git("write-tree", [""; 0]).text().await.map(Some)
}

fn file_in(root: &Path, written: &Path) -> Option<PathBuf> {
    let real = root.join(written).canonicalize().ok().filter(|real| real.is_file())?;
    let path = real.strip_prefix(root).ok()?;
    (!path.iter().any(|part| part == ".git")).then(|| path.to_owned())
}

/// The tree that a fork starts with. There is none once the run that it copies has been merged, discarded or purged.
pub async fn inherited(git: &Git, plan: &Plan) -> Result<Option<String>> {
    let Some(source) = plan.ignored_from else { return Ok(None) };
    let tree = match plan.remote.as_ref().and_then(|cloned| cloned.forked_from.last()) {
        Some(clone) => {
            labels(git, *clone).await?.into_iter().rfind(|it| it.worktree == source).and_then(|it| it.standing.ignored)
        }
        None => Record::read(&git.folder_of(source)).ignored,
    };
    let Some(tree) = tree else { return Ok(None) };
    plan.repository(git).resolve([&format!("{tree}^{{tree}}")]).await.map(|[found]| found)
}

pub async fn paths(repo: &Repo, tree: Option<&str>) -> Result<Vec<PathBuf>> {
    let Some(tree) = tree else { return Ok(Vec::new()) };
    repo.git("ls-tree", ["-r", "-z", "--name-only", tree]).paths().await
}

/// Writes the files of `tree` into the folder of `repo`, except where something is in the way. Returns those that differ.
pub async fn copy_out(plan: &Plan, repo: &Repo, tree: &str) -> Result<Vec<PathBuf>> {
    let (repo, _scratch) = repo.with_scratch_index(&plan.annex())?;
    let repo = repo.configured("core.sparseCheckout=false core.ignoreStat=false");
    repo.git("read-tree", [tree]).run().await?;
    let check_out = async |paths: &[PathBuf]| {
        repo.git("checkout-index", ["--quiet", "-z", "--stdin"]).input(&path_list(paths)).attempt().await
    };
    let differing = async || {
        repo.refresh_index().await?;
        repo.git("diff-files", ["-z", "--name-only"]).paths().await
    };
    // Without `--force` git overwrites nothing. At a file that stands where a folder should be, it skips all the rest.
    if check_out(&paths(&repo, Some(tree)).await?).await?.status.code() == Some(GAVE_UP) {
        for path in differing().await? {
            check_out(&[path]).await?;
        }
    }
    differing().await
}
