//! The cluster's place in the export of traces, and the invocations that follow it.

use api::RunId;
use uuid::Uuid;

use super::{Position, Store, with_timeout};

impl Store {
    /// Says whether this node has traces on. The export starts from now with the first node that has, and its place is
    /// forgotten when a node finds no live one left. Leases run out, so a node says it again from time to time.
    pub async fn declare_traces(&self, are_on: bool) -> api::Result<()> {
        const ON: &str = "
            INSERT INTO trace_export (exported_to, wanted_by)
            SELECT coalesce(max(position), 0), ARRAY[$1] FROM entries
            ON CONFLICT (is_only) DO UPDATE
            SET wanted_by = $1 || ARRAY(SELECT id FROM nodes WHERE id = ANY (trace_export.wanted_by))
            WHERE $1 <> ALL (trace_export.wanted_by)";
        const OFF: &str = "
            DELETE FROM trace_export
            WHERE NOT EXISTS (SELECT FROM nodes WHERE id = ANY (wanted_by) AND lease_until > now())";
        let query = if are_on { sqlx::query(ON).bind(self.node) } else { sqlx::query(OFF) };
        with_timeout(query.execute(&self.pool)).await.map(drop)
    }

    /// The entries after the first position and up to the second are this node's to export. `None` if there are none,
    /// or another live node exports.
    pub async fn claim_trace_export(&self) -> api::Result<Option<(Position, Position)>> {
        const CLAIM: &str = "
            UPDATE trace_export SET node_id = $1
            FROM (SELECT max(position) AS latest FROM entries) log
            WHERE exported_to < latest
                AND (node_id = $1 OR NOT coalesce((SELECT lease_until > now() FROM nodes WHERE id = node_id), false))
            RETURNING exported_to, latest";
        with_timeout(sqlx::query_as(CLAIM).bind(self.node).fetch_optional(&self.pool)).await
    }

    /// Says whether the export is still this node's. If not, nothing changes.
    pub async fn advance_trace_export(&self, to: Position) -> api::Result<bool> {
        const ADVANCE: &str = "UPDATE trace_export SET exported_to = $2 WHERE node_id = $1";
        Ok(with_timeout(sqlx::query(ADVANCE).bind(self.node).bind(to).execute(&self.pool)).await?.rows_affected() > 0)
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
