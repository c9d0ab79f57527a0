//! Folds the steps of one invocation into spans, by version 1.41.0 of OpenTelemetry's conventions for generative AI.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use api::text::preview;
use api::{Call, Outcome, RunHead, RunKind, Usage};
use journal::message::{Finish, Reply, ToolOutput};
use journal::tool::Tool;
use journal::{End, Record, Setup, Step};
use opentelemetry::trace::{Event, SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceState};
use opentelemetry::{Array, InstrumentationScope, KeyValue, Value};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};
use serde_json::json;

use super::lineage::{Lineage, call_span, invocation_span, model_span};

const SCHEMA_URL: &str = "https://opentelemetry.io/schemas/1.41.0";
const CONTENT_CHARS: usize = 8192;
const MAX_EVENTS: usize = 128;

pub struct Spans {
    lineage: Lineage,
    setup: Arc<Setup>,
    has_content: bool,
    /// `None` until the step that begins the invocation.
    invoked_at: Option<SystemTime>,
    prompt: String,
    /// `provider/id`, if the run has left that of its spawn.
    model: Option<String>,
    /// When the run was last ready to call its model. The journal has only the end of a call, so this is its start.
    ready_at: SystemTime,
    model_calls: u32,
    usage: Usage,
    /// The tool calls that have started and not ended, by their ids.
    open: BTreeMap<String, (SystemTime, Call)>,
    events: SpanEvents,
}

impl Spans {
    pub fn new(lineage: Lineage, setup: Arc<Setup>, takes_content: bool) -> Self {
        Self {
            lineage,
            has_content: takes_content && setup.definition.output_transcript,
            setup,
            invoked_at: None,
            prompt: String::new(),
            model: None,
            ready_at: SystemTime::UNIX_EPOCH,
            model_calls: 0,
            usage: Usage::default(),
            open: BTreeMap::new(),
            events: SpanEvents::default(),
        }
    }

    /// Adds to `spans` those that `record` ends.
    pub fn take(&mut self, head: &RunHead, record: &Record, spans: &mut Vec<SpanData>) {
        let at = SystemTime::from(record.at);
        if let Some(change) = record.status.as_ref().and_then(|status| status.model_change.as_ref()) {
            self.model = Some(change.to.clone());
        }
        if self.invoked_at.is_none() {
            self.ready_at = at;
        }
        match &record.step {
            Step::Invoked(invocation) => (self.invoked_at, self.prompt) = (Some(at), invocation.prompt.clone()),
            // The compaction of a run that has ended counts towards the invocation that it prepares.
            step if self.invoked_at.is_none() && step.usage().is_none() => return,
            // These come in the middle of a model call.
            Step::Steered { .. } | Step::Announced(_) | Step::Health(_) | Step::TimeCredit(_) => return,
            Step::Started { node } => self.note("started", at, KeyValue::new("subagentd.node", node.to_string())),
            Step::Recovered { node } => self.note("recovered", at, KeyValue::new("subagentd.node", node.to_string())),
            Step::Asked { call, .. } => self.note("asked", at, text("gen_ai.tool.call.id", &call.call_id)),
            Step::Answered { call_id, .. } => self.note("answered", at, text("gen_ai.tool.call.id", call_id)),
            // The gateway has counted the call behind a runner's reply.
            Step::Replied(reply) if head.runner.is_some() && !reply.usage.estimated => {}
            Step::Replied(reply) => spans.push(self.reply(head, reply, at)),
            // A runner's calls overlap with each other and with its other steps.
            Step::Metered { usage, is_aside, took } => {
                let mut span = self.model_call(head, *usage, at);
                span.start_time = at - took.0;
                span.attributes.extend(is_aside.then(|| KeyValue::new("subagentd.aside", true)));
                spans.push(span);
            }
            Step::Compacted(compaction) => {
                let mut span = self.model_call(head, compaction.usage, at);
                span.attributes.push(KeyValue::new("subagentd.compaction", true));
                spans.push(span);
            }
            Step::Wasted { usage, error, retry } => {
                let span = self.model_call(head, *usage, at);
                spans.push(self.failed(
                    span,
                    if error.is_some() { "model_error" } else { "dropped" },
                    error.as_deref(),
                ));
                self.ready_at = at + retry.map(|retry| retry.delay.0).unwrap_or_default();
                return;
            }
            Step::ToolStarted(call) => drop(self.open.entry(call.call_id.clone()).or_insert((at, call.clone()))),
            Step::ToolFinished(result) | Step::ToolAbandoned(result) => {
                let span = self.tool_call(head, &result.call_id, &result.tool, Some(&result.output), at);
                spans.push(match &record.step {
                    Step::ToolAbandoned(_) => self.failed(span, "abandoned", None),
                    _ if result.output.is_error => self.failed(span, "tool_error", None),
                    _ => span,
                });
            }
            Step::Ended(end) => {
                while let Some(Call { call_id, tool, .. }) = self.open.values().next().map(|(_, call)| call.clone()) {
                    let span = self.tool_call(head, &call_id, &tool, None, at);
                    spans.push(self.failed(span, "abandoned", None));
                }
                spans.push(self.invocation(head, end, at));
            }
            _ => {}
        }
        self.ready_at = at;
    }

    fn invocation(&mut self, head: &RunHead, end: &End, at: SystemTime) -> SpanData {
        let Lineage { run, invocation, parent, .. } = self.lineage;
        let is_agent = head.kind == RunKind::Agent;
        let (operation, key) = match is_agent {
            true => ("invoke_agent", "gen_ai.agent.name"),
            false => ("invoke_workflow", "gen_ai.workflow.name"),
        };
        let start = self.invoked_at.take().unwrap_or(at);
        let mut span = self.span(invocation_span(run, invocation), operation, &head.agent, start, at);
        span.parent_span_id = parent;
        span.parent_span_is_remote = self.lineage.caller.as_ref().is_some_and(|caller| caller.span_id() == parent);
        span.events = std::mem::take(&mut self.events);
        span.attributes.extend([
            text(key, &head.agent),
            KeyValue::new("subagentd.invocation", i64::from(invocation)),
            text("subagentd.outcome", end.outcome.as_str()),
            text("subagentd.owner", &head.owner),
            text("subagentd.scope", &head.scope),
        ]);
        if is_agent {
            span.attributes.extend(self.model_attributes(head).into_iter().chain(usage(self.usage)));
        }
        if self.has_content {
            let input = json!([{ "role": "user", "parts": [text_part(&self.prompt)] }]);
            span.attributes.push(KeyValue::new("gen_ai.input.messages", input.to_string()));
            span.attributes.extend(end.result.as_deref().map(|answer| output(answer, "stop")));
        }
        match (end.outcome, &end.error) {
            (Outcome::Completed | Outcome::Cancelled, _) => span,
            (_, Some(error)) => self.failed(span, &error.code, Some(&error.message)),
            (outcome, None) => self.failed(span, outcome.as_str(), None),
        }
    }

    fn reply(&mut self, head: &RunHead, reply: &Reply, at: SystemTime) -> SpanData {
        let reason = match reply.finish {
            Finish::CutShort => "length",
            _ if reply.calls.is_empty() => "stop",
            _ => "tool_call",
        };
        let mut span = self.model_call(head, reply.usage, at);
        let reasons = Value::Array(Array::String(vec![reason.into()]));
        span.attributes.push(KeyValue::new("gen_ai.response.finish_reasons", reasons));
        span.attributes.extend(self.has_content.then(|| output(&reply.text, reason)));
        span
    }

    fn model_call(&mut self, head: &RunHead, used: Usage, at: SystemTime) -> SpanData {
        self.model_calls += 1;
        self.usage += used;
        let id = model_span(self.lineage.run, self.lineage.invocation, self.model_calls);
        let mut span = self.span(id, "chat", self.model(head).1, self.ready_at, at);
        span.span_kind = SpanKind::Client;
        span.attributes.extend(self.model_attributes(head).into_iter().chain(usage(used)));
        span
    }

    /// A call that was refused never started, and takes no time.
    fn tool_call(
        &mut self,
        head: &RunHead,
        call_id: &str,
        tool: &str,
        result: Option<&ToolOutput>,
        at: SystemTime,
    ) -> SpanData {
        // A runner may name a tool of its own by the call's title, which is content.
        let is_known = Tool::from_name(tool).is_some() || self.setup.routes.contains_key(tool);
        let tool = if is_known || self.has_content || head.runner.is_none() { tool } else { "other" };
        let (start, call) = self.open.remove(call_id).unzip();
        let mut span = self.span(call_span(self.lineage.run, call_id), "execute_tool", tool, start.unwrap_or(at), at);
        span.attributes.extend([text("gen_ai.tool.name", tool), text("gen_ai.tool.call.id", call_id)]);
        if self.has_content {
            span.attributes.extend(call.map(|call| text("gen_ai.tool.call.arguments", &json!(call.args).to_string())));
            span.attributes.extend(result.map(|result| text("gen_ai.tool.call.result", &result.text)));
        }
        span
    }

    /// One under the invocation's. Nodes have clocks of their own, so `start` may be after `end`.
    fn span(&self, id: SpanId, operation: &str, subject: &str, start: SystemTime, end: SystemTime) -> SpanData {
        let Lineage { run, invocation, trace, .. } = self.lineage;
        let scope = InstrumentationScope::builder("subagentd").with_version(env!("CARGO_PKG_VERSION"));
        SpanData {
            span_context: SpanContext::new(trace, id, TraceFlags::SAMPLED, false, TraceState::default()),
            parent_span_id: invocation_span(run, invocation),
            parent_span_is_remote: false,
            span_kind: SpanKind::Internal,
            name: preview(&format!("{operation} {subject}"), 256).into(),
            start_time: start.min(end),
            end_time: end,
            attributes: vec![
                text("gen_ai.operation.name", operation),
                text("gen_ai.conversation.id", &run.to_string()),
            ],
            dropped_attributes_count: 0,
            events: SpanEvents::default(),
            links: SpanLinks::default(),
            status: Status::Unset,
            instrumentation_scope: scope.with_schema_url(SCHEMA_URL).build(),
        }
    }

    /// An error's `message` may quote a prompt or an answer, so it counts as content.
    fn failed(&self, mut span: SpanData, kind: &str, message: Option<&str>) -> SpanData {
        span.status = Status::error(preview(message.filter(|_| self.has_content).unwrap_or(kind), CONTENT_CHARS));
        span.attributes.push(text("error.type", kind));
        span
    }

    fn note(&mut self, name: &'static str, at: SystemTime, about: KeyValue) {
        match self.events.len() < MAX_EVENTS {
            true => self.events.events.push(Event::new(name, at, vec![about], 0)),
            false => self.events.dropped_count += 1,
        }
    }

    /// The provider, and its id of the model.
    fn model<'a>(&'a self, head: &'a RunHead) -> (&'a str, &'a str) {
        let model = self.model.as_deref().unwrap_or(&head.model);
        model.split_once('/').unwrap_or(("", model))
    }

    fn model_attributes(&self, head: &RunHead) -> [KeyValue; 2] {
        let (provider, model) = self.model(head);
        [text("gen_ai.provider.name", provider), text("gen_ai.request.model", model)]
    }
}

/// The conventions count cached tokens as input too.
fn usage(
    Usage { input, output, cache_read, cache_write, cost_usd, estimated, .. }: Usage,
) -> impl Iterator<Item = KeyValue> {
    let tokens = [
        ("gen_ai.usage.input_tokens", input + cache_read + cache_write),
        ("gen_ai.usage.output_tokens", output),
        ("gen_ai.usage.cache_read.input_tokens", cache_read),
        ("gen_ai.usage.cache_creation.input_tokens", cache_write),
    ];
    let cost = cost_usd.map(|cost| KeyValue::new("subagentd.cost_usd", cost));
    let guess = estimated.then(|| KeyValue::new("subagentd.usage.estimated", true));
    tokens.into_iter().map(|(key, count)| KeyValue::new(key, count.cast_signed())).chain(cost).chain(guess)
}

fn output(answer: &str, reason: &str) -> KeyValue {
    let messages = json!([{ "role": "assistant", "parts": [text_part(answer)], "finish_reason": reason }]);
    KeyValue::new("gen_ai.output.messages", messages.to_string())
}

fn text_part(content: &str) -> serde_json::Value {
    json!({ "type": "text", "content": preview(content, CONTENT_CHARS) })
}

fn text(key: &'static str, value: &str) -> KeyValue {
    KeyValue::new(key, preview(value, CONTENT_CHARS))
}
