//! Turning rules into a Landlock ruleset, in the helper.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::LazyLock;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::OFlags;
use rustix::thread::{self, CapabilitySet};

use super::{Confinement, paths};

/// Before this version, a command could empty any file with `truncate`.
const OLDEST: ABI = ABI::V3;
/// What later versions add is used where the kernel has it.
const NEWEST: ABI = ABI::V10;

/// What a command keeps when the server is root. The rest, such as loading a module, would lead out of the sandbox.
const CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::NET_BIND_SERVICE);

/// Whether commands can be sandboxed here, and if not, why.
pub fn available() -> Result<(), String> {
    static WORKS: LazyLock<bool> = LazyLock::new(|| new_ruleset(true).is_ok());
    let reason = "the sandbox needs Linux 6.2 or later, with Landlock enabled and not filtered out by a container";
    if *WORKS { Ok(()) } else { Err(reason.to_owned()) }
}

fn new_ruleset(network: bool) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::from_all(OLDEST))?;
    if !network {
        ruleset = ruleset.handle_access(AccessNet::from_all(ABI::V4))?;
    }
    ruleset = ruleset.set_compatibility(CompatLevel::BestEffort);
    if !network {
        ruleset = ruleset.handle_access(AccessNet::from_all(NEWEST))?;
    }
    ruleset.handle_access(AccessFs::from_all(NEWEST))?.scope(Scope::from_all(NEWEST))?.create()
}

impl Confinement {
    /// Returns the step that puts the calling process in the sandbox.
    pub(crate) fn prepare(&self) -> io::Result<impl FnMut() -> io::Result<()> + Send + Sync + use<>> {
        let ruleset = new_ruleset(self.network).map_err(|_| {
            io::Error::other(available().err().unwrap_or_else(|| "`network = false` needs Linux 6.7 or later".into()))
        })?;
        let hidden = self.rules.hidden.iter().map(AsRef::as_ref).filter(|path: &&Path| path.exists()).collect();
        let mut builder = Builder { ruleset, hidden };
        let read = AccessFs::ReadFile | AccessFs::Execute;
        let write = AccessFs::from_all(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
        let root = Path::new("/");
        // A right on a folder holds for all below it, so either `ls /` fails or hidden names show.
        builder.add(paths::open_exact(root, OFlags::PATH)?, AccessFs::ReadDir.into())?;
        builder.allow(root, read)?;
        self.rules.readable.iter().try_for_each(|path| builder.allow(path, read))?;
        self.rules.writable.iter().try_for_each(|path| builder.allow(path, write))?;

        let mut ruleset = Some(builder.ruleset);
        Ok(move || {
            drop_capabilities()?;
            match ruleset.take().map(RulesetCreated::restrict_self) {
                Some(Ok(status)) if status.ruleset != RulesetStatus::NotEnforced && status.no_new_privs => Ok(()),
                _ => Err(rustix::io::Errno::PERM.into()),
            }
        })
    }
}

struct Builder<'a> {
    ruleset: RulesetCreated,
    hidden: Vec<&'a Path>,
}

impl Builder<'_> {
    /// Landlock can only allow, so a folder that holds something hidden is allowed child by child.
    /// What is missing, unreadable or a symlink is left out, which denies it.
    fn allow(&mut self, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
        let mut inside = self.hidden.iter().filter(|hidden| hidden.starts_with(path)).peekable();
        if inside.peek().is_none() {
            return paths::open_exact(path, OFlags::PATH).map_or(Ok(()), |opened| self.add(opened, access));
        }
        if inside.any(|hidden| *hidden == path) {
            return Ok(());
        }
        let mut children = path.read_dir().into_iter().flatten().flatten();
        children.try_for_each(|child| self.allow(&child.path(), access))
    }

    /// For a file, the crate leaves out the rights that only a folder can have.
    fn add(&mut self, opened: OwnedFd, access: BitFlags<AccessFs>) -> io::Result<()> {
        (&mut self.ruleset).add_rule(PathBeneath::new(opened, access)).map(drop).map_err(io::Error::other)
    }
}

/// With `no_new_privs` set, as Landlock does next, not even root gets them back from `exec`.
fn drop_capabilities() -> io::Result<()> {
    let mut sets = thread::capabilities(None)?;
    sets.effective &= CAPABILITIES;
    sets.permitted &= CAPABILITIES;
    sets.inheritable &= CAPABILITIES;
    Ok(thread::set_capabilities(None, sets)?)
}
