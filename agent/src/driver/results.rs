//! The steps that close a tool call, and what the model is told when the tool itself has nothing to say.

use crate::journal::{Child, OpenCall, Step, Wait};
use crate::message::ToolOutput;

pub(super) fn finished(open: &OpenCall, output: ToolOutput) -> Step {
    Step::ToolFinished(open.call.result(output))
}

/// Gives up a call, whatever it has come to.
pub(super) fn abandoned(open: &OpenCall, cause: &str) -> Vec<Step> {
    let result = match open.started {
        true => interrupted(open, cause, ToolOutput::default()),
        false => {
            Step::ToolAbandoned(open.call.result(ToolOutput::error(format!("This call was never started: {cause}."))))
        }
    };
    match open.waits {
        Some(Wait::Client { .. }) => vec![Step::Answered { call_id: open.call.id.clone(), remember: false }, result],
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
