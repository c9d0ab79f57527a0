//! Making and removing a worktree's folder. It comes and goes by a rename, so a folder that exists is whole.

use std::fs;
use std::path::{Path, PathBuf};

use super::git::{Git, Repo};
use super::record::Record;
use super::{Plan, Result, convert, disk, ignored};
use crate::checkpoints::Recorder;

/// Git's state in a merge, rebase, cherry-pick or bisect.
const OPERATIONS: &str = "
    MERGE_HEAD MERGE_MSG MERGE_MODE AUTO_MERGE CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD rebase-merge rebase-apply sequencer
    BISECT_START BISECT_LOG BISECT_TERMS BISECT_NAMES BISECT_EXPECTED_REV BISECT_ANCESTORS_OK BISECT_RUN refs/bisect
";

/// A new folder with the files of its head, which can be changed before it takes its place.
pub(super) struct Draft {
    pub repo: Repo,
    pub path: PathBuf,
}

impl Plan {
    /// The branch wins over `fallback` as the head, and a checkpoint supplies the files.
    pub(super) async fn create(&self, git: &Git, record: &Record, fallback: Option<&str>) -> Result<()> {
        let (repo, source) = (self.repository(git), fallback.unwrap_or(&self.start));
        let ([tip], checkpointed) = (repo.resolve([&self.branch_ref()]).await?, convert::head_at(&repo, source).await?);
        let head = tip.as_deref().or(checkpointed.as_deref()).unwrap_or(source);
        let draft = self.draft(git, head).await?;
        if checkpointed.is_some() {
            draft.repo.git("read-tree", ["--reset", "-u", source]).run().await?;
            draft.repo.git("read-tree", ["--reset", head]).run().await?;
        }
        if let Some(tree) = self.start_files.filter(|_| fallback.is_none()) {
            let (store, policy) = (git.checkpoints.clone(), draft.repo.policy.clone());
            let mut recorder = Recorder::new(store, self.run, draft.path.clone(), policy);
            let unusable = |fault| format!("its files cannot be restored: {fault}");
            disk::blocking(move || recorder.restore(tree).map_err(unusable)).await?;
        }
        if let Some(tree) = &record.ignored {
            ignored::copy_out(self, &draft.repo, tree).await?;
        }
        self.put_in_place(draft)
    }

    /// Points the branch at `head`, and checks it out.
    pub(super) async fn draft(&self, git: &Git, head: &str) -> Result<Draft> {
        let path = self.annex().join("new");
        disk::remove([path.clone(), self.git_dir().join("index")]).await?;
        self.remove_stale_locks(git).await?;
        disk::make_folder(&path)?;
        self.link(git, &path).await?;
        let repo = self.worktree(git, &path);
        self.return_to_branch(&repo).await?;
        repo.git("update-ref", [&self.branch_ref(), head]).anonymous().run().await?;
        repo.git("read-tree", ["--reset", "-u", head]).run().await?;
        Ok(Draft { repo, path })
    }

    pub(super) fn put_in_place(&self, draft: Draft) -> Result<()> {
        fs::rename(draft.path, &self.path).map_err(disk::cannot("make", &self.path))
    }

    /// Ties the files in `folder` to the repository, or mends what a run has broken of that.
    pub(super) async fn link(&self, git: &Git, folder: &Path) -> Result<()> {
        let (policy, link) = (self.worktree(git, folder).policy, folder.join(".git"));
        let text = format!("gitdir: {}\n", self.git_dir().display());
        // A repository that the run made in place of the link may hold work. Saving looks into it.
        disk::blocking(move || if link.is_dir() { Ok(()) } else { disk::ensure(&policy, &link, text) }).await
    }

    /// Drops whatever git was in the middle of, and makes the branch the head. The index and the files stay.
    pub(super) async fn return_to_branch(&self, repo: &Repo) -> Result<()> {
        disk::remove(OPERATIONS.split_whitespace().map(|name| self.git_dir().join(name))).await?;
        repo.git("symbolic-ref", ["HEAD", &self.branch_ref()]).anonymous().run().await.map(drop)
    }

    pub(super) async fn remove_folder(&self) -> Result<()> {
        let old = self.annex().join("old");
        disk::remove([old.clone(), self.annex().join("new")]).await?;
        if self.path.exists() {
            fs::rename(&self.path, &old).map_err(disk::cannot("remove", &self.path))?;
        }
        disk::remove([old, self.git_dir().join("index")]).await
    }
}
