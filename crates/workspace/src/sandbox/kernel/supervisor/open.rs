//! Opening files for a command.

use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

use super::call::At;
use super::caller::{self, Caller};
use super::places::{Place, Target};
use super::syscalls::{Answer, DONE, Reply, errno};
use super::{Supervisor, lock};
use crate::sandbox::Confinement;
use crate::sandbox::git::{Change, Verdict};
use crate::sandbox::paths::{self, is_within};
use crate::sandbox::rules::Access;
use crate::sandbox::tool_settings;

const WRITES: OFlags = OFlags::WRONLY.union(OFlags::RDWR).union(OFlags::CREATE).union(OFlags::TRUNC);
const LOOK_FOR_READER_EVERY: Duration = Duration::from_millis(5);
const IS_NEW: OFlags = OFlags::CREATE.union(OFlags::EXCL);

impl Supervisor {
    pub(super) fn open(&'static self, caller: Caller, path: At, flags: OFlags, mode: u64) -> Answer {
        let writes = flags.intersects(WRITES);
        if !writes && self.is_plainly_readable(caller, path).unwrap_or(true) {
            return Ok(Reply::Continue);
        }
        // A trailing slash makes the kernel follow the last name after all. The path is refused below if it is a link.
        let follows_last =
            !flags.contains(OFlags::NOFOLLOW) && !flags.contains(IS_NEW) || flags.contains(OFlags::DIRECTORY);
        let Ok(target) = self.target(caller, path, follows_last) else { return Ok(Reply::Continue) };
        let flags =
            if target.wants_folder && !flags.contains(OFlags::CREATE) { flags | OFlags::DIRECTORY } else { flags };
        match target.place {
            Place::Direct => Ok(Reply::Continue),
            Place::Closed if is_own_terminal(caller, &target.real) => self.open_as(caller, target.real, flags, mode),
            Place::Closed if !writes && !self.may_read(&target.real) => {
                blank(&target.real).unwrap_or_else(|| self.stand_in(&target.real)).map(|file| reply(file, flags))
            }
            _ if !writes => self.open_as(caller, target.real, flags, mode),
            _ if target.wants_folder && flags.contains(OFlags::CREATE) => Err(Errno::ISDIR),
            // Such a file could later be given any name. Programs then make one with a name.
            _ if flags.contains(OFlags::TMPFILE) => Err(Errno::OPNOTSUPP),
            _ => self.open_to_write(caller, target, flags, mode),
        }
    }

    pub(super) fn truncate(&self, caller: Caller, path: At, length: u64) -> Answer {
        let Ok(target) = self.target(caller, path, true) else { return Ok(Reply::Continue) };
        let (credentials, guard) = (caller.credentials()?, lock(&self.guard));
        self.require(&guard, &target, Change::Write)?;
        let file = credentials.act(|| open_exact(&target.real, OFlags::WRONLY | OFlags::NONBLOCK, Mode::empty()))?;
        fs::ftruncate(file, length).map(|()| DONE)
    }

    fn open_to_write(&'static self, caller: Caller, target: Target, flags: OFlags, mode: u64) -> Answer {
        let mut guard = lock(&self.guard);
        // These answers come before a refusal, as they do from the kernel.
        match (target.real.symlink_metadata(), flags.contains(OFlags::CREATE)) {
            (Ok(_), true) if flags.contains(OFlags::EXCL) => return Err(Errno::EXIST),
            (Ok(found), _) if found.is_dir() => return Err(Errno::ISDIR),
            (Err(error), false) => return Err(errno(error)),
            _ => {}
        }
        match (self.judge(&guard, &target, Change::Write)?, target.place) {
            (Verdict::Allow, _) => self.open_as(caller, target.real, flags, mode),
            (Verdict::Create, _) => {
                let opened = self.open_as(caller, target.real.clone(), flags | IS_NEW, mode);
                opened.inspect(|_| guard.note_staged(&target.real))
            }
            (Verdict::CheckAnyWrite, Place::Guarded(root)) => {
                drop(guard);
                self.open_draft(root, target.real, flags).map(|file| reply(file, flags))
            }
            _ => Err(self.refuse_in_git(&target.real)),
        }
    }

    fn open_as(&'static self, caller: Caller, real: PathBuf, flags: OFlags, mode: u64) -> Answer {
        let credentials = caller.credentials()?;
        let mode = if flags.contains(OFlags::CREATE) { credentials.mode(mode) } else { Mode::empty() };
        // Without this flag, a file that becomes a pipe after the look at it would hold up the supervisor.
        let open = |real: &Path, waiting| credentials.act(|| open_exact(real, flags | waiting, mode));
        if !real.symlink_metadata().is_ok_and(|found| found.file_type().is_fifo()) {
            let file = open(&real, OFlags::NONBLOCK)?;
            fs::fcntl_setfl(&file, flags)?;
            return Ok(reply(file, flags));
        }
        let pipe = open_exact(&real, OFlags::PATH, Mode::empty())?;
        let waits = !flags.contains(OFlags::NONBLOCK);
        // A writer does not wait in the kernel, where it would stay after its caller had been killed.
        let at_once = if waits && !flags.contains(OFlags::WRONLY) { OFlags::empty() } else { OFlags::NONBLOCK };
        self.in_background(caller, move || {
            let open = || fs::open(paths::of_descriptor(&pipe), flags & OFlags::RWMODE | at_once, Mode::empty());
            loop {
                match credentials.act(open) {
                    Err(Errno::NXIO) if waits => std::thread::sleep(LOOK_FOR_READER_EVERY),
                    opened => {
                        return opened.and_then(|file| fs::fcntl_setfl(&file, flags).map(|()| reply(file, flags)));
                    }
                }
                if !self.listener.is_waiting(caller.call) {
                    return Err(Errno::INTR);
                }
            }
        })
    }

    /// Whether Landlock allows the path as it is written. Most opens end here, and Landlock judges their symlinks.
    fn is_plainly_readable(&self, caller: Caller, path: At) -> Result<bool, Errno> {
        let absolute = caller.absolute(path.folder, &caller.string(path.address)?)?;
        let rules = &self.plan.confinement.rules;
        let is_whole = |(access, root): (Access, &Path)| {
            access != Access::Hidden && root != "/" && rules.hidden_in(root).next().is_none()
        };
        Ok(paths::is_plain(&absolute) && rules.nearest(&absolute).is_some_and(is_whole))
    }

    fn may_read(&self, real: &Path) -> bool {
        match real.strip_prefix("/proc") {
            Ok(entry) => entry.iter().next().and_then(|name| name.to_str()?.parse().ok()).is_none_or(caller::is_inside),
            Err(_) if is_within(real, "/dev".as_ref()) => real == "/dev",
            Err(_) => real == "/" || self.plan.confinement.rules.may_read(real),
        }
    }

    /// Programs list the folders above their own, in search of settings. In place of such a folder they get one with only
    /// the entries that lead to something readable, as they would with namespaces.
    fn stand_in(&self, real: &Path) -> Result<OwnedFd, Errno> {
        let Confinement { rules, temporary, .. } = &self.plan.confinement;
        let entries =
            rules.allowed().filter_map(|allowed| allowed.ancestors().find(|entry| entry.parent() == Some(real)));
        let entries: Vec<_> = entries.filter(|entry| entry.exists()).collect();
        if entries.is_empty() {
            return Err(Errno::NOENT);
        }
        let path = temporary.join(".above").join(paths::digest(real.as_os_str().as_encoded_bytes()));
        let folder = paths::make_folder(&path).map_err(errno)?;
        for entry in entries {
            fs::symlinkat(entry, &folder, entry.file_name().unwrap_or_default()).ok();
        }
        fs::openat(folder, ".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
    }
}

fn reply(file: OwnedFd, flags: OFlags) -> Reply {
    Reply::File { file, closes_on_exec: flags.contains(OFlags::CLOEXEC) }
}

/// What a command gets for a closed file, if tools would take its absence for a fault.
fn blank(real: &Path) -> Option<Result<OwnedFd, Errno>> {
    let content = tool_settings::blank(real).filter(|_| real.is_file())?;
    let file = fs::memfd_create("blank", fs::MemfdFlags::CLOEXEC);
    Some(file.and_then(|file| rustix::io::pwrite(&file, content.as_bytes(), 0).map(|_| file)))
}

/// `openat` ignores flags that it does not know, and `openat2` does not.
fn open_exact(real: &Path, flags: OFlags, mode: Mode) -> Result<OwnedFd, Errno> {
    let (folder, name) = real.parent().zip(real.file_name()).unwrap_or((real, ".".as_ref()));
    let folder = paths::open_exact(folder, OFlags::PATH | OFlags::DIRECTORY).map_err(errno)?;
    fs::openat(folder, name, flags | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC, mode)
}

/// Without namespaces, `/dev/pts` has the user's terminals too. The caller's own are those of which it holds either end.
fn is_own_terminal(caller: Caller, real: &Path) -> bool {
    let Some(number) = real.strip_prefix("/dev/pts").ok().and_then(|name| name.to_str()?.parse().ok()) else {
        return false;
    };
    let mut descriptors = std::fs::read_dir(format!("/proc/{}/fd", caller.thread)).into_iter().flatten().flatten();
    descriptors.any(|entry| {
        let info = || caller::read_text(&format!("/proc/{}/fdinfo/{}", caller.thread, entry.file_name().display()));
        entry.path().read_link().is_ok_and(|file| file == real)
            || info().and_then(|info| caller::number_after(&info, "tty-index:", 0, 10)) == Ok(number)
    })
}
