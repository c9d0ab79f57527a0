//! The temporary folder and the home that a run has to itself. They outlast a park, and go when the run ends.
//! A runner's home is kept for longer, since its session is there.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use api::RunId;

use super::paths::{self, digest};
use super::places::Places;
use super::survey::entries;

/// Far longer than the server waits for one of its own commands.
const SCRATCH_LIFETIME: Duration = Duration::from_secs(24 * 3600);

const KEPT: &str = "kept";

#[derive(Clone, Copy, PartialEq)]
pub enum Removal {
    /// It leaves a home that is kept.
    AtEnd,
    ForGood,
}

pub struct RunFolders {
    /// In the server's home. It is made first and removed last, so that it stands for all the rest after a crash.
    record: PathBuf,
    pub home: PathBuf,
    /// Not in the server's home, whose path may be too long for a socket.
    pub temporary: PathBuf,
}

/// What a new home starts with, by relative path.
pub type Layout = BTreeMap<PathBuf, Item>;

pub enum Item {
    Link(PathBuf),
    File(String),
}

impl RunFolders {
    pub fn of(places: &Places, run: RunId) -> Self {
        let record = homes(places).join(run.to_string());
        let temporary = places.temporary.join(format!("subagentd-{}", digest(record.as_os_str().as_bytes())));
        Self { home: record.join("home"), record, temporary }
    }

    /// The runs that have any.
    pub fn all(places: &Places) -> Vec<RunId> {
        entries(&homes(places)).filter_map(|record| record.file_name()?.to_str()?.parse().ok().map(RunId)).collect()
    }

    pub fn exist(&self) -> bool {
        self.record.exists()
    }

    /// Makes what is missing. A home that exists is left alone, since the run may have put symlinks anywhere in it.
    pub fn make(&self, layout: impl FnOnce() -> Layout) -> io::Result<()> {
        if !self.home.exists() {
            let draft = self.record.join("draft");
            paths::remove_tree(&draft)?;
            DirBuilder::new().recursive(true).mode(0o700).create(&draft).map_err(cannot_make(&draft))?;
            fill(&draft, layout()).and_then(|()| fs::rename(&draft, &self.home)).map_err(cannot_make(&self.home))?;
        }
        make_private(&self.temporary)
    }

    /// Has the home outlast the end of the run.
    pub fn keep_home(&self) -> io::Result<()> {
        fs::write(self.record.join(KEPT), "")
    }

    pub fn remove(&self, removal: Removal) -> io::Result<()> {
        if is_ours(&self.temporary) {
            paths::remove_tree(&self.temporary)?;
        }
        if removal == Removal::AtEnd && self.record.join(KEPT).exists() {
            Ok(())
        } else {
            paths::remove_tree(&self.record)
        }
    }
}

/// The temporary folder of commands that belong to no run. It is made only for a command, and goes with this.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new(places: &Places) -> Self {
        Self(scratches(places).join(format!("{:016x}", rand::random::<u64>())))
    }

    pub fn make(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).map_err(cannot_make(&self.0))
    }

    /// Removes those that a killed server has left.
    pub fn sweep(places: &Places) -> io::Result<()> {
        let age = |folder: &PathBuf| folder.metadata().ok()?.modified().ok()?.elapsed().ok();
        let mut old = entries(&scratches(places)).filter(|folder| age(folder) > Some(SCRATCH_LIFETIME));
        old.try_for_each(|folder| paths::remove_tree(&folder))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let folder = std::mem::take(&mut self.0);
        if fs::remove_dir(&folder).is_err_and(|error| error.kind() == ErrorKind::DirectoryNotEmpty) {
            std::thread::Builder::new().spawn(move || paths::remove_tree(&folder)).ok();
        }
    }
}

fn homes(places: &Places) -> PathBuf {
    places.server_home.join("homes")
}

fn scratches(places: &Places) -> PathBuf {
    places.server_home.join("scratch")
}

/// Nothing in `layout` may lie below another of its items.
fn fill(home: &Path, layout: Layout) -> io::Result<()> {
    let mut made = home.to_owned();
    for (relative, item) in layout {
        let path = home.join(relative);
        if let Some(folder) = path.parent().filter(|folder| !made.starts_with(folder)) {
            fs::create_dir_all(folder)?;
            made = folder.to_owned();
        }
        match item {
            Item::Link(target) => symlink(target, path)?,
            Item::File(text) => fs::write(path, text)?,
        }
    }
    Ok(())
}

/// Any user can make an entry in the system's temporary folder, so one that is there already must be ours.
fn make_private(folder: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && is_ours(folder) => Ok(()),
        made => made.map_err(cannot_make(folder)),
    }
}

fn is_ours(folder: &Path) -> bool {
    folder.symlink_metadata().is_ok_and(|found| found.is_dir() && found.uid() == rustix::process::geteuid().as_raw())
}

pub fn cannot_make(folder: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::other(format!("cannot make {}: {error}", folder.display()))
}
