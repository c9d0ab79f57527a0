//! Listing runs, at a cost that does not grow with how many are stored.
//!
//! What is common fills a page from the newest runs. What is rare is found by its terms. Only what is neither has the
//! older runs read in order, and then there are many to be found.

use api::{Outcome, Phase, RunId, RunKind};
use sqlx::{PgConnection, Postgres, QueryBuilder};
use uuid::Uuid;

use super::runs::{RunRow, column_text, listed, select_from};
use super::search::TERMS;
use super::{Position, ScopeId, Store, StoredRun, with_timeout};

/// How many of the newest runs are read before the index of terms is asked.
const RECENT: u32 = 128;
/// Up to this many runs are found by their terms and then sorted.
const FEW: usize = 1000;
/// With a limit, the planner would rather hope to meet enough rows early than use the index of terms. With the default
/// memory, a search for a common word would note pages in place of rows, and then have to read them all.
const SNAPSHOT: &str = "
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SET LOCAL work_mem = '64MB'";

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
    DescendantsOf {
        run: RunId,
        root: RunId,
    },
    Any,
}

/// Whether a list shows the runs that have been evicted.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Eviction {
    #[default]
    Kept,
    Evicted,
    Either,
}

/// The default is every top-level run that is not evicted.
#[derive(Default)]
pub struct RunFilter {
    pub scopes: Scopes,
    pub lineage: Lineage,
    pub eviction: Eviction,
    pub kind: Option<RunKind>,
    pub phase: Option<Phase>,
    pub outcome: Option<Outcome>,
    pub agent: Option<String>,
    pub background: Option<bool>,
    pub schedule: Option<Uuid>,
    /// This folder or one below it.
    pub cwd: Option<String>,
    /// Words that the description or the task must hold, each at the start of one of their own.
    pub words: Option<String>,
    /// Each is a `key=value` that its metadata must have.
    pub metadata: Vec<String>,
    /// The start or the end of the id, in lower case.
    pub id_part: Option<String>,
    /// The handle or the alias, in lower case.
    pub name: Option<String>,
    /// Only runs created before this position.
    pub before: Option<Position>,
}

/// Where a query looks for runs.
enum Among {
    Since(Position),
    Before(Position),
    /// These ended runs, and the live ones before that position.
    Found(Vec<Position>, Position),
}

impl Store {
    /// Newest first, with the position at which the list stood.
    pub async fn list_runs(&self, filter: &RunFilter, limit: u32) -> api::Result<(Vec<StoredRun>, Position)> {
        let (rows, position) = with_timeout(async {
            let mut snapshot = self.pool.begin_with(SNAPSHOT).await?;
            let (position, recent) = filter.bounds(&mut snapshot).await?;
            let mut rows = filter.fetch(&mut snapshot, Among::Since(recent.unwrap_or_default()), limit).await?;
            if let Some(recent) = recent.filter(|_| rows.len() < limit as usize) {
                let older = filter.older(&mut snapshot, recent).await?;
                rows.extend(filter.fetch(&mut snapshot, older, limit - rows.len() as u32).await?);
            }
            snapshot.commit().await.map(|()| (rows, position))
        })
        .await?;
        Ok((listed(rows), position))
    }
}

impl RunFilter {
    /// The latest position, and that of the oldest recent run if the others need a search of their own.
    async fn bounds(&self, snapshot: &mut PgConnection) -> sqlx::Result<(Position, Option<Position>)> {
        let has_own_index = matches!(self.lineage, Lineage::ChildrenOf(_) | Lineage::DescendantsOf { .. })
            || self.schedule.is_some()
            || self.name.is_some()
            || self.is_live();
        let mut query = QueryBuilder::new(format!("SELECT ({}), ", super::entries::LATEST_POSITION));
        query.push(format_args!("(SELECT position FROM runs WHERE NOT {has_own_index}"));
        self.scopes.restrict(&mut query).push(" AND position < ").push_bind(self.before.unwrap_or(Position(i64::MAX)));
        query.push(format_args!(" ORDER BY position DESC OFFSET {RECENT} LIMIT 1)"));
        query.build_query_as().persistent(false).fetch_one(snapshot).await
    }

    async fn older(&self, snapshot: &mut PgConnection, recent: Position) -> sqlx::Result<Among> {
        let (mut query, terms) = (QueryBuilder::new(""), self.terms());
        let mut sources = query.separated(" UNION ALL ");
        let children = (!matches!(self.lineage, Lineage::TopLevel)).then_some("parent_id IS NOT NULL");
        for generation in ["parent_id IS NULL"].into_iter().chain(children) {
            sources.push(format_args!("SELECT position FROM runs WHERE outcome IS NOT NULL AND {generation}"));
            sources.push_unseparated(format_args!(" AND {TERMS} @@ ")).push_bind_unseparated(&terms);
            sources.push_unseparated("::tsquery");
        }
        if let Some([lowest, highest]) = self.id_range() {
            sources.push("SELECT position FROM runs WHERE id BETWEEN ").push_bind_unseparated(lowest);
            sources.push_unseparated(" AND ").push_bind_unseparated(highest);
        }
        query.push(format_args!(" LIMIT {FEW}"));
        let found: Vec<Position> = query.build_query_scalar().persistent(false).fetch_all(snapshot).await?;
        Ok(if found.len() < FEW { Among::Found(found, recent) } else { Among::Before(recent) })
    }

    async fn fetch(&self, snapshot: &mut PgConnection, among: Among, limit: u32) -> sqlx::Result<Vec<RunRow>> {
        let mut query = select_from();
        match among {
            Among::Since(first) => query.push("runs WHERE position >= ").push_bind(first),
            Among::Before(recent) => query.push("runs WHERE position < ").push_bind(recent),
            Among::Found(found, recent) => {
                // `OFFSET` keeps the planner from an index that is in order, but would be read to its end.
                query.push("(SELECT * FROM runs WHERE outcome IS NULL OR position = ANY (").push_bind(found);
                query.push(") OFFSET 0) runs WHERE position < ").push_bind(recent)
            }
        };
        self.restrict(&mut query);
        query.push(" ORDER BY position DESC LIMIT ").push_bind(i64::from(limit));
        query.build_query_as().persistent(false).fetch_all(snapshot).await
    }

    fn is_live(&self) -> bool {
        self.phase.is_some_and(|phase| phase != Phase::Terminal)
    }

    fn restrict(&self, query: &mut QueryBuilder<Postgres>) {
        self.scopes.restrict(query).push(match self.eviction {
            Eviction::Kept => " AND NOT evicted",
            Eviction::Evicted => " AND evicted",
            Eviction::Either => "",
        });
        match self.lineage {
            Lineage::TopLevel => query.push(" AND parent_id IS NULL"),
            Lineage::ChildrenOf(parent) => query.push(" AND parent_id = ").push_bind(parent.0),
            Lineage::DescendantsOf { run, root } => {
                query.push(" AND parent_id IS NOT NULL AND ancestors[1] = ").push_bind(root.0);
                query.push(" AND ").push_bind(run.0).push(" = ANY (ancestors)")
            }
            Lineage::Any if self.eviction == Eviction::Either => query.push(""),
            Lineage::Any => query.push(" AND (SELECT evicted FROM runs root WHERE id = runs.ancestors[1]) IS NOT TRUE"),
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
        if self.is_live() {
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
        if let Some(terms) = self.exact_terms() {
            query.push(" AND terms @@ ").push_bind(terms).push("::tsquery");
        }
        if let Some(part) = &self.id_part {
            let length = part.len();
            query.push(" AND ").push_bind(column_text(part));
            query.push(format_args!(" IN (left(id::text, {length}), right(id::text, {length}))"));
        }
        if let Some(name) = &self.name {
            // The index of names begins with the scope, so it is asked once for each.
            query.push(" AND id = ANY (ARRAY(SELECT (SELECT run_id FROM names WHERE names.scope_id = known.scope_id");
            query.push(" AND name = ").push_bind(column_text(name));
            query.push(") FROM (SELECT id AS scope_id FROM scopes) known WHERE true");
            self.scopes.restrict(query).push("))");
        }
        if let Some(before) = self.before {
            query.push(" AND position < ").push_bind(before);
        }
    }
}
