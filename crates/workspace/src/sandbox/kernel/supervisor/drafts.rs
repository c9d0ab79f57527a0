//! Writes to those of git's files whose content needs a check. No command ever has such a file open for writing.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, FlockOperation, MemfdFlags, Mode, OFlags};
use rustix::io::Errno;

use super::places::git_refusal;
use super::syscalls::errno;
use super::{Supervisor, lock};
use crate::sandbox::git::Guard;
use crate::sandbox::{Destination, paths};

const MAX_DRAFTS: usize = 64;
/// The largest of these files is the list of a repository's refs.
const MAX_BYTES: u64 = 256 << 20;

/// A file in memory that a command writes in place of the real one. The command's descriptor holds a lock on it.
pub struct Draft {
    file: File,
    root: PathBuf,
    real: PathBuf,
}

impl Supervisor {
    pub(super) fn open_draft(&'static self, root: &Path, real: PathBuf, flags: OFlags) -> Result<OwnedFd, Errno> {
        let mut drafts = lock(&self.drafts);
        if drafts.len() == MAX_DRAFTS {
            return Err(Errno::MFILE);
        }
        let mut file = File::from(fs::memfd_create("draft", MemfdFlags::CLOEXEC)?);
        if !flags.contains(OFlags::TRUNC) {
            file.write_all(&content_of(&real)?).map_err(errno)?;
        }
        let reopen = |flags| fs::open(paths::of_descriptor(&file), flags | OFlags::CLOEXEC, Mode::empty());
        let (theirs, watched) = (reopen(flags & (OFlags::RWMODE | OFlags::APPEND))?, reopen(OFlags::RDONLY)?);
        fs::flock(&theirs, FlockOperation::NonBlockingLockExclusive)?;
        drafts.push(Draft { file, root: root.into(), real });
        let finish_when_closed = move || {
            fs::flock(watched, FlockOperation::LockShared).ok();
            self.finish_drafts();
        };
        std::thread::Builder::new().spawn(finish_when_closed).map_err(errno)?;
        Ok(theirs)
    }

    /// Stores the drafts that have been closed. This also comes before every call, which keeps a program's changes in order.
    pub(super) fn finish_drafts(&self) {
        let mut drafts = lock(&self.drafts);
        let is_closed = |draft: &mut Draft| fs::flock(&draft.file, FlockOperation::NonBlockingLockShared).is_ok();
        for Draft { mut file, root, real } in drafts.extract_if(.., is_closed) {
            let content = file.rewind().map_err(errno).and_then(|()| read(file));
            if content.and_then(|new| store_checked(&mut lock(&self.guard), &root, &real, &new)).is_err() {
                // The command has been told that it succeeded.
                self.notes.report(git_refusal(&real));
            }
        }
    }
}

/// Writes `new` to a fresh file at `real`, if the guard accepts it.
pub fn store_checked(guard: &mut Guard, root: &Path, real: &Path, new: &[u8]) -> Result<(), Errno> {
    let is_new = real.symlink_metadata().is_err();
    let old = content_of(real)?;
    let accepted = guard.accept(root, real, &old, new).ok_or(Errno::ACCESS)?;
    Destination::exactly(real.into()).replace_or_make(&accepted, 0o644).map_err(errno)?;
    if is_new {
        guard.note_made(root, real);
    }
    Ok(())
}

/// A file that is missing is empty.
pub fn content_of(real: &Path) -> Result<Vec<u8>, Errno> {
    match Destination::exactly(real.into()).open_read() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        opened => read(opened.map_err(errno)?),
    }
}

fn read(file: File) -> Result<Vec<u8>, Errno> {
    let mut content = Vec::new();
    file.take(MAX_BYTES + 1).read_to_end(&mut content).map_err(errno)?;
    if content.len() as u64 > MAX_BYTES { Err(Errno::FBIG) } else { Ok(content) }
}
