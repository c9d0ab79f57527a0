//! Exports each invocation that has ended as spans, by OpenTelemetry's protocol.
//!
//! Spans are read from the journals, by one node at a time, from a place that Postgres keeps. So driving a run knows
//! nothing of them, and a crash or a collector's outage only delays them.

mod collector;
mod lineage;
mod spans;

use std::time::Duration;

use anyhow::{Result, ensure};
use api::{Code, RunId};
use opentelemetry_sdk::trace::SpanData;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use self::collector::{Collector, Sent};
use self::spans::Spans;
use crate::store::{Position, Selection, Store};

/// The most invocations that are looked up at once.
const PAGE: usize = 64;
const BATCH_SPANS: usize = 128;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

pub struct Traces {
    store: Store,
    collector: Collector,
}

/// Spans that are yet to be sent.
struct Batch {
    spans: Vec<SpanData>,
    /// With them, every invocation that has ended up to here is exported.
    reaches: Position,
}

impl Traces {
    /// `None` unless the `OTEL_*` variables ask for traces. They may be meant for other programs, so ones that cannot
    /// be followed do not keep the server from starting. The node must have joined the cluster.
    pub async fn if_wanted(store: &Store) -> Result<Option<Self>> {
        let collector = Collector::from_variables().unwrap_or_else(|error| {
            tracing::error!("traces are off: {error:#}");
            None
        });
        store.declare_traces(collector.is_some()).await?;
        Ok(collector.map(|collector| Self { store: store.clone(), collector }))
    }

    /// Exports until `stop` is cancelled, and then once more.
    pub async fn run(self, stop: CancellationToken) {
        let mut is_last = false;
        while !is_last {
            is_last = stop.run_until_cancelled(sleep(self.collector.interval)).await.is_none();
            // The store reports its own faults, and the next round starts from the place that it has.
            if let Err(error) = self.catch_up().await {
                tracing::debug!("the export of traces was interrupted: {error:#}");
            }
        }
    }

    async fn catch_up(&self) -> Result<()> {
        let Some((after, latest)) = self.store.claim_trace_export().await? else { return Ok(()) };
        let mut batch = Batch { spans: Vec::new(), reaches: after };
        while batch.reaches < latest {
            let ends = self.store.ends(batch.reaches, latest, PAGE).await?;
            for &(run, end) in &ends {
                match self.add_invocation(run, end, &mut batch).await {
                    Err(error) if error.downcast_ref().is_some_and(|it: &api::Error| it.code == Code::NotFound) => {}
                    added => added?,
                }
                batch.reaches = end;
            }
            if ends.len() < PAGE {
                batch.reaches = latest;
            }
        }
        self.flush(&mut batch).await
    }

    /// It fails as not found if the run has been purged.
    async fn add_invocation(&self, run: RunId, end: Position, batch: &mut Batch) -> Result<()> {
        let mut read = self.store.previous_end(run, end).await?;
        let lineage = lineage::of(&self.store, run, read).await?;
        if !self.collector.samples(&lineage) {
            return Ok(());
        }
        let mut spans = Spans::new(lineage, self.store.skim_setup(run).await?, self.collector.takes_content);
        while read < end {
            let entries = self.store.entries(&Selection::Run(run), read).await?;
            read = entries.last().map_or(end, |last| last.position);
            for entry in entries.iter().filter(|entry| entry.position <= end) {
                if batch.spans.len() >= BATCH_SPANS {
                    self.flush(batch).await?;
                }
                entry.records.iter().for_each(|record| spans.take(&entry.head, record, &mut batch.spans));
            }
        }
        Ok(())
    }

    /// Waits for as long as the collector fails, so that nothing before is sent again. What the collector refuses is
    /// sent in halves, until the span at fault is alone.
    async fn flush(&self, batch: &mut Batch) -> Result<()> {
        let (mut parts, mut pause) = (vec![std::mem::take(&mut batch.spans)], Duration::ZERO);
        while let Some(mut part) = parts.pop().filter(|part| !part.is_empty()) {
            match self.collector.send(part.clone()).await {
                Sent::Accepted => {}
                Sent::Refused(_) if part.len() > 1 => parts.extend([part.split_off(part.len() / 2), part]),
                Sent::Refused(error) => tracing::warn!(%error, "the collector has refused a span, which is dropped"),
                Sent::Failed(error) => {
                    if pause.is_zero() {
                        tracing::warn!(%error, "traces cannot be exported, and will wait");
                    }
                    pause = (pause * 2).max(self.collector.interval).min(LONGEST_PAUSE);
                    sleep(pause).await;
                    parts.push(part);
                }
            }
        }
        ensure!(self.store.advance_trace_export(batch.reaches).await?, "another node has taken it over");
        Ok(())
    }
}
