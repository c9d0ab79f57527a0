//! What the rules say about a caller's path.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use api::text::preview;
use rustix::io::Errno;

use super::Supervisor;
use super::call::At;
use super::caller::Caller;
use crate::sandbox::git::{Change, Guard, Verdict};
use crate::sandbox::kernel::plan::SHARED_MEMORY;
use crate::sandbox::paths::is_within;
use crate::sandbox::rules::Access;

/// Where a path in a call leads.
pub struct Target<'a> {
    pub real: PathBuf,
    pub place: Place<'a>,
    /// It ended in a slash, so it must name a folder.
    pub wants_folder: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Place<'a> {
    /// Landlock lets the command write there itself.
    Direct,
    /// The supervisor writes there for the command, whatever it asks.
    Private,
    /// The supervisor writes there what the git guard allows. This is the writable folder that holds it.
    Guarded(&'a Path),
    /// It cannot be changed.
    Closed,
}

impl Supervisor {
    /// An error means that the kernel would refuse the call too, or that the caller's memory is closed to others.
    pub(super) fn target(&self, caller: Caller, path: At, follows_last: bool) -> Result<Target<'_>, Errno> {
        let written = caller.string(path.address)?;
        let last = written.as_bytes().rsplit(|&byte| byte == b'/').find(|name| !name.is_empty());
        if !follows_last && matches!(last, None | Some(b"." | b"..")) {
            return Err(Errno::INVAL);
        }
        let wants_folder = written.as_bytes().ends_with(b"/") || last == Some(b".");
        let real = caller.resolve(&caller.absolute(path.folder, &written)?, follows_last)?;
        Ok(Target { wants_folder, ..self.target_at(real) })
    }

    pub(super) fn target_at(&self, real: PathBuf) -> Target<'_> {
        if !self.plan.has_namespaces()
            && is_within(&real, SHARED_MEMORY.as_ref())
            && let (Some(folder), Ok(name)) = (self.plan.shared_memory.clone(), real.strip_prefix(SHARED_MEMORY))
        {
            return Target {
                real: folder.components().chain(name.components()).collect(),
                place: Place::Private,
                wants_folder: false,
            };
        }
        let place = match self.plan.confinement.rules.nearest(&real) {
            _ if self.plan.direct_writes.iter().any(|folder| is_within(&real, folder)) => Place::Direct,
            Some((Access::Private, _)) => Place::Private,
            Some((Access::Writable, root)) => Place::Guarded(root),
            Some((Access::Readable | Access::Hidden, _)) | None => Place::Closed,
        };
        Target { real, place, wants_folder: false }
    }

    /// Returns whether the content needs a check, and how.
    pub(super) fn judge(&self, guard: &Guard, target: &Target, change: Change) -> Result<Verdict, Errno> {
        match target.place {
            Place::Direct | Place::Private => Ok(Verdict::Allow),
            Place::Closed => Err(self.refuse_outside(&target.real)),
            Place::Guarded(root) => match guard.judge(root, &target.real, change) {
                Verdict::Refuse => Err(self.refuse_in_git(&target.real)),
                verdict => Ok(verdict),
            },
        }
    }

    /// For a change whose content cannot be checked.
    pub(super) fn require(&self, guard: &Guard, target: &Target, change: Change) -> Result<(), Errno> {
        match self.judge(guard, target, change)? {
            Verdict::Allow => Ok(()),
            _ => Err(self.refuse_in_git(&target.real)),
        }
    }

    pub(super) fn refuse_outside(&self, real: &Path) -> Errno {
        // Python tries to cache each module that it loads, and does without.
        if real.iter().any(|name| name == "__pycache__") {
            return Errno::ACCESS;
        }
        self.notes.explain(format!(
            "The sandbox refused a change to {}, which is not writable there. Use $TMPDIR for scratch files. The user \
             can open more with the setting `sandbox.writable`.",
            shown(real)
        ));
        Errno::ACCESS
    }

    pub(super) fn refuse_in_git(&self, real: &Path) -> Errno {
        self.notes.explain(git_refusal(real));
        Errno::ACCESS
    }
}

pub fn git_refusal(real: &Path) -> String {
    let advice = match real.file_name().map(OsStrExt::as_bytes) {
        Some(b"config") => {
            "Use `git -c name=value` for a setting. If a remote has lost its branches, `git fetch` brings them back."
        }
        Some(b"git-rebase-todo") => {
            "The list can be edited with `sed -i`, and can have no `exec` step. `git rebase --abort` ends the rebase."
        }
        Some(b"shallow") => "Fetch without `--depth`, which would cut this repository's history off.",
        _ => "Commits and branches work, and a clone in $TMPDIR has no such limit.",
    };
    format!("The sandbox refused a change to {}, because git would obey it outside the sandbox. {advice}", shown(real))
}

pub fn shown(path: &Path) -> String {
    preview(&path.to_string_lossy(), 300).to_string()
}
