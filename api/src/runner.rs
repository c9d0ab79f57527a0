//! The programs that can drive a run in place of the server's own loop.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A program that speaks the Agent Client Protocol, as the answering node finds it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Runner {
    pub name: String,
    /// It is installed, and has a way to reach a model.
    pub ready: bool,
    /// Why it is not ready.
    pub problem: Option<String>,
    /// What would make it ready.
    pub fix: Option<String>,
    pub command: String,
    /// The `api` of each provider whose models it can use through the server's gateway.
    pub protocols: Vec<String>,
    /// With any other model, it uses its own sign-in.
    pub own_sign_in: bool,
    /// What one of its runs counts for against `limits.max_runner_memory_mib`.
    pub memory_mib: u32,
}
