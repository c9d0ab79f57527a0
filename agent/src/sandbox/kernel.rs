//! Having Linux enforce the rules on a command. This runs in the helper.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::{Mode, OFlags};
use rustix::thread::{self, CapabilitySet};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::{Confinement, paths};

/// Before this version, a command could empty any file with `truncate`.
const OLDEST: ABI = ABI::V3;
/// What later versions add is used where the kernel has it.
const NEWEST: ABI = ABI::V10;
const UNAVAILABLE: &str =
    "the sandbox needs Linux 6.2 or later, with Landlock enabled and not filtered out by a container";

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
    static WORKS: LazyLock<bool> = LazyLock::new(|| new_ruleset().is_ok());
    if *WORKS { Ok(()) } else { Err(UNAVAILABLE.to_owned()) }
}

fn new_ruleset() -> Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(OLDEST))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()
}

impl Confinement {
    /// Returns the step that puts the calling process in the sandbox.
    pub(crate) fn prepare(&self) -> io::Result<impl FnMut() -> io::Result<()> + Send + Sync + use<>> {
        let mut ruleset = Some(self.ruleset()?);
        let filter = (!self.network).then(no_network).transpose().map_err(io::Error::other)?;
        Ok(move || {
            drop_capabilities()?;
            let confined = ruleset.take().and_then(|ruleset| ruleset.restrict_self().ok());
            let confined =
                confined.is_some_and(|status| status.ruleset != RulesetStatus::NotEnforced && status.no_new_privs);
            let filtered = filter.as_ref().is_none_or(|filter| seccompiler::apply_filter(filter).is_ok());
            if confined && filtered { Ok(()) } else { Err(rustix::io::Errno::PERM.into()) }
        })
    }

    fn ruleset(&self) -> io::Result<RulesetCreated> {
        let ruleset = new_ruleset().map_err(|_| io::Error::other(UNAVAILABLE))?;
        let hidden = self.rules.hidden.iter().map(AsRef::as_ref).filter(|path: &&Path| path.exists()).collect();
        let mut builder = Builder { ruleset, hidden, covered: &self.rules.writable };
        let read = AccessFs::ReadFile | AccessFs::Execute;
        let write = AccessFs::from_all(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
        let root = Path::new("/");
        // A right on a folder holds for all below it, so either `ls /` fails or hidden names show.
        builder.add(paths::open_exact(root, OFlags::PATH)?, AccessFs::ReadDir.into())?;
        builder.allow(root, read)?;
        self.rules.readable.iter().try_for_each(|path| builder.allow(path, read))?;
        builder.covered = &[];
        self.rules.writable.iter().try_for_each(|path| builder.allow(path, write))?;
        // A launcher runs this program inside the sandbox, wherever it is installed.
        builder.add(rustix::fs::open("/proc/self/exe", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?, read)?;
        Ok(builder.ruleset)
    }
}

struct Builder<'a> {
    ruleset: RulesetCreated,
    hidden: Vec<&'a Path>,
    /// Folders that will get more rights later, and so need not be walked for these.
    covered: &'a [PathBuf],
}

impl Builder<'_> {
    /// Landlock can only allow, so a folder that holds something hidden is allowed child by child.
    /// What is missing, unreadable or a symlink is left out, which denies it.
    fn allow(&mut self, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
        let mut inside = self.hidden.iter().filter(|hidden| hidden.starts_with(path)).peekable();
        if inside.peek().is_none() {
            return paths::open_exact(path, OFlags::PATH).map_or(Ok(()), |opened| self.add(opened, access));
        }
        if inside.any(|hidden| *hidden == path) || self.covered.iter().any(|covered| covered == path) {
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

/// Refuses every socket that could leave the machine. Landlock's network rules cover only TCP on most kernels.
fn no_network() -> Result<BpfProgram, BackendError> {
    /// On x86-64, each call has a second number with this bit set.
    const X32: i64 = 1 << 30;
    let is_not = |family: i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Ne, family as u64);
    let not_local = SeccompRule::new(vec![is_not(libc::AF_UNIX)?, is_not(libc::AF_NETLINK)?])?;
    // A ring can open sockets without the system call.
    let calls = [(libc::SYS_socket, vec![not_local]), (libc::SYS_io_uring_setup, Vec::new())];
    let calls = calls.into_iter().flat_map(|(call, rules)| [(call | X32, rules.clone()), (call, rules)]).collect();
    let refuse = SeccompAction::Errno(libc::EACCES as u32);
    SeccompFilter::new(calls, SeccompAction::Allow, refuse, std::env::consts::ARCH.try_into()?)?.try_into()
}
