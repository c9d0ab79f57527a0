//! The steps that close a tool call, and what the model is told when the tool itself has nothing to say.

use api::HookDecision;
use journal::args::Args;
use journal::hook::{Hook, Verdict};
use journal::message::{ToolCall, ToolOutput, ToolResult};
use journal::seen::Shown;
use journal::{Child, HookStage, OpenCall, Route, State, Step, Wait};
use serde_json::Value;
use workspace::tools::note_on_unknown_args;
use workspace::tools::output::with_note;

use super::decide::{applying, builtin, occasion};

/// Arguments that the server's tools read, though their schemas leave them out.
const UNLISTED: [&str; 3] = ["agent", "queue_timeout_s", "reasoning_effort"];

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

/// An output as its `PostToolUse` hooks let the model see it.
pub(super) fn reviewed(mut output: ToolOutput, verdict: Verdict) -> ToolOutput {
    if let Some(replacement) = verdict.output {
        (output.text, output.images) = (replacement, Vec::new());
        output.saw.iter_mut().filter(|sight| sight.shown != Shown::Written).for_each(|it| it.shown = Shown::Altered);
    }
    match verdict.decision >= HookDecision::Block {
        true => with_message(output, format!("The call has run, but a hook objects. {}", verdict.message).trim_end()),
        false => with_message(output, &verdict.message),
    }
}

fn with_message(output: ToolOutput, message: &str) -> ToolOutput {
    if message.is_empty() { output } else { ToolOutput { text: with_note(output.text, message), ..output } }
}

/// Clients are shown a start for every call that the model gets an answer to.
pub(super) fn refused(open: &OpenCall, reason: String) -> Vec<Step> {
    let start = (!open.started).then(|| Step::ToolStarted((&open.call).into()));
    start.into_iter().chain([finished(open, ToolOutput::error(reason))]).collect()
}

pub(super) fn finished(open: &OpenCall, output: ToolOutput) -> Step {
    Step::ToolFinished(open.call.result(output))
}

/// Gives up a call, whatever it has come to.
pub(super) fn abandoned(open: &OpenCall, cause: &str) -> Vec<Step> {
    if let Some(output) = &open.output {
        let verdict = Verdict::unknown(&format!("It has not checked the output: {cause}."));
        return vec![finished(open, reviewed(output.clone(), verdict))];
    }
    let result = match open.started {
        true => interrupted(open, cause, ToolOutput::default()),
        false => {
            Step::ToolAbandoned(open.call.result(ToolOutput::error(format!("This call was never started: {cause}."))))
        }
    };
    match open.waits {
        Some(Wait::Client { .. }) => {
            vec![Step::Answered { call_id: open.call.id.clone(), remember: false, prefix: None }, result]
        }
        _ => vec![result],
    }
}

/// `so_far` is what the tool had put out.
pub(super) fn interrupted(open: &OpenCall, cause: &str, so_far: ToolOutput) -> Step {
    let text = format!(
        "This call was interrupted, outcome unknown: {cause} while it ran. It may have done some or all of its work, \
         so check before you repeat it.\n\n{}",
        so_far.text
    );
    Step::ToolAbandoned(open.call.result(ToolOutput::error(text.trim_end())))
}

pub(super) fn in_background(open: &OpenCall, child: Child) -> Step {
    let text = format!(
        "Agent {} is working in the background. You will be told when it ends, so do not poll: go on, or answer now \
         and you will be woken.",
        child.run
    );
    finished(open, ToolOutput::ok(text))
}
