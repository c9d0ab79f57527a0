//! A run's incidents, which are stored beside its journal so that showing them takes no fold.

use api::{Incident, RunHead};

use super::op::json_bytes;
use super::{Store, format, with_timeout};

impl Store {
    /// Oldest first.
    pub async fn incidents(&self, run: &RunHead) -> api::Result<Vec<Incident>> {
        const STORED: &str = "SELECT incidents FROM run_incidents WHERE run_id = $1";
        // If a step has stored the list meanwhile, that one is newer.
        const FILL_IN: &str = "UPDATE run_incidents SET incidents = $2 WHERE run_id = $1 AND incidents IS NULL";
        let row: Option<Option<Vec<u8>>> =
            with_timeout(sqlx::query_scalar(STORED).bind(run.id.0).fetch_optional(&self.pool)).await?;
        let Some(stored) = row else { return Ok(Vec::new()) };
        if let Some(incidents) = stored.and_then(|json| format::skim(&json)) {
            return Ok(incidents);
        }
        let incidents = self.replay(run.clone().into()).await?.incidents();
        // It only saves time, so the caller gets its answer even from a database that takes no writes.
        with_timeout(sqlx::query(FILL_IN).bind(run.id.0).bind(json_bytes(&incidents)).execute(&self.pool)).await.ok();
        Ok(incidents)
    }
}
