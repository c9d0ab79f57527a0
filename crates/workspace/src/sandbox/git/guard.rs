//! Deciding what a command may do to git folders.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use journal::path::without_dots;
use rustix::fs::OFlags;

use super::config::{self, Owner};
use super::layout::{self, Format, Part};
use super::{content, folders};
use crate::repository::MADE_BY_A_RUN;
use crate::sandbox::rules::{Access, Rules};
use crate::sandbox::{Confinement, paths};

/// What a linked worktree shares with the main one. The rest of the common git folder is the main worktree's own.
const SHARED: [&str; 10] =
    ["objects", "refs", "logs", "reftable", "lfs", "info", "config", "packed-refs", "shallow", "gc."];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    /// Making, changing or replacing a regular file.
    Write,
    MakeFolder,
    /// Making a symlink or a pipe.
    MakeSpecial,
    Remove,
    /// Changing the mode, the owner, the times or an attribute.
    SetMetadata,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Allow,
    Refuse,
    /// Only by an `open` that makes the file, which is then [noted](Guard::note_staged).
    Create,
    /// The new content must be one that the guard [accepts](Guard::accept), and must arrive whole, by a rename.
    CheckRename,
    /// Likewise, but it may also be written in place, since git does not read it back at once.
    CheckAnyWrite,
}

/// In all its methods, `root` is the writable folder that holds the real path `path`.
pub struct Guard {
    /// Writable folders that are git folders, under whatever name.
    tops: Vec<PathBuf>,
    /// The common git folder, if the workspace is a linked worktree.
    common: Option<PathBuf>,
    rules: Rules,
    server_home: PathBuf,
    guards_bare: bool,
    /// The device and inode of each git folder and `.git` file that this sandbox has made.
    made: HashSet<(u64, u64)>,
    /// The staging files that it has made. While one is open, no other file can get its inode.
    staged: Vec<(PathBuf, File)>,
}

impl Guard {
    pub fn new(confinement: &Confinement) -> Self {
        let tops: Vec<_> = confinement.rules.writable.iter().filter(|it| layout::is_repository(it)).cloned().collect();
        let common = tops.iter().find(|top| tops.iter().any(|own| own.parent() == Some(&top.join("worktrees"))));
        Self {
            common: common.cloned(),
            tops,
            rules: confinement.rules.clone(),
            server_home: confinement.server_home.clone(),
            guards_bare: confinement.guards_bare_repositories,
            made: HashSet::new(),
            staged: Vec::new(),
        }
    }

    pub fn judge(&self, root: &Path, path: &Path, change: Change) -> Verdict {
        use Change::*;
        let allow_if = |allowed| if allowed { Verdict::Allow } else { Verdict::Refuse };
        let makes_repository =
            || matches!(change, Write | MakeFolder | MakeSpecial) && layout::completes_repository(path);
        let Some((top, part)) = self.locate(root, path) else {
            return allow_if(!(self.guards_bare && makes_repository()));
        };
        let (is_made, is_own) = (self.has_made(top), self.is_own(top));
        match (part, change) {
            (Part::Staging, Write) if identity(path).is_none() => Verdict::Create,
            (Part::Staging, _) => allow_if(self.staged.iter().any(|staged| staged.0 == path && is_in_place(staged))),
            (_, Remove) if is_made => Verdict::Allow,
            (Part::Other, _) => Verdict::Refuse,
            // Among the data, it could have any settings and hooks.
            _ if part != Part::Essential && makes_repository() => Verdict::Refuse,
            (Part::SymlinkTest, _) => allow_if(is_made),
            (_, MakeSpecial) => Verdict::Refuse,
            (Part::Top, MakeFolder) => allow_if(path.ends_with(".git")),
            (Part::Top, Write) if path.ends_with(".git") && !path.is_dir() => Verdict::CheckAnyWrite,
            (Part::Top, _) => allow_if(is_made && change == SetMetadata),
            (Part::Modules, _) => allow_if(change == MakeFolder || change == Remove && path.is_dir()),
            (Part::Checked(_), MakeFolder) => Verdict::Refuse,
            (Part::Checked(Format::Config), Write) if is_made => Verdict::CheckAnyWrite,
            (Part::Checked(Format::Options), Write) => Verdict::CheckAnyWrite,
            (Part::Checked(Format::PackedRefs), Write) if is_made => Verdict::CheckAnyWrite,
            (Part::Checked(_), Write) => Verdict::CheckRename,
            (Part::Checked(Format::Config), _) => allow_if(is_made),
            (Part::Essential, Remove) => Verdict::Refuse,
            (Part::Record | Part::Checked(Format::PackedRefs), Remove) => allow_if(is_own),
            // Git locks a ref to delete it, and `rm -r` does not.
            (Part::Ref, Remove) => allow_if(is_own || path.is_dir() || path.with_added_extension("lock").exists()),
            (Part::Objects, Write | Remove) => allow_if(is_own || !path.exists()),
            (Part::Shallow, _) => allow_if(is_own || path.exists()),
            (Part::Template, _) => allow_if(is_own),
            (Part::Data | Part::Essential | Part::Objects | Part::Record | Part::Ref | Part::Checked(_), _) => {
                Verdict::Allow
            }
        }
    }

    /// What to store, if a file that needs a check may go from `old`, which is empty if there is none, to `new`.
    pub fn accept<'a>(&self, root: &Path, path: &Path, old: &'a [u8], new: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let is_to_mark =
            matches!(self.locate(root, path), Some((top, Part::Checked(Format::Config))) if self.has_made(top));
        let mark = format!("{MADE_BY_A_RUN}\n");
        let [old, new] = [old, new].map(|content| match is_to_mark && !content.starts_with(mark.as_bytes()) {
            true => Cow::Owned([mark.as_bytes(), content].concat()),
            false => Cow::Borrowed(content),
        });
        self.is_harmless(root, path, &old, &new).then_some(new)
    }

    fn is_harmless(&self, root: &Path, path: &Path, old: &[u8], new: &[u8]) -> bool {
        let text = String::from_utf8_lossy;
        match self.locate(root, path) {
            Some((top, Part::Checked(Format::Config))) => {
                let points_back = |files: &Path| {
                    let marker = directly(top, files).map(|folder| folder.join(".git"));
                    marker.and_then(|marker| follow_pointer(&marker)).is_some_and(|it| it == top)
                };
                let owner = if self.is_own(top) {
                    Owner::Run { is_worktree: &points_back, is_safe_remote: &|path| self.is_safe_remote(path) }
                } else {
                    Owner::User
                };
                let utf8 = str::from_utf8(old).ok().zip(str::from_utf8(new).ok());
                utf8.is_some_and(|(old, new)| config::is_harmless_change(old, new, owner))
            }
            Some((_, Part::Checked(Format::Todo))) => content::runs_nothing(&text(new)),
            Some((_, Part::Checked(Format::Options))) => content::are_plain_options(path, &text(new)),
            Some((_, Part::Checked(Format::PackedRefs))) => content::replaces_nothing_new(&text(old), &text(new)),
            Some((_, Part::Top)) => match (self.submodule_named(path, new), follow_pointer(path)) {
                (Some(submodule), Some(before)) => submodule == before,
                (submodule, _) => submodule.is_some() && old.is_empty(),
            },
            _ => false,
        }
    }

    /// Whether the folder `from` may become `to`. That must take no git folder from its place, and bring none.
    pub fn may_move_folder(&self, (from_root, from): (&Path, &Path), (to_root, to): (&Path, &Path)) -> bool {
        self.locate(from_root, from).is_none()
            && self.locate(to_root, to).is_none()
            && self.judge(to_root, to, Change::MakeFolder) == Verdict::Allow
            && self.holds_only_own_repositories(from)
    }

    /// Call this once something has been made at `path`.
    pub fn note_made(&mut self, root: &Path, path: &Path) {
        if matches!(self.locate(root, path), Some((_, Part::Top | Part::Modules))) {
            self.made.extend(identity(path));
        }
    }

    /// Call this once the file for a [`Verdict::Create`] has been made.
    pub fn note_staged(&mut self, path: &Path) {
        self.staged.retain(is_in_place);
        self.staged.extend(paths::open_exact(path, OFlags::PATH).map(|file| (path.to_owned(), file.into())));
    }

    /// Removes `path` with `remove`. Its inode may then be given to one of the user's folders.
    pub fn removing<T, E>(&mut self, path: &Path, remove: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let removed = if self.made.is_empty() { None } else { identity(path) };
        remove().inspect(|_| self.made.retain(|made| Some(*made) != removed))
    }

    fn locate<'a>(&self, root: &Path, path: &'a Path) -> Option<(&'a Path, Part)> {
        let is_top = |it: &Path| self.tops.iter().any(|top| top == it) || self.guards_bare && layout::is_repository(it);
        let top = layout::enclosing(root, path, is_top)?;
        let first = path.iter().nth(top.iter().count()).unwrap_or_default().to_string_lossy();
        if self.common.as_deref() == Some(top) && !SHARED.iter().any(|shared| first.starts_with(shared)) {
            return Some((top, Part::Other));
        }
        Some(layout::classify(top, path))
    }

    /// A push runs the hooks of a repository on this machine, so the run must be unable to put one of its own there.
    fn is_safe_remote(&self, path: &Path) -> bool {
        // A submodule's relative address becomes `<checkout>/../<name>`, and no run can swap the checkout.
        let is_fixed = |root: &&PathBuf| !root.parent().is_some_and(|above| self.rules.may_write(above));
        let mut roots = self.rules.writable.iter().filter(is_fixed).map(PathBuf::as_path).chain([Path::new("/")]);
        let Some(path) = roots.find_map(|root| directly(root, path.strip_prefix(root).ok()?)) else { return false };
        let is_users = |top: &Path| layout::is_repository(top) && !self.has_made(top);
        match self.rules.nearest(&path) {
            Some((Access::Writable, root)) => path == root || is_users(&path.join(".git")) || is_users(&path),
            Some((Access::Readable, _)) => true,
            // A later run in this repository could read a remote that this one cannot.
            Some((Access::Private | Access::Hidden, _)) | None => false,
        }
    }

    fn has_made(&self, top: &Path) -> bool {
        !self.made.is_empty() && identity(top).is_some_and(|it| self.made.contains(&it))
    }

    /// An isolated run's repository is in the server's home.
    fn is_own(&self, top: &Path) -> bool {
        top.starts_with(&self.server_home) || self.has_made(top)
    }

    /// The git folder to which `text` in the file `pointer` leads, if it is a submodule's and so is guarded itself.
    fn submodule_named(&self, pointer: &Path, text: &[u8]) -> Option<PathBuf> {
        let named = str::from_utf8(text).ok()?.strip_prefix("gitdir: ")?.strip_suffix('\n')?;
        let folder = directly(pointer.parent()?, named.as_ref()).filter(|_| named.trim() == named)?;
        let holds_pointer = |top: &Path| top.parent().is_some_and(|files| pointer.starts_with(files));
        let is_guarded =
            |top: &&Path| self.tops.iter().any(|it| it == top) || top.ends_with(".git") && holds_pointer(top);
        let mut tops = folder.ancestors().skip(1).filter(is_guarded);
        // Git writes the file before it makes the folder.
        let head = folder.join("HEAD");
        let is_submodules = tops.any(|top| layout::classify(top, &head) == (&folder, Part::Essential));
        is_submodules.then_some(folder)
    }

    fn holds_only_own_repositories(&self, moved: &Path) -> bool {
        let mut pending = vec![moved.to_owned()];
        while let Some(folder) = pending.pop() {
            let Ok(entries) = folder.read_dir() else { return false };
            for entry in entries.flatten() {
                let (path, is_folder) = (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
                let may_move = match (layout::is_marker(&path), is_folder) {
                    (true, true) => self.has_made(&path),
                    (true, false) => follow_pointer(&path).is_some_and(|top| top.starts_with(moved)),
                    (false, _) => !(self.guards_bare && layout::completes_repository(&path)),
                };
                if !may_move {
                    return false;
                }
                pending.extend((is_folder && !layout::is_marker(&path)).then_some(path));
            }
        }
        true
    }
}

/// Where `path` leads from `folder`, unless it passes through a symlink, or through a folder that could become one.
fn directly(folder: &Path, path: &Path) -> Option<PathBuf> {
    let is_parent = |part: &Component| *part == Component::ParentDir;
    let has_detour = path.components().skip_while(is_parent).any(|part| is_parent(&part));
    let plain = without_dots(&folder.join(path));
    (!has_detour && paths::resolve(&plain).ok()? == plain).then_some(plain)
}

fn follow_pointer(file: &Path) -> Option<PathBuf> {
    folders::follow(file, "gitdir:")
}

fn is_in_place((path, file): &(PathBuf, File)) -> bool {
    file.metadata().is_ok_and(|found| identity(path) == Some((found.dev(), found.ino())))
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.symlink_metadata().ok().map(|found| (found.dev(), found.ino()))
}
