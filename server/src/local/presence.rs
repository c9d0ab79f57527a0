//! The file by which a home's server is found. The server holds a lock on it, so a dead one is never taken for alive.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::background::fingerprint;
use super::{POLL, is_ready};
use crate::config::Config;
use crate::home::{Home, open_private};

const FILE_NAME: &str = "server.json";
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Presence {
    pid: u32,
    /// Where `pid` has its meaning. Containers and machines may share a home.
    pid_space: String,
    pub listen: SocketAddr,
    /// Of what it was started with, if `run` started it.
    fingerprint: Option<String>,
}

/// Makes this process the home's server until it exits. Where nodes share a home, each waits for its turn.
pub fn announce(home: &Home, config: &Config, is_background: bool) -> Result<()> {
    let fingerprint = is_background.then(|| fingerprint(home, config));
    let presence = Presence { pid: std::process::id(), pid_space: pid_space(), listen: config.listen, fingerprint };
    let record = serde_json::to_vec(&presence)?;
    let file = match open_private(&home.path().join(FILE_NAME)) {
        Ok(file) => file,
        // A node with an outside database needs no writable home.
        Err(error) if matches!(error.kind(), ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied) => {
            return Ok(());
        }
        Err(error) => return Err(error).with_context(|| format!("cannot write in {}", home.path().display())),
    };
    let is_first = file.try_lock().is_ok();
    let hold = move || {
        file.lock()?;
        file.set_len(0)?;
        file.write_all_at(&record, 0)?;
        std::mem::forget(file);
        anyhow::Ok(())
    };
    if is_first {
        return hold();
    }
    std::thread::spawn(hold);
    Ok(())
}

fn pid_space() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{} {}", boot.trim(), std::fs::read_link("/proc/self/ns/pid").unwrap_or_default().display())
}

impl Presence {
    /// The home's server, if it is alive.
    pub fn find(home: &Home) -> Result<Option<Self>> {
        let path = home.path().join(FILE_NAME);
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.with_context(|| format!("cannot read {}", path.display()))?,
        };
        Ok(match file.try_lock_shared() {
            Err(TryLockError::WouldBlock) => serde_json::from_reader(std::io::BufReader::new(file)).ok(),
            _ => None,
        })
    }

    /// Whether `run` started it, and would start it differently now.
    pub fn is_outdated(&self, home: &Home, config: &Config) -> bool {
        self.fingerprint.as_ref().is_some_and(|then| *then != fingerprint(home, config))
    }

    /// Says whether it became ready, as against exiting.
    pub async fn wait_until_ready(&self, home: &Home) -> Result<bool> {
        let deadline = Instant::now() + PATIENCE / 4;
        while self.is_alive(home)? {
            if is_ready(self.listen).await {
                return Ok(true);
            }
            let Self { listen, pid, .. } = self;
            ensure!(
                Instant::now() < deadline,
                "the server at {listen} (process {pid}) is not ready: see its log, or `subagentd shutdown` and try again"
            );
            sleep(4 * POLL).await;
        }
        Ok(false)
    }

    fn is_alive(&self, home: &Home) -> Result<bool> {
        Ok(Self::find(home)?.as_ref() == Some(self))
    }
}

/// The result of `subagentd shutdown`.
#[derive(Serialize)]
pub struct Shutdown {
    /// The process that was stopped, if one was running.
    stopped: Option<u32>,
}

impl std::fmt::Display for Shutdown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if self.stopped.is_some() { "The server has stopped" } else { "No server is running in this home" })
    }
}

/// Asks the home's server to drain, and waits until it has exited.
pub async fn shutdown(home: &Home) -> Result<Shutdown> {
    let Some(server) = Presence::find(home)? else { return Ok(Shutdown { stopped: None }) };
    ensure!(server.pid_space == pid_space(), "this home's server is in another container or machine: stop it there");
    let pid = server.pid;
    let process = pid.try_into().ok().and_then(Pid::from_raw).context("the server's process id is not valid")?;
    kill_process(process, Signal::TERM).with_context(|| format!("cannot signal the server (process {pid})"))?;
    let deadline = Instant::now() + PATIENCE;
    while server.is_alive(home)? {
        ensure!(Instant::now() < deadline, "the server is still draining; `kill -9 {pid}` ends it, and loses no run");
        sleep(POLL).await;
    }
    Ok(Shutdown { stopped: Some(pid) })
}
