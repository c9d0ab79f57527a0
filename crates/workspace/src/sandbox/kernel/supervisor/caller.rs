//! The thread that waits for its call: its memory, its descriptors, and where its paths lead.

use std::ffi::{OsStr, OsString};
use std::os::fd::RawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::syscalls::{self, errno};
use crate::sandbox::paths;

const MAX_LINKS: usize = 40;
const PAGE: usize = 4096;

#[derive(Clone, Copy)]
pub struct Caller {
    pub thread: u32,
    /// Names the call in answers.
    pub call: u64,
}

/// What decides the mode and the owner of a file that the caller makes.
pub struct Credentials {
    umask: Mode,
    user: u32,
    group: u32,
}

impl Caller {
    pub fn bytes(self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; length];
        let is_whole = length == 0 || syscalls::read_memory(self.thread, address, &mut bytes)? == length;
        if is_whole { Ok(bytes) } else { Err(Errno::FAULT) }
    }

    pub fn string(self, address: u64) -> Result<OsString, Errno> {
        let mut bytes = Vec::new();
        while bytes.len() < libc::PATH_MAX as usize {
            // A read must not reach into the next page, which may be unmapped.
            let at = address.wrapping_add(bytes.len() as u64);
            let part = self.bytes(at, (PAGE - at as usize % PAGE).min(512))?;
            let end = memchr::memchr(0, &part);
            bytes.extend_from_slice(&part[..end.unwrap_or(part.len())]);
            if end.is_some() {
                return Ok(OsString::from_vec(bytes));
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    pub fn descriptor(self, number: RawFd) -> PathBuf {
        match number {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.thread).into(),
            _ => format!("/proc/{}/fd/{number}", self.thread).into(),
        }
    }

    pub fn descriptor_flags(self, number: RawFd) -> Result<OFlags, Errno> {
        let info = read_text(&format!("/proc/{}/fdinfo/{number}", self.thread)).map_err(|_| Errno::BADF)?;
        number_after(&info, "flags:", 0, 8).map(OFlags::from_bits_retain)
    }

    /// `path`, which starts at the descriptor `folder` if it is relative.
    pub fn absolute(self, folder: RawFd, path: &OsStr) -> Result<PathBuf, Errno> {
        match path.as_bytes() {
            [] => Err(Errno::NOENT),
            [b'/', ..] => Ok(path.into()),
            _ => Ok(read_link(&self.descriptor(folder))?.join(path)),
        }
    }

    /// The real path to which `absolute` leads for the caller. Only its last name may be missing.
    pub fn resolve(self, absolute: &Path, follows_last: bool) -> Result<PathBuf, Errno> {
        let names = |path: &Path| path.components().rev().map(|name| name.as_os_str().to_owned()).collect::<Vec<_>>();
        // Most folders are real as they stand, and the kernel proves that in one call.
        let is_real = |folder: &Path| {
            paths::is_plain(folder) && paths::open_exact(folder, OFlags::PATH | OFlags::DIRECTORY).is_ok()
        };
        let (mut real, mut pending) = match absolute.parent().zip(absolute.file_name()) {
            Some((folder, name)) if is_real(folder) => (folder.components().collect(), vec![name.to_owned()]),
            _ => (PathBuf::new(), names(absolute)),
        };
        let mut links = 0;
        while let Some(name) = pending.pop() {
            match Path::new(&name).components().next() {
                Some(Component::ParentDir) => drop(real.pop()),
                Some(Component::CurDir) => {}
                _ => real.push(&name),
            }
            if pending.is_empty() && !follows_last {
                break;
            }
            let target = match real.as_os_str().as_bytes() {
                b"/proc/self" => Ok(self.process()?.to_string().into()),
                b"/proc/thread-self" => Ok(format!("{}/task/{}", self.process()?, self.thread).into()),
                _ => read_link(&real),
            };
            match target {
                Ok(_) if links == MAX_LINKS => return Err(Errno::LOOP),
                Ok(target) => {
                    links += 1;
                    real.pop();
                    pending.extend(names(&target));
                }
                Err(Errno::INVAL) => {}
                Err(Errno::NOENT) if pending.is_empty() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(real)
    }

    pub fn process(self) -> Result<u32, Errno> {
        number_after(&status(self.thread)?, "Tgid:", 0, 10)
    }

    pub fn credentials(self) -> Result<Credentials, Errno> {
        let status = status(self.thread)?;
        // Of the four ids on a line, the last is the one for files.
        let (user, group) = (number_after(&status, "Uid:", 3, 10)?, number_after(&status, "Gid:", 3, 10)?);
        Ok(Credentials { umask: Mode::from_raw_mode(number_after(&status, "Umask:", 0, 8)?), user, group })
    }
}

impl Credentials {
    pub fn mode(&self, asked: u64) -> Mode {
        Mode::from_raw_mode(asked as u32) & !self.umask
    }

    /// Only a command of a root server can differ from the supervisor.
    pub fn act<T>(&self, action: impl FnOnce() -> T) -> T {
        let ours = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        if (self.user, self.group) == ours {
            return action();
        }
        syscalls::act_as(self.user, self.group);
        let result = action();
        syscalls::act_as(ours.0, ours.1);
        result
    }
}

/// Whether the process or thread `id` is in this sandbox, all of which descends from the supervisor.
pub fn is_inside(mut id: u32) -> bool {
    while let Ok(parent @ 1..) = status(id).and_then(|status| number_after(&status, "PPid:", 0, 10)) {
        if parent == std::process::id() {
            return true;
        }
        id = parent;
    }
    false
}

/// A link in `/proc` can also stand for a pipe, or for a file that has been removed. Neither has a path.
fn read_link(link: &Path) -> Result<PathBuf, Errno> {
    let target = link.read_link().map_err(errno)?;
    let text = target.as_os_str().as_bytes();
    let is_pathless = link.starts_with("/proc")
        && (target.is_relative() && text.contains(&b':')
            || text.ends_with(b" (deleted)") && link.metadata().is_ok_and(|found| found.nlink() == 0));
    if is_pathless { Err(Errno::NOTDIR) } else { Ok(target) }
}

fn status(id: u32) -> Result<String, Errno> {
    read_text(&format!("/proc/{id}/status"))
}

/// The start of a file in `/proc`, which is all that is needed, in one call.
pub fn read_text(path: &str) -> Result<String, Errno> {
    let mut buffer = [0; 512];
    let length = rustix::io::read(rustix::fs::open(path, OFlags::CLOEXEC, Mode::empty())?, &mut buffer)?;
    Ok(String::from_utf8_lossy(&buffer[..length]).into_owned())
}

pub fn number_after(text: &str, label: &str, index: usize, radix: u32) -> Result<u32, Errno> {
    let word = text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().nth(index));
    word.and_then(|word| u32::from_str_radix(word, radix).ok()).ok_or(Errno::SRCH)
}
