//! Exports each invocation that has ended as spans, by OpenTelemetry's protocol.
//!
//! Spans are read from the journals, by one node at a time, from a place that Postgres keeps. So driving a run knows
//! nothing of them, and a crash or a collector's outage only delays them.

mod collector;
mod lineage;
mod spans;

use std::time::Duration;

use anyhow::Result;
use api::{Code, RunId};
use opentelemetry_sdk::trace::SpanData;
use tokio_util::sync::CancellationToken;

use self::collector::Collector;
use self::spans::Spans;
use crate::store::{Position, Selection, Store};

/// The most invocations between two notes of the place.
const ROUND: usize = 64;
const BATCH_SPANS: usize = 128;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Traces {
    store: Store,
    collector: Collector,
    lease: Duration,
}

impl Traces {
    /// `None` unless the `OTEL_*` variables ask for traces. They may be meant for other programs, so ones that cannot
    /// be followed do not keep the server from starting.
    pub async fn if_wanted(store: &Store, lease: Duration) -> Result<Option<Self>> {
        let collector = Collector::from_variables().unwrap_or_else(|error| {
            tracing::error!("traces are off: {error:#}");
            None
        });
        let Some(collector) = collector else { return Ok(None) };
        store.begin_trace_export().await?;
        Ok(Some(Self { store: store.clone(), collector, lease }))
    }

    /// Exports until `stop` is cancelled, and then once more.
    pub async fn run(self, stop: CancellationToken) {
        let (mut pause, mut is_failing) = (self.collector.interval, false);
        loop {
            let is_last = stop.run_until_cancelled(tokio::time::sleep(pause)).await.is_none();
            let exported = self.catch_up().await;
            match &exported {
                Err(error) if !is_failing => tracing::warn!("traces cannot be exported, and will wait: {error:#}"),
                Ok(()) if is_failing => tracing::info!("traces are exported again"),
                _ => {}
            }
            is_failing = exported.is_err();
            pause = if is_failing { LONGEST_PAUSE.min(pause * 2) } else { self.collector.interval };
            if is_last {
                return;
            }
        }
    }

    async fn catch_up(&self) -> Result<()> {
        while let Some((after, latest)) = self.store.claim_trace_export(self.lease).await? {
            let ends = self.store.ends(after, latest, ROUND).await?;
            let mut batch = Vec::new();
            for &(run, end) in &ends {
                match self.export_invocation(run, end, &mut batch).await {
                    Err(error) if error.downcast_ref().is_some_and(|it: &api::Error| it.code == Code::NotFound) => {}
                    exported => exported?,
                }
            }
            self.collector.send(batch).await?;
            let reached = ends.get(ROUND - 1).map_or(latest, |(_, end)| *end);
            self.store.advance_trace_export(reached).await?;
            if reached == latest {
                break;
            }
        }
        Ok(())
    }

    /// Adds its spans to `batch`, which is sent whenever it is full. It fails as not found if the run has been purged.
    async fn export_invocation(&self, run: RunId, end: Position, batch: &mut Vec<SpanData>) -> Result<()> {
        let mut read = self.store.previous_end(run, end).await?;
        let lineage = lineage::of(&self.store, run, read).await?;
        if !self.collector.samples(&lineage) {
            return Ok(());
        }
        let has_content =
            self.collector.takes_content && self.store.skim_setup(run).await?.definition.output_transcript;
        let mut spans = Spans::new(lineage, has_content);
        while read < end {
            let entries = self.store.entries(&Selection::Run(run), read).await?;
            read = entries.last().map_or(end, |last| last.position);
            for entry in entries.iter().filter(|entry| entry.position <= end) {
                entry.records.iter().for_each(|record| spans.take(&entry.head, record, batch));
                if batch.len() >= BATCH_SPANS {
                    self.collector.send(std::mem::take(batch)).await?;
                }
            }
        }
        Ok(())
    }
}
