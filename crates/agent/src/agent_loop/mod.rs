//! The agent loop, as a kind of run for the runtime to drive.

mod agent;
mod ask;
mod calls;
mod checkpoints;
mod command;
mod decide;
mod fallback;
mod finish;
mod gate;
mod hooks;
mod host;
mod letters;
mod network;
mod next;
mod plan;
mod publish;
mod question;
mod resources;
mod results;
mod subfolders;
mod sync;
#[cfg(test)]
mod tests;
mod worktree;

pub use self::agent::Agent;
pub use self::host::*;
pub use self::worktree::{close as close_worktree, save as save_worktree};
