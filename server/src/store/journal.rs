//! An owner's writes. See `sql/journal.sql`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use agent::driver::{Commit, Halt, Receipt};
use agent::journal;
use api::{Phase, RunHead, RunId, Usage};
use serde_json::json;

use super::write::{Refusal, Write, blob};
use super::{Epoch, Store};

/// The right to add to one run's journal, for as long as its epoch is the latest.
pub struct Appender {
    store: Store,
    head: Arc<RunHead>,
    epoch: Epoch,
    /// The run's pool counts it as queued.
    queued: AtomicBool,
}

impl Appender {
    pub fn new(store: Store, head: Arc<RunHead>, epoch: Epoch, stored_phase: Phase) -> Self {
        Self { store, head, epoch, queued: (stored_phase == Phase::Queued).into() }
    }

    pub async fn append(&self, Commit { records, status, taken, release }: Commit) -> Result<Receipt, Halt> {
        let dequeues = self.queued.load(Relaxed) && status.phase != Phase::Queued;
        let mut op = json!({
            "op": "append",
            "run": self.head.id,
            "epoch": self.epoch,
            "phase": status.phase,
            "outcome": status.outcome,
            "invocation": status.invocation,
            "dequeues": dequeues,
        });
        if let Some(usage) = records.iter().filter_map(|record| record.step.usage()).reduce(|a, b| a + b) {
            op["usage"] = json!(usage);
        }
        if !taken.is_empty() {
            op["taken"] = json!(taken);
        }
        if let Some(release) = release {
            op["release"] = json!({ "seen": release.seen, "ready": release.ready, "wake_at": release.wake_at });
        }
        let mut write =
            Write::new(op, vec![journal::encode(&records), blob(&status)]).storing(self.head.clone(), records);
        write.releases = release.map(|_| (self.head.id, self.epoch));

        let receipt = self.store.outbox.submit(write).await.map_err(Halt::Failed)?;
        match receipt.refused {
            None => self.queued.store(status.phase == Phase::Queued, Relaxed),
            Some(Refusal::Mail) => {}
            Some(_) => return Err(Halt::Fenced),
        }
        Ok(Receipt { mail: receipt.mail, spent: receipt.spent, usage_below: Usage::default() })
    }
}

impl Store {
    /// Gives up a claim whose driver has failed, so that the run is recovered.
    pub async fn abandon_run(&self, run: RunId, epoch: Epoch) -> api::Result<()> {
        let write = Write::new(json!({ "op": "abandon_run", "run": run, "epoch": epoch }), Vec::new());
        self.outbox.submit(Write { releases: Some((run, epoch)), ..write }).await.map(drop)
    }
}
