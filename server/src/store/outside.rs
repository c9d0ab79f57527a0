//! A Postgres that somebody else runs, at `DATABASE_URL`.

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{Connection, PgConnection, Row};

use super::schema;
use crate::home::variable;

pub fn options(url: &str) -> Result<PgConnectOptions> {
    // The cause is left out, since it may quote the password.
    let parsed = url.starts_with("postgres").then(|| url.parse::<PgConnectOptions>().ok().zip(Url::parse(url).ok()));
    let (options, url) =
        parsed.flatten().context("DATABASE_URL is not a URL like postgres://user:password@host:5432/database")?;
    // PgBouncer refuses this parameter, and since Postgres 12 the default is as exact.
    let options = options.extra_float_digits(None);
    let roots = url.query_pairs().filter(|(name, _)| name == "sslrootcert").last().map(|(_, roots)| roots.into_owned());
    Ok(match roots.or_else(|| variable("PGSSLROOTCERT")).as_deref() {
        // As in libpq. Anybody can get a certificate from a public authority, so only the host's name proves anything.
        Some("system") => options.ssl_root_cert_from_pem(Vec::new()).ssl_mode(PgSslMode::VerifyFull),
        _ => options,
    })
}

/// Refuses a pooler that gives a connection no session of its own. Nodes would fail in ways that do not name the cause.
pub async fn require_sessions(options: &PgConnectOptions) -> Result<()> {
    let (mut one, mut other) = (schema::connect(options).await?, schema::connect(options).await?);
    // Such a pooler hands out either the backend that was used last, or each in turn.
    let (first, second, others) = (backend(&mut one).await?, backend(&mut one).await?, backend(&mut other).await?);
    let _ = tokio::join!(one.close(), other.close());
    ensure!(
        first == second && second != others,
        "{}:{} is a pooler in transaction or statement mode, but nodes need sessions, for LISTEN and their temporary \
         functions. Point DATABASE_URL at Postgres itself, or at a pooler in session mode (`pool_mode = session`)",
        options.get_host(),
        options.get_port()
    );
    Ok(())
}

/// It prepares no statement, which would be the first thing to break.
async fn backend(connection: &mut PgConnection) -> Result<i32> {
    let asked = tokio::time::timeout(schema::PATIENCE, sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(connection));
    let answer = asked.await.context("DATABASE_URL leads to a pooler with too few connections to Postgres")?;
    Ok(answer.context("cannot use the Postgres at DATABASE_URL")?.try_get(0)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_systems_roots_are_no_file_and_need_the_hosts_name_to_match() {
        let options = options("postgres://me@db/runs?sslrootcert=system").unwrap();
        assert!(matches!(options.get_ssl_mode(), PgSslMode::VerifyFull));
        assert!(!format!("{options:?}").contains("system"));
    }
}
