//! Reading journals.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use api::{RunHead, RunId, RunResult};
use journal::{Record, Setup};
use sqlx::QueryBuilder;
use uuid::Uuid;

use super::format::{self, Fault};
use super::{Position, ScopeId, Scopes, Store, failure, with_timeout};

pub(super) const LATEST_POSITION: &str = "SELECT coalesce(max(position), 0) FROM entries";
const PAGE_ENTRIES: i64 = 256;
/// A page ends with the entry that takes it past this size. It is small, so that a stream's first events come soon.
const PAGE_BYTES: i64 = 128 << 10;

/// The records of one commit of one run.
#[derive(Debug)]
pub struct Entry {
    pub position: Position,
    pub head: Arc<RunHead>,
    pub records: Vec<Record>,
    /// About how large they are as JSON.
    pub bytes: usize,
}

/// Which entries to read.
#[derive(Clone, Debug)]
pub enum Selection {
    Run(RunId),
    Scopes(Scopes),
    At(Vec<Position>),
}

/// Whose an entry is.
#[derive(sqlx::FromRow)]
pub struct Label {
    pub position: Position,
    pub scope_id: ScopeId,
    pub run_id: Option<Uuid>,
}

impl Label {
    /// The most labels that are read at once.
    pub const PAGE: usize = 4096;
}

impl Store {
    /// The position of the latest entry.
    pub async fn latest_position(&self) -> api::Result<Position> {
        with_timeout(sqlx::query_scalar(LATEST_POSITION).fetch_one(&self.pool)).await
    }

    /// Whether this database has ever given out `position`.
    pub async fn has_reached(&self, position: Position) -> api::Result<bool> {
        with_timeout(sqlx::query_scalar("SELECT last_value >= $1 FROM positions").bind(position).fetch_one(&self.pool))
            .await
    }

    /// A page of the labels of the entries after `after` and up to `last`, in order.
    pub async fn labels(&self, after: Position, last: Position) -> api::Result<Vec<Label>> {
        const LABELS: &str = "
            SELECT position, scope_id, run_id FROM entries WHERE position > $1 AND position <= $2
            ORDER BY position LIMIT $3";
        with_timeout(sqlx::query_as(LABELS).bind(after).bind(last).bind(Label::PAGE as i64).fetch_all(&self.pool)).await
    }

    /// A page of the runs' entries after `after`, in order. Of one run, it is empty only when there are no more.
    pub async fn entries(&self, selection: &Selection, after: Position) -> api::Result<Vec<Entry>> {
        self.decode_entries(&self.rows(selection, after).await?).await
    }

    /// Leaves out the rows that have no run, or whose run has just been purged, and what this version cannot read.
    pub(super) async fn decode_entries(&self, rows: &[Row]) -> api::Result<Vec<Entry>> {
        let mut ids: Vec<_> = rows.iter().filter_map(|row| row.run_id).collect();
        ids.sort_unstable();
        ids.dedup();
        let heads = if ids.is_empty() { Vec::new() } else { self.heads(&ids).await? };
        let mut by_run = HashMap::<_, Vec<_>>::new();
        heads.into_iter().for_each(|(since, head)| by_run.entry(head.id.0).or_default().push((since, Arc::new(head))));
        let entry = |row: &Row| {
            let head = by_run.get(&row.run_id?)?.iter().find(|(since, _)| *since <= row.position)?.1.clone();
            Some(Entry { position: row.position, head, records: row.skim(), bytes: row.records.len() })
        };
        Ok(rows.iter().filter_map(entry).collect())
    }

    /// A run's whole journal. It fails as `unreadable` when this version does not know all of it.
    pub async fn journal(&self, run: RunId) -> api::Result<Vec<Record>> {
        let mut records = Vec::new();
        let each = |row: &Row| {
            records.extend(row.read()?);
            Ok(ControlFlow::Continue(()))
        };
        self.scan(run, Position::default(), each).await.map(|_| records)
    }

    /// Folds the run's journal, a page at a time, if it works in the folder `root`. Otherwise only its start is read.
    pub async fn fold_if_in<T>(
        &self,
        root: &Path,
        run: &RunHead,
        mut fold: T,
        apply: fn(&mut T, &Record),
    ) -> api::Result<Option<T>> {
        let mut each = |record: Record| match record.step.setup() {
            Some(setup) if !setup.source.may_have_root(run, root) => ControlFlow::Break(()),
            _ => {
                apply(&mut fold, &record);
                ControlFlow::Continue(())
            }
        };
        let each_row = |row: &Row| Ok(row.read()?.into_iter().try_for_each(&mut each));
        Ok(self.scan(run.id, Position::default(), each_row).await?.is_continue().then_some(fold))
    }

    /// Hands `each` a run's entries after `after`, in order.
    pub(super) async fn scan(
        &self,
        run: RunId,
        mut after: Position,
        mut each: impl FnMut(&Row) -> api::Result<ControlFlow<()>>,
    ) -> api::Result<ControlFlow<()>> {
        loop {
            let rows = self.rows(&Selection::Run(run), after).await?;
            for row in &rows {
                if each(row)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
                after = row.position;
            }
            let bytes: usize = rows.iter().map(|row| row.records.len()).sum();
            if (rows.len() as i64) < PAGE_ENTRIES && (bytes as i64) < PAGE_BYTES {
                return Ok(ControlFlow::Continue(()));
            }
        }
    }

    /// What the run was resolved to. A worktree in it is at the path that it had then.
    pub async fn setup(&self, run: RunId) -> api::Result<Arc<Setup>> {
        self.setups(&[run.0]).await?.pop().ok_or_else(|| purged(run))
    }

    /// Likewise for those of `runs` that exist.
    pub async fn setups(&self, runs: &[Uuid]) -> api::Result<Vec<Arc<Setup>>> {
        self.first_rows(runs).await?.iter().filter_map(|row| row.read().map(setup_in).transpose()).collect()
    }

    /// What this version knows of a run's setup, to show the run or to delete it.
    pub async fn skim_setup(&self, run: RunId) -> api::Result<Arc<Setup>> {
        self.first_rows(&[run.0]).await?.first().and_then(|row| setup_in(row.skim())).ok_or_else(|| purged(run))
    }

    async fn first_rows(&self, runs: &[Uuid]) -> api::Result<Vec<Row>> {
        const FIRST: &str = "
            SELECT first.* FROM runs, LATERAL (
                SELECT position, scope_id, run_id, records FROM entries
                WHERE run_id = runs.id AND position >= coalesce(resolved_at, 0) ORDER BY position LIMIT 1) first
            WHERE id = ANY ($1)";
        with_timeout(sqlx::query_as(FIRST).bind(runs).fetch_all(&self.pool)).await
    }

    /// The run as it was when the invocation ended, if it has.
    pub async fn result(&self, head: &RunHead, invocation: u32) -> api::Result<Option<RunResult>> {
        const END: &str = "
            SELECT position, scope_id, run_id, records FROM entries WHERE run_id = $1 AND ends = $2
            ORDER BY position DESC LIMIT 1";
        let query = sqlx::query_as(END).bind(head.id.0).bind(i64::from(invocation));
        let Some(row): Option<Row> = with_timeout(query.fetch_optional(&self.pool)).await? else { return Ok(None) };
        Ok(row.skim().iter().find_map(|record| record.result(head)))
    }

    pub(super) async fn rows(&self, selection: &Selection, after: Position) -> api::Result<Vec<Row>> {
        let mut query = QueryBuilder::new(
            "SELECT position, scope_id, run_id, records FROM (
                SELECT *, sum(length(records)) OVER (ORDER BY position) - length(records) AS bytes_before
                FROM (SELECT * FROM entries WHERE position > ",
        );
        query.push_bind(after);
        match selection {
            Selection::Run(run) => query.push(" AND run_id = ").push_bind(run.0),
            Selection::Scopes(scopes) => scopes.restrict(&mut query),
            Selection::At(positions) => query.push(" AND position = ANY (").push_bind(positions.clone()).push(")"),
        };
        query.push(format_args!(
            " ORDER BY position LIMIT {PAGE_ENTRIES}) page) sized WHERE bytes_before < {PAGE_BYTES} ORDER BY position"
        ));
        with_timeout(query.build_query_as().fetch_all(&self.pool)).await
    }
}

#[derive(sqlx::FromRow)]
pub(super) struct Row {
    pub position: Position,
    pub scope_id: ScopeId,
    pub run_id: Option<Uuid>,
    pub records: Vec<u8>,
}

impl Row {
    pub fn read(&self) -> api::Result<Vec<Record>> {
        format::read_records(&self.records).map_err(|fault| match fault {
            Fault::Damaged(cause) => failure::internal(format!("entry {}: {cause}", self.position.0)),
            unknown => unknown.of("the run's journal"),
        })
    }

    pub fn skim(&self) -> Vec<Record> {
        format::skim_records(&self.records)
    }
}

fn setup_in(records: Vec<Record>) -> Option<Arc<Setup>> {
    records.iter().find_map(|record| record.step.setup().cloned())
}

pub fn purged(run: RunId) -> api::Error {
    api::Code::NotFound.because(format!("run {run} has been purged"))
}
