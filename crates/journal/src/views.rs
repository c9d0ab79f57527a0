//! The events and transcript items that a record stands for.

use api::text::preview;
use api::{Call, EventBody, Run, RunHead, RunResult, Speaker, TranscriptItem, Turns};

use super::{Gate, Record, Sender, Step};
use crate::attachments::with_files;
use crate::message::{Message, Reply, ToolCall};

const TOOL_PREVIEW_CHARS: usize = 500;

impl Record {
    /// An event's id holds its index among these, so the events of a stored record must never change.
    pub fn events(&self, head: &RunHead) -> Vec<EventBody> {
        let run = || self.run(head).map(Box::new);
        let usage = || {
            self.status.as_ref().map(|status| EventBody::Usage {
                usage: status.usage,
                turns: status.turns,
                tool_uses: status.tool_uses,
                context_percent: status.context_percent,
                context: status.context,
            })
        };
        let first = match &self.step {
            Step::Invoked(_) => run().map(|run| match run.status.invocation {
                1 => EventBody::Created { run },
                _ => EventBody::Updated { run },
            }),
            Step::Started { .. } => run().map(|run| EventBody::Started { run }),
            Step::Recovered { .. } => run().map(|run| EventBody::Recovered { run }),
            Step::Workflow(change) => change.event(),
            Step::Announced(event) => Some(*event.clone()),
            Step::Steered { message } => Some(EventBody::Steered { message: message.clone() }),
            Step::Replied(reply) => {
                Some(EventBody::Message { turn: self.turn, text: reply.text.clone(), calls: calls_of(reply) })
            }
            Step::Called { text, call } if !text.trim().is_empty() => {
                Some(EventBody::Message { turn: self.turn, text: text.clone(), calls: vec![call.into()] })
            }
            Step::Wasted { error: Some(error), retry: Some(retry), .. } => {
                Some(EventBody::Retrying { attempt: retry.attempt, delay_s: retry.delay, error: error.clone() })
            }
            Step::Compacted(it) => Some(EventBody::Compacted { reason: it.reason, tokens_before: it.tokens_before }),
            Step::ToolStarted(call) => {
                let Call { call_id, tool, args } = call.clone();
                Some(EventBody::ToolStarted { call_id, tool, args })
            }
            Step::ToolFinished(result) | Step::ToolAbandoned(result) => Some(EventBody::ToolFinished {
                call_id: result.call_id.clone(),
                tool: result.tool.clone(),
                is_error: result.output.is_error,
                preview: preview(&result.output.text, TOOL_PREVIEW_CHARS),
                patch: result.output.patch.as_deref().map(str::to_owned),
            }),
            Step::HooksEnded { event, call_id, verdict } => Some(EventBody::Hook {
                event: *event,
                call_id: call_id.clone(),
                decision: verdict.decision,
                message: verdict.message.clone(),
            }),
            Step::Gate(Gate::Ended(verdict)) => {
                Some(EventBody::Gate { passed: verdict.failed.is_none(), output: verdict.output.clone() })
            }
            Step::Checkpointed(it) if it.has_changes => Some(EventBody::FilesChanged { turn: self.turn }),
            Step::Ended(_) => self.result(head).map(|run| EventBody::Finished { run: Box::new(run) }),
            step if step.only_updates() => run().map(|run| EventBody::Updated { run }),
            _ => None,
        };
        let spent = self.step.usage().filter(|usage| usage.context() > 0);
        let incident = self.incident.clone().map(|incident| EventBody::Incident { incident });
        first.into_iter().chain(spent.and_then(|_| usage())).chain(incident).collect()
    }

    /// The run as it was after this step, if the record holds that.
    pub fn run(&self, head: &RunHead) -> Option<Run> {
        Some(Run::new(head.clone(), self.status.as_deref()?.clone()))
    }

    /// The run and its answer, if this record ends an invocation.
    pub fn result(&self, head: &RunHead) -> Option<RunResult> {
        let Step::Ended(end) = &self.step else { return None };
        Some(RunResult {
            run: self.run(head)?,
            result: end.result.clone(),
            structured: end.structured.as_deref().cloned(),
        })
    }

    /// Whether `item`, which this record stands for, is among the `rewound` turns. The first prompt never is.
    pub fn is_taken_back(&self, item: &TranscriptItem, rewound: &[Turns]) -> bool {
        let is_first =
            matches!(self.step, Step::Invoked(_)) && self.status.as_ref().is_some_and(|it| it.invocation == 1);
        !is_first && rewound.iter().any(|turns| turns.holds(item.turn))
    }

    pub fn transcript_item(&self) -> Option<TranscriptItem> {
        let item = |role, text: &str, turn| TranscriptItem {
            role,
            text: text.to_owned(),
            turn,
            calls: Vec::new(),
            call_id: None,
            is_error: false,
            is_notice: false,
            patch: None,
            at: self.at,
        };
        match &self.step {
            Step::Inherited(Message::User { text, .. }) => Some(item(Speaker::User, text, self.turn)),
            Step::Invoked(it) => Some(item(Speaker::User, &with_files(&it.prompt, &it.files), self.turn + 1)),
            Step::Attached(it) if !it.files.is_empty() => {
                Some(item(Speaker::User, &with_files("", &it.files), self.turn + 1))
            }
            Step::Told { source, text } => {
                Some(TranscriptItem { is_notice: *source != Sender::Steer, ..item(Speaker::User, text, self.turn + 1) })
            }
            Step::Compacted(compaction) => Some(item(Speaker::Summary, &compaction.summary, self.turn)),
            Step::Replied(reply) | Step::Inherited(Message::Assistant(reply)) => {
                Some(TranscriptItem { calls: calls_of(reply), ..item(Speaker::Assistant, &reply.text, self.turn) })
            }
            Step::Called { text, call } => {
                Some(TranscriptItem { calls: vec![call.into()], ..item(Speaker::Assistant, text, self.turn) })
            }
            Step::ToolFinished(result) | Step::ToolAbandoned(result) | Step::Inherited(Message::Tool(result)) => {
                Some(TranscriptItem {
                    call_id: Some(result.call_id.clone()),
                    is_error: result.output.is_error,
                    patch: result.output.patch.as_deref().map(str::to_owned),
                    ..item(Speaker::Tool, &result.output.text, self.turn)
                })
            }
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
