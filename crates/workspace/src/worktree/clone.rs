//! The clone that stands in for the user's repository when a run starts from a URL.
//!
//! It is bare, and private to the run and those under it. All else is as for any worktree: the run's repository shares
//! its objects and refs, and the run's branch is saved to it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use api::{Code, RunId};
use journal::{Cloned, Origin, Step, WorktreePlan};
use serde::{Deserialize, Serialize};

use super::cache::{Cached, WANTED, failed};
use super::git::Git;
use super::plan::branch_of;
use super::{Plan, Result, disk, record, sent};
use crate::remote::{Bare, Ref, Url};

const NOTES: &str = "subagentd.json";

/// What the server notes in a clone.
#[derive(Serialize, Deserialize)]
pub struct Notes {
    /// Tells this copy of the clone from those on other disks, and from earlier ones on this.
    pub copy: u64,
    commit: String,
    branch: Option<String>,
    /// The parcels of other copies whose branches have been set here.
    pub followed: BTreeSet<i64>,
}

/// The right to make or change a clone.
pub struct LockedClone {
    pub notes: Notes,
    path: PathBuf,
    _lock: File,
}

impl LockedClone {
    pub async fn write(&self) -> Result<()> {
        disk::store(self.path.join(NOTES), &self.notes).await
    }
}

impl Plan {
    /// Fetches `origin` now, unless an earlier try has, and plans the run's worktree of it.
    pub async fn fetch(git: &Git, run: RunId, origin: Origin, subfolder: PathBuf) -> api::Result<Self> {
        let path = Cloned::path_in(git.worktrees(), run);
        let Notes { commit, branch, .. } = lock_clone(git, &path, run, &origin, None).await?.notes;
        let plan = Self(WorktreePlan {
            path: git.folder_of(run),
            branch: branch_of(run),
            checkout: path.clone(),
            run,
            start: commit.clone(),
            start_files: None,
            ignored_from: None,
            base_sha: commit.clone(),
            common_dir: path,
            subfolder,
            was_detached: branch.is_none(),
            target: branch,
            source: None,
            parent: None,
            users_base: None,
            author: None,
            remote: Some(Cloned { origin, commit, id: run, forked_from: Vec::new() }),
        });
        let subfolder = plan.subfolder.to_string_lossy();
        if !subfolder.is_empty() {
            let kind = plan.users_repository(git).git("cat-file", ["-t", &format!("{}:{subfolder}", plan.base_sha)]);
            if !kind.text().await.is_ok_and(|kind| kind == "tree") {
                let (subfolder, commit) = (api::text::quoted(&subfolder), &plan.base_sha);
                return Err(Code::InvalidCwd.because(format!("`cwd` {subfolder} is no folder of the commit {commit}")));
            }
        }
        Ok(plan)
    }

    /// The plan as it is on this node's disk.
    pub fn here(&self, git: &Git) -> Self {
        Self(self.0.moved_to(git.worktrees()))
    }

    /// The step that says so, if that is elsewhere than the run knows.
    pub fn move_here(&self, git: &Git) -> Option<Step> {
        (self.here(git).path != self.path).then(|| Step::Moved { worktrees: git.worktrees().into() })
    }

    /// Makes the clone again if this disk lacks it.
    pub(super) async fn lock_clone(&self, git: &Git, cloned: &Cloned) -> Result<LockedClone> {
        let known = Some((cloned.commit.as_str(), self.target.clone()));
        lock_clone(git, &self.common_dir, cloned.id, &cloned.origin, known).await.map_err(|error| error.detail)
    }
}

/// `known` are the commit and the branch of the first fetch, if there was one.
async fn lock_clone(
    git: &Git,
    path: &Path,
    id: RunId,
    origin: &Origin,
    known: Option<(&str, Option<String>)>,
) -> api::Result<LockedClone> {
    let lock = record::lock_patiently(&path.with_extension("lock")).await.map_err(failed)?;
    let found = disk::load::<Notes>(&path.join(NOTES));
    let notes = match found.filter(|notes| known.as_ref().is_none_or(|(commit, _)| notes.commit == *commit)) {
        Some(notes) => notes,
        None => {
            let made = Box::pin(make(git, path, id, origin, known)).await;
            git.trim_repository_cache().await.ok();
            made?
        }
    };
    Ok(LockedClone { notes, path: path.into(), _lock: lock })
}

async fn make(
    git: &Git,
    path: &Path,
    id: RunId,
    origin: &Origin,
    known: Option<(&str, Option<String>)>,
) -> api::Result<Notes> {
    let draft = path.with_extension("new");
    disk::remove([draft.clone()]).await.map_err(failed)?;
    let (commit, branch) = match &origin.sent {
        Some(checkout) => {
            sent::make_clone(git, &draft, id, origin, checkout).await?;
            (checkout.start().to_owned(), checkout.branch.clone())
        }
        None => make_from_remote(git, &draft, origin, known).await?,
    };
    let notes = Notes { copy: rand::random(), commit, branch, followed: BTreeSet::new() };
    disk::store(draft.join(NOTES), &notes).await.map_err(failed)?;
    disk::remove([path.to_owned()]).await.map_err(failed)?;
    fs::rename(draft, path).map_err(disk::cannot("make", path)).map_err(failed)?;
    Ok(notes)
}

/// Returns the commit that was asked for, and the branch that it is the tip of.
async fn make_from_remote(
    git: &Git,
    folder: &Path,
    origin: &Origin,
    known: Option<(&str, Option<String>)>,
) -> api::Result<(String, Option<String>)> {
    let cached = Cached::take(git, origin).await?;
    let asked = Ref::parse(origin.reference.as_deref().unwrap_or("HEAD")).map_err(failed)?;
    let (commit, branch) = match known {
        Some((commit, branch)) => {
            // Some servers hand out a commit only by the name of a ref.
            if cached.fetch(Some(&Ref::parse(commit).map_err(failed)?)).await.is_err() {
                cached.fetch(Some(&asked)).await?;
            }
            (commit, branch)
        }
        None if asked.as_str() == "HEAD" => {
            let (fetched, branch) = tokio::join!(cached.fetch(Some(&asked)), cached.default_branch());
            fetched.map(|()| (WANTED, branch))?
        }
        None => {
            cached.fetch(Some(&asked)).await?;
            (WANTED, Some(asked.as_str().trim_start_matches("refs/heads/").to_owned()))
        }
    };
    let is_first = commit == WANTED;
    let tip = format!("refs/remotes/origin/{}", branch.as_deref().unwrap_or_default());
    let [commit, tip] = cached.repo.resolve([&format!("{commit}^{{commit}}"), &tip]).await.map_err(failed)?;
    let problem =
        if is_first { "has no commit at that ref" } else { "no longer has the commit that the run started from" };
    let commit = commit.ok_or_else(|| failed(format!("the repository {} {problem}", cached.url())))?;
    let branch = branch.filter(|name| (!is_first || tip.as_ref() == Some(&commit)) && Ref::parse(name).is_ok());
    fill(folder, Some(&cached), branch.as_deref().map(|name| (name, commit.as_str()))).await.map_err(failed)?;
    Ok((commit, branch))
}

/// Makes a repository in `folder` with the objects and refs of `cached`, and one branch, given by its name and commit.
pub(super) async fn fill(folder: &Path, cached: Option<&Cached>, branch: Option<(&str, &str)>) -> Result<()> {
    let (mut refs, mut remote) = (String::new(), None);
    if let Some(cached) = cached {
        let args = ["--format=%(objectname) %(refname)", "refs/remotes", "refs/tags"];
        refs = cached.repo.git("for-each-ref", args).text().await?;
        remote = Some((cached.url().clone(), cached.packs(), cached.path().join("shallow")));
    }
    // Git allows no branch `subagentd` beside the run's.
    if let Some((name, commit)) = branch.filter(|(name, _)| *name != "subagentd") {
        refs += &format!("\n{commit} refs/heads/{name}");
    }
    let refs: String = refs.lines().filter(|it| !it.is_empty()).flat_map(|it| [it, "\n"]).collect();
    let folder = folder.to_owned();
    disk::blocking(move || {
        let made = Bare::make(&folder, "").and_then(|_| fs::write(folder.join("packed-refs"), refs));
        made.and_then(|()| remote.map_or(Ok(()), |(url, packs, shallow)| add_remote(&folder, &url, &packs, &shallow)))
            .map_err(disk::cannot("make", &folder))
    })
    .await
}

/// The run has no credential to download large files with, so Git LFS is told to leave its pointers.
fn add_remote(folder: &Path, url: &Url, packs: &[PathBuf], shallow: &Path) -> io::Result<()> {
    link_packs(packs, folder)?;
    if shallow.exists() {
        fs::copy(shallow, folder.join("shallow"))?;
    }
    let settings = format!(
        "[remote \"origin\"]\n\turl = \"{url}\"\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n[lfs]\n\tfetchexclude = *\n"
    );
    fs::write(folder.join("config"), fs::read_to_string(folder.join("config"))? + &settings)
}

/// Gives `clone` those of the cache's `packs` that it lacks.
pub(super) fn link_packs(packs: &[PathBuf], clone: &Path) -> io::Result<()> {
    let links = packs.iter().filter_map(|pack| Some((pack, clone.join("objects/pack").join(pack.file_name()?))));
    for (pack, link) in links.filter(|(_, link)| !link.exists()) {
        fs::hard_link(pack, &link).or_else(|_| disk::copy(File::open(pack)?, &link))?;
    }
    Ok(())
}
