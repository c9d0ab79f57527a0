//! Knowing that a file or a folder is unchanged, without reading it.

use std::time::{Duration, SystemTime};

use journal::Digest;
use rustix::fs::Stat;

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

/// Whether any change after `since` gives it another stamp.
pub fn is_settled(stat: &Stat, since: SystemTime) -> bool {
    let tick = if stat.st_ctime_nsec == 0 { COARSE_TICK } else { FINE_TICK };
    let changed_at = Duration::new(stat.st_ctime as u64, stat.st_ctime_nsec as u32);
    since.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|since| changed_at.saturating_add(tick) < since)
}
