//! A run's own git repository and files: made from a [`Plan`], saved to a branch of the user's, and merged or discarded.
//!
//! | In `worktrees/` | | The run may |
//! |---|---|---|
//! | `<run>/` | The files | Write |
//! | `<run>.annex/git/` | Its repository | Write |
//! | `<run>.annex/shared/` | Hard links to the user's objects | Read |
//! | `<run>.annex/clone/` | For a run that started from a URL, what stands in for the user's repository | |
//! | The rest of `<run>.annex/` | The server's record and lock | |

mod archive;
mod branch;
mod cache;
mod clone;
mod convert;
mod dependencies;
mod diff;
mod disk;
mod fetched;
mod folder;
mod git;
mod grace;
mod history;
mod ignored;
mod intent;
mod locks;
mod merge;
mod message;
mod nested;
mod objects;
mod outgoing;
mod plan;
mod push;
mod record;
mod recorded;
mod references;
mod refs;
mod repository;
mod restore;
mod retire;
mod rewind;
mod save;
mod sent;
mod settings;
mod snapshot;
mod sync;
mod target;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod trees;
mod unfinished;

use std::fs::File;
use std::sync::OnceLock;

pub(crate) use archive::ArchiveTurn;
use archive::Files;
pub use archive::{Archive, Parcel, over_limit};
use git::Repo;
pub use git::{Git, named};
pub use grace::GracePeriod;
pub use merge::{MergeOptions, Merged, Turn};
pub use outgoing::{Outgoing, publishing_url};
pub use plan::Plan;
pub use push::{Branches, Pusher, not_pushed};
use record::{Folder, Locked, Record};
pub use references::{BREAK, without_references};
pub use rewind::Heads;
pub use save::{Saved, Written};

use crate::process::Lease;

/// A failure is a sentence for whoever owns the run.
type Result<T, E = String> = std::result::Result<T, E>;

/// A worktree whose folder exists.
pub struct Worktree {
    git: Git,
    plan: Plan,
    is_set_up: bool,
    /// The folder was made when it was opened.
    is_new: bool,
    folder_id: u64,
    /// Why a checkpoint has failed to reach its archive.
    pub(crate) why_not_archived: OnceLock<String>,
}

impl Worktree {
    /// Reuses the folder if it is there. Otherwise makes it from the branch, or failing that from `fallback`, which is
    /// the latest saved commit, or from the plan's start. A crash at any point is harmless.
    pub async fn open(git: &Git, plan: &Plan, invocation: u32, fallback: Option<&str>, lease: Lease) -> Result<Self> {
        let git = git.leased(lease);
        let mut lock = plan.lock(&git).await?;
        plan.convert(&git, &mut lock).await?;
        let standing = Box::pin(plan.catch_up(&git, &mut lock)).await?;
        let (plan, fallback) = &plan.standing_at(standing.as_ref(), fallback);
        let (is_there, record) = (plan.has_folder(), &mut lock.record);
        (record.invocation, record.folder) = (record.invocation.max(invocation), Folder::Open);
        record.is_set_up &= is_there;
        record.folder_id = if is_there { record.folder_id } else { rand::random() };
        lock.write().await?;

        let is_bare = plan.mend_repository(&git).await?;
        // A run that has its objects can go on while the user's repository is away.
        let is_stale = lock.record.refreshed_in < Some(invocation) && plan.require_users_repository().is_ok();
        let opening = git.keeping_sandboxes();
        if is_bare || is_stale {
            plan.require_users_repository()?;
            plan.refresh(&opening).await?;
        }
        if lock.record.plan.is_none() && fallback.is_none() {
            lock.record.ignored = Box::pin(ignored::inherited(&opening, plan)).await?;
        }
        match is_there {
            true => plan.link(&opening, &plan.path).await?,
            false => plan.create(&opening, &lock.record, fallback.as_deref()).await?,
        }
        let Record { is_set_up, folder_id, .. } = lock.record;
        let worktree = Self {
            git,
            plan: plan.clone(),
            is_set_up,
            is_new: !is_there,
            folder_id,
            why_not_archived: OnceLock::new(),
        };
        if is_bare || is_stale {
            if let Err(fault) = worktree.follow_user(&mut lock.record).await {
                tracing::info!(fault, "the user's commits on a run's branch wait until it is saved");
            }
            (lock.record.refreshed_in, lock.record.plan) = (Some(invocation), Some(plan.clone()));
            lock.write().await?;
        }
        disk::make_folder(&plan.workspace())?;
        if standing.is_none() && plan.remote.as_ref().is_some_and(|it| it.id == plan.run && !it.forked_from.is_empty())
        {
            Box::pin(worktree.archive_start(&lock)).await?;
        }
        Ok(worktree)
    }

    /// Opens the worktree of a run above the caller's, which started from a URL and so may not be on this disk yet.
    pub async fn borrow(git: &Git, plan: &Plan, lease: Lease) -> Result<Self> {
        Self::open(git, plan, 0, None, lease).await
    }

    /// For a worktree that started from a URL, a number that changes when its folder is made anew.
    pub fn folder_id(&self) -> Option<u64> {
        self.plan.remote.as_ref().map(|_| self.folder_id)
    }

    /// Waits for any other run that is setting the folder up. The turn lasts until the file is closed.
    pub async fn turn_to_set_up(&mut self) -> Result<File> {
        let turn = record::lock_patiently(&self.plan.annex().join("setup.lock")).await?;
        self.is_set_up = Record::read(&self.plan.path).is_set_up;
        Ok(turn)
    }

    /// Whether this folder has yet to get through its `setup` command.
    pub fn needs_setup(&self) -> bool {
        !self.is_set_up
    }

    /// Replaces a folder that was there before with a new one, as [`Self::open`] makes it. Its files are lost.
    pub async fn renew(&self, fallback: Option<&str>) -> Result<()> {
        let Self { git, plan, is_new: false, .. } = self else { return Ok(()) };
        let lock = Locked::take(&plan.path).await?;
        plan.remove_folder().await?;
        plan.create(git, &lock.record, fallback).await?;
        disk::make_folder(&plan.workspace())
    }

    /// Takes in what the user has changed since the invocation began, such as a filter that they have mended.
    pub async fn refresh(&self) -> Result<()> {
        let _lock = Locked::take(&self.plan.path).await?;
        self.plan.require_users_repository()?;
        self.plan.refresh(&self.git).await
    }

    pub async fn mark_set_up(&mut self) -> Result<()> {
        let mut lock = Locked::take(&self.plan.path).await?;
        lock.record.is_set_up = true;
        lock.write().await?;
        self.is_set_up = true;
        Ok(())
    }

    /// The commit that is checked out, if any. It starts git only when the branch is a packed ref.
    pub async fn head(&self) -> Result<Option<String>> {
        let (repo, git_dir) = (self.repo(), self.plan.git_dir());
        let policy = repo.policy.clone();
        let read = move |name: &str| Some(disk::read_text(&policy, &git_dir.join(name))?.trim().to_owned());
        let look =
            move || Ok(read("HEAD").and_then(|head| head.strip_prefix("ref: ").map_or(Some(head.clone()), &read)));
        match disk::blocking(look).await? {
            Some(id) if id.len() == self.plan.base_sha.len() && id.bytes().all(|it| it.is_ascii_hexdigit()) => {
                Ok(Some(id))
            }
            _ => repo.resolve(["HEAD^{commit}"]).await.map(|[head]| head),
        }
    }

    fn repo(&self) -> Repo {
        self.plan.worktree(&self.git, &self.plan.path)
    }
}
