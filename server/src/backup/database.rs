//! Runs `pg_dump` and `pg_restore` on the server's database, be it private or outside.

use std::fs::File;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use tokio::process::Command;

use crate::home::{Home, variable};
use crate::serve::outside_database;
use crate::store::private::{self, binaries};
use crate::store::survey::Survey;

pub struct Database<'a> {
    home: &'a Home,
    options: PgConnectOptions,
    url: Url,
}

impl<'a> Database<'a> {
    /// A private Postgres that is not running is started for the time of `work`.
    pub async fn with<T>(home: &'a Home, work: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        if let Some(url) = variable("DATABASE_URL") {
            return work(&Self { home, options: outside_database(&url)?, url: url.parse()? }).await;
        }
        let postgres = private::join_or_start(home.path()).await?;
        let outcome = work(&Self { home, options: postgres.options(), url: postgres.options().to_url_lossy() }).await;
        postgres.stop().await;
        outcome
    }

    pub fn options(&self) -> &PgConnectOptions {
        &self.options
    }

    pub async fn survey(&self) -> Result<Survey> {
        Survey::take(&self.options).await.context("cannot read the database")
    }

    /// Writes one consistent snapshot, and returns the major version of its format.
    pub async fn dump(&self, into: &File) -> Result<u32> {
        let (mut pg_dump, major) = self.program("pg_dump", self.survey().await?.major).await?;
        finish(pg_dump.arg("--format=custom").stdout(into.try_clone()?)).await?;
        Ok(major)
    }

    /// All or nothing.
    pub async fn restore(&self, dump: &Path, dump_major: u32) -> Result<()> {
        let major = self.survey().await?.major;
        let (mut pg_restore, _) = self.program("pg_restore", dump_major.max(major)).await?;
        pg_restore.args(["--single-transaction", "--clean", "--if-exists", "--no-owner", "--no-privileges"]);
        finish(pg_restore.arg(dump).stdout(Stdio::null())).await.with_context(|| match major < dump_major {
            true => format!("the database is unchanged; it is Postgres {major}, and the backup may need {dump_major}"),
            false => "the database is unchanged".into(),
        })
    }

    /// An older program refuses the job, and a newer one may write what older servers cannot read: `major` is best.
    async fn program(&self, name: &str, major: u32) -> Result<(Command, u32)> {
        let found = match binaries::find(self.home.path(), name, |found| found == major).await {
            None => binaries::find(self.home.path(), name, |found| found > major).await,
            exact => exact,
        };
        let found =
            found.ok_or_else(|| anyhow!("{name} {major} is not installed (on Debian: postgresql-client-{major})"))?;
        let (url, password) = for_libpq(self.url.clone());
        let mut command = Command::new(found.folder.join(name));
        command.args(["--no-password", "--dbname", url.as_str()]).envs(password.map(|it| ("PGPASSWORD", it)));
        Ok((command, found.major))
    }
}

async fn finish(command: &mut Command) -> Result<()> {
    let child = command.stdin(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "{}", api::text::preview(String::from_utf8_lossy(&output.stderr).trim(), 2000));
    Ok(())
}

/// Splits off the password, since every user can read a command line, and drops the parameter that only sqlx knows.
fn for_libpq(mut url: Url) -> (Url, Option<String>) {
    let pairs: Vec<_> = url.query().unwrap_or_default().split('&').collect();
    let password = pairs.iter().find_map(|pair| pair.strip_prefix("password=")).or(url.password());
    let password = password.map(|encoded| percent_decode_str(encoded).decode_utf8_lossy().into_owned());
    let is_kept = |pair: &&str| !pair.starts_with("password=") && !pair.starts_with("statement-cache-capacity=");
    let query = pairs.into_iter().filter(is_kept).collect::<Vec<_>>().join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    // This fails only for a URL with no host, which has no password either.
    let _ = url.set_password(None);
    (url, password)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_stays_off_the_command_line() {
        for given in
            ["postgres://me:a%40b+@db/runs?sslmode=require", "postgres://me@db/runs?password=a%40b+&sslmode=require"]
        {
            let (url, password) = for_libpq(given.parse().unwrap());
            assert_eq!((url.as_str(), password.as_deref()), ("postgres://me@db/runs?sslmode=require", Some("a@b+")));
        }
    }
}
