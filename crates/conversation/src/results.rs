//! The steps that close a tool call, and what the model is told when the tool itself has nothing to say.

use api::HookDecision;
use journal::hook::Verdict;
use journal::message::ToolOutput;
use journal::seen::Shown;
use journal::{Child, OpenCall, Step, Wait};
use serde_json::Value;
use workspace::tools::output::with_note;

pub const FORBIDDEN: &str = "your agent's definition forbids it.";

/// An output as its `PostToolUse` hooks let the model see it.
pub fn reviewed(mut output: ToolOutput, verdict: Verdict) -> ToolOutput {
    if let Some(replacement) = verdict.output {
        (output.text, output.images) = (replacement, Vec::new());
        output.saw.iter_mut().filter(|sight| sight.shown != Shown::Written).for_each(|it| it.shown = Shown::Altered);
    }
    match verdict.decision >= HookDecision::Block {
        true => with_message(output, format!("The call has run, but a hook objects. {}", verdict.message).trim_end()),
        false => with_message(output, &verdict.message),
    }
}

pub fn with_message(output: ToolOutput, message: &str) -> ToolOutput {
    if message.is_empty() { output } else { ToolOutput { text: with_note(output.text, message), ..output } }
}

pub fn not_run(reason: &str) -> String {
    format!("This call was not run: {reason}")
}

/// Clients are shown a start for every call that the model gets an answer to.
pub fn refused(open: &OpenCall, reason: String) -> Vec<Step> {
    let start = (!open.started).then(|| Step::ToolStarted((&open.call).into()));
    start.into_iter().chain([finished(open, ToolOutput::error(reason))]).collect()
}

pub fn finished(open: &OpenCall, output: ToolOutput) -> Step {
    Step::ToolFinished(open.call.result(output))
}

/// Gives up a call, whatever it has come to.
pub fn abandoned(open: &OpenCall, cause: &str) -> Vec<Step> {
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
pub fn interrupted(open: &OpenCall, cause: &str, so_far: ToolOutput) -> Step {
    let text = format!(
        "This call was interrupted, outcome unknown: {cause} while it ran. It may have done some or all of its work, \
         so check before you repeat it.\n\n{}",
        so_far.text
    );
    Step::ToolAbandoned(open.call.result(ToolOutput::error(text.trim_end())))
}

/// What came of checking a structured answer against its schema.
pub fn answered(open: &OpenCall, checked: Result<Value, String>) -> Vec<Step> {
    match checked {
        Ok(value) => vec![finished(open, ToolOutput::ok("Your answer has been recorded.")), Step::Structured(value)],
        Err(faults) => vec![finished(open, ToolOutput::error(faults))],
    }
}

pub fn in_background(open: &OpenCall, child: Child) -> Step {
    let text = format!(
        "Agent {} is working in the background. You will be told when it ends, so do not poll: go on, or answer now \
         and you will be woken.",
        child.run
    );
    finished(open, ToolOutput::ok(text))
}
