//! Reports of usage. See `sql/budgets.sql` for how it is counted.

use api::{RunId, Usage, UsageGroup, UsageQuery, UsageRow};
use sqlx::QueryBuilder;

use super::op::Op;
use super::{Scopes, Store, StoredRun, with_timeout};

#[derive(sqlx::FromRow)]
struct Row {
    key: String,
    input: i64,
    output: i64,
    cache_read: i64,
    cache_write: i64,
    cost_usd: Option<f64>,
    known_cost_usd: f64,
    estimated: bool,
}

impl Store {
    /// Refuses when the run's budget, an ancestor's or a daily cap is spent.
    pub async fn require_budget(&self, stored: &StoredRun) -> api::Result<()> {
        self.outbox.request(Op::CheckBudget { run: stored.run.head.id }).await?.accepted().map(drop)
    }

    /// Counts usage everywhere but in the run's own journal.
    pub async fn charge(&self, run: RunId, usage: Usage) -> api::Result<()> {
        self.outbox.submit(Op::Charge { run, usage }).await.map(drop)
    }

    /// Days and hours come newest first, and other keys in their own order.
    pub async fn usage(&self, scopes: &Scopes, wanted: &UsageQuery) -> api::Result<Vec<UsageRow>> {
        let (key, order) = match wanted.group_by.unwrap_or(UsageGroup::Day) {
            UsageGroup::Agent => ("agent", "ASC"),
            UsageGroup::Model => ("model", "ASC"),
            UsageGroup::Scope => ("(SELECT name FROM scopes WHERE id = scope_id)", "ASC"),
            UsageGroup::Owner => ("(SELECT owner FROM scopes WHERE id = scope_id)", "ASC"),
            UsageGroup::Schedule => ("schedule_id::text", "ASC"),
            UsageGroup::Day => ("to_char(minute AT TIME ZONE 'UTC', 'YYYY-MM-DD')", "DESC"),
            UsageGroup::Hour => (r#"to_char(minute AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24":00:00Z"')"#, "DESC"),
        };
        let mut query = QueryBuilder::new(format!(
            "SELECT {key} AS key, sum(input)::bigint AS input, sum(output)::bigint AS output,
                sum(cache_read)::bigint AS cache_read, sum(cache_write)::bigint AS cache_write,
                CASE WHEN count(cost_usd) = count(*) THEN sum(cost_usd) END AS cost_usd,
                sum(known_cost_usd) AS known_cost_usd, bool_or(estimated) AS estimated
            FROM usage WHERE true"
        ));
        scopes.restrict(&mut query);
        if wanted.group_by == Some(UsageGroup::Schedule) {
            query.push(" AND schedule_id <> ").push_bind(uuid::Uuid::nil());
        }
        if let Some(since) = wanted.since {
            query.push(" AND minute > ").push_bind(since).push(" - interval '1 minute'");
        }
        if let Some(until) = wanted.until {
            query.push(" AND minute < ").push_bind(until);
        }
        query.push(format_args!(" GROUP BY 1 ORDER BY 1 {order}"));
        let rows: Vec<Row> = with_timeout(query.build_query_as().fetch_all(&self.pool)).await?;
        Ok(rows.into_iter().map(Row::decode).collect())
    }
}

impl Row {
    fn decode(self) -> UsageRow {
        let tokens =
            Usage::tokens(self.input as u64, self.output as u64, self.cache_read as u64, self.cache_write as u64);
        let usage = Usage { cost_usd: self.cost_usd, estimated: self.estimated, ..tokens };
        UsageRow { key: self.key, usage, known_cost_usd: self.known_cost_usd }
    }
}
