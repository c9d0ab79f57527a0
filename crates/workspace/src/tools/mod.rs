//! The built-in tools, which act on a run's workspace.

mod bash;
mod capture;
mod change;
mod checkpoint;
mod context;
mod edit;
mod grep;
mod html;
mod job;
mod job_output;
mod jobs;
mod list;
mod mask;
mod nearest;
mod network;
mod notes;
pub mod output;
mod read;
mod recording;
mod saved;
mod search;
mod terms;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod tool;
mod walk;
mod web_fetch;
mod workspace;

pub use checkpoint::Reach;
pub use jobs::Jobs;
pub use mask::Mask;
pub use terms::Terms;
pub use tool::{Wording, note_on_unknown_args, plain_args, spec};
pub use workspace::{Workspace, WorkspaceOptions};

/// The error tells the model what went wrong.
type Result<T, E = String> = std::result::Result<T, E>;
