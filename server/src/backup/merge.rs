//! Moves a backup's files into a home, deleting none of the home's.

use std::fs;
use std::io::Result;
use std::path::{Path, PathBuf};

use super::archive::{HOME_ENTRIES, SITE};
use crate::home::Home;

/// Of two different files with one name, the home's stays in use, unless `force`. Returns where the others were put.
pub fn into_home(saved: &Path, home: &Home, force: bool) -> Result<Vec<PathBuf>> {
    let mut set_aside = Vec::new();
    for name in HOME_ENTRIES.into_iter().filter(|name| saved.join(name).exists()) {
        // The restored runs belong to the saved site, and no other could resume them.
        merge(&saved.join(name), &home.path().join(name), force || name == SITE, &mut set_aside)?;
    }
    Ok(set_aside)
}

fn merge(saved: &Path, present: &Path, force: bool, set_aside: &mut Vec<PathBuf>) -> Result<()> {
    let Ok(theirs) = present.symlink_metadata() else { return fs::rename(saved, present) };
    let ours = saved.symlink_metadata()?;
    if ours.is_dir() && theirs.is_dir() {
        let names = saved.read_dir()?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>>>()?;
        return names.iter().try_for_each(|name| merge(&saved.join(name), &present.join(name), force, set_aside));
    }
    let is_same = match ours.is_symlink() {
        true => saved.read_link().ok() == present.read_link().ok(),
        false => ours.is_file() && present.is_file() && fs::read(saved)? == fs::read(present)?,
    };
    if is_same {
        return Ok(());
    }
    let aside = free_name(present, if force { "before-restore" } else { "from-backup" });
    if force {
        fs::rename(present, &aside)?;
    }
    fs::rename(saved, if force { present } else { &aside })?;
    set_aside.push(aside);
    Ok(())
}

fn free_name(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.with_added_extension(suffix);
    while name.symlink_metadata().is_ok() {
        name.add_extension(suffix);
    }
    name
}
