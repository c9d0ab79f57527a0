//! The folder that holds the checkpoints of all of a site's runs.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use api::RunId;
use journal::Digest;
use tempfile::NamedTempFile;

/// Cheap to clone.
#[derive(Clone)]
pub struct Store {
    folder: Arc<Path>,
    pub(super) max_bytes: u64,
    /// What this process has added since it last collected.
    pub(super) added_bytes: Arc<AtomicU64>,
}

impl Store {
    pub fn new(server_home: &Path, max_bytes: u64) -> Self {
        let home = server_home.canonicalize().unwrap_or_else(|_| server_home.into());
        Self { folder: home.join("checkpoints").into(), max_bytes, added_bytes: Arc::default() }
    }

    /// A real path at which all of the site's nodes find the same, whatever else of their homes they share.
    pub(crate) fn site_path(&self, name: &str) -> PathBuf {
        self.folder.canonicalize().unwrap_or_else(|_| self.folder.to_path_buf()).join(name)
    }

    /// Files' contents and trees, each under its digest.
    pub(crate) fn objects(&self) -> PathBuf {
        self.folder.join("objects")
    }

    /// A file for each run, with the digests of its trees. An object lasts for as long as one of these leads to it.
    pub(super) fn runs(&self) -> PathBuf {
        self.folder.join("runs")
    }

    /// A file for each folder, by which an unchanged file is known without reading it.
    pub(super) fn indexes(&self) -> PathBuf {
        self.folder.join("indexes")
    }

    /// A note for each recent rewind.
    pub(super) fn rewinds(&self) -> PathBuf {
        self.folder.join("rewinds")
    }

    /// What is being written, by somebody who has the [`hold`](Self::hold).
    pub(crate) fn drafts(&self) -> PathBuf {
        self.folder.join("drafts")
    }

    pub(crate) fn path_of(&self, id: Digest) -> PathBuf {
        let name = id.to_string();
        self.objects().join(&name[..2]).join(&name[2..])
    }

    /// Nothing is deleted until the file is closed. Hold it from writing objects until a run refers to them.
    pub(crate) fn hold(&self) -> io::Result<File> {
        let lock = self.lock_file()?;
        lock.lock_shared().map(|()| lock)
    }

    /// Waits until no other rewind of the site is under way. The turn lasts until the file is closed.
    pub fn turn_to_rewind(&self) -> io::Result<File> {
        let lock = self.open_lock("rewind.lock")?;
        lock.lock().map(|()| lock)
    }

    pub(super) fn lock_file(&self) -> io::Result<File> {
        self.open_lock("objects.lock")
    }

    fn open_lock(&self, name: &str) -> io::Result<File> {
        in_its_folder(&self.folder.join(name), |path| File::options().append(true).create(true).open(path))
    }

    /// Objects are not flushed, so a power cut may have left one short.
    pub(super) fn has(&self, id: Digest, size: u64) -> bool {
        self.path_of(id).metadata().is_ok_and(|found| found.len() == size)
    }

    pub(super) fn put(&self, content: &[u8]) -> io::Result<Digest> {
        let id = Digest::of(content);
        self.put_as(id, content).map(|()| id)
    }

    pub(super) fn put_as(&self, id: Digest, content: &[u8]) -> io::Result<()> {
        if !self.has(id, content.len() as u64) {
            self.replace(&self.path_of(id), content)?;
            self.added_bytes.fetch_add(content.len() as u64, Relaxed);
        }
        Ok(())
    }

    pub(super) fn get(&self, id: Digest) -> io::Result<Vec<u8>> {
        match fs::read(self.path_of(id)) {
            Ok(content) if Digest::of(&content) == id => Ok(content),
            Ok(_) => Err(io::Error::other("a checkpoint is damaged")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(io::Error::other(
                "they have made way at `checkpoints.max_mib`, or are in a home that this node does not share",
            )),
            Err(error) => Err(error),
        }
    }

    /// Writes a file of the store in one step.
    pub(super) fn replace(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let mut draft = in_its_folder(&self.drafts().join("any"), |_| NamedTempFile::new_in(self.drafts()))?;
        draft.write_all(content)?;
        let draft = draft.into_temp_path();
        in_its_folder(path, |path| fs::rename(&draft, path))
    }

    pub(super) fn append(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        in_its_folder(path, |path| File::options().append(true).create(true).open(path))?.write_all(content)
    }

    pub(super) fn has_run(&self, run: RunId) -> bool {
        self.runs().join(run.to_string()).exists()
    }

    /// Keeps `tree`, and all that it holds, for as long as `run` has checkpoints.
    pub(crate) fn keep(&self, run: RunId, tree: Digest) -> io::Result<()> {
        self.append(&self.runs().join(run.to_string()), &tree.to_bytes())
    }

    /// The runs that have checkpoints here.
    pub fn runs_on_disk(&self) -> Vec<RunId> {
        let names = self.runs().read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| name.to_str()?.parse().ok().map(RunId)).collect()
    }

    /// Lets the next collection take the run's checkpoints.
    pub fn forget(&self, run: RunId) {
        fs::remove_file(self.runs().join(run.to_string())).ok();
    }
}

/// Makes the folder of `path` if `act` finds it missing. Only the server's user may enter it: it holds users' files.
fn in_its_folder<T>(path: &Path, act: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    match (act(path), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            act(path)
        }
        (result, _) => result,
    }
}
