//! Having Linux enforce the rules on commands. All but `probe::mechanism` runs in the sandbox's own processes.
//!
//! A helper forks the supervisor, which forks the first process of the sandbox. That process and all that it starts are
//! under Landlock and a seccomp filter, which hands the supervisor the calls that Landlock cannot judge. Where the system
//! allows it, namespaces around all of them hide the rest of the machine. Where it does not, the supervisor judges more.

mod bpf;
mod filter;
mod mounts;
mod namespaces;
mod plan;
mod probe;
mod ruleset;
mod supervisor;

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use plan::Plan;
pub use probe::{mechanism, probe_if_asked};
use rustix::process::{self, DumpableBehavior, Resource, Rlimit};
use rustix::thread::{self, CapabilitySet};
use supervisor::{Listener, Listeners, Supervisor};

use super::{Confinement, NetworkMode, Notes, paths};
use crate::process::{fork, receive_descriptors, send_descriptors};

/// What a command keeps when the server is root. The rest, such as loading a module, would lead out of the sandbox.
const OF_ROOT: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::NET_BIND_SERVICE);

impl Confinement {
    /// Call this before forking the process that is to [`Self::supervise`].
    pub(crate) fn before_fork(&self) -> io::Result<()> {
        if self.namespaces { namespaces::before_fork() } else { Ok(()) }
    }

    /// Makes the calling process the supervisor. This returns only in its child, inside the sandbox, which alone keeps
    /// `inside`. Once that stands, `ready` is sent the proxy's listener, if it needs one. A failure is sent as a note.
    pub(crate) fn supervise(self, ready: OwnedFd, notes: Notes, inside: OwnedFd) -> OwnedFd {
        start(Plan::new(self), ready, &notes, inside).unwrap_or_else(|error| {
            notes.report(error.to_string());
            std::process::exit(1)
        })
    }
}

fn start(plan: Plan, ready: OwnedFd, notes: &Notes, inside: OwnedFd) -> io::Result<OwnedFd> {
    process::set_child_subreaper(Some(process::getpid()))?;
    for folder in plan.temporary_mounts.iter().map(|mount| mount.source.clone()).chain(plan.shared_memory.clone()) {
        paths::make_folder(&folder).ok();
    }
    let mut listeners = Listeners::default();
    listeners.watch_this_network();
    if plan.has_namespaces() {
        namespaces::enter(&plan)?;
        listeners.watch_this_network();
    }
    // With this one, the supervisor of a root server can read the calls of a command that has changed its user.
    keep_capabilities(OF_ROOT | CapabilitySet::SYS_PTRACE)?;
    ruleset::confine_supervisor(&plan)?;

    let (ours, theirs) = UnixStream::pair()?;
    if fork()?.is_none() {
        drop((ours, ready, listeners));
        enter(&plan, theirs)?;
        return Ok(inside);
    }
    drop((theirs, inside));
    // If this fails, the other process has said why.
    let Some(listener) = receive_descriptors(&ours).ok().and_then(|mut sent| sent.pop()) else { std::process::exit(1) };
    let proxy =
        (plan.network() == NetworkMode::Proxied).then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).transpose()?;
    let proxy_port = proxy.as_ref().map(TcpListener::local_addr).transpose()?.map(|address| address.port());
    Supervisor::start(plan, Listener::new(listener), listeners, proxy_port, notes.try_clone()?)?;
    send_descriptors(ready, proxy.as_ref().map(AsFd::as_fd).as_slice())?;
    drop(proxy);
    while matches!(process::wait(process::WaitOptions::empty()), Ok(_) | Err(rustix::io::Errno::INTR)) {}
    std::process::exit(0)
}

/// Puts the calling process in the sandbox, and hands its calls to the `supervisor`.
fn enter(plan: &Plan, supervisor: UnixStream) -> io::Result<()> {
    // A command could otherwise signal the supervisor as a member of its helper's group.
    process::setpgid(None, None)?;
    if plan.has_namespaces() && !process::geteuid().is_root() {
        // In a user namespace this counts the sandbox's tasks, and not all of the user's.
        let inherited = process::getrlimit(Resource::Nproc).current.unwrap_or(u64::MAX);
        let ceiling = Some(plan.confinement.limits.task_ceiling().min(inherited));
        process::setrlimit(Resource::Nproc, Rlimit { current: ceiling, maximum: ceiling })?;
    }
    keep_capabilities(OF_ROOT)?;
    ruleset::confine_commands(plan)?;
    let listener = Listener::install(&filter::build(plan))?;
    send_descriptors(supervisor, &[listener.as_fd()])?;
    // The commands will share its sandbox, which alone would let them trace it and open its sockets.
    Ok(process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Makes these calls fail for the calling thread, as a container does.
#[cfg(test)]
pub fn forbid_calls(calls: &[libc::c_long]) {
    let mut filter = bpf::Filter::new(libc::c_int::MAX.into());
    filter.always(calls, bpf::Action::Fail(libc::EPERM));
    thread::set_no_new_privs(true).unwrap();
    bpf::install(&filter.finish(), 0).unwrap();
}

/// With `no_new_privs` set, as Landlock does next, not even root gets the others back from `exec`. Any other user keeps
/// none of those that a user namespace gave it.
fn keep_capabilities(of_root: CapabilitySet) -> io::Result<()> {
    let kept = if process::geteuid().is_root() { of_root } else { CapabilitySet::empty() };
    let mut sets = thread::capabilities(None)?;
    sets.effective &= kept;
    sets.permitted &= kept;
    sets.inheritable &= kept;
    Ok(thread::set_capabilities(None, sets)?)
}
