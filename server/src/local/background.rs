//! The server that `run` starts: how it is launched, and how it lives on without a terminal.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use models::provider_variables;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};

use super::{POLL, is_ready};
use crate::config::{self, Config};
use crate::home::{Home, open_private, variable};
use crate::logfile::LogFile;
use crate::store::private;

const LOG_NAME: &str = "server.log";
const PATIENCE: Duration = Duration::from_secs(180);

const NO_PROVIDER: &str = "\
no model provider is set up. Choose one way, then run this again.

  With a key (OPENAI_API_KEY, OPENROUTER_API_KEY and GEMINI_API_KEY work too):
    export ANTHROPIC_API_KEY=...

  With Ollama, and a model that can call tools:
    ollama pull qwen3-coder
    export OLLAMA_HOST=127.0.0.1:11434 SUBAGENTD_DEFAULT_MODEL=ollama/qwen3-coder

  With neither, to see the machinery on a tiny model, in subagentd's repository:
    scripts/local-model";

/// Fails, with the ways to set one up, unless a server started from this environment would have a model provider.
pub fn check_provider(home: &Home, config: &Config) -> Result<()> {
    if !config.catalog(home)?.has_providers() && !config.runners.values().any(|runner| runner.own_sign_in) {
        bail!(NO_PROVIDER);
    }
    Ok(())
}

/// A digest of the version, the variables and the settings that a server started now would have.
pub(super) fn fingerprint(home: &Home, config: &Config) -> String {
    let matters = |name: &str| {
        provider_variables().any(|known| known == name)
            || config::is_setting(name)
            || name.starts_with("OTEL_")
            || config.providers.values().any(|provider| provider.api_key_env.as_deref() == Some(name))
    };
    let variables: BTreeMap<_, _> =
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(matters)).collect();
    let file = fs::read(home.path().join(config::FILE_NAME)).unwrap_or_default();
    let digest = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION")).chain_update(format!("{variables:?}"));
    base64::prelude::BASE64_STANDARD.encode(digest.chain_update(file).finalize())
}

/// The right to start or replace a home's server, which one command holds at a time.
pub struct Launcher<'a> {
    home: &'a Home,
    _turn: File,
}

impl<'a> Launcher<'a> {
    pub async fn take_turn(home: &'a Home) -> Result<Self> {
        home.create()?;
        let turn = open_private(&home.path().join("start.lock"))?;
        let turn = tokio::task::spawn_blocking(|| turn.lock().map(|()| turn)).await??;
        Ok(Self { home, _turn: turn })
    }

    /// Returns once the server is ready.
    pub async fn start(self, config: &Config) -> Result<()> {
        ensure!(config.listen.port() != 0, "a background server needs a fixed port in `listen`");
        if variable("DATABASE_URL").is_none() {
            // A download or a question belongs on this terminal, which the server will not have.
            private::install(self.home.path()).await?;
        }
        let log = log_file(self.home);
        log.rotate()?;
        let mut server = Command::new(std::env::current_exe()?)
            .args(["serve", "--background", "--home"])
            .arg(self.home.path())
            .stdin(Stdio::null())
            .stdout(log.append()?)
            .stderr(log.append()?)
            .spawn()
            .context("cannot start the server")?;
        let deadline = Instant::now() + PATIENCE;
        while !is_ready(config.listen).await {
            let path = log.path().display();
            ensure!(server.try_wait()?.is_none(), "the server did not start. From {path}:\n{}", log.tail());
            ensure!(Instant::now() < deadline, "the server is still not ready: see {path}");
            sleep(POLL).await;
        }
        Ok(())
    }
}

/// The empty folder that a background server works in, so that a spawn with no `cwd` reaches nobody's files.
pub struct Detached(PathBuf);

/// Cuts this process loose from the terminal and the folder that it was started in.
pub fn detach(home: &Home) -> Result<Detached> {
    rustix::process::setsid().context("cannot leave the terminal's session")?;
    let folder = tempfile::Builder::new().prefix("subagentd-").tempdir()?.keep();
    std::env::set_current_dir(&folder)?;
    tokio::spawn(log_file(home).keep_bounded());
    Ok(Detached(folder))
}

impl Drop for Detached {
    fn drop(&mut self) {
        // This fails if an agent has put files there, and then they stay.
        let _ = fs::remove_dir(&self.0);
    }
}

fn log_file(home: &Home) -> LogFile {
    LogFile::new(home.path().join(LOG_NAME))
}
