//! Folding a run's journal, from its snapshot if it has one.
//!
//! A snapshot is made only of stored entries, which never change, so it needs neither the writer nor an epoch. It only
//! saves time, so no failure to read or store one fails anything else.

use std::ops::ControlFlow;
use std::sync::Arc;

use api::{RunHead, RunId, RunKind};
use journal::estimate::{estimate_tokens, tokens_in};
use journal::{Record, State, Step};

use super::entries::Row;
use super::op::json_bytes;
use super::{Position, Store, format, purged, with_timeout};

/// Less of a journal than this is folded sooner than a snapshot is stored.
const MIN_FOLDED_BYTES: usize = 64 << 10;
/// A snapshot is read in one query, which has little time.
const MAX_SNAPSHOT_BYTES: usize = 16 << 20;

/// A journal's fold up to one of its entries.
#[derive(Default)]
struct Folded {
    /// `None` before the first entry.
    state: Option<State>,
    position: Position,
    snapshot_bytes: usize,
    /// Of the entries after the snapshot.
    entry_bytes: usize,
}

impl Folded {
    /// A new snapshot, if that would be less than half as much to read. So snapshots never take more writing than the
    /// journal did.
    fn better_snapshot(&self) -> Option<Vec<u8>> {
        let (state, most) =
            (self.state.as_ref()?, MAX_SNAPSHOT_BYTES.min((self.snapshot_bytes + self.entry_bytes) / 2));
        let may_pay = state.head.kind != RunKind::Workflow
            && self.entry_bytes > MIN_FOLDED_BYTES
            && estimate_tokens(&state.history) < tokens_in(most);
        may_pay.then(|| json_bytes(state)).filter(|json| json.len() < most)
    }
}

/// Whether a snapshot after these records would spare the next fold what they have dropped.
pub(super) fn shortens_history(records: &[Record]) -> bool {
    records.iter().any(|record| matches!(record.step, Step::Compacted(_) | Step::Rewound(_)))
}

impl Store {
    /// The fold of a run's whole journal. It leaves a snapshot for the next time, if that is worth it.
    pub async fn replay(&self, head: Arc<RunHead>) -> api::Result<State> {
        let (run, folded) = (head.id, self.fold(head, Row::read).await?);
        if let Some(json) = folded.better_snapshot() {
            tokio::spawn(self.clone().store_snapshot(run, folded.position, json));
        }
        folded.state.ok_or_else(|| purged(run))
    }

    /// Leaves a snapshot in the background.
    pub(super) fn snapshot_soon(&self, head: Arc<RunHead>) {
        let store = self.clone();
        tokio::spawn(async move { store.replay(head).await.map(drop) });
    }

    /// Folds what this version knows of a run's journal, to show the run or to stop it.
    pub async fn skim(&self, head: Arc<RunHead>) -> api::Result<State> {
        let run = head.id;
        self.fold(head, |row| Ok(row.skim())).await?.state.ok_or_else(|| purged(run))
    }

    async fn fold(&self, head: Arc<RunHead>, decode: fn(&Row) -> api::Result<Vec<Record>>) -> api::Result<Folded> {
        let mut folded = self.snapshot(head.id).await.unwrap_or_default();
        let scan = self.scan(head.id, folded.position, |row| {
            for record in decode(row)? {
                if folded.state.is_none() {
                    folded.state = State::before(head.clone(), &record);
                }
                folded.state.as_mut().ok_or_else(|| purged(head.id))?.fold(&record);
            }
            folded.position = row.position;
            folded.entry_bytes += row.records.len();
            Ok(ControlFlow::Continue(()))
        });
        let _ = scan.await?;
        Ok(folded)
    }

    async fn snapshot(&self, run: RunId) -> Option<Folded> {
        const SNAPSHOT: &str = "SELECT position, state FROM run_snapshots WHERE run_id = $1 AND version = $2";
        let query = sqlx::query_as(SNAPSHOT).bind(run.0).bind(State::build());
        let (position, json): (Position, Vec<u8>) = with_timeout(query.fetch_optional(&self.pool)).await.ok()??;
        Some(Folded { state: Some(format::read(&json).ok()?), position, snapshot_bytes: json.len(), entry_bytes: 0 })
    }

    async fn store_snapshot(self, run: RunId, position: Position, json: Vec<u8>) {
        // The lock on the run's row keeps a purge from missing this snapshot.
        const STORE: &str = "
            INSERT INTO run_snapshots SELECT id, $2, $3, $4 FROM runs WHERE id = $1 FOR KEY SHARE
            ON CONFLICT (run_id) DO UPDATE
            SET position = excluded.position, version = excluded.version, state = excluded.state
            WHERE run_snapshots.position <= excluded.position";
        let query = sqlx::query(STORE).bind(run.0).bind(position).bind(State::build()).bind(json);
        if let Err(error) = with_timeout(query.execute(&self.pool)).await {
            tracing::warn!(%error, %run, "cannot store a snapshot");
        }
    }
}
