//! How the work of enforcing the rules is shared between the kernel and the supervisor.
//!
//! Landlock can only allow whole folders, so it gives commands the places in which all is permitted. In the others the
//! supervisor acts for them. If a command changes a call's arguments after the supervisor has passed the call on to the
//! kernel, it therefore gains nothing.

use std::path::{Path, PathBuf};

use super::ruleset;
use crate::sandbox::paths::is_within;
use crate::sandbox::rules::Access;
use crate::sandbox::temporary::TemporaryMount;
use crate::sandbox::{Confinement, NetworkMode};

/// Harmless, and needed by ordinary programs. `/dev/tty` opens only for a terminal that the command made itself.
pub const DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
pub const SHARED_MEMORY: &str = "/dev/shm";

pub struct Plan {
    pub confinement: Confinement,
    /// The folder that stands for `/dev/shm`, unless the settings open the real one.
    pub shared_memory: Option<PathBuf>,
    pub temporary_mounts: Vec<TemporaryMount>,
    /// Where commands write without the supervisor.
    pub direct_writes: Vec<PathBuf>,
    pub supervises_reads: bool,
    /// Landlock keeps signals within the sandbox from Linux 6.12 on.
    pub supervises_signals: bool,
}

impl Plan {
    pub fn new(mut confinement: Confinement) -> Self {
        let Confinement { rules, temporary, namespaces: has_namespaces, .. } = &mut confinement;
        let has_namespaces = *has_namespaces;
        let temporary_mounts = if has_namespaces { TemporaryMount::all(rules, temporary) } else { Vec::new() };
        for mount in &temporary_mounts {
            let on_the_way: Vec<_> = mount.of_host.iter().filter(|top| !rules.may_read(top)).cloned().collect();
            rules.hidden.extend(on_the_way);
            rules.private.push(mount.at.into());
        }
        // What Landlock allows in a folder holds for all that is below it or is mounted below it, by whichever path.
        let is_mixed = |folder: &Path| {
            let mut others = rules.hidden.iter().chain(&rules.readable).chain(&rules.writable);
            others.any(|other| is_within(other, folder) && !matches!(rules.nearest(other), Some((Access::Private, _))))
        };
        let is_direct = |folder: &&PathBuf| {
            !is_mixed(folder) && !temporary_mounts.iter().any(|mount| mount.source == **folder && is_mixed(mount.at))
        };
        let devices = rules.writable.iter().filter(|path| path.starts_with("/dev") && !path.starts_with(SHARED_MEMORY));
        let mut direct_writes: Vec<_> = rules.private.iter().filter(is_direct).chain(devices).cloned().collect();
        direct_writes.extend(DEVICES.iter().chain(&["/dev/ptmx", "/dev/pts/ptmx"]).map(PathBuf::from));
        // Landlock then allows reading entry by entry, which leaves out the entries that a command adds.
        let hides_in_writable = rules.writable.iter().any(|folder| rules.hidden_in(folder).next().is_some());
        let shared_memory = (!rules.may_write(SHARED_MEMORY.as_ref())).then(|| temporary.join(".shm"));
        if has_namespaces {
            direct_writes.push("/dev/pts".into());
            direct_writes.extend(shared_memory.as_ref().map(|_| SHARED_MEMORY.into()));
        }
        Self {
            shared_memory,
            temporary_mounts,
            direct_writes,
            supervises_reads: !has_namespaces || hides_in_writable,
            supervises_signals: !has_namespaces && !ruleset::scopes_signals(),
            confinement,
        }
    }

    pub fn has_namespaces(&self) -> bool {
        self.confinement.namespaces
    }

    pub fn network(&self) -> NetworkMode {
        self.confinement.network
    }
}
