//! Bringing a database's tables up to date.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use chrono::{DateTime, Utc};
use sqlx::migrate::{MigrateError, Migrator};
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, Connection, PgConnection};
use uuid::Uuid;

use super::{OLDEST_POSTGRES, RETRY_PAUSE};

/// How long Postgres may take to answer at the start.
pub(super) const PATIENCE: Duration = Duration::from_secs(15);

static MIGRATOR: Migrator = sqlx::migrate!();

/// The latest migration that this build knows.
pub fn latest_schema() -> i64 {
    MIGRATOR.iter().map(|migration| migration.version).max().unwrap_or_default()
}

/// Migrates a database that other nodes may be using.
pub(super) async fn upgrade(options: &PgConnectOptions) -> anyhow::Result<()> {
    let mut connection = connect(options).await?;
    wait_out_first_release(&mut connection).await?;
    migrate(&mut connection).await?;
    Ok(connection.close().await?)
}

pub(super) async fn connect(options: &PgConnectOptions) -> anyhow::Result<PgConnection> {
    let place = format!("{}:{}", options.get_host(), options.get_port());
    let connection = tokio::time::timeout(PATIENCE, options.connect())
        .await
        .with_context(|| format!("Postgres at {place} does not answer; check DATABASE_URL"))?
        .with_context(|| format!("cannot connect to Postgres at {place}; check DATABASE_URL"))?;
    let major = connection.server_version_num().map_or(OLDEST_POSTGRES, |version| version / 10_000);
    ensure!(major >= OLDEST_POSTGRES, "Postgres {OLDEST_POSTGRES} or later is needed, and {place} runs {major}");
    Ok(connection)
}

/// The migrator holds an advisory lock, so nodes may start at once.
pub(super) async fn migrate(connection: &mut PgConnection) -> anyhow::Result<()> {
    match MIGRATOR.run(connection).await {
        Err(MigrateError::VersionMissing(_)) => {
            bail!("a newer subagentd has upgraded this database; upgrade this one too")
        }
        migrated => migrated.context("cannot bring the database's tables up to date"),
    }
}

/// A node of 0.1.0 ends the runs that it cannot read, so none may be at work once a newer node writes.
async fn wait_out_first_release(connection: &mut PgConnection) -> anyhow::Result<()> {
    const HAS_NODES: &str = "SELECT to_regclass('_sqlx_migrations') IS NOT NULL AND to_regclass('nodes') IS NOT NULL";
    // Only 0.1.0 runs on the first schema. It renews its lease every second, so a lease that is set to last longer than
    // this silence need not be waited for to its end: the migration shuts its node out.
    const LEASES: &str = "
        SELECT id, site, lease_until FROM nodes
        WHERE lease_until > now() AND seen_at > now() - interval '20 s'
            AND (SELECT max(version) FROM _sqlx_migrations) = 1";
    let mut leases = async || -> sqlx::Result<Vec<(Uuid, String, DateTime<Utc>)>> {
        let has_nodes: bool = sqlx::query_scalar(HAS_NODES).fetch_one(&mut *connection).await?;
        if has_nodes { sqlx::query_as(LEASES).fetch_all(&mut *connection).await } else { Ok(Vec::new()) }
    };
    let mut held = leases().await?;
    let first_seen: HashMap<_, _> = held.iter().map(|(node, _, until)| (*node, *until)).collect();
    if !held.is_empty() {
        tracing::info!(nodes = held.len(), "waiting for the leases of version 0.1.0 to run out, before the upgrade");
    }
    while !held.is_empty() {
        tokio::time::sleep(RETRY_PAUSE).await;
        held = leases().await?;
        if let Some((node, site, _)) = held.iter().find(|(node, _, until)| first_seen.get(node) != Some(until)) {
            bail!(
                "the node {node} at the site {site:?} runs subagentd 0.1.0, which cannot share a database with this \
                 version. Stop every 0.1.0 node, then start this one again. The database is unchanged"
            );
        }
    }
    Ok(())
}
