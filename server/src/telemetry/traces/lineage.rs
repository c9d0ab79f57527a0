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
pub async fn of(store: &Store, run: RunId, after: Position) -> api::Result<Lineage> {
    let own = Invoked::first_after(store, run, after).await?.ok_or_else(|| purged(run))?;
    let invocation = own.invocation;
    let above = own.above(store).await?;
    let parent = above.as_ref().map(|above| own.span_in(above));
    let top = above.unwrap_or(own).top(store).await?;
    let own_trace = || TraceId::from_bytes(Digest::of(top.head.id.0.as_bytes()).to_bytes());
    let trace = top.caller.as_ref().map_or_else(own_trace, SpanContext::trace_id);
    let parent = parent.or(top.caller.as_ref().map(SpanContext::span_id)).unwrap_or(SpanId::INVALID);
    Ok(Lineage { run, invocation, trace, parent, caller: top.caller })
}

impl Invoked {
    /// A child is under its parent, unless a client has resumed it under a span of its own.
    async fn above(&self, store: &Store) -> api::Result<Option<Self>> {
        match self.head.parent_id.filter(|_| self.invocation == 1 || self.caller.is_none()) {
            Some(parent) => Self::as_of(store, parent, self.position).await.map(Some),
            None => Ok(None),
        }
    }

    /// The tool call that has spawned it, or else the whole invocation `above` it.
    fn span_in(&self, above: &Self) -> SpanId {
        match &self.head.parent_call_id {
            Some(call) if self.invocation == 1 && above.head.kind == RunKind::Agent => call_span(above.head.id, call),
            _ => invocation_span(above.head.id, above.invocation),
        }
    }

    /// The one that decides its trace. A resume that names no span stays with the spawn.
    async fn top(mut self, store: &Store) -> api::Result<Self> {
        while let Some(above) = self.above(store).await? {
            self = above;
        }
        match self.caller.is_none() && self.invocation > 1 {
            true => {
                Self::first_after(store, self.head.id, Position::default()).await?.ok_or_else(|| purged(self.head.id))
            }
            false => Ok(self),
        }
    }

    async fn first_after(store: &Store, run: RunId, mut after: Position) -> api::Result<Option<Self>> {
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
    async fn as_of(store: &Store, run: RunId, at: Position) -> api::Result<Self> {
        let end = store.previous_end(run, at).await?;
        match Self::first_after(store, run, end).await? {
            // A team and its leader are stored together, in no order.
            Some(live) if live.position <= at || live.invocation == 1 => Ok(live),
            _ => Self::first_after(store, run, store.previous_end(run, end).await?).await?.ok_or_else(|| purged(run)),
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
