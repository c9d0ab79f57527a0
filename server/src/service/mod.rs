//! What each operation does, whichever transport it came by.
//!
//! Each module is a part with one job, whose fields are all that it can touch. [`App`] wires them together.

mod access;
mod admin;
mod agents;
mod app;
mod archive;
mod caller;
mod checkouts;
mod checks;
mod credentials;
mod equipment;
mod events;
mod markdown;
mod mentions;
mod notifications;
mod output;
mod paging;
mod plan;
mod publish;
mod remotes;
mod run_list;
mod runs;
mod schedules;
mod site;
mod teams;
mod tokens;
mod toolkit;
mod tools;
mod webhooks;
mod workflows;

use std::future::Future;

use api::operations::Operation;
use api::text::quoted;
use api::{Code, Result, RunHead, RunKind};
use tokio_util::sync::CancellationToken;

pub use self::app::App;
pub use self::caller::Caller;
use crate::store::Once;

/// The behaviour of one row of the table of operations.
pub trait Handle<O: Operation> {
    fn handle(&self, caller: &Caller, input: O::Input) -> impl Future<Output = Result<O::Output>> + Send;
}

/// Has `part` carry out an operation, for a caller who has the role and the clearance that it needs.
async fn perform<O: Operation>(part: &impl Handle<O>, caller: &Caller, input: O::Input) -> Result<O::Output> {
    caller.require(O::SPEC)?;
    part.handle(&caller.needing(O::CLEARANCE), input).await
}

/// A draining node still finishes its runs' tool calls. What they start is queued for another node.
fn refuse_new_work(draining: &CancellationToken, call: Option<&Once>) -> Result<()> {
    match draining.is_cancelled() && !call.is_some_and(Once::is_tool_call) {
        true => Err(Code::Unavailable.because("this node is shutting down; use another, or try again shortly")),
        false => Ok(()),
    }
}

/// For what only makes sense of a conversation.
fn require_agent(run: &RunHead) -> Result<()> {
    match run.kind {
        RunKind::Agent => Ok(()),
        kind => Err(invalid(format!("the run is a {kind}, not an agent; use the operations under /{kind}s"))),
    }
}

fn require_text(parameter: &str, text: &str) -> Result<()> {
    if text.trim().is_empty() { Err(invalid(format!("`{parameter}` must not be blank"))) } else { Ok(()) }
}

fn invalid(detail: impl Into<String>) -> api::Error {
    Code::InvalidRequest.because(detail)
}

/// `inherit` in place of a model's name leaves the choice to the next of the agent's file, the call, the parent and the
/// server.
fn names_a_model(model: &str) -> bool {
    !model.trim().eq_ignore_ascii_case("inherit")
}
