//! The server of this machine, as a process: finding it, examining it, starting it in the background and stopping it.

mod background;
mod examine;
mod presence;
mod probe;

pub use background::{Launcher, check_provider, detach};
pub use examine::{check_address, examine, try_model};
pub use presence::{Presence, announce, shutdown};
pub use probe::{is_ready, is_taken, url, wait_for_stranger};

/// How often a wait looks again.
const POLL: std::time::Duration = std::time::Duration::from_millis(25);
