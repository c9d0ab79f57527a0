//! Limits that let one run build a large project, and keep it from taking the whole machine or container.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, getrlimit};

use super::{MIB, cgroup};
use crate::procfs::{self, number_in};

/// Three quarters of what the server may use.
pub fn default_memory_mib() -> NonZeroU32 {
    quarters_of_memory_mib(3)
}

pub fn quarters_of_memory_mib(quarters: u64) -> NonZeroU32 {
    let of_cgroups = ceilings("", "memory.max").chain(ceilings("memory", "memory.limit_in_bytes"));
    let available = of_cgroups.chain(procfs::total_memory()).min();
    setting(available.map_or(u64::MAX, |bytes| bytes / MIB * quarters / 4))
}

/// Enough for a compiler with many threads on each core, but at most half of what the server may have.
pub fn default_processes() -> NonZeroU32 {
    let cores = std::thread::available_parallelism().map_or(1, usize::from) as u64;
    let of_kernel = ["pid_max", "threads-max"].map(|name| number_in(Path::new("/proc/sys/kernel").join(name)));
    let of_system = of_kernel.into_iter().chain([getrlimit(Resource::Nproc).current]).flatten();
    let available = of_system.chain(ceilings("", "pids.max")).chain(ceilings("pids", "pids.max")).min();
    setting((cores * 128).max(4096).min(available.unwrap_or(u64::MAX) / 2))
}

fn setting(value: u64) -> NonZeroU32 {
    NonZeroU32::new(value.try_into().unwrap_or(u32::MAX)).unwrap_or(NonZeroU32::MIN)
}

/// The numbers in `file` of this process's cgroup and of those above it.
fn ceilings(controller: &str, file: &str) -> impl Iterator<Item = u64> {
    let folders: Vec<PathBuf> =
        cgroup::own(controller).iter().flat_map(|own| own.ancestors()).map(Into::into).collect();
    folders.into_iter().filter(|it| it.starts_with(cgroup::MOUNT)).filter_map(move |it| number_in(it.join(file)))
}
