//! The cluster's place in the export of traces, and the invocations that follow it.

use std::time::Duration;

use api::RunId;
use uuid::Uuid;

use super::{Position, Store, with_timeout};

impl Store {
    /// The first export starts from now, and so does one that has been off or stuck for a day.
    pub async fn begin_trace_export(&self) -> api::Result<()> {
        const BEGIN: &str = "
            INSERT INTO trace_export (exported_to) SELECT coalesce(max(position), 0) FROM entries
            ON CONFLICT (is_only) DO UPDATE SET exported_to = excluded.exported_to, exported_at = now()
            WHERE trace_export.exported_at < now() - interval '1 day'";
        with_timeout(sqlx::query(BEGIN).execute(&self.pool)).await.map(drop)
    }

    /// The entries after the first position and up to the second are this node's to export, for as long as `lease`.
    /// `None` if there are none, or another node is at them.
    pub async fn claim_trace_export(&self, lease: Duration) -> api::Result<Option<(Position, Position)>> {
        const CLAIM: &str = "
            UPDATE trace_export SET node_id = $1, held_until = now() + make_interval(secs => $2)
            FROM (SELECT max(position) AS latest FROM entries) log
            WHERE exported_to < latest AND (node_id = $1 OR held_until <= now())
            RETURNING exported_to, latest";
        with_timeout(sqlx::query_as(CLAIM).bind(self.node).bind(lease.as_secs_f64()).fetch_optional(&self.pool)).await
    }

    /// Also gives up the claim.
    pub async fn advance_trace_export(&self, to: Position) -> api::Result<()> {
        const ADVANCE: &str = "
            UPDATE trace_export SET exported_to = greatest(exported_to, $2), exported_at = now(),
                held_until = CASE node_id WHEN $1 THEN now() ELSE held_until END";
        with_timeout(sqlx::query(ADVANCE).bind(self.node).bind(to).execute(&self.pool)).await.map(drop)
    }

    /// The first entries after `after` and up to `last` that end an invocation.
    pub async fn ends(&self, after: Position, last: Position, limit: usize) -> api::Result<Vec<(RunId, Position)>> {
        const ENDS: &str = "
            SELECT run_id, position FROM entries WHERE position > $1 AND position <= $2 AND ends IS NOT NULL
            ORDER BY position LIMIT $3";
        let query = sqlx::query_as(ENDS).bind(after).bind(last).bind(limit as i64);
        let ends: Vec<(Uuid, Position)> = with_timeout(query.fetch_all(&self.pool)).await?;
        Ok(ends.into_iter().map(|(run, position)| (RunId(run), position)).collect())
    }

    /// The position of the run's latest end before `at`, or else that of the start.
    pub async fn previous_end(&self, run: RunId, at: Position) -> api::Result<Position> {
        const PREVIOUS_END: &str = "
            SELECT position FROM entries WHERE run_id = $1 AND position < $2 AND ends IS NOT NULL
            ORDER BY position DESC LIMIT 1";
        let query = sqlx::query_scalar(PREVIOUS_END).bind(run.0).bind(at);
        Ok(with_timeout(query.fetch_optional(&self.pool)).await?.unwrap_or_default())
    }
}
