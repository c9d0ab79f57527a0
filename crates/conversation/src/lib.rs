//! What a run with a conversation does around it, whether the agent loop or a runner's program holds it: it opens its
//! workspace, takes its mail, checkpoints and saves its files, passes its gate, syncs and publishes.

pub mod calls;
pub mod checkpoints;
mod command;
pub mod finish;
pub mod gate;
mod host;
mod kind;
pub mod lease;
pub mod letters;
pub mod publish;
pub mod results;
pub mod sandbox;
pub mod sync;
pub mod worktree;

pub use self::host::*;
pub use self::kind::{Conversation, Speaker};
