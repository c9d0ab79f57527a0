//! Where a run's worktree is and what it starts from.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use api::{Code, RunId};
use journal::WorktreePlan;
use serde::{Deserialize, Serialize};

use super::Result;
use super::git::{Git, Repo};
use super::record::{Record, annex};
use crate::repository::Repository;
use crate::sandbox::{self, GitFolders, Grants};

/// A run's index must know all its files, and stand alone so that a copy of it works.
const WORKTREE_SETTINGS: &str =
    "core.sparseCheckout=false core.splitIndex=false core.ignoreStat=false core.untrackedCache=false";

/// A stored plan, with all that can be done with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan(pub WorktreePlan);

impl From<&WorktreePlan> for Plan {
    fn from(stored: &WorktreePlan) -> Self {
        Self(stored.clone())
    }
}

impl Deref for Plan {
    type Target = WorktreePlan;

    fn deref(&self) -> &WorktreePlan {
        &self.0
    }
}

impl Plan {
    /// Plans a worktree of the repository at `cwd`, a real path, and makes nothing. Also returns warnings for the run.
    pub async fn new(git: &Git, cwd: &Path, run: RunId) -> api::Result<(Self, Vec<String>)> {
        let refuse = |problem: &str| {
            Code::NotARepository.because(format!("a worktree cannot be made from {}: {problem}", cwd.display()))
        };
        let repository =
            Repository::find(cwd).map_err(|reason| refuse(&format!("{reason}; or leave out `isolation`")))?;
        if let (true, Err(reason)) = (git.is_sandboxed(), sandbox::available()) {
            let detail =
                format!("a worktree's git commands cannot be confined: {reason}; or set `sandbox.mode` to off");
            return Err(Code::SandboxUnavailable.because(detail));
        }
        let root = repository.root();
        let planned = match root.parent() == Some(git.worktrees()) {
            true => Self::from_worktree(git, root, run).await,
            false => Self::from_checkout(git, root, run).await,
        };
        let (mut plan, repo) = planned.map_err(|problem| refuse(&problem))?;
        plan.0.subfolder = cwd.components().skip(root.components().count()).collect();
        let warnings = plan.warnings(&repo, root).await;
        Ok((plan, warnings))
    }

    async fn from_checkout(git: &Git, root: &Path, run: RunId) -> Result<(Self, Repo)> {
        let folders = git.folders(root)?;
        let repo = git.checkout(root, &folders);
        let (base_sha, branch) = tokio::try_join!(starting_commit(&repo), repo.current_branch())?;
        let branch = branch.and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned));
        let plan = Self(WorktreePlan {
            path: git.folder_of(run),
            branch: branch_of(run),
            checkout: root.into(),
            run,
            start: base_sha.clone(),
            start_files: None,
            ignored_from: None,
            base_sha,
            common_dir: folders.common,
            subfolder: PathBuf::new(),
            was_detached: branch.is_none(),
            target: branch,
            source: None,
            parent: None,
            users_base: None,
            author: None,
            remote: None,
        });
        Ok((plan, repo))
    }

    async fn from_worktree(git: &Git, root: &Path, run: RunId) -> Result<(Self, Repo)> {
        let above = Record::read(root).plan.ok_or("the worktree there is not ready; try again")?;
        let repo = above.worktree(git, root);
        let base_sha = starting_commit(&repo).await?;
        let (parent, users_base) = (Some(above.run), Some(above.users_base().to_owned()));
        let start = above.branch_off(git, run, Some(&base_sha));
        Ok((Self(WorktreePlan { parent, users_base, base_sha, ..start.0 }), repo))
    }

    async fn warnings(&self, checkout: &Repo, root: &Path) -> Vec<String> {
        let mut warnings = Vec::new();
        let status = checkout.git("status", ["--porcelain", "--untracked-files=normal", "--no-renames"]);
        if !status.head(1).await.is_ok_and(|changes| changes.is_empty()) {
            warnings.push(format!("{} has uncommitted changes, which are not in the worktree", root.display()));
        }
        let subfolder = self.subfolder.to_string_lossy();
        if !subfolder.is_empty()
            && checkout.git("cat-file", ["-e", &format!("{}:{subfolder}", self.base_sha)]).run().await.is_err()
        {
            warnings.push(format!("{subfolder} is not committed, so the run starts in an empty folder"));
        }
        warnings
    }

    /// The plan of a fork that starts with the files of `at`, a checkpoint or a saved commit, or where this one started.
    pub fn fork(&self, git: &Git, run: RunId, at: Option<&str>) -> Self {
        self.branch_off(git, run, at).with_own_clone(git)
    }

    /// Likewise for a run that shares this one's clone, if it has one.
    pub fn branch_off(&self, git: &Git, run: RunId, at: Option<&str>) -> Self {
        let start = at.unwrap_or(&self.start).to_owned();
        let source = if self.git_dir().exists() { Some(self.run) } else { self.source };
        let (path, branch, start_files) =
            (git.folder_of(run), branch_of(run), self.start_files.filter(|_| at.is_none()));
        Self(WorktreePlan { path, branch, run, start, start_files, ignored_from: None, source, ..self.0.clone() })
    }

    /// The plan of a folder that is made with the files and the head of a checkpoint.
    pub fn starting_at(self, journal::Snapshot { tree, head }: journal::Snapshot) -> Self {
        Self(WorktreePlan { start: head, start_files: Some(tree), ignored_from: None, ..self.0 })
    }

    /// The plan of a folder that is made with the files that `run` has saved at ignored paths.
    pub fn with_ignored_of(self, run: RunId) -> Self {
        Self(WorktreePlan { ignored_from: Some(run), ..self.0 })
    }

    /// The plan with the base that the run has now. That moves on to a commit of the user's when it is resumed after a
    /// merge, or is from a URL and is synced.
    pub fn as_of(&self, shown: Option<&api::Worktree>) -> Self {
        match shown.filter(|shown| shown.base_sha != self.base_sha) {
            Some(shown) => Self(WorktreePlan { base_sha: shown.base_sha.clone(), users_base: None, ..self.0.clone() }),
            None => self.clone(),
        }
    }

    /// The latest commit before its work that is the user's. A child's base may be its parent's work.
    pub(super) fn users_base(&self) -> &str {
        self.users_base.as_ref().unwrap_or(&self.base_sha)
    }

    /// What the run's tools need to work and to use git.
    pub fn grants(&self) -> Grants {
        Grants { readable: vec![self.shared()], writable: vec![self.git_dir(), self.path.clone()] }
    }

    /// Git on the run's repository and the files in `folder`. The run can configure what it starts, so it may write no
    /// more than the run.
    pub(super) fn worktree(&self, git: &Git, folder: &Path) -> Repo {
        let grants = Grants { readable: vec![self.shared()], writable: vec![self.git_dir()] };
        let repo = git.within(folder, grants).stored_in(&self.git_dir(), &self.git_dir());
        let identity = self.author.iter().flat_map(api::Author::variables);
        let repo = identity.fold(repo, |repo, (name, value)| repo.with(name, value));
        repo.with("GIT_WORK_TREE", folder).configured(WORKTREE_SETTINGS)
    }

    /// Git on the objects and refs of the run's repository.
    pub(super) fn repository(&self, git: &Git) -> Repo {
        self.worktree(git, &self.git_dir())
    }

    /// Git on the objects and refs of the user's repository.
    pub(super) fn users_repository(&self, git: &Git) -> Repo {
        git.within(&self.common_dir, Grants::default()).stored_in(&self.common_dir, &self.common_dir)
    }

    /// Git in the user's checkout, or on its repository alone if that was a linked worktree and is gone.
    pub(super) fn users_checkout(&self, git: &Git) -> Repo {
        match git.folders(&self.checkout) {
            Ok(folders) if folders.common == self.common_dir => git.checkout(&self.checkout, &folders),
            _ => self.users_repository(git),
        }
    }

    /// Check this first: granting a folder to a command makes it, which would bring back parts of a deleted repository.
    pub(super) fn require_users_repository(&self) -> Result<()> {
        let is_there = self.common_dir.join("HEAD").exists();
        if is_there { Ok(()) } else { Err(format!("the repository {} is gone", self.common_dir.display())) }
    }

    /// A command in the sandbox can empty the folder but not remove it, so an empty one counts as missing.
    pub fn has_folder(&self) -> bool {
        self.path.read_dir().is_ok_and(|mut entries| entries.next().is_some())
    }

    pub(super) fn annex(&self) -> PathBuf {
        annex(&self.path)
    }

    /// The run's repository, which it may write to.
    pub(super) fn git_dir(&self) -> PathBuf {
        self.annex().join("git")
    }

    /// The objects that its repository shares with others, which it may only read.
    pub(super) fn shared(&self) -> PathBuf {
        self.annex().join("shared")
    }

    /// The folders with the objects of the run that it started from.
    pub(super) fn source_stores(&self, git: &Git) -> impl Iterator<Item = PathBuf> + use<> {
        let source = self.source.map(|run| annex(&git.folder_of(run)));
        source.into_iter().flat_map(|annex| [annex.join("git"), annex.join("shared")])
    }

    pub(super) fn branch_ref(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }
}

async fn starting_commit(repo: &Repo) -> Result<String> {
    match repo.resolve(["HEAD^{commit}", "refs/heads/subagentd"]).await? {
        [None, _] => Err("its repository has no commit yet; make one".into()),
        [_, Some(_)] => {
            Err("beside a branch `subagentd`, git allows none under `subagentd/`; rename that branch".into())
        }
        [Some(head), None] => Ok(head),
    }
}

pub(super) fn branch_of(run: RunId) -> String {
    format!("subagentd/{run}/work")
}

impl Git {
    pub(super) fn folders(&self, root: &Path) -> Result<GitFolders> {
        let unchecked = || {
            let repository = Repository::containing(root).filter(|it| !self.is_sandboxed() && it.root() == root)?;
            Some(GitFolders { own: repository.git_dir().into(), common: repository.common_dir().into() })
        };
        GitFolders::of(root).or_else(unchecked).ok_or_else(|| {
            format!("{}/.git is missing, or leads to a folder that does not point back to it", root.display())
        })
    }

    /// Git in someone's checkout, with the rights that a run there would have.
    pub(super) fn checkout(&self, root: &Path, folders: &GitFolders) -> Repo {
        self.within(root, Grants::default()).stored_in(&folders.own, &folders.common).with("GIT_WORK_TREE", root)
    }
}
