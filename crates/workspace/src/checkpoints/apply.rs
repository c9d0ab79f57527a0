//! Changing a folder's files by checkpoints: all that was asked, or nothing.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use journal::{Digest, Transition};
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use super::Store;
use super::recorder::read_file;
use super::replay::ByPath;
use super::stamp::{mode_of, stamp_of};
use super::tree::{Change, Kind, Version, is};
use crate::sandbox::{make_folder, open_exact};

/// What is added to the name of a file that is not recorded, when it makes way for one that is.
const ASIDE: &str = ".rewound";

/// Paths are from the folder.
#[derive(Debug, Default)]
pub struct Applied {
    /// The files that were written or removed.
    pub changed: Vec<PathBuf>,
    /// Those that stay as they are, because they were not checkpointed, or are ignored and overlap with another change.
    /// One that was set aside has its new name.
    pub left: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum NotApplied {
    /// With the paths where the changes overlap with somebody else's.
    #[error("it overlaps with other changes")]
    Conflict(Vec<PathBuf>),
    #[error(transparent)]
    Failed(#[from] io::Error),
}

/// For each path that is to change, what is there and what is to be.
pub(super) type Plan = BTreeMap<PathBuf, Change>;

impl Store {
    /// Makes the changes of `transitions` in `root`, a real path, and keeps all other
    /// changes there. Making them again changes nothing, so a repeat finishes what a crash has cut short.
    pub fn apply(&self, root: &Path, transitions: &[Transition]) -> Result<Applied, NotApplied> {
        let _hold = self.hold()?;
        let (plan, applied) = self.plan(root, self.changes_by_path(transitions)?)?;
        self.as_rewind(root, &plan, || self.carry_out(root, &plan))?;
        Ok(applied)
    }

    /// Takes a new folder from the tree `now` to `tree`. Ignored files are left out: its setup is about to run again,
    /// and might trip over its own earlier output.
    pub(super) fn restore(&self, root: &Path, now: Digest, tree: Digest) -> Result<(), NotApplied> {
        let _hold = self.hold()?;
        let mut by_path = self.changes_by_path(&[(now, tree)])?;
        by_path.retain(|_, changes| changes.iter().any(|change| !change.is_ignored && change.is_recorded()));
        Ok(self.carry_out(root, &self.plan(root, by_path)?.0)?)
    }

    fn plan(&self, root: &Path, by_path: ByPath) -> Result<(Plan, Applied), NotApplied> {
        let (mut plan, mut applied, mut conflicts) = (Plan::new(), Applied::default(), Vec::new());
        for (path, mut changes) in by_path {
            let is_ignored = changes.iter().all(|change| change.is_ignored);
            // The contents of ignored files do not come along to another node.
            let mut versions = changes.iter().flat_map(|change| [change.from, change.to]).flatten();
            let is_elsewhere = is_ignored && versions.any(|it| it.kind != Kind::Folder && self.lacks(it.id));
            let goes_aside = !is_ignored && can_go_aside(&root.join(&path), &changes);
            if is_elsewhere || !(goes_aside || changes.iter().all(Change::is_recorded)) {
                applied.left.push(path);
                continue;
            }
            let now = self.look(&root.join(&path))?;
            if goes_aside {
                changes[0].from = now;
                applied.left.extend(is(now, Kind::Unrecorded).then(|| aside(&path)));
            }
            match self.replay_all(&changes, now)? {
                Some(wanted) if wanted == now => {}
                Some(wanted) => drop(plan.insert(path.clone(), Change { path, from: now, to: wanted, is_ignored })),
                None if is_ignored => applied.left.push(path),
                None => conflicts.push(path),
            }
        }
        let blocked: Vec<_> = plan.values().filter(|change| is_blocked(root, change, &plan)).cloned().collect();
        for change in blocked {
            plan.remove(&change.path);
            if change.is_ignored { &mut applied.left } else { &mut conflicts }.push(change.path);
        }
        if !conflicts.is_empty() {
            return Err(NotApplied::Conflict(conflicts));
        }
        let is_shown = |change: &&Change| [change.from, change.to].iter().flatten().any(|it| it.kind != Kind::Folder);
        applied.changed = plan.values().filter(is_shown).map(|it| it.path.clone()).collect();
        Ok((plan, applied))
    }

    /// What is at `path` now. Its content is stored, for a merge and for the way back.
    pub(super) fn look(&self, path: &Path) -> io::Result<Option<Version>> {
        let (parent, name) = split(path)?;
        let found = open_exact(parent, OFlags::RDONLY | OFlags::DIRECTORY)
            .and_then(|folder| Ok(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?));
        let stat = match found {
            Ok(stat) => stat,
            Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP)) => {
                return Ok(None);
            }
            Err(error) => return Err(at(path)(error)),
        };
        let (kind, mode, content) = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => return Ok(Some(Version::folder(mode_of(&stat)))),
            FileType::Symlink => (Kind::Symlink, 0, path.read_link()?.as_os_str().as_bytes().to_vec()),
            FileType::RegularFile if let Ok(content) = read_file(path) => (Kind::File, mode_of(&stat), content),
            _ => (Kind::Unrecorded, 0, Vec::new()),
        };
        Ok(Some(Version { kind, mode, id: self.put(&content)? }))
    }

    fn carry_out(&self, root: &Path, plan: &Plan) -> io::Result<()> {
        let moves = moves(plan);
        for (done, (path, from, to)) in moves.iter().enumerate() {
            if let Err(error) = self.set(&root.join(path), *from, *to) {
                moves[..done].iter().rev().for_each(|(path, from, to)| drop(self.set(&root.join(path), *to, *from)));
                return Err(at(path)(error));
            }
        }
        Ok(())
    }

    /// Puts `to` in the place of `from`. It follows no symlink.
    fn set(&self, path: &Path, from: Option<Version>, to: Option<Version>) -> io::Result<()> {
        let (parent, name) = split(path)?;
        let folder = make_folder(parent)?;
        let Some(to) = to else {
            let flags = if is(from, Kind::Folder) { AtFlags::REMOVEDIR } else { AtFlags::empty() };
            return match fs::unlinkat(&folder, name, flags) {
                // A folder stays for what others have put in it.
                Ok(()) | Err(Errno::NOTEMPTY | Errno::NOENT) => Ok(()),
                Err(error) => Err(error.into()),
            };
        };
        let (draft, mode) = (format!(".subagentd-{:016x}", rand::random::<u64>()), Mode::from_raw_mode(to.mode.into()));
        match to.kind {
            Kind::Folder => {
                return match fs::mkdirat(&folder, name, mode) {
                    Ok(()) | Err(Errno::EXIST) => set_folder_mode(path, mode),
                    Err(error) => Err(error.into()),
                };
            }
            Kind::Symlink => fs::symlinkat(self.get(to.id)?, &folder, &draft)?,
            Kind::Unrecorded => return Ok(fs::renameat(&folder, aside(name.as_ref()), &folder, name)?),
            Kind::File => {
                let (content, flags) =
                    (self.get(to.id)?, OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC);
                let mut file = File::from(fs::openat(&folder, &draft, flags, Mode::RUSR | Mode::WUSR)?);
                // Only root may give a file away.
                let like = fs::statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).or_else(|_| fs::fstat(&folder))?;
                fs::fchown(&file, Some(Uid::from_raw(like.st_uid)), Some(Gid::from_raw(like.st_gid))).ok();
                let written = file.write_all(&content).and_then(|()| Ok(fs::fchmod(&file, mode)?));
                written.inspect_err(|_| _ = fs::unlinkat(&folder, &draft, AtFlags::empty()))?;
            }
        }
        if is(from, Kind::Unrecorded) {
            let moved = fs::renameat(&folder, name, &folder, aside(name.as_ref()));
            moved.inspect_err(|_| _ = fs::unlinkat(&folder, &draft, AtFlags::empty()))?;
        }
        Ok(fs::renameat(&folder, &draft, &folder, name)?)
    }
}

/// Whether `changes` lead from an unrecorded file, which is still at `path` as it was, to a recorded one.
fn can_go_aside(path: &Path, changes: &[Change]) -> bool {
    let [first, later @ ..] = changes else { return false };
    first.from.is_some_and(|it| it.kind == Kind::Unrecorded && fs::lstat(path).is_ok_and(|now| stamp_of(&now) == it.id))
        && later.iter().all(Change::is_recorded)
        && changes.iter().all(|change| is(change.to, Kind::File))
        && aside(path).symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}

fn aside(path: &Path) -> PathBuf {
    let mut aside = path.to_owned();
    aside.as_mut_os_string().push(ASIDE);
    aside
}

/// What is done to one path: what is there, and what takes its place.
type Move<'a> = (&'a PathBuf, Option<Version>, Option<Version>);

/// What is in the way goes first, from the deepest path up. Then the rest comes, from the top down. Meanwhile, the
/// folders among them are open to their owner.
fn moves(plan: &Plan) -> Vec<Move<'_>> {
    let opened = |version: Option<Version>| {
        version.map(|it| if it.kind == Kind::Folder { Version::folder(it.mode | 0o700) } else { it })
    };
    let is_in_the_way =
        |it: &&Change| it.from.is_some() && (it.to.is_none() || is(it.from, Kind::Folder) != is(it.to, Kind::Folder));
    let openings = plan.values().map(|it| (&it.path, it.from, opened(it.from)));
    let removals = plan.values().rev().filter(is_in_the_way).map(|it| (&it.path, opened(it.from), None));
    let arrivals = plan.values().map(|it| (&it.path, opened(it.from).filter(|_| !is_in_the_way(&it)), opened(it.to)));
    let closings = plan.values().rev().map(|it| (&it.path, opened(it.to), it.to));
    openings.chain(removals).chain(arrivals).chain(closings).filter(|(_, from, to)| from != to).collect()
}

/// Keeps its setgid and sticky bits. A folder that the server may not read, or does not own, stays as it is.
fn set_folder_mode(path: &Path, mode: Mode) -> io::Result<()> {
    let set = open_exact(path, OFlags::RDONLY | OFlags::DIRECTORY).and_then(|folder| {
        let special = Mode::from_raw_mode(fs::fstat(&folder)?.st_mode) & (Mode::SGID | Mode::SVTX);
        Ok(fs::fchmod(&folder, mode | special)?)
    });
    set.or_else(|error| if error.kind() == io::ErrorKind::PermissionDenied { Ok(()) } else { Err(error) })
}

/// Whether something that is to stay is in the way: a file where a folder is needed, or files in a folder that must go.
fn is_blocked(root: &Path, change: &Change, plan: &Plan) -> bool {
    if change.to.is_none() || change.keeps_folder() {
        return false;
    }
    let mut above: Vec<_> = change.path.ancestors().skip(1).collect();
    above.reverse();
    for folder in above {
        match (plan.get(folder), root.join(folder).symlink_metadata()) {
            (Some(planned), _) if planned.keeps_folder() => {}
            (Some(planned), _) if is(planned.to, Kind::Folder) => return false,
            (Some(Change { to: Some(_), .. }), _) => return true,
            (None, Ok(found)) if !found.is_dir() => return true,
            _ => {}
        }
    }
    is(change.from, Kind::Folder) && !becomes_empty(root, &change.path, plan)
}

fn becomes_empty(root: &Path, folder: &Path, plan: &Plan) -> bool {
    let goes = |name: &OsStr| {
        let change = plan.get(&folder.join(name)).filter(|change| change.to.is_none());
        change.is_some_and(|change| !is(change.from, Kind::Folder) || becomes_empty(root, &change.path, plan))
    };
    root.join(folder).read_dir().is_ok_and(|mut entries| entries.all(|it| it.is_ok_and(|it| goes(&it.file_name()))))
}

fn split(path: &Path) -> io::Result<(&Path, &OsStr)> {
    path.parent().zip(path.file_name()).ok_or_else(|| Errno::INVAL.into())
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
