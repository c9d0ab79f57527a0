//! Moving a branch and its checkout so that a crash or a failure half way can be undone.
//!
//! Git writes the files, then the index, and then the branch. So the merge has happened exactly if the branch has moved.
//! Until then the files that it replaces are kept aside, since the filter that failed could not write them again either.

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, os};

use api::RunId;
use serde::{Deserialize, Serialize};

use super::diff::Changes;
use super::git::{Git, Repo, complaint, fields, named, path_list, path_of};
use super::locks::LOCK_PATIENCE;
use super::trees::{Change, is_absent};
use super::{Plan, Result, disk, target};

/// Git takes the index's lock first thing, so one from later than this after the intent is somebody else's.
const LOCK_WINDOW: Duration = Duration::from_secs(5);
const MAX_COMPARED_BYTES: usize = 1 << 20;

/// A merge that has been worked out. It is on disk from before anything changes until the run has recorded it,
/// where any node of the site can finish it or roll it back.
#[derive(Serialize, Deserialize)]
pub struct Intent {
    pub plan: Plan,
    pub invocation: u32,
    pub target: String,
    /// Where the target is checked out.
    pub checkout: Option<PathBuf>,
    pub old: String,
    pub new: String,
    /// The run's branch, as it is and as the target gets it.
    pub changes: Changes,
    pub head_sha: String,
}

impl Git {
    /// The runs with a merge that is under way or was cut short.
    pub fn merging_runs(&self) -> Vec<RunId> {
        let folders = disk::entries(&self.checkpoints.site_path("merges"));
        folders.filter_map(|path| path.file_name()?.to_str()?.parse().ok().map(RunId)).collect()
    }

    fn intent_folder(&self, run: RunId) -> PathBuf {
        self.checkpoints.site_path("merges").join(run.to_string())
    }

    pub(super) async fn forget_intent(&self, run: RunId) -> Result<()> {
        disk::remove([self.intent_folder(run).join("intent"), self.intent_folder(run)]).await
    }

    /// Keeps what `write` does to `paths` out of the checkpoint of any command that is running in the checkout `root`.
    pub(super) async fn as_no_runs_change<T>(
        &self,
        root: PathBuf,
        paths: Vec<PathBuf>,
        write: impl Future<Output = T>,
    ) -> T {
        let store = self.checkpoints.clone();
        let before = disk::blocking(move || store.look_before(root, &paths).map_err(|it| it.to_string())).await;
        let (written, store) = (write.await, self.checkpoints.clone());
        if let Err(fault) = disk::blocking(move || store.note_since(before?).map_err(|it| it.to_string())).await {
            tracing::warn!(fault, "a merge may count as the change of a run that is working in its checkout");
        }
        written
    }

    /// Rolls back a merge that was cut short, or returns it if it had gone through. The caller holds the merges' lock.
    pub(super) async fn recover(&self, run: RunId) -> Result<Option<Intent>> {
        let intent = disk::load::<Intent>(&self.intent_folder(run).join("intent"));
        if let Some(intent) = intent.filter(|intent| intent.plan.require_users_repository().is_ok()) {
            if intent.has_landed(self).await? {
                return Ok(Some(intent));
            }
            intent.roll_back(self).await?;
        }
        self.forget_intent(run).await.map(|()| None)
    }
}

impl Intent {
    /// Moves the target, or changes nothing.
    pub async fn land(&self, git: &Git) -> Result<()> {
        let folder = git.intent_folder(self.plan.run);
        disk::make_folder(&folder)?;
        let Err(fault) = self.attempt(git, &folder).await else { return Ok(()) };
        if folder.join("intent").exists() {
            if self.has_landed(git).await? {
                return Ok(());
            }
            self.roll_back(git)
                .await
                .map_err(|also| format!("{fault}; and undoing it failed, so try again: {also}"))?;
        }
        git.forget_intent(self.plan.run).await.and(Err(fault))
    }

    async fn attempt(&self, git: &Git, folder: &Path) -> Result<()> {
        let name = format!("refs/heads/{}", self.target);
        let Some(root) = self.checkout.clone().filter(|_| self.old != self.new) else {
            disk::store(folder.join("intent"), self).await?;
            let args = ["-m", &format!("merge {}", self.plan.branch), &name, &self.new, &self.old];
            return self.plan.users_repository(git).git("update-ref", args).anonymous().run().await.map(drop);
        };
        let (repo, git_dir) = self.plan.checkout_at(git, &root)?;
        target::require_idle(&repo, &git_dir).await?;
        let changes = repo.changes(&self.old, &self.new).await?;
        let status = ["-z", "--porcelain", "--untracked-files=no", "--no-renames", "--ignore-submodules=dirty"];
        let status = repo.git("status", status).run().await?.stdout;
        let edited = fields(&status).filter_map(|line| line.get(3..)).map(path_of).collect();
        let (aside, top, paths) =
            (folder.join("files"), root.clone(), changes.iter().map(|it| it.path.clone()).collect());
        disk::blocking(move || set_aside(&top, &changes, &edited, &aside)).await?;
        if repo.current_branch().await? != Some(name) || repo.resolve(["HEAD"]).await? != [Some(self.old.clone())] {
            return Err("the checkout has just moved; try again".into());
        }
        disk::store(folder.join("intent"), self).await?;
        let flags = "--ff-only --quiet --no-overwrite-ignore --no-autostash --no-squash --no-verify-signatures";
        let merge = repo.git("merge", flags.split(' ').chain([self.new.as_str()]));
        let moved = git.as_no_runs_change(root, paths, merge.attempt()).await?;
        if moved.status.success() { Ok(()) } else { Err(complaint(&moved)) }
    }

    async fn has_landed(&self, git: &Git) -> Result<bool> {
        let repo = self.plan.users_repository(git);
        match repo.resolve([&format!("refs/heads/{}", self.target), &format!("{}^{{commit}}", self.new)]).await? {
            [Some(tip), Some(new)] => repo.contains(&tip, &new).await,
            _ => Ok(false),
        }
    }

    /// Puts back the files that hold what the merge wrote, or the start of it. Whatever the user has changed since stays.
    async fn roll_back(&self, git: &Git) -> Result<()> {
        let Some(root) = self.checkout.clone().filter(|root| root.exists()) else { return Ok(()) };
        let ((repo, git_dir), folder) = (self.plan.checkout_at(git, &root)?, git.intent_folder(self.plan.run));
        remove_stale_lock(git_dir.join("index.lock"), &folder.join("intent")).await?;
        if repo.resolve([&format!("{}^{{commit}}", self.new)]).await? == [None] {
            return Ok(());
        }
        let committed: HashSet<_> = repo.changes(&self.old, "HEAD").await?.into_iter().map(|it| it.path).collect();
        let mut changes = repo.changes(&self.old, &self.new).await?;
        changes.retain(|change| !committed.contains(&change.path));

        let (written, aside) = (written_files(&repo, &root, &folder, &changes).await?, folder.join("files"));
        let paths: Vec<_> = changes.into_iter().map(|change| change.path).collect();
        let restored = paths.clone();
        disk::blocking(move || put_back(&root, &written, &restored, &aside).map_err(disk::cannot("restore", &root)))
            .await?;

        let others = repo.git("diff-index", ["-z", "--cached", "--name-only", &self.new]).paths().await?;
        let others: HashSet<_> = others.into_iter().collect();
        let staged = path_list(paths.iter().filter(|path| !others.contains(*path)));
        if !staged.is_empty() {
            let args = ["--quiet", "--pathspec-from-file=-", "--pathspec-file-nul", "HEAD"];
            repo.with("GIT_LITERAL_PATHSPECS", "1").git("reset", args).input(&staged).run().await?;
        }
        Ok(())
    }
}

/// A git that was killed has left its lock behind.
async fn remove_stale_lock(lock: PathBuf, intent: &Path) -> Result<()> {
    let made_at = |path: &Path| path.metadata().and_then(|it| it.created().or_else(|_| it.modified())).ok();
    let is_ours =
        || made_at(&lock).zip(made_at(intent)).is_some_and(|(at, from)| (from..from + LOCK_WINDOW).contains(&at));
    if is_ours() {
        tokio::time::sleep(LOCK_PATIENCE).await;
    }
    if is_ours() { disk::remove([lock]).await } else { Ok(()) }
}

/// Fails, naming them, if any of the paths that `changes` touch have local changes.
fn set_aside(root: &Path, changes: &[Change], edited: &HashSet<PathBuf>, aside: &Path) -> Result<()> {
    let is_in_the_way = |it: &&Change| edited.contains(&it.path) || is_absent(&it.old) && is_file(&root.join(&it.path));
    let obstacles: Vec<_> = changes.iter().filter(is_in_the_way).map(|change| &change.path).collect();
    if !obstacles.is_empty() {
        return Err(format!("it would overwrite local changes in {}; commit, stash or move them", named(obstacles)));
    }
    let mut replaced = changes.iter().map(|change| &change.path).filter(|path| is_file(&root.join(path)));
    replaced.try_for_each(|path| duplicate(&root.join(path), &aside.join(path)).map_err(disk::cannot("keep", path)))
}

/// The files that hold their new version, or as much of it as git wrote before it was ended.
async fn written_files(repo: &Repo, root: &Path, folder: &Path, changes: &[Change]) -> Result<Vec<PathBuf>> {
    let is_replaced = |change: &&Change| {
        let file = |top: &Path| disk::entry_at(&top.join(&change.path)).map(|it| (it.len(), it.modified().ok()));
        !is_absent(&change.new) && is_file(&root.join(&change.path)) && file(root) != file(&folder.join("files"))
    };
    let replaced: Vec<_> = changes.iter().filter(is_replaced).collect();
    let (repo, _scratch) = repo.with_scratch_index(folder)?;
    let entries: Vec<_> = replaced.iter().map(|change| (change.path.as_path(), change.new.as_str())).collect();
    repo.set_entries(entries.into_iter()).await?;
    repo.refresh_index().await?;
    let differing: HashSet<_> = repo.git("diff-files", ["-z", "--name-only"]).paths().await?.into_iter().collect();
    let mut written = Vec::new();
    for change in replaced {
        if !differing.contains(&change.path) || is_cut_short(&repo, &root.join(&change.path), &change.new).await {
            written.push(change.path.clone());
        }
    }
    Ok(written)
}

/// A write stops at the end of a block, which a person's edit is unlikely to.
async fn is_cut_short(repo: &Repo, path: &Path, entry: &str) -> bool {
    let compare = async {
        let (file, id) = (repo.policy.open_read(path).ok()?, entry.split_once(' ')?.1);
        let (length, mut start) = (file.metadata().ok()?.len(), Vec::new());
        let whole: u64 = repo.git("cat-file", ["-s", id]).text().await.ok()?.parse().ok()?;
        file.take(MAX_COMPARED_BYTES as u64).read_to_end(&mut start).ok()?;
        let expected = repo.git("cat-file", ["blob", id]).head(start.len()).await.ok()?;
        Some(length % 512 == 0 && length < whole && start == expected)
    };
    compare.await.unwrap_or(false)
}

fn put_back(root: &Path, written: &[PathBuf], paths: &[PathBuf], aside: &Path) -> io::Result<()> {
    for path in written {
        disk::remove_one(&root.join(path))?;
        let mut folders = path.ancestors().skip(1).filter(|folder| folder.file_name().is_some());
        folders.try_for_each(|folder| fs::remove_dir(root.join(folder))).ok();
    }
    let mut missing =
        paths.iter().filter(|path| is_file(&aside.join(path)) && root.join(path).symlink_metadata().is_err());
    missing.try_for_each(|path| duplicate(&aside.join(path), &root.join(path)))
}

/// A regular file or a symlink.
fn is_file(path: &Path) -> bool {
    disk::entry_at(path).is_some_and(|entry| !entry.is_dir())
}

/// Git replaces a file and never writes into it, so a hard link keeps the old content.
fn duplicate(from: &Path, to: &Path) -> io::Result<()> {
    to.parent().map(crate::sandbox::make_folder).transpose()?;
    match from.read_link() {
        Ok(target) => os::unix::fs::symlink(target, to),
        Err(_) => fs::hard_link(from, to).or_else(|_| disk::copy(fs::File::open(from)?, to)),
    }
}
