//! Folding a run's journal, from its snapshot if it has one.
//!
//! A snapshot is made only of stored entries, which never change, so it needs neither the writer nor an epoch.

use std::ops::ControlFlow;
use std::sync::Arc;

use api::{RunHead, RunId, RunKind};
use journal::{Record, State};

use super::entries::Row;
use super::op::json_bytes;
use super::{Position, Store, purged, with_timeout};

/// A fold may change from one version to the next, and so may the steps that can be read.
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Less of a journal than this is folded sooner than a snapshot is stored.
const MIN_FOLDED_BYTES: usize = 64 << 10;

struct Folded {
    state: State,
    /// Of the latest entry.
    position: Position,
    snapshot_bytes: usize,
    /// Of the entries after the snapshot.
    entry_bytes: usize,
}

impl Folded {
    /// A new snapshot, if that would be less than half as much to read. So snapshots never take more writing than the
    /// journal did.
    fn better_snapshot(&self) -> Option<Vec<u8>> {
        let may_pay = self.state.head.kind != RunKind::Workflow && self.entry_bytes > MIN_FOLDED_BYTES;
        may_pay.then(|| json_bytes(&self.state)).filter(|json| 2 * json.len() < self.snapshot_bytes + self.entry_bytes)
    }
}

impl Store {
    /// The fold of a run's whole journal. It leaves a snapshot for the next time, if that is worth it.
    pub async fn replay(&self, head: Arc<RunHead>) -> api::Result<State> {
        let folded = self.fold(head, Row::read).await?;
        if let Some(json) = folded.better_snapshot()
            && let Err(error) = self.store_snapshot(folded.state.head.id, folded.position, json).await
        {
            tracing::warn!(%error, run = %folded.state.head.id, "cannot store a snapshot");
        }
        Ok(folded.state)
    }

    /// Leaves a snapshot in the background. After a compaction, it spares the next fold all that was dropped.
    pub(super) fn snapshot_soon(&self, head: Arc<RunHead>) {
        let store = self.clone();
        tokio::spawn(async move { store.replay(head).await.map(drop) });
    }

    /// Folds what this version knows of a run's journal, to show the run or to stop it.
    pub async fn skim(&self, head: Arc<RunHead>) -> api::Result<State> {
        Ok(self.fold(head, |row| Ok(row.skim())).await?.state)
    }

    async fn fold(&self, head: Arc<RunHead>, decode: fn(&Row) -> api::Result<Vec<Record>>) -> api::Result<Folded> {
        let (mut position, json) = self.snapshot(head.id).await?.unwrap_or_default();
        let mut state = serde_json::from_slice(&json).ok().map(|state| with_head(state, &head));
        let (snapshot_bytes, mut entry_bytes) = (json.len(), 0);
        drop(json);
        let after = if state.is_some() { position } else { Position::default() };
        let each = |row: &Row| {
            for record in decode(row)? {
                if state.is_none() {
                    state = State::before(head.clone(), &record);
                }
                state.as_mut().ok_or_else(|| purged(head.id))?.fold(&record);
            }
            (position, entry_bytes) = (row.position, entry_bytes + row.records.len());
            Ok(ControlFlow::Continue(()))
        };
        let _ = self.scan(head.id, after, each).await?;
        Ok(Folded { state: state.ok_or_else(|| purged(head.id))?, position, snapshot_bytes, entry_bytes })
    }

    async fn snapshot(&self, run: RunId) -> api::Result<Option<(Position, Vec<u8>)>> {
        const SNAPSHOT: &str = "SELECT position, state FROM run_snapshots WHERE run_id = $1 AND version = $2";
        with_timeout(sqlx::query_as(SNAPSHOT).bind(run.0).bind(VERSION).fetch_optional(&self.pool)).await
    }

    async fn store_snapshot(&self, run: RunId, position: Position, json: Vec<u8>) -> api::Result<()> {
        // The lock on the run's row keeps a purge from missing this snapshot.
        const STORE: &str = "
            INSERT INTO run_snapshots SELECT id, $2, $3, $4 FROM runs WHERE id = $1 FOR KEY SHARE
            ON CONFLICT (run_id) DO UPDATE
            SET position = excluded.position, version = excluded.version, state = excluded.state
            WHERE run_snapshots.position <= excluded.position";
        let query = sqlx::query(STORE).bind(run.0).bind(position).bind(VERSION).bind(json);
        with_timeout(query.execute(&self.pool)).await.map(drop)
    }
}

/// A run's names are not in its journal, so they may have changed since its snapshot.
fn with_head(mut state: State, head: &RunHead) -> State {
    let own = Arc::make_mut(&mut state.head);
    (own.handle, own.alias) = (head.handle.clone(), head.alias.clone());
    state
}
