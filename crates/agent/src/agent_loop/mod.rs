//! The agent loop, as the speaker of a conversation.

mod agent;
mod ask;
mod calls;
mod decide;
mod fallback;
mod hooks;
mod host;
mod network;
mod next;
mod plan;
mod question;
mod resources;
mod results;
mod subfolders;
#[cfg(test)]
mod tests;

pub use self::agent::Agent;
pub use self::host::*;
