//! Making, removing, renaming and linking a folder's entries for a command.

use std::ffi::OsString;
use std::fs::Metadata;
use std::os::fd::OwnedFd;

use rustix::fs::{self, AtFlags, FileType, OFlags, RenameFlags};
use rustix::io::Errno;

use super::call::{At, New};
use super::caller::Caller;
use super::places::{Place, Target};
use super::syscalls::{Answer, DONE, Reply, errno};
use super::{Supervisor, drafts, lock};
use crate::sandbox::git::{Change, Guard, Verdict};
use crate::sandbox::paths;

impl Supervisor {
    pub(super) fn make(&self, caller: Caller, path: At, new: New) -> Answer {
        let Some([target]) = self.supervised(caller, [(path, false)]) else { return Ok(Reply::Continue) };
        let (credentials, mut guard) = (caller.credentials()?, lock(&self.guard));
        if target.found().is_ok() {
            return Err(Errno::EXIST);
        }
        let change = if matches!(new, New::Folder { .. }) { Change::MakeFolder } else { Change::MakeSpecial };
        self.require(&guard, &target, change)?;
        let (folder, name) = target.entry()?;
        match new {
            New::Folder { mode } => credentials.act(|| fs::mkdirat(&folder, name, credentials.mode(mode))),
            New::Symlink { target } => {
                let leads_to = caller.string(target)?;
                credentials.act(|| fs::symlinkat(leads_to, &folder, name))
            }
            New::Node { mode } => {
                let kind = if mode as u32 & libc::S_IFMT == 0 {
                    FileType::RegularFile
                } else {
                    FileType::from_raw_mode(mode as u32)
                };
                credentials.act(|| fs::mknodat(&folder, name, kind, credentials.mode(mode), 0))
            }
        }?;
        if let Place::Guarded(root) = target.place {
            guard.note_made(root, &target.real);
        }
        Ok(DONE)
    }

    pub(super) fn remove(&self, caller: Caller, path: At, is_folder: bool) -> Answer {
        let Some([target]) = self.supervised(caller, [(path, false)]) else { return Ok(Reply::Continue) };
        let (credentials, mut guard) = (caller.credentials()?, lock(&self.guard));
        // Git removes empty folders upwards until this happens, which is no refusal to tell of.
        if target.found()?.is_dir() && is_folder && target.real.read_dir().is_ok_and(|mut all| all.next().is_some()) {
            return Err(Errno::NOTEMPTY);
        }
        self.require(&guard, &target, Change::Remove)?;
        let (folder, name) = target.entry()?;
        let flags = if is_folder { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        guard.removing(&target.real, || credentials.act(|| fs::unlinkat(folder, name, flags))).map(|()| DONE)
    }

    pub(super) fn rename(&self, caller: Caller, from: At, to: At, flags: RenameFlags) -> Answer {
        let Some([from, to]) = self.supervised(caller, [(from, false), (to, false)]) else {
            return Ok(Reply::Continue);
        };
        let (credentials, mut guard) = (caller.credentials()?, lock(&self.guard));
        let moved = from.found()?;
        if flags.contains(RenameFlags::NOREPLACE) && to.found().is_ok() {
            return Err(Errno::EXIST);
        }
        let verdict = self.judge_move(&guard, &from, &moved, &to)?;
        let (folder, name) = from.entry()?;
        if flags.contains(RenameFlags::EXCHANGE) {
            if (verdict, self.judge_move(&guard, &to, &to.found()?, &from)?) != (Verdict::Allow, Verdict::Allow) {
                return Err(self.refuse_in_git(&to.real));
            }
        } else if let (Verdict::CheckRename | Verdict::CheckAnyWrite, Place::Guarded(root)) = (verdict, to.place) {
            // The command may still have the file open, so its content is copied.
            let stored =
                credentials.act(|| drafts::store_checked(&mut guard, root, &to.real, &drafts::content_of(&from.real)?));
            stored.map_err(|_| self.refuse_in_git(&to.real))?;
            return fs::unlinkat(folder, name, AtFlags::empty()).map(|()| DONE);
        }
        let (new_folder, new_name) = to.entry()?;
        let flags = flags & (RenameFlags::NOREPLACE | RenameFlags::EXCHANGE);
        credentials.act(|| fs::renameat_with(folder, name, new_folder, new_name, flags)).map(|()| DONE)
    }

    pub(super) fn link(&self, caller: Caller, from: At, to: At, follows: bool) -> Answer {
        let Some([from, to]) = self.supervised(caller, [(from, follows), (to, false)]) else {
            return Ok(Reply::Continue);
        };
        let (credentials, guard) = (caller.credentials()?, lock(&self.guard));
        let linked = from.found()?;
        if to.found().is_ok() {
            return Err(Errno::EXIST);
        }
        self.require(&guard, &to, change_for(&linked))?;
        // A file can be changed under any of its names. On this error, programs make a copy.
        match from.place {
            Place::Closed => return Err(Errno::XDEV),
            Place::Guarded(root) if guard.judge(root, &from.real, Change::Write) != Verdict::Allow => {
                return Err(Errno::XDEV);
            }
            _ => {}
        }
        let ((folder, name), (new_folder, new_name)) = (from.entry()?, to.entry()?);
        credentials.act(|| fs::linkat(folder, name, new_folder, new_name, AtFlags::empty())).map(|()| DONE)
    }

    /// Where the paths lead, unless the call can be left to the kernel.
    fn supervised<const N: usize>(&self, caller: Caller, paths: [(At, bool); N]) -> Option<[Target<'_>; N]> {
        let targets: Option<Vec<_>> =
            paths.iter().map(|&(path, follows)| self.target(caller, path, follows).ok()).collect();
        targets.filter(|targets| targets.iter().any(|target| target.place != Place::Direct))?.try_into().ok()
    }

    fn judge_move(&self, guard: &Guard, from: &Target, moved: &Metadata, to: &Target) -> Result<Verdict, Errno> {
        self.require(guard, from, Change::Remove)?;
        if !moved.is_dir() {
            return match self.judge(guard, to, change_for(moved))? {
                Verdict::Create => Err(self.refuse_in_git(&to.real)),
                verdict => Ok(verdict),
            };
        }
        // The rules go by path, so a folder that holds a hidden one or a git folder of the workspace has to stay.
        let rules = &self.plan.confinement.rules;
        let holds_hidden = |target: &Target| rules.hidden_in(&target.real).next().is_some();
        match (from.place, to.place) {
            (_, Place::Closed) => Err(self.refuse_outside(&to.real)),
            _ if holds_hidden(from) || holds_hidden(to) => Err(self.refuse_outside(&from.real)),
            (Place::Guarded(from_root), Place::Guarded(to_root)) => {
                let may_move = guard.may_move_folder((from_root, &from.real), (to_root, &to.real));
                if may_move { Ok(Verdict::Allow) } else { Err(self.refuse_in_git(&from.real)) }
            }
            // As between file systems, programs then copy it file by file, which the guard sees.
            (Place::Guarded(_), _) | (_, Place::Guarded(_)) => Err(Errno::XDEV),
            _ => Ok(Verdict::Allow),
        }
    }
}

fn change_for(entry: &Metadata) -> Change {
    if entry.is_file() { Change::Write } else { Change::MakeSpecial }
}

impl Target<'_> {
    fn found(&self) -> Result<Metadata, Errno> {
        self.real.symlink_metadata().map_err(errno)
    }

    /// Its folder, reached without a symlink, and its name there.
    pub fn entry(&self) -> Result<(OwnedFd, OsString), Errno> {
        let (folder, name) = self.real.parent().zip(self.real.file_name()).ok_or(Errno::BUSY)?;
        let mut name = name.to_owned();
        if self.wants_folder {
            name.push("/");
        }
        Ok((paths::open_exact(folder, OFlags::PATH | OFlags::DIRECTORY).map_err(errno)?, name))
    }
}
