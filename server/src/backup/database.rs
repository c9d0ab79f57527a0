//! Runs Postgres's own programs on the server's database, be it private or outside.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::home::{Home, variable};
use crate::store::outside;
use crate::store::private::{
    self,
    binaries::{self, Binaries},
};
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
            return work(&Self { home, options: outside::options(&url)?, url: url.parse()? }).await;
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
        let programs = self.programs("pg_dump", self.survey().await?.major).await?;
        finish(start(self.connected(&programs, "pg_dump").arg("--format=custom").stdout(into.try_clone()?))?).await?;
        Ok(programs.major)
    }

    /// All or nothing: the script is one transaction, so one that is cut short is never committed.
    pub async fn restore(&self, dump: &Path, dump_major: u32) -> Result<()> {
        let major = self.survey().await?.major;
        let programs = self.programs("pg_restore", dump_major.max(major)).await?;
        let mut pg_restore = Command::new(programs.folder.join("pg_restore"));
        pg_restore.args([
            "--file=-",
            "--single-transaction",
            "--clean",
            "--if-exists",
            "--no-owner",
            "--no-privileges",
        ]);
        let mut psql = self.connected(&programs, "psql");
        psql.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"]);

        let mut writer = start(pg_restore.arg(dump).stdout(Stdio::piped()))?;
        let mut runner = start(psql.stdin(Stdio::piped()).stdout(Stdio::null()))?;
        let (script, input) = writer.stdout.take().zip(runner.stdin.take()).expect("both are piped");
        let (ran, written, passed) = tokio::join!(finish(runner), finish(writer), pass_script(script, input));
        ran.and(written).and_then(|()| Ok(passed?)).with_context(|| match major < dump_major {
            true => format!("the database is unchanged; it is Postgres {major}, and the backup may need {dump_major}"),
            false => "the database is unchanged".into(),
        })
    }

    /// An older program refuses the job, and a newer one may write what older servers cannot read: `major` is best.
    async fn programs(&self, name: &str, major: u32) -> Result<Binaries> {
        let found = match binaries::find(self.home.path(), name, |found| found == major).await {
            None => binaries::find(self.home.path(), name, |found| found > major).await,
            exact => exact,
        };
        found.ok_or_else(|| anyhow!("{name} {major} is not installed (on Debian: postgresql-client-{major})"))
    }

    fn connected(&self, programs: &Binaries, name: &str) -> Command {
        let (url, password) = for_libpq(self.url.clone());
        let mut command = Command::new(programs.folder.join(name));
        command.args(["--no-password", "--dbname", url.as_str()]).envs(password.map(|it| ("PGPASSWORD", it)));
        command
    }
}

fn start(command: &mut Command) -> Result<Child> {
    let started = command.stderr(Stdio::piped()).kill_on_drop(true).spawn();
    started.with_context(|| format!("cannot run {}", command.as_std().get_program().display()))
}

async fn finish(child: Child) -> Result<()> {
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "{}", api::text::preview(String::from_utf8_lossy(&output.stderr).trim(), 2000));
    Ok(())
}

/// Makes optional what not every server has: a limit that came with version 17, and lz4, which a build may leave out.
async fn pass_script(script: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> io::Result<()> {
    const IF_POSSIBLE: &[u8] = b"EXCEPTION WHEN undefined_object OR feature_not_supported THEN NULL; END $$;\n";
    let (mut script, mut line) = (BufReader::new(script), Vec::new());
    // Both come before the first data.
    while !line.starts_with(b"COPY ") {
        line.clear();
        if script.read_until(b'\n', &mut line).await? == 0 {
            break;
        }
        if line == b"SET transaction_timeout = 0;\n" || line.ends_with(b" SET COMPRESSION lz4;\n") {
            line = [b"DO $$ BEGIN ".as_slice(), &line, IF_POSSIBLE].concat();
        }
        to.write_all(&line).await?;
    }
    tokio::io::copy_buf(&mut script, &mut to).await.map(drop)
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

    #[tokio::test]
    async fn what_a_server_may_lack_becomes_optional_and_no_data_changes() {
        let optional = "SET transaction_timeout = 0;\nALTER TABLE ONLY t ALTER COLUMN c SET COMPRESSION lz4;\n";
        let (data, mut passed) = (format!("COPY t FROM stdin;\n{optional}"), Vec::new());
        pass_script(format!("BEGIN;\n{optional}{data}").as_bytes(), &mut passed).await.unwrap();
        let passed = String::from_utf8(passed).unwrap();
        assert!(passed.starts_with("BEGIN;\n") && passed.ends_with(&data), "{passed}");
        assert_eq!(passed.matches("DO $$ BEGIN ").count(), 2);
    }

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
