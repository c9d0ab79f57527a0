//! What a conversation needs from the server that it runs in.

use std::time::Duration;

use api::Usage;
use futures_util::Stream;
use journal::message::{ToolCall, ToolOutput};
use journal::{Child, End, State, Step};
use runtime::Halt;
use workspace::process::Lease;
use workspace::tools::Workspace;
use workspace::worktree::{Git, Written};

/// What a conversation needs beyond what every run does.
pub trait Host: runtime::Host {
    fn settings(&self) -> Settings;

    /// What `usage` costs on the run's model.
    fn cost(&self, state: &State, usage: &Usage) -> Option<f64>;

    /// How to work on worktrees. `None` when the run's files are at another site.
    fn git(&self) -> Option<(&Git, Lease)>;

    /// The run's workspace, with its worktree yet to be opened, or the reason why the run cannot go on.
    fn workspace(&self, state: &State) -> impl Future<Output = Result<Workspace, End>> + Send;

    /// Carries out a call that acts on the server. However often one call is made, it takes effect once.
    fn act(&self, state: &State, call: &ToolCall) -> impl Future<Output = Result<Acted, Halt>> + Send;

    /// The files that the run and its descendants have written with their tools, as far as that is stored.
    fn written(&self) -> impl Future<Output = Result<Written, String>> + Send;

    /// Publishes the run's saved work, as far as that is still to do. Each step must be stored before the next is taken.
    fn publish(&self) -> impl Stream<Item = api::Result<Step>> + Send;

    /// Writes the stored transcript into a folder of the workspace.
    fn export_transcript(&self, state: &State, folder: &str) -> impl Future<Output = Result<(), String>> + Send;
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How long a model call may go without progress.
    pub model_idle: Duration,
    pub approval_timeout: Duration,
    /// How long a run with live jobs waits on its node before it parks.
    pub park_after: Duration,
    /// How long the first end among the children of one turn waits for the others.
    pub partial_after: Duration,
    /// Likewise for each later one.
    pub straggler_after: Duration,
}

/// What came of a call that acts on the server.
#[derive(Debug)]
pub enum Acted {
    Done(ToolOutput),
    /// It started or resumed a child.
    Delegated {
        child: Child,
        background: bool,
    },
    /// It showed the model how a child ended, which need not be reported again.
    Read {
        output: ToolOutput,
        child: Child,
    },
    /// It is to be made again when this child has ended.
    Awaits(Child),
}
