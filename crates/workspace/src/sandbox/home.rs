//! A run's private home: what it starts with, and the variables that lead tools there.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use api::SandboxMode;
use rustix::fs::{AtFlags, symlinkat, unlinkat};

use super::caches::{Cache, Caches, PNPM};
use super::environment;
use super::files::Destination;
use super::folders::{Item, Layout, RunFolders, cannot_make};
use super::paths::{self, digest};
use super::places::{Places, real};
use super::reach::{Reach, Run};
use super::survey::entries;
use super::tool_settings::CARGO_CONFIG;

pub struct Home {
    pub folders: RunFolders,
    caches: Caches,
    mode: SandboxMode,
    /// Of the caches. Its mutex also keeps two tools from making the home at once.
    hold: Mutex<Option<File>>,
}

/// The folders of a run whose home outlasts its end.
pub struct KeptHome {
    pub home: PathBuf,
    pub temporary: PathBuf,
}

impl KeptHome {
    /// Writes a file below the home, and never through a symlink, which could lead to the user's own settings.
    pub fn write(&self, place: &Path, text: &str) -> io::Result<()> {
        let top = self.home.join(place.iter().next().unwrap_or_default());
        if top.is_symlink() {
            std::fs::remove_file(top)?;
        }
        Destination::exactly(self.home.join(place)).replace_or_make(text.as_bytes(), 0o600)
    }

    /// Links a place below the home to the user's file, unless what is there is newer. The user may have signed in only
    /// after the home was made, and a program may have renewed its sign-in in a file of its own.
    pub fn link_sign_in(&self, place: &Path, user_home: &Path) -> io::Result<()> {
        let (link, file) = (self.home.join(place), user_home.join(place).canonicalize()?);
        let modified = |path: &Path| path.symlink_metadata().and_then(|found| found.modified()).ok();
        let Some((parent, name)) = link.parent().zip(link.file_name()) else { return Ok(()) };
        if modified(&link) < modified(&file) {
            let folder = paths::make_folder(parent)?;
            unlinkat(&folder, name, AtFlags::empty()).ok();
            symlinkat(file, &folder, name)?;
        }
        Ok(())
    }
}

impl Home {
    pub fn of(run: &Run, mode: SandboxMode, places: &Places) -> Self {
        let (folders, caches) = (RunFolders::of(places, run.id), Caches::of(places, &run.owner, mode));
        Self { folders, caches, mode, hold: Mutex::default() }
    }

    /// What the run may write to in every mode.
    pub fn private(&self) -> [&Path; 3] {
        [&self.folders.temporary, &self.folders.home, &self.caches.folder]
    }

    /// Makes what is missing of the folders and the caches.
    pub fn prepare(&self, places: &Places, reach: &Reach) -> io::Result<Vec<Cache>> {
        let mut hold = self.hold.lock().unwrap_or_else(PoisonError::into_inner);
        if hold.is_none() {
            *hold = Some(self.caches.hold().map_err(cannot_make(&self.caches.folder))?);
        }
        let caches = self.caches.list(places, self.mode);
        // Another run may have spoilt one, which must not keep this run from starting.
        for cache in caches.iter().filter(|cache| !cache.folder.exists()) {
            paths::make_folder(&cache.folder).ok();
        }
        self.update_cargo_config(reach).ok();
        self.folders.make(|| layout(places, reach, &caches))?;
        Ok(caches)
    }

    /// The variables of a command in `workspace`, once the home is prepared.
    pub fn variables(&self, caches: &[Cache], workspace: &Path) -> Vec<(String, String)> {
        let RunFolders { home, temporary, .. } = &self.folders;
        let mut paths = vec![("HOME", home.clone())];
        paths.extend(caches.iter().filter_map(|cache| Some((cache.variable?, cache.folder.clone()))));
        // Cargo's locks are beside its caches, and it builds everything anew when they move.
        if caches.iter().any(|cache| cache.folder == self.caches.folder.join(".cargo/registry")) {
            paths.push(("CARGO_HOME", self.caches.folder.join(".cargo")));
        }
        if self.mode == SandboxMode::ReadOnly {
            let name = digest(workspace.as_os_str().as_bytes());
            paths.push(("CARGO_TARGET_DIR", self.caches.folder.join("target").join(name)));
        }
        let paths = paths.into_iter().map(|(name, path)| (name.to_owned(), path.to_string_lossy().into_owned()));
        paths.chain([environment::for_java(home, temporary)]).collect()
    }

    /// Cargo reads its settings from where its caches are.
    fn update_cargo_config(&self, reach: &Reach) -> io::Result<()> {
        let wanted = reach.survey.tool_settings.copies.get(CARGO_CONFIG).map_or("", String::as_str);
        let (file, mut found) = (Destination::exactly(self.caches.folder.join(CARGO_CONFIG)), String::new());
        file.open_read().and_then(|it| it.take(wanted.len() as u64 + 1).read_to_string(&mut found)).ok();
        if found == wanted { Ok(()) } else { file.replace(wanted.as_bytes()) }
    }
}

fn layout(places: &Places, reach: &Reach, caches: &[Cache]) -> Layout {
    let mut layout = Layout::new();
    for (place, target) in reachable_in_users_home(places, reach) {
        if !layout.last_key_value().is_some_and(|(above, _)| place.starts_with(above)) {
            layout.insert(place, Item::Link(target));
        }
    }
    let copies = reach.survey.tool_settings.copies.iter();
    layout.extend(copies.map(|(place, text)| (place.into(), Item::File(text.clone()))));
    for cache in caches {
        layout.retain(|place, _| !place.starts_with(cache.in_home));
        layout.insert(cache.in_home.into(), Item::Link(cache.folder.clone()));
        // Before version 11, pnpm takes this only from a variable that npm warns of, or from this file.
        if cache.in_home == PNPM {
            layout.insert(".config/pnpm/rc".into(), Item::File(format!("store-dir={}\n", cache.folder.display())));
        }
    }
    split_links(layout, reach)
}

/// The relative paths by which the user's home leads to what the run may read, in order, and their real paths.
fn reachable_in_users_home(places: &Places, reach: &Reach) -> Vec<(PathBuf, PathBuf)> {
    let Some(home) = &places.user_home else { return Vec::new() };
    let open = reach.rules.readable.iter().chain(&reach.rules.writable);
    let open: Vec<_> = open.filter(|path| !path.starts_with(&places.server_home)).collect();
    let links = reach.survey.links.iter().filter_map(|(link, target)| Some((link.strip_prefix(home).ok()?, target)));
    let mut found = Vec::new();
    for (way, target) in links.chain([(Path::new(""), home)]) {
        if reach.rules.may_read(target) {
            found.push((way.to_owned(), target.clone()));
        }
        let below = open.iter().filter(|path| **path != target);
        found.extend(below.filter_map(|&path| Some((way.join(path.strip_prefix(target).ok()?), path.clone()))));
    }
    found.sort();
    found
}

/// A link to a folder in which something else is to be, as `~/.config` may be, becomes a link for each of its entries.
fn split_links(mut pending: Layout, reach: &Reach) -> Layout {
    let mut layout = Layout::new();
    while let Some((place, item)) = pending.pop_first() {
        match item {
            Item::Link(folder) if pending.first_key_value().is_some_and(|(next, _)| next.starts_with(&place)) => {
                for entry in entries(&folder).filter(|entry| reach.rules.may_read(&real(entry))) {
                    pending.entry(place.join(entry.file_name().unwrap_or_default())).or_insert(Item::Link(entry));
                }
            }
            item => drop(layout.insert(place, item)),
        }
    }
    layout
}
