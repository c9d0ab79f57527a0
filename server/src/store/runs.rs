//! Finding runs.

use api::{Error, Health, Outcome, Phase, Run, RunHead, RunId, RunStatus, Usage};
use chrono::{DateTime, Utc};
use journal::LetterId;
use sqlx::types::Json;
use sqlx::{Postgres, QueryBuilder};
use uuid::Uuid;

use super::format::{self, Fault};
use super::{Epoch, Position, ScopeId, Store, with_timeout};

/// A run as its row stood.
#[derive(Clone, Debug)]
pub struct StoredRun {
    pub run: Run,
    pub position: Position,
    pub epoch: Epoch,
    pub mail: LetterId,
    /// What its descendants have used.
    pub below: Usage,
    pub token_id: Option<Uuid>,
    /// A stop is among its letters.
    pub is_stopping: bool,
    /// Why `run` is only a part of what is stored, if it is.
    unreadable: Option<Error>,
}

impl StoredRun {
    /// For whoever would act on `run`, or store it again.
    pub fn require_whole(&self) -> api::Result<()> {
        self.unreadable.clone().map_or(Ok(()), Err)
    }
}

#[derive(sqlx::FromRow)]
pub(super) struct HeadRow {
    head: Vec<u8>,
    handle: Option<String>,
    alias: Option<String>,
}

impl HeadRow {
    fn skim(self) -> Option<RunHead> {
        format::skim(&self.head).map(|head| self.name(head))
    }

    fn name(self, head: RunHead) -> RunHead {
        RunHead { handle: self.handle, alias: self.alias, ..head }
    }
}

/// Those of a [`RunRow`].
pub(super) const COLUMNS: &str = "
    head, handle, alias, status, phase, outcome, invocation, stopping, declined_for, position, epoch, mail, token_id,
    consumed, below,
    ARRAY(SELECT answers FROM letters WHERE outcome IS NULL AND run_id = runs.id AND answers IS NOT NULL) AS answered";

#[derive(sqlx::FromRow)]
pub(super) struct RunRow {
    #[sqlx(flatten)]
    head: HeadRow,
    status: Vec<u8>,
    phase: String,
    outcome: Option<String>,
    invocation: i32,
    stopping: bool,
    declined_for: Option<String>,
    position: Position,
    epoch: Epoch,
    mail: i64,
    token_id: Option<Uuid>,
    consumed: bool,
    below: Option<Json<Usage>>,
    answered: Vec<String>,
}

impl RunRow {
    /// The status is its owner's, to which the row adds what others have done since.
    pub fn decode(self) -> api::Result<StoredRun> {
        let Self { position, epoch, token_id, stopping: is_stopping, .. } = self;
        let (mut status, mut unreadable) = match format::read(&self.status) {
            Ok(status) => (status, None),
            // The run's next owner folds its journal, and stores the status anew.
            Err(Fault::Damaged(_)) => (self.bare_status(), None),
            Err(fault) => {
                (format::skim(&self.status).unwrap_or_else(|| self.bare_status()), Some(fault.of("the run's status")))
            }
        };
        let head = match format::read(&self.head.head) {
            Ok(head) => self.head.name(head),
            Err(fault) => {
                let error = unreadable.insert(fault.of("the run"));
                self.head.skim().ok_or_else(|| error.clone())?
            }
        };
        if self.declined_for.is_some() {
            (status.health, status.activity, status.node) = (Health::Unreadable, self.declined_for, None);
        }
        let below = self.below.map(|below| below.0).unwrap_or_default();
        (status.tree_usage, status.consumed) = (status.usage + below, self.consumed);
        status.pending_calls.retain(|call| !self.answered.contains(&call.call_id));
        let (run, mail) = (Run::new(head, status), LetterId(self.mail));
        Ok(StoredRun { run, position, epoch, mail, below, token_id, is_stopping, unreadable })
    }

    /// What the columns say, for a run whose status cannot be read.
    fn bare_status(&self) -> RunStatus {
        RunStatus {
            phase: Phase::parse(&self.phase).unwrap_or(Phase::Waiting),
            outcome: self.outcome.as_deref().map(|word| Outcome::parse(word).unwrap_or(Outcome::Error)),
            invocation: self.invocation as u32,
            health: Health::Unreadable,
            ..RunStatus::default()
        }
    }
}

pub(super) fn select_runs() -> QueryBuilder<Postgres> {
    let mut query = select_from();
    query.push("runs WHERE true");
    query
}

/// The start of a query for [`RunRow`]s, to be followed by `runs` or by some of them under that name.
pub(super) fn select_from() -> QueryBuilder<Postgres> {
    QueryBuilder::new(format!("SELECT {COLUMNS} FROM "))
}

impl Store {
    pub async fn run(&self, id: RunId) -> api::Result<Option<StoredRun>> {
        let mut query = select_runs();
        query.push(" AND id = ").push_bind(id.0);
        with_timeout(query.build_query_as().fetch_optional(&self.pool)).await?.map(RunRow::decode).transpose()
    }

    /// Those of `ids` that exist, in no order.
    pub async fn runs(&self, ids: impl IntoIterator<Item = RunId>) -> api::Result<Vec<StoredRun>> {
        let mut query = select_runs();
        query.push(" AND id = ANY (").push_bind(ids.into_iter().map(|id| id.0).collect::<Vec<_>>()).push(")");
        self.fetch_runs(query).await
    }

    /// The run that has this handle or alias.
    pub async fn run_named(&self, scope: ScopeId, name: &str) -> api::Result<Option<StoredRun>> {
        let mut query = select_runs();
        query.push(" AND id = (SELECT run_id FROM names WHERE scope_id = ").push_bind(scope);
        query.push(" AND name = ").push_bind(column_text(name)).push(")");
        Ok(self.fetch_runs(query).await?.pop())
    }

    /// Some of the top-level runs that ended before `then`, evicted ones only if they are wanted too.
    pub async fn runs_ended_before(&self, then: DateTime<Utc>, evicted_too: bool) -> api::Result<Vec<StoredRun>> {
        let mut query = select_runs();
        query.push(" AND parent_id IS NULL AND evicted IN (false, ").push_bind(evicted_too);
        query.push(") AND ended_at < ").push_bind(then).push(" LIMIT 100");
        self.fetch_runs(query).await
    }

    /// Some of the runs of live teams that ended before `then`, and are not evicted.
    pub async fn members_idle_since(&self, then: DateTime<Utc>) -> api::Result<Vec<StoredRun>> {
        let mut query = select_runs();
        query.push(" AND parent_id = ANY (ARRAY(SELECT id FROM runs WHERE outcome IS NULL AND kind = 'team'))");
        query.push(" AND NOT evicted AND ended_at < ").push_bind(then).push(" LIMIT 100");
        self.fetch_runs(query).await
    }

    /// Newest first, evicted ones too.
    pub async fn runs_of_schedule(
        &self,
        schedule: Uuid,
        before: Option<Position>,
        limit: u32,
    ) -> api::Result<Vec<StoredRun>> {
        let mut query = select_runs();
        query.push(" AND schedule_id = ").push_bind(schedule);
        query.push(" AND position < ").push_bind(before.unwrap_or(Position(i64::MAX)));
        query.push(" ORDER BY position DESC LIMIT ").push_bind(i64::from(limit));
        self.fetch_runs(query).await
    }

    /// Those of `ids` that have not been purged.
    pub async fn existing(&self, ids: &[RunId]) -> api::Result<Vec<RunId>> {
        let ids: Vec<_> = ids.iter().map(|id| id.0).collect();
        let query = sqlx::query_scalar("SELECT id FROM runs WHERE id = ANY ($1)").bind(ids);
        Ok(with_timeout(query.fetch_all(&self.pool)).await?.into_iter().map(RunId).collect())
    }

    /// The run and those under it.
    pub async fn tree(&self, run: &RunHead) -> api::Result<Vec<StoredRun>> {
        let mut query = select_runs();
        query.push(" AND id = ").push_bind(run.id.0).push(" OR parent_id IS NOT NULL AND ancestors[1] = ");
        query.push_bind(run.root_id.0).push(" AND ").push_bind(run.id.0).push(" = ANY (ancestors)");
        self.fetch_runs(query).await
    }

    /// The ids of the run, of those above it and of those under it. None, if it has been purged.
    pub async fn lineage(&self, run: RunId) -> api::Result<Vec<Uuid>> {
        const LINEAGE: &str = "
            SELECT unnest(id || ancestors || ARRAY(
                SELECT id FROM runs
                WHERE parent_id IS NOT NULL AND ancestors[1] = coalesce(run.ancestors[1], run.id) AND run.id = ANY (ancestors)))
            FROM runs run WHERE id = $1";
        with_timeout(sqlx::query_scalar(LINEAGE).bind(run.0).fetch_all(&self.pool)).await
    }

    pub(super) async fn fetch_runs(&self, mut query: QueryBuilder<Postgres>) -> api::Result<Vec<StoredRun>> {
        with_timeout(query.build_query_as().fetch_all(&self.pool)).await.map(listed)
    }

    /// The head that the run's records are shown with, which has the model of its spawn.
    pub async fn stored_head(&self, run: &Run) -> api::Result<RunHead> {
        let stored = if run.status.model_change.is_some() { self.heads(&[run.head.id.0]).await? } else { Vec::new() };
        Ok(stored.into_iter().next().map_or_else(|| run.head.clone(), |(_, head)| head))
    }

    /// The heads of those of `ids` that exist, each with the position from which it holds. A run that was resolved
    /// after it was stored has two, the later first.
    pub(super) async fn heads(&self, ids: &[Uuid]) -> api::Result<Vec<(Position, RunHead)>> {
        const HEADS: &str = "
            SELECT since, version.head, handle, alias
            FROM runs, LATERAL (VALUES (coalesce(resolved_at, 0), head), (0, admitted_head)) version (since, head)
            WHERE id = ANY ($1) AND version.head IS NOT NULL ORDER BY since DESC";
        let rows: Vec<(Position, _, _, _)> =
            with_timeout(sqlx::query_as(HEADS).bind(ids).fetch_all(&self.pool)).await?;
        let skim = |(since, head, handle, alias)| Some((since, HeadRow { head, handle, alias }.skim()?));
        Ok(rows.into_iter().filter_map(skim).collect())
    }
}

/// Leaves out a run of which nothing can be read, so that the others are still shown.
pub(super) fn listed(rows: Vec<RunRow>) -> Vec<StoredRun> {
    rows.into_iter().filter_map(|row| row.decode().ok()).collect()
}

/// Text as a `text` column can hold it. Such columns serve queries only; what is shown comes from the JSON.
pub(super) fn column_text(text: &str) -> String {
    text.replace('\0', " ")
}
