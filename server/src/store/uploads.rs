//! The packs that clients send of their checkouts. Like parcels, they go through the pool.

use api::{Code, MAX_UPLOAD_BYTES, RunId};
use uuid::Uuid;

use super::parcels::patience_for;
use super::{Store, failure, with_timeout, within};

/// For those of one owner's uploads that no run uses yet.
const MAX_UNUSED_BYTES: i64 = 1 << 30;

impl Store {
    pub async fn add_upload(&self, owner: &str, content: &[u8]) -> api::Result<Uuid> {
        const ADD: &str = "
            INSERT INTO uploads (id, owner, content) SELECT $1, $2, $3
            WHERE length($3) + (
                SELECT coalesce(sum(length(content)), 0) FROM uploads
                WHERE owner = $2 AND NOT EXISTS (SELECT FROM runs WHERE runs.id = ANY (clone_ids))
            ) <= $4
            RETURNING id";
        let query = sqlx::query_scalar(ADD).bind(Uuid::now_v7()).bind(owner).bind(content).bind(MAX_UNUSED_BYTES);
        let added = within(patience_for(content.len() as u64), query.fetch_optional(&self.pool)).await;
        let full = "this owner has 1 GiB of uploads that no run uses; each goes within two hours";
        added.map_err(failure::from_sqlx)?.ok_or_else(|| Code::TooLarge.because(full))
    }

    /// Keeps uploads of `owner`'s for as long as the run `clone` exists. It fails if one of them is not there.
    pub async fn keep_uploads(&self, owner: &str, ids: &[Uuid], clone: RunId) -> api::Result<()> {
        const KEEP: &str = "
            UPDATE uploads SET clone_ids = array_remove(clone_ids, $3) || $3 WHERE id = ANY ($1) AND owner = $2 RETURNING id";
        let query = sqlx::query_scalar(KEEP).bind(ids).bind(owner).bind(clone.0);
        let kept: Vec<Uuid> = with_timeout(query.fetch_all(&self.pool)).await?;
        ids.iter().find(|id| !kept.contains(id)).map_or(Ok(()), |id| Err(missing(*id)))
    }

    pub async fn upload(&self, id: Uuid) -> api::Result<Vec<u8>> {
        let query = sqlx::query_scalar("SELECT content FROM uploads WHERE id = $1").bind(id);
        let content = within(patience_for(MAX_UPLOAD_BYTES as u64), query.fetch_optional(&self.pool)).await;
        content.map_err(failure::from_sqlx)?.ok_or_else(|| missing(id))
    }

    /// Removes those that no run has come to use. A purge removes the others.
    pub async fn forget_unused_uploads(&self) -> api::Result<()> {
        const FORGET: &str = "
            DELETE FROM uploads
            WHERE created_at < now() - interval '1 hour' AND NOT EXISTS (SELECT FROM runs WHERE runs.id = ANY (clone_ids))";
        with_timeout(sqlx::query(FORGET).execute(&self.pool)).await.map(drop)
    }
}

fn missing(id: Uuid) -> api::Error {
    Code::NotFound.because(format!("there is no upload {id}; one that no run uses lasts an hour, so send it again"))
}
