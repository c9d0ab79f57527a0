//! The names in folders. Reading them costs as much as looking at the files, so an unchanged folder is not read again.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::SystemTime;

use rustix::fs::{self, Dir};

use super::stamp::{Facts, Stamp};

/// The file systems that are known to change a folder's times with its names: ext4, XFS, Btrfs, ZFS, F2FS, tmpfs and
/// overlayfs. Some over FUSE or a network do not.
const RELIABLE: [u32; 7] = [0xef53, 0x5846_5342, 0x9123_683e, 0x2fc1_2fc1, 0xf2f5_2010, 0x0102_1994, 0x794c_7630];

pub type Name = Arc<OsStr>;

#[derive(Default)]
pub struct Names {
    of_this_walk: HashMap<Stamp, Arc<[Name]>>,
    of_last_walk: HashMap<Stamp, Arc<[Name]>>,
}

impl Names {
    /// Forgets the folders that the last walk did not come across.
    pub fn begin_walk(&mut self) {
        self.of_last_walk = std::mem::take(&mut self.of_this_walk);
    }

    /// Those of a folder that is as the last walk found it, and that this one has yet to enter.
    pub fn known(&self, folder: Stamp) -> Option<&[Name]> {
        self.of_last_walk.get(&folder).map(|names| &**names)
    }

    pub fn of(&mut self, folder: &OwnedFd) -> io::Result<Arc<[Name]>> {
        let (now, facts) = (SystemTime::now(), Facts::of(&fs::fstat(folder)?));
        let known = self.of_last_walk.remove(&facts.stamp);
        let lasts = known.is_some() || facts.is_settled(now) && is_reliable(folder);
        let names = known.map_or_else(|| read(folder), Ok)?;
        if lasts {
            self.of_this_walk.insert(facts.stamp, names.clone());
        }
        Ok(names)
    }
}

#[allow(clippy::unnecessary_cast, reason = "the field's type differs between platforms")]
fn is_reliable(folder: &OwnedFd) -> bool {
    fs::fstatfs(folder).is_ok_and(|it| RELIABLE.contains(&(it.f_type as u32)))
}

/// Sorted, so that what finds no room is the same each time.
fn read(folder: &OwnedFd) -> io::Result<Arc<[Name]>> {
    let entries = Dir::read_from(folder)?.map(|entry| Ok(Name::from(OsStr::from_bytes(entry?.file_name().to_bytes()))));
    let mut names = entries.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| &**name != "." && &**name != "..");
    names.sort_unstable();
    Ok(names.into())
}
