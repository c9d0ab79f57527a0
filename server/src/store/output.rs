//! Reading a little of a journal, from either end.

use api::{RunId, RunStatus};
use journal::Record;
use sqlx::QueryBuilder;

use super::runs::{COLUMNS, RunRow};
use super::{Position, Store, format, purged, with_timeout};

impl Store {
    /// A run's status and the position of its latest entry, at one moment.
    pub async fn latest_status(&self, run: RunId) -> api::Result<(RunStatus, Position)> {
        #[derive(sqlx::FromRow)]
        struct LatestStatus {
            #[sqlx(flatten)]
            run: RunRow,
            latest: Position,
        }
        let mut query = QueryBuilder::new(format!(
            "SELECT (SELECT max(position) FROM entries WHERE run_id = runs.id) AS latest, {COLUMNS} FROM runs WHERE id = "
        ));
        let row = with_timeout(query.push_bind(run.0).build_query_as().fetch_optional(&self.pool)).await?;
        let LatestStatus { run, latest } = row.ok_or_else(|| purged(run))?;
        Ok((run.decode()?.run.status, latest))
    }

    /// The entry at `latest` and a few before it, latest first. It is empty only when there are none.
    pub async fn entries_back_from(&self, run: RunId, latest: Position) -> api::Result<Vec<(Position, Vec<Record>)>> {
        const BACK: &str = "
            SELECT position, records FROM (
                SELECT *, sum(length(records)) OVER (ORDER BY position DESC) - length(records) AS bytes_before
                FROM (
                    SELECT position, records FROM entries WHERE run_id = $1 AND position <= $2
                    ORDER BY position DESC LIMIT 32) page) sized
            WHERE bytes_before < 16 << 10 ORDER BY position DESC";
        let rows: Vec<(_, Vec<u8>)> =
            with_timeout(sqlx::query_as(BACK).bind(run.0).bind(latest).fetch_all(&self.pool)).await?;
        Ok(rows.into_iter().map(|(position, lines)| (position, format::skim_records(&lines))).collect())
    }

    /// At most `max_bytes` of the journal as it is stored, from a byte of one entry on, entry by entry. It is empty
    /// only when there are no more.
    pub async fn journal_bytes(
        &self,
        run: RunId,
        (first, offset): (Position, u32),
        max_bytes: usize,
    ) -> api::Result<Vec<(Position, Vec<u8>)>> {
        const BYTES: &str = "
            SELECT position, substring(records FROM skip::integer + 1 FOR ($4 - bytes_before)::integer) FROM (
                SELECT *, sum(length(records) - skip) OVER (ORDER BY position) - (length(records) - skip) AS bytes_before
                FROM (
                    SELECT position, records, least(length(records), CASE position WHEN $2 THEN $3 ELSE 0 END) AS skip
                    FROM entries WHERE run_id = $1 AND position >= $2 ORDER BY position LIMIT 256) page) sized
            WHERE bytes_before < $4 ORDER BY position";
        let query = sqlx::query_as(BYTES).bind(run.0).bind(first).bind(i64::from(offset)).bind(max_bytes as i64);
        with_timeout(query.fetch_all(&self.pool)).await
    }
}
