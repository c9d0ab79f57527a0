//! Child processes that cannot outlive their owner.
//!
//! Each command runs under a helper, which adopts every orphan of the command and holds a socket to the server. When the
//! socket closes or the lease runs out, the helper ends the whole tree. Helpers are forked by a fork server, which is this
//! binary again. `fork_server::serve`, `helper`, `tree` and `signals` run in those processes, and the rest in the server.

mod child;
mod command;
mod fork_server;
mod helper;
mod lease;
mod limits;
mod shared_sandbox;
mod signals;
#[cfg(all(test, target_os = "linux"))]
pub(crate) mod tests;
mod tree;
mod wire;

pub use child::Child;
pub use command::{Command, Stdio};
pub use lease::{Lease, LeaseWatch};
pub use limits::raise_open_file_limit;
pub use rustix::process::Signal;
pub use shared_sandbox::SharedSandbox;
#[cfg(target_os = "linux")]
pub(crate) use {
    fork_server::this_program,
    tree::fork,
    wire::{receive_descriptors, send_descriptors},
};

/// Call this first in `main`. In a process that was started as a fork server, or to try the sandbox, it never returns.
pub fn run_helper_if_asked() {
    crate::sandbox::probe_if_asked();
    if std::env::args_os().nth(1).is_some_and(|argument| argument == wire::ARGUMENT) {
        fork_server::serve().ok();
        std::process::exit(0);
    }
}

/// Lets a test binary, whose `main` is not ours, serve as its own helper. Use it once in a crate.
#[macro_export]
macro_rules! run_helper_before_tests {
    () => {
        #[cfg(test)]
        #[allow(unsafe_code, reason = "only a constructor runs before the test harness reads the arguments")]
        const _: () = {
            #[used]
            #[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
            #[cfg_attr(target_os = "macos", unsafe(link_section = "__DATA,__mod_init_func"))]
            static CONSTRUCTOR: extern "C" fn() = {
                extern "C" fn run() {
                    $crate::process::run_helper_if_asked();
                }
                run
            };
        };
    };
}

run_helper_before_tests!();
