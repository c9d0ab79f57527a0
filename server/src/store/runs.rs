//! Finding and listing runs.

use agent::journal::LetterId;
use api::{Outcome, Phase, Run, RunHead, RunId, RunKind, RunStatus, Usage};
use chrono::{DateTime, Utc};
use sqlx::types::Json;
use sqlx::{Postgres, QueryBuilder};
use uuid::Uuid;

use super::{Epoch, Position, ScopeId, Store, failure, read};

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
}

/// The scopes that a read covers.
#[derive(Clone, Debug, Default)]
pub enum Scopes {
    One(ScopeId),
    OfOwner(String),
    #[default]
    All,
}

impl Scopes {
    /// Adds the condition on a `scope_id` column.
    pub(super) fn restrict<'q>(&self, query: &'q mut QueryBuilder<Postgres>) -> &'q mut QueryBuilder<Postgres> {
        match self {
            Self::One(scope) => query.push(" AND scope_id = ").push_bind(*scope),
            Self::OfOwner(owner) => {
                query.push(" AND scope_id IN (SELECT id FROM scopes WHERE owner = ").push_bind(owner.clone()).push(")")
            }
            Self::All => query,
        }
    }
}

/// Which generation of runs a list shows.
#[derive(Clone, Copy, Default)]
pub enum Lineage {
    #[default]
    TopLevel,
    ChildrenOf(RunId),
    Any,
}

/// The default is every top-level run that is not evicted.
#[derive(Default)]
pub struct RunFilter {
    pub scopes: Scopes,
    pub lineage: Lineage,
    pub evicted: bool,
    pub kind: Option<RunKind>,
    pub phase: Option<Phase>,
    pub outcome: Option<Outcome>,
    pub agent: Option<String>,
    pub background: Option<bool>,
    pub schedule: Option<Uuid>,
    /// This folder or one below it.
    pub cwd: Option<String>,
    /// Words that the description must hold.
    pub words: Option<String>,
    pub id_part: Option<String>,
    /// Only runs created before this position.
    pub before: Option<Position>,
}

#[derive(sqlx::FromRow)]
pub(super) struct HeadRow {
    head: Vec<u8>,
    handle: Option<String>,
    alias: Option<String>,
}

impl HeadRow {
    pub fn decode(self) -> api::Result<RunHead> {
        let head = serde_json::from_slice(&self.head).map_err(failure::internal)?;
        Ok(RunHead { handle: self.handle, alias: self.alias, ..head })
    }
}

#[derive(sqlx::FromRow)]
struct RunRow {
    #[sqlx(flatten)]
    head: HeadRow,
    status: Vec<u8>,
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
    fn decode(self) -> api::Result<StoredRun> {
        let Self { position, epoch, token_id, .. } = self;
        let below = self.below.map(|below| below.0).unwrap_or_default();
        let mut status: RunStatus = serde_json::from_slice(&self.status).map_err(failure::internal)?;
        (status.tree_usage, status.consumed) = (status.usage + below, self.consumed);
        status.pending_calls.retain(|call| !self.answered.contains(&call.call_id));
        let run = Run { head: self.head.decode()?, status };
        Ok(StoredRun { run, position, epoch, mail: LetterId(self.mail), below, token_id })
    }
}

pub(super) fn select_runs() -> QueryBuilder<Postgres> {
    QueryBuilder::new(
        "SELECT head, handle, alias, status, position, epoch, mail, token_id, consumed, below,
            ARRAY(SELECT answers FROM letters WHERE outcome IS NULL AND run_id = runs.id AND answers IS NOT NULL) AS answered
        FROM runs WHERE true",
    )
}

impl Store {
    pub async fn run(&self, id: RunId) -> api::Result<Option<StoredRun>> {
        let mut query = select_runs();
        query.push(" AND id = ").push_bind(id.0);
        Ok(self.fetch_runs(query).await?.pop())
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

    /// Newest first, with the position at which the list stood.
    pub async fn list_runs(&self, filter: &RunFilter, limit: u32) -> api::Result<(Vec<StoredRun>, Position)> {
        let mut query = select_runs();
        filter.restrict(&mut query);
        query.push(" ORDER BY position DESC LIMIT ").push_bind(i64::from(limit));
        let (rows, position) = read(async {
            let mut snapshot = self.pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?;
            let position = sqlx::query_scalar(super::entries::LATEST_POSITION).fetch_one(&mut *snapshot).await?;
            let rows: Vec<RunRow> = query.build_query_as().persistent(false).fetch_all(&mut *snapshot).await?;
            snapshot.commit().await.map(|()| (rows, position))
        })
        .await?;
        Ok((rows.into_iter().map(RunRow::decode).collect::<api::Result<_>>()?, position))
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

    /// The run and those under it.
    pub async fn tree(&self, run: &RunHead) -> api::Result<Vec<StoredRun>> {
        let mut query = select_runs();
        query.push(" AND id = ").push_bind(run.id.0).push(" OR parent_id IS NOT NULL AND ancestors[1] = ");
        query.push_bind(run.root_id.0).push(" AND ").push_bind(run.id.0).push(" = ANY (ancestors)");
        self.fetch_runs(query).await
    }

    pub(super) async fn fetch_runs(&self, mut query: QueryBuilder<Postgres>) -> api::Result<Vec<StoredRun>> {
        let rows: Vec<RunRow> = read(query.build_query_as().fetch_all(&self.pool)).await?;
        rows.into_iter().map(RunRow::decode).collect()
    }

    /// The heads of those of `ids` that exist.
    pub(super) async fn heads(&self, ids: &[Uuid]) -> api::Result<Vec<RunHead>> {
        let query = sqlx::query_as("SELECT head, handle, alias FROM runs WHERE id = ANY ($1)").bind(ids);
        read(query.fetch_all(&self.pool)).await?.into_iter().map(HeadRow::decode).collect()
    }
}

impl RunFilter {
    fn restrict(&self, query: &mut QueryBuilder<Postgres>) {
        self.scopes.restrict(query).push(if self.evicted { " AND evicted" } else { " AND NOT evicted" });
        match self.lineage {
            Lineage::TopLevel => query.push(" AND parent_id IS NULL"),
            Lineage::ChildrenOf(parent) => query.push(" AND parent_id = ").push_bind(parent.0),
            Lineage::Any => {
                query.push(" AND NOT EXISTS (SELECT FROM runs root WHERE id = runs.ancestors[1] AND evicted)")
            }
        };
        let words = [
            ("kind", self.kind.map(RunKind::as_str)),
            ("phase", self.phase.map(Phase::as_str)),
            ("outcome", self.outcome.map(Outcome::as_str)),
        ];
        for (column, word) in words {
            if let Some(word) = word {
                query.push(format_args!(" AND {column} = ")).push_bind(word);
            }
        }
        if self.phase.is_some_and(|phase| phase != Phase::Terminal) {
            // Says the same in the words of the index of live runs.
            query.push(" AND outcome IS NULL");
        }
        if let Some(agent) = &self.agent {
            query.push(" AND lower(agent) = lower(").push_bind(column_text(agent)).push(")");
        }
        if let Some(background) = self.background {
            query.push(" AND background = ").push_bind(background);
        }
        if let Some(schedule) = self.schedule {
            query.push(" AND schedule_id = ").push_bind(schedule);
        }
        if let Some(cwd) = &self.cwd {
            let folder = format!("{}/", column_text(cwd).trim_end_matches('/'));
            query.push(" AND starts_with(cwd || '/', ").push_bind(folder).push(")");
        }
        if let Some(words) = &self.words {
            let words: Vec<_> = column_text(words).to_lowercase().split_whitespace().map(String::from).collect();
            query.push(" AND 0 < ALL (SELECT strpos(words, word) FROM unnest(").push_bind(words).push(") word)");
        }
        if let Some(part) = &self.id_part {
            query.push(" AND 0 < strpos(id::text, ").push_bind(column_text(part).to_lowercase()).push(")");
        }
        if let Some(before) = self.before {
            query.push(" AND position < ").push_bind(before);
        }
    }
}

/// Text as a `text` column can hold it. Such columns serve queries only; what is shown comes from the JSON.
pub(super) fn column_text(text: &str) -> String {
    text.replace('\0', " ")
}
