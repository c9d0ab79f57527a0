//! The node's cache of remote repositories, which makes a later fetch small.
//!
//! An entry serves one owner at one URL, and every use of it starts with a fetch, so it shows nobody more than their own
//! credential does. Runs have hard links to its packs, so it can be removed at any time.

use std::cmp::Reverse;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use api::Code;
use journal::{Digest, Origin};

use super::git::{Git, Repo};
use super::{Result, disk, record};
use crate::remote::{Bare, Ref, Remote, Url};
use crate::sandbox::Grants;

const FOLDER: &str = "repositories";
/// Where a fetch puts the ref that it was asked for.
pub const WANTED: &str = "refs/wanted";
/// Each fetch that brings something adds one.
const MAX_PACKS: usize = 32;

/// One entry, which nobody else uses meanwhile.
pub struct Cached {
    pub repo: Repo,
    bare: Bare,
    remote: Remote,
    _lock: File,
}

pub fn failed(fault: String) -> api::Error {
    Code::RemoteFailed.because(fault)
}

impl Cached {
    pub async fn take(git: &Git, origin: &Origin) -> api::Result<Self> {
        let remote = git.archive().map_err(failed)?.connect(origin).await?;
        let key = Digest::of(format!("{}\n{}\n{}", origin.owner, origin.by_admin, remote.url).as_bytes());
        let path = git.in_home(FOLDER).join(key.to_string());
        let lock = record::lock_patiently(&path.with_extension("lock")).await.map_err(failed)?;
        lock.set_modified(SystemTime::now()).ok();
        let bare = make(path.clone()).await?;
        Ok(Self { repo: git.within(&path, Grants::default()).stored_in(&path, &path), bare, remote, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.bare.path()
    }

    pub fn url(&self) -> &Url {
        &self.remote.url
    }

    /// Brings all branches and tags up to date, and points [`WANTED`] at `wanted`.
    pub async fn fetch(&self, wanted: Option<&Ref>) -> api::Result<()> {
        let options = ["--quiet", "--prune", "--no-tags", "--update-shallow", "--no-write-fetch-head"];
        let wanted = wanted.map(|wanted| format!("+{}:{WANTED}", wanted.as_str()));
        let all = ["+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*"];
        let refspecs: Vec<_> = wanted.as_deref().into_iter().chain(all).collect();
        // Git would prune it as stale, and then take it for up to date.
        disk::remove([self.path().join(WANTED)]).await.map_err(failed)?;
        let mut output = self.remote.git(&self.bare, "fetch", &options, &refspecs).await?;
        if !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(&*self.path().to_string_lossy())
        {
            // The fault is the entry's, such as a lock that a crash has left.
            disk::remove([self.path().to_owned()]).await.map_err(failed)?;
            make(self.path().into()).await?;
            output = self.remote.git(&self.bare, "fetch", &options, &refspecs).await?;
        }
        if !output.status.success() {
            return Err(self.remote.failure(&output));
        }
        if self.packs().len() > 2 * MAX_PACKS {
            self.repo.git("repack", ["-a", "-d", "-q", "-n", "--no-write-bitmap-index"]).run().await.map_err(failed)?;
        }
        Ok(())
    }

    /// The branch that the remote's `HEAD` is on, if it says.
    pub async fn default_branch(&self) -> Option<String> {
        let listed = self.remote.git(&self.bare, "ls-remote", &["--symref"], &["HEAD"]).await.ok()?.stdout;
        let listed = String::from_utf8(listed).ok()?;
        listed.lines().find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD")).map(Into::into)
    }

    /// Each pack and its index, which hold all its objects.
    pub fn packs(&self) -> Vec<PathBuf> {
        let is_pack = |path: &PathBuf| path.extension().is_some_and(|it| it == "pack" || it == "idx");
        disk::entries(&self.path().join("objects/pack")).filter(is_pack).collect()
    }
}

async fn make(path: PathBuf) -> api::Result<Bare> {
    disk::blocking(move || Bare::make(&path, "").map_err(disk::cannot("make", &path))).await.map_err(failed)
}

impl Git {
    /// Removes the empty entries, and those that were used longest ago and are over the limit, unless they are in use.
    pub async fn trim_repository_cache(&self) -> Result<()> {
        let (folder, mut room) = (self.in_home(FOLDER), self.max_cache_bytes);
        disk::blocking(move || {
            let mut locks: Vec<_> = disk::entries(&folder).filter(|path| path.extension().is_some()).collect();
            locks.sort_by_cached_key(|lock| Reverse(lock.metadata().and_then(|it| it.modified()).ok()));
            for lock in locks {
                let entry = lock.with_extension("");
                let files = disk::entries(&entry.join("objects/pack"));
                let bytes: u64 = files.filter_map(|file| Some(file.metadata().ok()?.len())).sum();
                if (1..=room).contains(&bytes) {
                    room -= bytes;
                } else if let Ok(Some(_held)) = record::try_lock(&lock) {
                    // Without its `HEAD`, half an entry is made anew.
                    for path in [entry.join("HEAD"), entry.join("refs"), entry, lock] {
                        disk::remove_one(&path).map_err(disk::cannot("remove", &path))?;
                    }
                }
            }
            Ok(())
        })
        .await
    }
}
