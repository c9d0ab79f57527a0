//! Turning the rules into Landlock rulesets: one for the supervisor, and a narrower one for commands.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};
use rustix::fs::OFlags;

use super::plan::Plan;
use crate::sandbox::paths;

/// Before this version, a command could empty any file with `truncate`.
const OLDEST: ABI = ABI::V3;
/// What later versions add is used where the kernel has it.
const NEWEST: ABI = ABI::V8;
const UNAVAILABLE: &str =
    "the sandbox needs Linux 6.2 or later, with Landlock enabled and not filtered out by a container";

pub fn scopes_signals() -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).scope(Scope::Signal).is_ok()
}

/// The supervisor checks each path itself. This bounds what a mistake in that could change.
pub fn confine_supervisor(plan: &Plan) -> io::Result<()> {
    let mut ruleset = empty(AccessFs::from_write)?;
    let rules = &plan.confinement.rules;
    let terminals = ["/dev/pts".into()];
    let writable = rules.writable.iter().chain(&rules.private).chain(&plan.direct_writes).chain(&terminals);
    Grant { access: writes(), hidden: &[] }.allow_all(&mut ruleset, writable)?;
    enforce(ruleset)
}

/// Commands cannot trace or signal the supervisor, since they are within its ruleset and it is not within theirs.
pub fn confine_commands(plan: &Plan) -> io::Result<()> {
    let mut ruleset = empty(AccessFs::from_all)?;
    let rules = &plan.confinement.rules;
    let processes = plan.has_namespaces().then(|| PathBuf::from("/proc"));
    let whole = || rules.private.iter().chain(&plan.direct_writes).chain(&processes);
    let in_part = || rules.readable.iter().chain(&rules.writable);
    // A hidden path that is missing counts too, since the user may log in somewhere while the sandbox lasts.
    let hidden: Vec<_> = rules.hidden.iter().cloned().chain(["/dev".into()]).chain(host_processes(plan)).collect();
    let access = AccessFs::ReadFile | AccessFs::Execute;
    Grant { access, hidden: &hidden }.allow_all(&mut ruleset, in_part())?;
    Grant { access, hidden: &[] }.allow_all(&mut ruleset, whole())?;
    // With namespaces, the folders on the way to a place hold nothing else.
    let listable = if plan.has_namespaces() { vec!["/".into()] } else { whole().chain(in_part()).cloned().collect() };
    Grant { access: AccessFs::ReadDir.into(), hidden: &[] }.allow_all(&mut ruleset, &listable)?;

    Grant { access: writes(), hidden: &[] }.allow_all(&mut ruleset, &plan.direct_writes)?;
    enforce(ruleset)
}

fn host_processes(plan: &Plan) -> Option<PathBuf> {
    (!plan.has_namespaces()).then(|| "/proc".into())
}

fn writes() -> BitFlags<AccessFs> {
    AccessFs::from_write(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar)
}

fn empty(handled: fn(ABI) -> BitFlags<AccessFs>) -> io::Result<RulesetCreated> {
    let create = || -> Result<_, RulesetError> {
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(handled(OLDEST))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(handled(NEWEST))?
            .scope(Scope::Signal)?
            .create()
    };
    create().map_err(|_| io::Error::other(UNAVAILABLE))
}

fn enforce(ruleset: RulesetCreated) -> io::Result<()> {
    let status = ruleset.restrict_self().map_err(io::Error::other)?;
    let is_confined = status.ruleset != RulesetStatus::NotEnforced && status.no_new_privs;
    if is_confined { Ok(()) } else { Err(io::Error::other(UNAVAILABLE)) }
}

struct Grant<'a> {
    access: BitFlags<AccessFs>,
    hidden: &'a [PathBuf],
}

impl Grant<'_> {
    fn allow_all<'a>(
        &self,
        ruleset: &mut RulesetCreated,
        paths: impl IntoIterator<Item = &'a PathBuf>,
    ) -> io::Result<()> {
        paths.into_iter().try_for_each(|path| self.allow(ruleset, path))
    }

    /// Landlock can only allow, so a folder that holds something hidden is allowed entry by entry. What is missing,
    /// unreadable or a symlink is left out, which denies it.
    fn allow(&self, ruleset: &mut RulesetCreated, path: &Path) -> io::Result<()> {
        let hidden: Vec<_> = self.hidden.iter().filter(|hidden| paths::is_within(hidden, path)).cloned().collect();
        if hidden.is_empty() {
            return paths::open_exact(path, OFlags::PATH).map_or(Ok(()), |opened| self.add(ruleset, opened));
        }
        if hidden.iter().any(|hidden| hidden == path) {
            return Ok(());
        }
        let below = Grant { hidden: &hidden, ..*self };
        path.read_dir().into_iter().flatten().flatten().try_for_each(|entry| below.allow(ruleset, &entry.path()))
    }

    /// For a file, the crate leaves out the rights that only a folder can have.
    fn add(&self, ruleset: &mut RulesetCreated, opened: OwnedFd) -> io::Result<()> {
        let is_folder = rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(&opened)?.st_mode).is_dir();
        if !is_folder && !self.access.intersects(AccessFs::from_file(NEWEST)) {
            return Ok(());
        }
        ruleset.add_rule(PathBeneath::new(opened, self.access)).map(drop).map_err(io::Error::other)
    }
}
