//! The stored files of runs that started from a URL. They go through the pool, since they would hold up a batch.

use std::time::Duration;

use api::{Code, RunId};
use workspace::worktree::{Parcel, over_limit};

use super::{DATABASE_TIMEOUT, Epoch, Store, failure, purged, with_timeout, within};

/// The slowest transfer that is not taken for an outage.
const BYTES_PER_SECOND: u64 = 1 << 20;

pub(super) fn patience_for(bytes: u64) -> Duration {
    DATABASE_TIMEOUT + Duration::from_secs(bytes / BYTES_PER_SECOND)
}

impl Store {
    /// Oldest first.
    pub async fn parcel_labels(&self, clone: RunId) -> api::Result<Vec<Vec<u8>>> {
        let query = sqlx::query_scalar("SELECT label FROM parcels WHERE clone_id = $1 ORDER BY position");
        with_timeout(query.bind(clone.0).fetch_all(&self.pool)).await
    }

    pub async fn parcel_content(&self, clone: RunId, id: i64) -> api::Result<Vec<u8>> {
        let size = sqlx::query_scalar("SELECT length(content) FROM parcels WHERE clone_id = $1 AND id = $2");
        let size: Option<i32> = with_timeout(size.bind(clone.0).bind(id).fetch_optional(&self.pool)).await?;
        let patience = patience_for(size.ok_or_else(|| purged(clone))? as u64);
        let query = sqlx::query_scalar("SELECT content FROM parcels WHERE clone_id = $1 AND id = $2");
        let content = within(patience, query.bind(clone.0).bind(id).fetch_optional(&self.pool)).await;
        content.map_err(failure::from_sqlx)?.ok_or_else(|| purged(clone))
    }

    /// Adds a parcel for `run`, provided that `epoch` is still its own and the clone's contents stay within `max_bytes`.
    /// A repeat adds nothing.
    pub async fn add_parcel(&self, parcel: &Parcel, (run, epoch): (RunId, Epoch), max_bytes: u64) -> api::Result<()> {
        const ADD: &str = "
            WITH verdict AS (
                SELECT EXISTS (SELECT FROM runs WHERE id = $5 AND epoch = $6) AS is_held,
                    length($4) = 0 OR length($4) + coalesce(sum(length(content)), 0) <= $7 AS fits
                FROM parcels WHERE clone_id = $1 AND id <> $2
            ), added AS (
                INSERT INTO parcels (clone_id, id, label, content) SELECT $1, $2, $3, $4 FROM verdict WHERE is_held AND fits
                ON CONFLICT DO NOTHING
            )
            SELECT is_held, fits FROM verdict";
        let Parcel { clone, id, label, content } = parcel;
        let query = sqlx::query_as(ADD).bind(clone.0).bind(id).bind(label).bind(content);
        let query = query.bind(run.0).bind(epoch).bind(max_bytes as i64).fetch_one(&self.pool);
        match within(patience_for(content.len() as u64), query).await.map_err(failure::from_sqlx)? {
            (false, _) => Err(Code::StillRunning.because("the run has just been taken up elsewhere")),
            (_, false) => Err(Code::TooLarge.because(over_limit(max_bytes))),
            _ => Ok(()),
        }
    }
}
