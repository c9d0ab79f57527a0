//! A kind of run that another agent's program drives, over the Agent Client Protocol.
//!
//! `next` chooses from the journal, as the agent loop does. Where that would ask a model, this starts a `program` in the
//! workspace's sandbox and gives it a `prompt`. An `exchange` then turns what the program reports into the steps of an
//! ordinary run, and answers its requests by the run's `rules`.

mod abilities;
mod connection;
mod exchange;
mod host;
mod inflow;
mod launch;
mod model_calls;
mod next;
mod program;
mod prompt;
mod report;
mod room;
mod routed;
mod rules;
mod session;
mod settings;
mod speaker;

pub use self::host::*;
pub use self::room::Room;
pub use self::settings::{Settings, presets, with_presets};
pub use self::speaker::Runner;

/// The name under which a program knows the server's tools.
pub const MCP_SERVER: &str = "subagentd";
