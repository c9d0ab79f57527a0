//! What is added to the result of a call, and when that is held back for hooks.

use api::HookDecision;
use conversation::results::with_message;
use journal::args::Args;
use journal::hook::Hook;
use journal::message::{ToolCall, ToolResult};
use journal::{HookStage, Route, State, Step};
use serde_json::Value;
use workspace::tools::note_on_unknown_args;

use super::decide::{applying, builtin, occasion};

/// Arguments that the server's tools read, though their schemas leave them out.
const UNLISTED: [&str; 4] = ["agent", "queue_timeout_s", "reasoning_effort", "runner"];

/// Every result of a run that goes on passes here, whether a tool, the client or a child gave it. One that has
/// `PostToolUse` hooks is held back for them.
pub(super) fn finish(state: &State, hooks: &[Hook], steps: Vec<Step>) -> Vec<Step> {
    let pass = |step| {
        let Step::ToolFinished(result) = step else { return step };
        let open = state.open_calls.iter().find(|open| open.call.id == result.call_id && open.output.is_none());
        let Some(open) = open.filter(|open| open.started) else { return Step::ToolFinished(result) };
        let ignored = note_on_ignored_args(state, &open.call);
        let result = ToolResult { output: with_message(result.output, &ignored.unwrap_or_default()), ..result };
        let result = match &open.hooks {
            HookStage::Ended(verdict) if verdict.decision < HookDecision::Block => {
                ToolResult { output: with_message(result.output, &verdict.message), ..result }
            }
            _ => result,
        };
        let is_checked =
            applying(state, hooks, &occasion(state, &open.call, Some(&result.output.text))).next().is_some();
        if is_checked && !result.output.is_error { Step::ToolReturned(result) } else { Step::ToolFinished(result) }
    };
    steps.into_iter().map(pass).collect()
}

/// What a client's tool or an MCP tool makes of its arguments is not known here.
fn note_on_ignored_args(state: &State, call: &ToolCall) -> Option<String> {
    if !matches!(state.setup.routes.get(&call.name), Some(Route::Server)) {
        return note_on_unknown_args(builtin(state, call)?, &call.args);
    }
    let spec = state.setup.tools.iter().find(|spec| spec.name == call.name)?;
    let schema: Value = serde_json::from_str(spec.parameters.get()).ok()?;
    Args(&call.args).note_on_others(schema["properties"].as_object()?.keys().map(String::as_str).chain(UNLISTED))
}
