//! Adding to a run's journal. See `sql/journal.sql`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use api::{Outcome, Phase, Run, RunHead, RunId, RunStatus};
use journal::{ChildReport, End, Mail, Record, Step, TimeCredit};
use runtime::{Commit, Halt, Receipt};

use super::op::{Addition, Blobs, Op, Release, Resolution};
use super::replay::shortens_history;
use super::write::{self, PendingEntry, Refusal, Write};
use super::{Epoch, Store, Stored};

/// The right to add to one run's journal, for as long as its epoch is the latest.
pub struct Appender {
    store: Store,
    head: Arc<RunHead>,
    /// What the head has become, if the run was resolved under this claim.
    resolved: OnceLock<Arc<RunHead>>,
    epoch: Epoch,
    /// The run's pool counts it as queued.
    queued: AtomicBool,
}

impl Appender {
    pub fn new(store: Store, head: Arc<RunHead>, epoch: Epoch, stored_phase: Phase) -> Self {
        Self { store, head, resolved: OnceLock::new(), epoch, queued: (stored_phase == Phase::Queued).into() }
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    fn head(&self) -> &Arc<RunHead> {
        self.resolved.get().unwrap_or(&self.head)
    }

    pub async fn append(&self, Commit { records, status, taken, release }: Commit) -> Result<Receipt, Halt> {
        let resolved = records.iter().find_map(|record| match &record.step {
            Step::Resolved(resolution) => Some(self.resolved.get_or_init(|| resolution.head.clone())),
            _ => None,
        });
        let seeks = |record: &Record| matches!(&record.step, Step::Asked { call, .. } if call.kind.is_for_user());
        let seeks_approval = !status.pending_calls.is_empty() && records.iter().any(seeks);
        let changes_pending = |record: &Record| matches!(record.step, Step::Asked { .. } | Step::Answered { .. });
        let letter_above = (self.head.depth > 1 && records.iter().any(changes_pending)).then(|| {
            let news = TimeCredit::Approval { run: self.head.id, is_pending: status.awaits_user() };
            Mail::TimeCredit(news)
        });
        let report = self.head.parent_id.and_then(|_| ChildReport::of(&records.last()?.result(self.head())?));
        let shortens = shortens_history(&records);
        let write = Write::new(|blobs| Op::Append {
            addition: addition(blobs, self.head.id, self.epoch, &records, &status),
            phase: status.phase,
            outcome: status.outcome,
            dequeues: self.queued.load(Relaxed) && status.phase != Phase::Queued,
            taken,
            release: release.map(|it| Release { seen: it.seen, ready: it.ready, wake_at: it.wake_at }),
            seeks_approval,
            letter_above: letter_above.map(|mail| blobs.add_json(&mail)),
            letter_to_parent: report.map(|report| blobs.add_json(&Mail::ChildEnded(report))),
            resolution: resolved.map(|head| resolution(blobs, head, &status)),
            changed_model: status.model_change.as_ref().map(|change| super::runs::column_text(&change.to)),
        });

        let receipt = self.submit(write.storing([PendingEntry::new(self.head().clone(), records)])).await?;
        if receipt.refused.is_none() {
            self.queued.store(status.phase == Phase::Queued, Relaxed);
            if shortens {
                self.store.snapshot_soon(self.head().clone());
            }
        }
        Ok(Receipt { mail: receipt.mail, spent: receipt.spent, usage_below: receipt.below.unwrap_or_default() })
    }

    /// Stops everything under the run. Returns whether any of that has yet to end.
    pub async fn stop_descendants(&self) -> Result<bool, Halt> {
        let (run, epoch) = (self.head.id, self.epoch);
        let stop = Mail::Stop(End::because(Outcome::Cancelled, "a run above it ended"));
        let write = Write::new(|blobs| Op::StopDescendants { run, epoch, letter: blobs.add_json(&stop) });
        Ok(self.submit(write).await?.count > 0)
    }

    async fn submit(&self, write: Write) -> Result<write::Receipt, Halt> {
        let receipt = self.store.outbox.submit(write).await.map_err(Halt::Failed)?;
        if receipt.refused == Some(Refusal::Fenced) { Err(Halt::Fenced) } else { Ok(receipt) }
    }
}

fn addition(blobs: &mut Blobs, run: RunId, epoch: Epoch, records: &[Record], status: &RunStatus) -> Addition {
    Addition {
        run,
        epoch,
        records: blobs.add(journal::encode(records)),
        status: blobs.add_json(status),
        tokens: status.usage.total,
        cost_usd: status.usage.cost_usd,
        usage: records.iter().filter_map(|record| record.step.usage()).reduce(|a, b| a + b),
        incidents: records.iter().rev().find_map(|it| it.all_incidents.as_ref()).map(|all| blobs.add_json(all)),
    }
}

fn resolution(blobs: &mut Blobs, head: &RunHead, status: &RunStatus) -> Resolution {
    Resolution {
        head: blobs.add_json(head),
        agent: super::runs::column_text(&head.agent),
        model: super::runs::column_text(&head.model),
        terms: super::search::terms_of(head, &head.description),
        token_budget: i64::try_from(status.limits.max_tokens).unwrap_or(i64::MAX),
        cost_budget: status.limits.max_cost_usd,
    }
}

impl Store {
    /// Adds records to a run that has ended, unless it has changed since it was read at `epoch`. `run` is how they
    /// leave it.
    pub async fn annotate(&self, run: &Run, epoch: Epoch, records: Vec<Record>) -> api::Result<Stored<()>> {
        let write = Write::new(|blobs| Op::Annotate {
            addition: addition(blobs, run.head.id, epoch, &records, &run.status),
            evicted: run.status.evicted,
        });
        let (head, shortens) = (Arc::new(run.head.clone()), shortens_history(&records));
        let stored =
            self.outbox.request(write.storing([PendingEntry::new(head.clone(), records)])).await?.accepted()?;
        if shortens {
            self.snapshot_soon(head);
        }
        Ok(stored.map(drop))
    }

    /// Deletes a run that has ended, and those under it, unless it has changed since it was read at `epoch`.
    pub async fn purge_run(&self, run: RunId, epoch: Epoch) -> api::Result<Stored<()>> {
        Ok(self.outbox.request(Op::PurgeRun { run, epoch }).await?.accepted()?.map(drop))
    }

    /// Gives up a claim whose driver has failed, so that the run is recovered.
    pub async fn abandon_run(&self, run: RunId, epoch: Epoch) -> api::Result<()> {
        self.outbox.submit(Op::AbandonRun { run, epoch }).await.map(drop)
    }

    /// Gives up a claim on a run that this node cannot read, and leaves the run to the others.
    pub async fn decline_run(&self, run: RunId, epoch: Epoch, why: &str) -> api::Result<()> {
        self.outbox.submit(Op::DeclineRun { run, epoch, why: why.into() }).await.map(drop)
    }
}
