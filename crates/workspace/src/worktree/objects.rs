//! Sharing git objects, and those of Git LFS, between repositories.
//!
//! A run's alternates name a folder of hard links to the user's object files. Those take no room, and unlike the user's
//! own folder they lose nothing to a `git gc` there.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, linkat};
use rustix::io::Errno;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::git::{Git, Repo};
use super::{Plan, Result, disk};
use crate::sandbox::{self, Kind, Policy};

/// As deep as git follows them.
const MAX_ALTERNATES_DEPTH: usize = 5;
const MAX_PASSES: usize = 5;
/// Holds one copy of each object file that cannot be linked, as on another file system, for all runs to link to.
const CACHE: &str = "object-cache";

impl Plan {
    /// Links all that the user's repository holds now, and that of the run which this one started from.
    pub(super) async fn share_objects(&self, git: &Git) -> Result<()> {
        self.link_objects(git, self.source_stores(git).collect(), self.shared()).await
    }

    /// Links into the git folder `to` as much of the user's repository, and of `sources`, as the sandbox may read.
    pub(super) async fn link_objects(&self, git: &Git, sources: Vec<PathBuf>, to: PathBuf) -> Result<()> {
        let user = self.users_checkout(git).reading(sources.clone());
        let mut stores = vec![(self.common_dir.join("objects"), large_files(&user, &self.common_dir).await?)];
        stores.extend(sources.iter().map(|source| (source.join("objects"), source.join("lfs/objects"))));
        let cancel = CancellationToken::new();
        let _stops_the_thread = cancel.clone().drop_guard();
        let linker = Linker { policy: user.policy, cache: git.in_home(CACHE), cancel };
        let link = move || {
            let link = |(objects, large): &(PathBuf, PathBuf)| {
                linker.link_objects(objects, &to.join("objects"), 0)?;
                linker.link_tree(large, &to.join("lfs/objects"), 2)
            };
            stores.iter().try_for_each(|store| link(store).map_err(disk::cannot("share the objects in", &store.0)))
        };
        git.grace.limit("sharing the repository's objects", disk::blocking(link)).await
    }

    /// Lets `repo` read the run's objects as well as its own. Nothing that it stores may refer to them.
    pub(super) fn lend_objects(&self, git: &Git, repo: Repo) -> Repo {
        let stores = [self.git_dir(), self.shared()].into_iter().chain(self.source_stores(git));
        let stores: Vec<_> = stores.filter(|store| store.join("objects").exists()).collect();
        let quoted = |store: &PathBuf| {
            format!("\"{}/objects\"", store.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
        };
        let list = stores.iter().map(quoted).collect::<Vec<_>>().join(":");
        repo.with("GIT_ALTERNATE_OBJECT_DIRECTORIES", list).reading(stores)
    }

    /// Copies `commit` and all that it needs from the run's repository to `to`, whose git folder is `git_dir`.
    pub(super) async fn send(&self, git: &Git, commit: &str, to: &Repo, git_dir: &Path) -> Result<()> {
        let to = to.clone().reading([self.git_dir(), self.shared()]);
        let flags = "--quiet --no-tags --no-prune --no-write-fetch-head --no-recurse-submodules --no-auto-gc";
        let from = self.git_dir();
        let args = flags.split(' ').map(OsStr::new).chain([from.as_os_str(), commit.as_ref()]);
        let fetch = to.clone().configured("protocol.version=2 protocol.file.allow=always fetch.writeCommitGraph=false");
        fetch.git("fetch", args).run().await?;

        let stores = [self.git_dir(), self.shared()].map(|store| store.join("lfs/objects"));
        if stores.iter().all(|store| disk::entries(store).next().is_none()) {
            return Ok(());
        }
        let ids = large_file_ids(&self.repository(git), &[commit, "--not", self.users_base()]).await?;
        let destination = large_files(&to, git_dir).await?;
        disk::blocking(move || {
            let copy = |id: &String| copy_large_file(&to.policy, id, &stores, &destination);
            ids.iter().try_for_each(copy).map_err(disk::cannot("copy a large file to", &destination))
        })
        .await
    }
}

/// The objects of Git LFS that the commits of `range` add.
pub async fn large_file_ids(repo: &Repo, range: &[&str]) -> Result<BTreeSet<String>> {
    let flags = "-p -m -U0 --text --no-ext-diff --no-textconv --no-color --no-show-signature --format= -G^oid.sha256:";
    let pointers = repo.git("log", flags.split(' ').chain(range.iter().copied()).chain(["--"])).text().await?;
    let ids = pointers.lines().filter_map(|line| line.strip_prefix("+oid sha256:"));
    Ok(ids.filter(|id| id.len() == 64 && is_hex(id.as_ref())).map(str::to_owned).collect())
}

/// Where Git LFS keeps its objects.
async fn large_files(repo: &Repo, git_dir: &Path) -> Result<PathBuf> {
    let storage = repo.git("config", ["--path", "lfs.storage"]).answer().await?;
    Ok(git_dir.join(storage.as_deref().unwrap_or("lfs")).join("objects"))
}

/// The run can write its own store, so the file is copied and not linked, and must be what its name says.
fn copy_large_file(policy: &Policy, id: &str, stores: &[PathBuf], destination: &Path) -> io::Result<()> {
    let name = format!("{}/{}/{id}", &id[..2], &id[2..4]);
    let found = stores.iter().find_map(|store| policy.open_read(&store.join(&name)).ok());
    let Some(mut file) = found.filter(|_| !destination.join(&name).exists()) else { return Ok(()) };
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    while let length @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..length]);
    }
    if hex(&hasher.finalize()) != id {
        return Err(io::Error::other(format!("the content of {id} is damaged")));
    }
    file.rewind()?;
    let path = destination.join(name);
    policy.destination(&path)?;
    disk::copy(file, &policy.resolve_read(&path)?)
}

/// A run may have written the folders that are linked from, so this takes only regular files that the sandbox may read.
struct Linker {
    policy: Policy,
    cache: PathBuf,
    cancel: CancellationToken,
}

impl Linker {
    fn link_objects(&self, from: &Path, to: &Path, depth: usize) -> io::Result<()> {
        // A repack writes its pack before it removes anything, so loose objects go first, and the packs are listed again
        // until none has vanished.
        self.link_tree(from, to, 1)?;
        let is_pack = |name: &OsStr| {
            let is_draft = name.as_bytes().starts_with(b".") || name.as_bytes().starts_with(b"tmp");
            !is_draft && Path::new(name).extension().is_some_and(|it| it == "pack" || it == "idx" || it == "promisor")
        };
        for _ in 0..MAX_PASSES {
            if self.link_files(&from.join("pack"), &to.join("pack"), is_pack)? {
                break;
            }
        }
        let alternates = disk::read_text(&self.policy, &from.join("info/alternates")).unwrap_or_default();
        let mut others = alternates.lines().filter(|line| !line.is_empty() && depth < MAX_ALTERNATES_DEPTH);
        others.try_for_each(|other| self.link_objects(&from.join(other), to, depth + 1))
    }

    /// Links the files that are named by their hash, `levels` folders down.
    fn link_tree(&self, from: &Path, to: &Path, levels: usize) -> io::Result<()> {
        if levels == 0 {
            return self.link_files(from, to, is_hex).map(drop);
        }
        let entries = self.policy.read_dir(from).into_iter().flatten();
        let mut folders = entries.filter(|entry| entry.kind == Kind::Folder && is_hex(&entry.name));
        folders.try_for_each(|folder| self.link_tree(&from.join(&folder.name), &to.join(&folder.name), levels - 1))
    }

    /// Returns false if a file vanished meanwhile.
    fn link_files(&self, from: &Path, to: &Path, is_wanted: impl Fn(&OsStr) -> bool) -> io::Result<bool> {
        let entries = self.policy.read_dir(from).into_iter().flatten();
        let names: Vec<_> =
            entries.filter(|it| it.kind == Kind::File && is_wanted(&it.name)).map(|it| it.name).collect();
        if names.is_empty() {
            return Ok(true);
        }
        let from = self.policy.resolve_read(from)?;
        let (source, destination) = (sandbox::make_folder(&from)?, sandbox::make_folder(to)?);
        let mut is_whole = true;
        for name in names.iter().filter(|name| self.policy.may_read(&from.join(name))) {
            if self.cancel.is_cancelled() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let linked = match linkat(&source, name, &destination, name, AtFlags::empty()) {
                Err(Errno::XDEV | Errno::PERM | Errno::MLINK) => self.link_a_copy(&from, name, &destination),
                linked => linked.map_err(io::Error::from),
            };
            match linked {
                Err(error) if error.kind() == io::ErrorKind::NotFound => is_whole = false,
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => {}
            }
        }
        Ok(is_whole)
    }

    fn link_a_copy(&self, from: &Path, name: &OsStr, destination: &OwnedFd) -> io::Result<()> {
        let original = from.join(name);
        let copy = self.cache.join(hex(&Sha256::digest(original.as_os_str().as_bytes())));
        let link = || linkat(rustix::fs::CWD, &copy, destination, name, AtFlags::empty());
        match link() {
            Err(Errno::NOENT | Errno::MLINK) => disk::copy(self.policy.open_read(&original)?, &copy)?,
            linked => return Ok(linked?),
        }
        Ok(link()?)
    }
}

impl Git {
    /// Removes the copies that no run links to.
    pub async fn trim_object_cache(&self) -> Result<()> {
        let cache = self.in_home(CACHE);
        // A copy that was made just now is about to be linked.
        let settled = journal::now().timestamp() - 60;
        let is_unused = move |path: &PathBuf| path.metadata().is_ok_and(|it| it.nlink() == 1 && it.ctime() < settled);
        disk::remove(disk::blocking(move || Ok(disk::entries(&cache).filter(is_unused).collect::<Vec<_>>())).await?)
            .await
    }
}

fn is_hex(name: &OsStr) -> bool {
    name.as_bytes().iter().all(u8::is_ascii_hexdigit)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
