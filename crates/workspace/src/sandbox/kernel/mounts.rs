//! A file system that holds only what the rules allow, each at its own path.
//!
//! The mounts decide what can be seen. What can be changed is up to Landlock and the supervisor.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, fstat, openat};
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags};

use super::plan::{DEVICES, Plan, SHARED_MEMORY};
use crate::sandbox::paths;

/// Where the new root is put together. Every system has this folder, and all that is needed of it is open by then.
const STAGE: &str = "/dev";
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("fd", "/proc/self/fd"),
    ("stdin", "/proc/self/fd/0"),
    ("stdout", "/proc/self/fd/1"),
    ("stderr", "/proc/self/fd/2"),
    ("ptmx", "pts/ptmx"),
];

#[derive(Clone, PartialEq)]
enum Mount {
    /// What the host has at the same path.
    Same,
    /// What the host has at another path.
    From(PathBuf),
    Empty,
    Processes,
    Terminals,
}

pub fn replace_root(plan: &Plan) -> io::Result<()> {
    mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    let mounts = layout(plan);
    let trees: Vec<_> = mounts.iter().map(|(path, mount)| mount.source(path).and_then(copy_tree)).collect();
    for ((path, mount), tree) in mounts.iter().zip(trees) {
        attach(mount, tree, &staged(path))
            .map_err(|error| io::Error::new(error.kind(), format!("cannot mount {}: {error}", path.display())))?;
    }
    let is_in_empty = |link: &Path| link.ancestors().skip(1).find_map(|above| mounts.get(above)) == Some(&Mount::Empty);
    let of_devices = DEVICE_LINKS.map(|(name, target)| (Path::new("/dev").join(name), target.into()));
    for (link, target) in plan.confinement.links.iter().chain(&of_devices).filter(|(link, _)| is_in_empty(link)) {
        let link = staged(link);
        paths::make_folder(link.parent().unwrap_or(&link)).and_then(|_| symlink(target, &link)).ok();
    }
    rustix::process::chdir(STAGE)?;
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    Ok(rustix::process::chdir("/")?)
}

/// In the order of their paths, a folder comes before what is mounted in it.
fn layout(plan: &Plan) -> BTreeMap<PathBuf, Mount> {
    let rules = &plan.confinement.rules;
    let mut wanted = BTreeMap::from([(PathBuf::from("/"), Mount::Empty)]);
    let allowed = rules.allowed().filter(|path| rules.may_read(path)).cloned().chain(DEVICES.map(PathBuf::from));
    wanted.extend(allowed.map(|path| (path, Mount::Same)));
    for mount in &plan.temporary_mounts {
        wanted.insert(mount.at.into(), Mount::From(mount.source.clone()));
        // The way to a place of the host's must not lead through folders that the run can rename.
        mount.of_host.iter().for_each(|top| _ = wanted.entry(top.clone()).or_insert(Mount::Empty));
    }
    wanted.entry("/dev".into()).or_insert(Mount::Empty);
    wanted.extend([("/proc".into(), Mount::Processes), ("/dev/pts".into(), Mount::Terminals)]);
    wanted.extend(plan.shared_memory.clone().map(|folder| (SHARED_MEMORY.into(), Mount::From(folder))));
    let hidden: BTreeSet<_> = rules.hidden.iter().collect();

    let mut mounts = BTreeMap::new();
    for path in wanted.keys().chain(hidden.iter().copied()).collect::<BTreeSet<_>>() {
        let is_shown = path.ancestors().skip(1).find_map(|above| mounts.get(above)) == Some(&Mount::Same);
        let mount = match wanted.get(path) {
            Some(Mount::Same) if is_shown => continue,
            Some(mount) => mount.clone(),
            None if !is_shown => continue,
            None => match path.symlink_metadata() {
                Ok(found) if found.is_dir() => Mount::Empty,
                Ok(found) if !found.is_symlink() => Mount::From("/dev/null".into()),
                _ => continue,
            },
        };
        mounts.insert(path.clone(), mount);
    }
    mounts
}

impl Mount {
    fn source<'a>(&'a self, path: &'a Path) -> Option<&'a Path> {
        match self {
            Self::Same => Some(path),
            Self::From(source) => Some(source),
            Self::Empty | Self::Processes | Self::Terminals => None,
        }
    }
}

/// What is missing, or has become a symlink, is left out.
fn copy_tree(source: &Path) -> Option<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::AT_EMPTY_PATH;
    mount::open_tree(paths::open_exact(source, OFlags::PATH).ok()?, "", flags | OpenTreeFlags::OPEN_TREE_CLOEXEC).ok()
}

fn attach(mount: &Mount, tree: Option<OwnedFd>, target: &Path) -> io::Result<()> {
    let new = |kind: &str, options: Option<&CStr>| {
        mount_point(target, true)?;
        Ok(mount::mount(kind, target, kind, MountFlags::NOSUID | MountFlags::NOEXEC, options)?)
    };
    match (mount, tree) {
        (Mount::Empty, _) => new("tmpfs", Some(c"mode=755,size=1m")),
        (Mount::Processes, _) => new("proc", None),
        (Mount::Terminals, _) => new("devpts", Some(c"newinstance,ptmxmode=666,mode=620")),
        (_, None) => Ok(()),
        (_, Some(tree)) => {
            let point = mount_point(target, FileType::from_raw_mode(fstat(&tree)?.st_mode).is_dir())?;
            let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
            Ok(mount::move_mount(tree, "", point, "", flags)?)
        }
    }
}

fn mount_point(target: &Path, is_folder: bool) -> io::Result<OwnedFd> {
    match paths::open_exact(target, OFlags::PATH) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && is_folder => paths::make_folder(target),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            paths::make_folder(target.parent().unwrap_or(target))?;
            Ok(openat(CWD, target, OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC, Mode::RUSR)?)
        }
        opened => opened,
    }
}

fn staged(path: &Path) -> PathBuf {
    Path::new(STAGE).components().chain(path.components().skip(1)).collect()
}
