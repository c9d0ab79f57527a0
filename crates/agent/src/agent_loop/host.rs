//! What an agent needs from the server that it runs in.

use journal::hook::Hook;
use journal::{End, State};
use models::{Model, RetryPolicy};
use workspace::tools::Workspace;

use crate::mcp;

/// What an agent needs beyond what every conversation does.
pub trait Host: conversation::Host {
    fn retry_policy(&self) -> RetryPolicy;

    /// The hooks that bind every agent, besides its own.
    fn hooks(&self) -> &[Hook];

    /// Finds what the run works with, or the reason why it cannot go on.
    fn equip(&self, state: &State) -> impl Future<Output = Result<Equipment, End>> + Send;

    /// `None` when this node does not have it.
    fn model(&self, id: &str) -> Option<Model>;
}

pub struct Equipment {
    pub model: Model,
    pub workspace: Workspace,
    pub mcp: mcp::Session,
}
