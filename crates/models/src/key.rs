//! A provider's key: the header that carries it, and the file or the command that it is got from anew.

use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use api::text::{one_line, tail};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::time::{Instant, timeout};

use super::config::{Protocol, ProviderConfig};
use super::failure::Failure;

/// Azure's tokens are the longest, at a few thousand bytes.
const MAX_KEY_BYTES: u64 = 16 << 10;
const MAX_COMPLAINT_BYTES: usize = 300;
const TIMEOUT: Duration = Duration::from_secs(30);
/// How long the rest of a command's output is waited for. An agent that it has started may hold its pipes for good.
const LAST_OUTPUT_WAIT: Duration = Duration::from_millis(200);
const DEFAULT_LIFE: Duration = Duration::from_secs(300);

/// Only one header ever carries the key, since some gateways refuse two.
#[derive(Clone)]
pub(super) struct KeyHeader(HeaderName);

impl KeyHeader {
    pub fn of(config: &ProviderConfig) -> Result<Self, String> {
        let usual = if config.api == Protocol::Messages { "x-api-key" } else { "authorization" };
        let name = HeaderName::try_from(config.api_key_header.as_deref().unwrap_or(usual));
        name.map(Self).map_err(|_| "its api_key_header must be the name of a header, such as api-key".into())
    }

    pub fn carrying(&self, key: &str) -> Result<HeaderMap, String> {
        let value = if self.0 == AUTHORIZATION { sensitive(&format!("Bearer {key}")) } else { sensitive(key) };
        let value = value.ok_or("its key holds a line break or another control character")?;
        Ok(HeaderMap::from_iter([(self.0.clone(), value)]))
    }
}

/// A key that expires or is rotated.
pub(super) struct ChangingKey {
    source: Source,
    pub header: KeyHeader,
    known: Mutex<Known>,
    /// Calls that need a new key at once share one run of the command.
    fetching: tokio::sync::Mutex<()>,
}

enum Source {
    File(PathBuf),
    Command { line: String, life: Duration },
}

#[derive(Default)]
struct Known {
    latest: Option<(String, Instant)>,
    /// A call in flight may still have it quoted back.
    earlier: Option<String>,
}

impl ChangingKey {
    pub fn of(config: &ProviderConfig, header: KeyHeader) -> Result<Option<Self>, String> {
        let source = match (&config.api_key_env, &config.api_key_file, &config.api_key_command, config.api_key_ttl_s) {
            (.., None, Some(_)) => return Err("its api_key_ttl_s goes only with api_key_command".into()),
            (_, None, None, _) => return Ok(None),
            (None, Some(path), None, _) if path.is_absolute() => Source::File(path.clone()),
            (None, Some(_), None, _) => return Err("its api_key_file must be an absolute path".into()),
            (None, None, Some(line), life) => {
                Source::Command { line: line.clone(), life: life.map_or(DEFAULT_LIFE, |life| life.0) }
            }
            _ => return Err("set only one of api_key_env, api_key_file and api_key_command".into()),
        };
        Ok(Some(Self { source, header, known: Mutex::default(), fetching: tokio::sync::Mutex::default() }))
    }

    /// The setting that it comes from.
    pub fn origin(&self) -> &'static str {
        match self.source {
            Source::File(_) => "api_key_file",
            Source::Command { .. } => "api_key_command",
        }
    }

    /// The key to send now. `refused` is one that the provider has just turned down.
    pub async fn get(&self, refused: Option<&str>) -> Result<String, Failure> {
        let _fetching = self.fetching.lock().await;
        if let (Source::Command { life, .. }, Some((key, since))) = (&self.source, &self.known().latest)
            && since.elapsed() < *life
            && refused != Some(key)
        {
            return Ok(key.clone());
        }
        let key = self.fetch().await.map_err(|fault| Failure::transient(format!("its {} {fault}", self.origin())))?;
        let mut known = self.known();
        if let Some((earlier, _)) = known.latest.replace((key.clone(), Instant::now())).filter(|(it, _)| *it != key) {
            known.earlier = Some(earlier);
        }
        Ok(key)
    }

    /// What no message may show.
    pub fn secrets(&self) -> Vec<String> {
        let Known { latest, earlier } = &*self.known();
        latest.iter().map(|(key, _)| key).chain(earlier).cloned().collect()
    }

    /// The error completes a sentence about the setting.
    async fn fetch(&self) -> Result<String, String> {
        let fetching = async {
            match &self.source {
                Source::File(path) => {
                    let mut key = Vec::new();
                    let read = async { read_bounded(tokio::fs::File::open(path).await?, &mut key).await };
                    read.await.map_err(|error| format!("cannot be read: {error}"))?;
                    Ok(String::from_utf8_lossy(&key).into_owned())
                }
                Source::Command { line, .. } => run(line).await.map_err(|error| format!("failed: {error}")),
            }
        };
        let text = timeout(TIMEOUT, fetching).await.map_err(|_| format!("took over {} s", TIMEOUT.as_secs()))??;
        match text.trim_start_matches('\u{FEFF}').trim() {
            "" => Err("gave no key".into()),
            key if key.contains(char::is_control) => Err("gave several lines, where only the key is wanted".into()),
            key => Ok(key.to_owned()),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The processes of a command that has not ended yet. Dropping it kills them.
struct Unfinished(Option<Pid>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}

async fn run(line: &str) -> io::Result<String> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", line]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let mut child = shell.spawn()?;
    let mut unfinished = Unfinished(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
    let (output, errors) = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
    let (mut key, mut complaint) = (Vec::new(), Vec::new());
    let status = {
        let mut reading =
            pin!(async { tokio::try_join!(read_bounded(output, &mut key), read_bounded(errors, &mut complaint)) });
        tokio::select! {
            read = &mut reading => {
                read?;
                child.wait().await?
            }
            status = child.wait() => {
                timeout(LAST_OUTPUT_WAIT, reading).await.ok().transpose()?;
                status?
            }
        }
    };
    unfinished.0 = None;
    let key = String::from_utf8_lossy(&key).into_owned();
    if status.success() {
        return Ok(key);
    }
    // It may hold a secret that is not known here, so it is not for those who can read a run.
    let complaint = String::from_utf8_lossy(&complaint).into_owned();
    let complaint = key.split_whitespace().fold(complaint, |text, word| text.replace(word, "[redacted]"));
    let stderr = one_line(tail(&complaint, MAX_COMPLAINT_BYTES), MAX_COMPLAINT_BYTES);
    tracing::warn!(%status, stderr, "an api_key_command failed");
    Err(io::Error::other(format!("{status}. The server logs its standard error")))
}

async fn read_bounded(source: impl AsyncRead + Unpin, bytes: &mut Vec<u8>) -> io::Result<()> {
    match source.take(MAX_KEY_BYTES + 1).read_to_end(bytes).await? as u64 {
        ..=MAX_KEY_BYTES => Ok(()),
        _ => Err(io::Error::other(format!("it gave over {} KiB", MAX_KEY_BYTES >> 10))),
    }
}

pub(super) fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

#[cfg(test)]
mod tests {
    use tokio::net::unix::pipe::OpenOptions;

    use super::*;

    #[tokio::test]
    async fn a_key_is_taken_while_a_process_of_its_command_holds_the_pipes() {
        // The loop ends once nobody reads it.
        assert_eq!(run("while echo >&2; do sleep 0.1; done & echo key").await.unwrap(), "key\n");
    }

    #[tokio::test]
    async fn a_command_that_is_given_up_on_leaves_no_process() {
        let path = std::env::temp_dir().join(format!("subagentd-key-{:x}", rand::random::<u64>()));
        assert!(Command::new("mkfifo").arg(&path).status().await.unwrap().success());
        let mut pipe = OpenOptions::new().open_receiver(&path).unwrap();
        let line = format!("(echo; exec sleep 600) > '{}'; true", path.display());
        tokio::select! {
            ended = run(&line) => panic!("{ended:?}"),
            started = pipe.read_u8() => assert_eq!(started.unwrap(), b'\n'),
        }
        std::fs::remove_file(path).unwrap();
        assert_eq!(timeout(TIMEOUT, pipe.read(&mut [0])).await.unwrap().unwrap(), 0);
    }
}
