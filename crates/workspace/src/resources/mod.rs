//! Limits on the memory and the processes of a sandbox.
//!
//! A [`Watcher`] in the sandbox's outside helper enforces them, since only it can tell which command is to blame. Where
//! the server has been given cgroups, a [`Cgroup`] also stops a command that would outrun the watcher.

mod census;
mod cgroup;
mod defaults;
mod memory;
mod watcher;

use std::num::NonZeroU32;
use std::path::PathBuf;

pub(crate) use census::IdleMark;
pub(crate) use cgroup::Cgroup;
pub use cgroup::claim_cgroup;
pub use defaults::quarters_of_memory_mib;
pub(crate) use defaults::{default_memory_mib, default_processes};
use serde::{Deserialize, Serialize};
pub(crate) use watcher::Watcher;

const MIB: u64 = 1 << 20;

/// What all the commands of one sandbox may use together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Limits {
    memory_bytes: u64,
    /// Processes and threads, which take the same ids and much the same room in the kernel.
    tasks: usize,
    /// Where the sandbox's cgroup is made.
    cgroups: Option<PathBuf>,
}

impl Limits {
    pub(crate) fn new(max_memory_mib: NonZeroU32, max_processes: NonZeroU32) -> Self {
        let memory_bytes = u64::from(max_memory_mib.get()) * MIB;
        Self { memory_bytes, tasks: max_processes.get() as usize, cgroups: cgroup::claimed() }
    }

    /// Where the kernel is to refuse a fork, if it can be told. This leaves room for the supervisors, and for the watcher
    /// to act first.
    pub(crate) fn task_ceiling(&self) -> u64 {
        2 * self.tasks as u64 + 64
    }
}
