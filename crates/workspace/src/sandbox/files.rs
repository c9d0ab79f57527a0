//! The server's own file access for a run. It decides on a real path, and then opens exactly that path.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use api::SandboxMode;
use rustix::fs::{self, Access, AtFlags, Dir, FileType, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;

use super::{Policy, paths};

pub struct Entry {
    pub name: OsString,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    /// A symlink, pipe, socket or device.
    Other,
}

pub struct Opened {
    pub file: File,
    pub real: PathBuf,
    pub size: u64,
}

/// In all of these, a relative path starts at the workspace.
impl Policy {
    /// Opens a regular file. Anything else is an error that says what it is, so this never waits for a pipe.
    pub fn open_read(&self, path: &Path) -> io::Result<File> {
        self.open(path).map(|opened| opened.file)
    }

    /// [`Self::open_read`], with what opening the file has shown of it.
    pub fn open(&self, path: &Path) -> io::Result<Opened> {
        let path = self.workspace().join(path);
        // Most paths are real as they stand, and the kernel proves that while it opens them.
        if cfg!(target_os = "linux")
            && paths::is_plain(&path)
            && self.may_read(&path)
            && let Ok((file, size)) = open_regular(&path)
        {
            return Ok(Opened { file, real: path.components().collect(), size });
        }
        let real = self.resolve_read(&path)?;
        let (file, size) = open_regular(&real)?;
        Ok(Opened { file, real, size })
    }

    /// [`Self::open_read`] for a real path that was just seen to be a regular file. It returns the size too. A pipe
    /// that has taken its place since is opened, without waiting, before it is refused.
    pub fn open_seen(&self, real: &Path) -> io::Result<(File, u64)> {
        if self.may_read(real) { open_if_regular(real) } else { Err(denied("the sandbox hides it")) }
    }

    /// The real path of `path`, if it may be read.
    pub fn resolve_read(&self, path: &Path) -> io::Result<PathBuf> {
        let path = self.workspace().join(path);
        match paths::resolve(&path)? {
            real if !self.may_read(&real) => Err(denied(match self.is_hidden(&real) {
                true if real.starts_with("/dev") => "the sandbox hides it, as it does all devices",
                true => "the sandbox hides it",
                false => "the sandbox hides it, unless the server's setting `sandbox.readable` names it",
            })),
            real if !self.may_follow(&path, &real) => Err(denied("a symlink takes it outside the working folder")),
            real => Ok(real),
        }
    }

    /// A folder's entries, in no order.
    pub fn read_dir(&self, path: &Path) -> io::Result<impl Iterator<Item = Entry> + use<>> {
        let real = self.resolve_read(path)?;
        let entries = Dir::new(paths::open_exact(&real, OFlags::RDONLY | OFlags::DIRECTORY)?)?;
        Ok(entries.map_while(Result::ok).filter_map(move |entry| {
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let file_type = match entry.file_type() {
                FileType::Unknown => FileType::from_raw_mode(fs::lstat(real.join(name)).ok()?.st_mode),
                known => known,
            };
            let kind = match file_type {
                FileType::RegularFile => Kind::File,
                FileType::Directory => Kind::Folder,
                _ => Kind::Other,
            };
            (name != "." && name != "..").then(|| Entry { name: name.into(), kind })
        }))
    }

    /// Where a write to `path` would go, if it is allowed.
    pub fn destination(&self, path: &Path) -> io::Result<Destination> {
        let real = self.resolve_read(path)?;
        match self.mode() {
            _ if self.may_write(&real) => self.prepare_for(&real).map(|()| Destination(real)),
            SandboxMode::ReadOnly => Err(denied("the sandbox is read-only")),
            _ => Err(denied("the sandbox allows writing only in the working folder, `~` and `$TMPDIR`")),
        }
    }

    /// Like [`Self::destination`], for a path that a model chose. Only git itself has reason to write in git's folders.
    pub fn destination_outside_git(&self, path: &Path) -> io::Result<Destination> {
        let destination = self.destination(path)?;
        if self.is_gits(&destination.0) {
            return Err(denied("the sandbox keeps git's own files from being edited, since git obeys them outside it"));
        }
        Ok(destination)
    }

    /// See [`Destination::replace`].
    pub fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.destination(path)?.replace(content)
    }
}

/// A real path that a run may write to.
#[derive(Hash)]
pub struct Destination(PathBuf);

impl Destination {
    /// For a path that the server chose.
    pub(super) fn exactly(real: PathBuf) -> Self {
        Self(real)
    }

    pub fn open_read(&self) -> io::Result<File> {
        open_regular(&self.0).map(|(file, _)| file)
    }

    /// Writes the whole file in one step, making its folders. An existing file keeps its mode and owner.
    pub fn replace(&self, content: &[u8]) -> io::Result<()> {
        self.replace_or_make(content, 0o666)
    }

    pub(super) fn replace_or_make(&self, content: &[u8], mode_if_new: fs::RawMode) -> io::Result<()> {
        let (parent, name) = self.0.parent().zip(self.0.file_name()).ok_or(Errno::ISDIR)?;
        let folder = paths::make_folder(parent)?;
        let old = writable_file(&folder, name)?;
        let draft = format!(".subagentd-{:016x}", rand::random::<u64>());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mode = Mode::from_raw_mode(if old.is_some() { 0o600 } else { mode_if_new });
        let file = File::from(fs::openat(&folder, &draft, flags, mode)?);
        let written = fill(file, content, old).and_then(|()| Ok(fs::renameat(&folder, &draft, &folder, name)?));
        if written.is_err() {
            fs::unlinkat(&folder, &draft, AtFlags::empty()).ok();
        }
        written
    }
}

/// The file that a rename would replace. A rename alone would also replace a pipe or a write-protected file.
fn writable_file(folder: &OwnedFd, name: &OsStr) -> io::Result<Option<Stat>> {
    let stat = match fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => return Ok(None),
        stat => stat?,
    };
    require_regular(&stat)?;
    fs::accessat(folder, name, Access::WRITE_OK, AtFlags::empty())?;
    Ok(Some(stat))
}

fn fill(mut file: File, content: &[u8], old: Option<Stat>) -> io::Result<()> {
    file.write_all(content)?;
    if let Some(old) = old {
        // Only root may give a file away.
        fs::fchown(&file, Some(Uid::from_raw(old.st_uid)), Some(Gid::from_raw(old.st_gid))).ok();
        fs::fchmod(&file, Mode::from_raw_mode(old.st_mode))?;
    }
    file.sync_data()
}

fn open_regular(real: &Path) -> io::Result<(File, u64)> {
    // Merely opening a pipe or a device has effects, so look first. Look again after, in case it was swapped.
    require_regular(&fs::stat(real)?)?;
    open_if_regular(real)
}

fn open_if_regular(real: &Path) -> io::Result<(File, u64)> {
    let file = paths::open_exact(real, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY)?;
    let stat = fs::fstat(&file)?;
    require_regular(&stat)?;
    Ok((file.into(), stat.st_size as u64))
}

fn require_regular(stat: &Stat) -> io::Result<()> {
    let (kind, what) = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => return Ok(()),
        FileType::Directory => (io::ErrorKind::IsADirectory, "a folder"),
        FileType::Fifo => (io::ErrorKind::InvalidInput, "a pipe"),
        FileType::Socket => (io::ErrorKind::InvalidInput, "a socket"),
        FileType::Symlink => (io::ErrorKind::InvalidInput, "a symlink"),
        _ => (io::ErrorKind::InvalidInput, "a device"),
    };
    Err(io::Error::new(kind, format!("it is {what}, not a regular file")))
}

fn denied(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, reason)
}
