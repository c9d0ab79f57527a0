//! Which trace an invocation belongs to, and under which span.
//!
//! Ids are hashes of what they stand for. So a child can name its parent's span before that has been exported, and a
//! span that is sent again after a crash is the same span.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use api::{RunHead, RunId, RunKind};
use journal::{Digest, Step};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceId};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use crate::store::{Position, Selection, Store, purged};

pub struct Lineage {
    pub run: RunId,
    pub invocation: u32,
    pub trace: TraceId,
    /// Invalid at the top of a trace.
    pub parent: SpanId,
    /// The client's span that is above all the others.
    pub caller: Option<SpanContext>,
}

/// The step that began an invocation.
struct Invoked {
    head: Arc<RunHead>,
    position: Position,
    invocation: u32,
    caller: Option<SpanContext>,
}

/// Of the run's first invocation after the position `after`.
///
/// A child is under its parent, unless a client has resumed it under a span of its own. A top-level run is under the span
/// of its caller, and a resume that names none stays with the spawn.
pub async fn of(store: &Store, run: RunId, after: Position) -> api::Result<Lineage> {
    let mut at = Invoked::next(store, run, after).await?.ok_or_else(|| purged(run))?;
    let (invocation, mut parent) = (at.invocation, None);
    while let Some(above) = at.head.parent_id.filter(|_| at.invocation == 1 || at.caller.is_none()) {
        let above = Invoked::latest(store, above, at.position).await?;
        let call = at.head.parent_call_id.as_ref().filter(|_| at.invocation == 1 && above.head.kind == RunKind::Agent);
        parent.get_or_insert(match call {
            Some(call) => call_span(above.head.id, call),
            None => invocation_span(above.head.id, above.invocation),
        });
        at = above;
    }
    if at.caller.is_none() && at.invocation > 1 {
        at = Invoked::next(store, at.head.id, Position::default()).await?.ok_or_else(|| purged(run))?;
    }
    let own_trace = || TraceId::from_bytes(Digest::of(at.head.id.0.as_bytes()).to_bytes());
    let trace = at.caller.as_ref().map_or_else(own_trace, SpanContext::trace_id);
    let parent = parent.or(at.caller.as_ref().map(SpanContext::span_id)).unwrap_or(SpanId::INVALID);
    Ok(Lineage { run, invocation, trace, parent, caller: at.caller })
}

impl Invoked {
    async fn next(store: &Store, run: RunId, mut after: Position) -> api::Result<Option<Self>> {
        loop {
            let entries = store.entries(&Selection::Run(run), after).await?;
            let Some(last) = entries.last() else { return Ok(None) };
            after = last.position;
            for (entry, record) in entries.iter().flat_map(|entry| entry.records.iter().map(move |it| (entry, it))) {
                if let (Step::Invoked(invoked), Some(status)) = (&record.step, &record.status) {
                    let caller = invoked.traceparent.clone().and_then(span_named);
                    let (head, position, invocation) = (entry.head.clone(), entry.position, status.invocation);
                    return Ok(Some(Self { head, position, invocation, caller }));
                }
            }
        }
    }

    /// The run's latest one as of the position `at`.
    async fn latest(store: &Store, run: RunId, at: Position) -> api::Result<Self> {
        let end = store.previous_end(run, at).await?;
        match Self::next(store, run, end).await? {
            // A team and its leader are stored together, in no order.
            Some(live) if live.position <= at || live.invocation == 1 => Ok(live),
            _ => Self::next(store, run, store.previous_end(run, end).await?).await?.ok_or_else(|| purged(run)),
        }
    }
}

fn span_named(traceparent: String) -> Option<SpanContext> {
    let context = TraceContextPropagator::new().extract(&HashMap::from([("traceparent".to_owned(), traceparent)]));
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

pub fn invocation_span(run: RunId, invocation: u32) -> SpanId {
    span(run, format_args!("invocation {invocation}"))
}

pub fn call_span(run: RunId, call_id: &str) -> SpanId {
    span(run, format_args!("call {call_id}"))
}

/// That of an invocation's model call, by its number.
pub fn model_span(run: RunId, invocation: u32, number: u32) -> SpanId {
    span(run, format_args!("model {invocation} {number}"))
}

fn span(run: RunId, what: impl Display) -> SpanId {
    SpanId::from(u128::from_be_bytes(Digest::of(format!("{run} {what}").as_bytes()).to_bytes()) as u64)
}
