//! All SQL. Every write that concerns a run goes through the node's one [`Writer`], and the rest through a pool.

mod deliveries;
mod document_parts;
mod documents;
mod entries;
mod failure;
mod format;
mod idle;
mod ids;
mod inbox;
mod incidents;
mod invocations;
mod journal;
mod lease;
mod lists;
mod log;
mod mentions;
mod news;
mod nodes;
mod notifications;
mod once;
mod op;
mod outbox;
mod output;
pub mod outside;
mod parcels;
mod peers;
pub mod private;
mod replay;
mod runs;
mod schema;
mod search;
mod sessions;
mod state;
pub mod survey;
#[cfg(test)]
mod tests;
mod tokens;
mod traces;
mod uploads;
mod usage;
mod write;
mod writer;

use std::future::Future;
use std::time::Duration;

pub use deliveries::Delivery;
pub use documents::{Alarm, Document, Revision, Version};
pub use entries::{Entry, Label, Selection, purged};
pub use failure::is_disk_full;
pub use ids::{Epoch, Position, ScopeId};
pub use inbox::abandon_live_runs;
pub use invocations::{Grouping, NewInvocation};
pub use journal::Appender;
pub use lists::{Eviction, Lineage, RunFilter, Scopes};
pub use log::{Logged, ScopeEntry};
pub use mentions::MentionKey;
pub use news::{Claim, News, Observer, Others};
pub use notifications::WaitGuard;
pub use once::{Once, Stored};
pub use peers::PeerMessage;
pub use runs::StoredRun;
pub use schema::latest_schema;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgPool};
pub use write::Terms;
pub use writer::{Identity, Writer};

/// A caller hears `unavailable` after this long, which keeps every refusal under five seconds.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(4);
/// The pause between attempts to reach a Postgres that is away.
const RETRY_PAUSE: Duration = Duration::from_millis(200);
const READ_CONNECTIONS: u32 = 8;
/// A connection that has answered this recently is used without a test, which would double the cost of a read.
const TRUSTED_FOR: Duration = Duration::from_millis(20);
pub const OLDEST_POSTGRES: u32 = 14;

#[derive(Clone)]
pub struct Store {
    pool: PgPool,
    outbox: outbox::Outbox,
    node: uuid::Uuid,
}

impl Store {
    /// Connects and migrates. Nothing is written until the [`Writer`] is run.
    pub async fn open(options: PgConnectOptions, identity: Identity) -> anyhow::Result<(Self, Writer)> {
        let options = options.application_name("subagentd").disable_statement_logging();
        schema::upgrade(&options).await?;
        let pool = PgPoolOptions::new()
            .max_connections(READ_CONNECTIONS)
            .acquire_timeout(DATABASE_TIMEOUT)
            .test_before_acquire(false)
            .before_acquire(|connection, used| {
                Box::pin(async move { Ok(used.idle_for < TRUSTED_FOR || connection.ping().await.is_ok()) })
            })
            .idle_timeout(Duration::from_secs(60))
            .connect_lazy_with(options.clone());
        let node = identity.id;
        let (outbox, writer) = Writer::new(options, identity);
        Ok((Self { pool, outbox, node }, writer))
    }

    /// Succeeds when Postgres answers both reads and writes.
    pub async fn check(&self) -> api::Result<()> {
        with_timeout(sqlx::query("SELECT").execute(&self.pool)).await?;
        self.outbox.is_connected().then_some(()).ok_or_else(failure::unavailable)
    }
}

/// Runs a query of the pool for a caller, who is refused if Postgres does not answer soon.
async fn with_timeout<T>(query: impl Future<Output = sqlx::Result<T>>) -> api::Result<T> {
    within(DATABASE_TIMEOUT, query).await.map_err(failure::from_sqlx)
}

async fn within<T>(limit: Duration, call: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    tokio::time::timeout(limit, call)
        .await
        .unwrap_or_else(|_| Err(sqlx::Error::Io(std::io::ErrorKind::TimedOut.into())))
}

/// Repeats a call for as long as Postgres is away. For work that has no caller to refuse.
pub async fn retry_while_database_is_down<T, F: Future<Output = api::Result<T>>>(
    mut call: impl FnMut() -> F,
) -> api::Result<T> {
    loop {
        match call().await {
            Err(error) if error.code == api::Code::Unavailable => tokio::time::sleep(RETRY_PAUSE).await,
            result => return result,
        }
    }
}
