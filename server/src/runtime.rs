//! The threads and the memory of a server.

use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

/// A burst of spawns starts many threads for blocking work, each with a stack of its own.
const IDLE_THREAD_LIFE: Duration = Duration::from_millis(250);
/// A build without optimisation needs most of the default 2 MiB. Only what is used counts as memory.
const STACK_BYTES: usize = 8 << 20;

/// Call this while the process has one thread.
pub fn for_serving() -> std::io::Result<Runtime> {
    // Postgres and the agents' commands need the other half. A thread that is seldom busy spends more on waking and on
    // looking for work than on the work.
    let threads = std::thread::available_parallelism().map_or(1, usize::from).div_ceil(2);
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    limit_heaps(threads);
    let mut builder = if threads == 1 { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    builder.worker_threads(threads).thread_keep_alive(IDLE_THREAD_LIFE).thread_stack_size(STACK_BYTES);
    builder.enable_all().build()
}

/// glibc gives threads up to eight heaps for each core. A run's memory is allocated on one thread and freed on another,
/// so each heap would keep room that the others cannot use.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "no safe wrapper has mallopt")]
fn limit_heaps(heaps: usize) {
    // SAFETY: the call takes no pointer, and no other thread allocates yet.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, heaps as i32) };
}
