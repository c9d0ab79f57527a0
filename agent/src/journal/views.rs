//! The events and transcript items that a record stands for.

use api::text::preview;
use api::{Call, EventBody, Run, RunHead, RunResult, Speaker, TranscriptItem};

use super::{Record, Step};
use crate::message::{Reply, ToolCall};

const TOOL_PREVIEW_CHARS: usize = 500;

impl Record {
    /// Event ids count these, so an event may be added only after the others of a step that is new.
    pub fn events(&self, head: &RunHead) -> Vec<EventBody> {
        let run = || self.run(head).map(Box::new);
        let usage = || {
            self.status.as_ref().map(|status| EventBody::Usage {
                usage: status.usage,
                turns: status.turns,
                tool_uses: status.tool_uses,
                context_percent: status.context_percent,
            })
        };
        let first = match &self.step {
            Step::Invoked(invocation) if invocation.setup.is_some() => run().map(|run| EventBody::Created { run }),
            Step::Started { .. } => run().map(|run| EventBody::Started { run }),
            Step::Recovered { .. } => run().map(|run| EventBody::Recovered { run }),
            Step::Invoked(_) | Step::Woke { .. } | Step::Parked | Step::Health(_) => {
                run().map(|run| EventBody::Updated { run })
            }
            Step::Steered { message } => Some(EventBody::Steered { message: message.clone() }),
            Step::Told { .. } => None,
            Step::Replied(reply) => {
                Some(EventBody::Message { turn: self.turn, text: reply.text.clone(), calls: calls_of(reply) })
            }
            Step::Wasted { retry, .. } => retry.as_ref().map(|retry| EventBody::Retrying {
                attempt: retry.attempt,
                delay_s: retry.delay,
                error: retry.error.clone(),
            }),
            Step::ToolStarted(call) => {
                let Call { call_id, tool, args } = call.clone();
                Some(EventBody::ToolStarted { call_id, tool, args })
            }
            Step::ToolFinished(result) | Step::ToolAbandoned(result) => Some(EventBody::ToolFinished {
                call_id: result.call_id.clone(),
                tool: result.tool.clone(),
                is_error: result.output.is_error,
                preview: preview(&result.output.text, TOOL_PREVIEW_CHARS),
            }),
            Step::Ended(_) => self.result(head).map(|run| EventBody::Finished { run: Box::new(run) }),
        };
        let spent = self.step.usage().filter(|usage| usage.context() > 0);
        first.into_iter().chain(spent.and_then(|_| usage())).collect()
    }

    /// The run as it was after this step, if the record holds that.
    pub fn run(&self, head: &RunHead) -> Option<Run> {
        Some(Run { head: head.clone(), status: self.status.as_deref()?.clone() })
    }

    /// The run and its answer, if this record ends an invocation.
    pub fn result(&self, head: &RunHead) -> Option<RunResult> {
        let Step::Ended(end) = &self.step else { return None };
        Some(RunResult { run: self.run(head)?, result: end.result.clone(), structured: None })
    }

    pub fn transcript_item(&self) -> Option<TranscriptItem> {
        let item = |role, text: &str, turn| TranscriptItem {
            role,
            text: text.to_owned(),
            turn,
            calls: Vec::new(),
            call_id: None,
            is_error: false,
            at: self.at,
        };
        match &self.step {
            Step::Invoked(invocation) => Some(item(Speaker::User, &invocation.prompt, self.turn + 1)),
            Step::Told { text, .. } => Some(item(Speaker::User, text, self.turn + 1)),
            Step::Replied(reply) => {
                Some(TranscriptItem { calls: calls_of(reply), ..item(Speaker::Assistant, &reply.text, self.turn) })
            }
            Step::ToolFinished(result) | Step::ToolAbandoned(result) => Some(TranscriptItem {
                call_id: Some(result.call_id.clone()),
                is_error: result.output.is_error,
                ..item(Speaker::Tool, &result.output.text, self.turn)
            }),
            _ => None,
        }
    }
}

fn calls_of(reply: &Reply) -> Vec<Call> {
    reply.calls.iter().map(Call::from).collect()
}

impl From<&ToolCall> for Call {
    fn from(call: &ToolCall) -> Self {
        Self { call_id: call.id.clone(), tool: call.name.clone(), args: call.args.clone() }
    }
}
