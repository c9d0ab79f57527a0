//! Knowing that a file or a folder is unchanged, without reading it.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::time::{Duration, SystemTime};

use journal::Digest;
use rustix::fs::{self, AtFlags, FileType, Stat};

/// A file that changed this recently could change again within one tick of its file system's clock, unnoticed.
pub const FINE_TICK: Duration = Duration::from_millis(20);
/// That of a file system which keeps whole seconds.
const COARSE_TICK: Duration = Duration::from_secs(2);

/// Stands for a file's inode, size and times. The same stamp means the same content.
pub type Stamp = Digest;

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between platforms")]
pub fn stamp_of(stat: &Stat) -> Stamp {
    let Stat { st_dev, st_ino, st_size, st_mtime, st_mtime_nsec, st_ctime, st_ctime_nsec, .. } = *stat;
    let facts = [
        st_dev as u64,
        st_ino as u64,
        st_size as u64,
        st_mtime as u64,
        st_mtime_nsec as u64,
        st_ctime as u64,
        st_ctime_nsec as u64,
    ];
    Digest::of(facts.map(u64::to_le_bytes).as_flattened())
}

pub fn mode_of(stat: &Stat) -> u16 {
    (stat.st_mode & 0o777) as u16
}

/// What a checkpoint needs to know of a file, short of its content.
#[derive(Clone, Copy)]
pub struct Facts {
    pub stamp: Stamp,
    pub kind: FileType,
    /// The permissions.
    pub mode: u16,
    pub size: u64,
    pub inode: u64,
    pub has_one_name: bool,
    /// Since the epoch.
    changed_at: Duration,
}

impl Facts {
    /// Those of a symlink are its own.
    pub fn at(folder: &OwnedFd, name: &OsStr) -> rustix::io::Result<Self> {
        fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).map(|stat| Self::of(&stat))
    }

    pub fn of(stat: &Stat) -> Self {
        Self {
            stamp: stamp_of(stat),
            kind: FileType::from_raw_mode(stat.st_mode),
            mode: mode_of(stat),
            size: stat.st_size as u64,
            inode: stat.st_ino,
            has_one_name: stat.st_nlink == 1,
            changed_at: Duration::new(stat.st_ctime as u64, stat.st_ctime_nsec as u32),
        }
    }

    /// Whether any change after `since` gives it another stamp.
    pub fn is_settled(&self, since: SystemTime) -> bool {
        let tick = if self.changed_at.subsec_nanos() == 0 { COARSE_TICK } else { FINE_TICK };
        since.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|since| self.changed_at.saturating_add(tick) < since)
    }
}
