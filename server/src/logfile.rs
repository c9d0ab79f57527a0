//! A log that other processes append to, kept to a bounded size.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const MAX_BYTES: u64 = 4 << 20;
const TAIL_LINES: usize = 12;

#[derive(Clone)]
pub struct LogFile(PathBuf);

impl LogFile {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn append(&self) -> io::Result<File> {
        File::options().create(true).append(true).mode(0o600).open(&self.0)
    }

    /// Moves what is there to `NAME.1`. The file itself stays, because its writers hold it open.
    pub fn rotate(&self) -> io::Result<()> {
        let file = self.append()?;
        if file.metadata()?.len() > 0 {
            fs::copy(&self.0, self.0.with_added_extension("1"))?;
        }
        file.set_len(0)
    }

    /// Rotates it whenever it has grown large. Never returns.
    pub async fn keep_bounded(self) {
        loop {
            tokio::time::sleep(Duration::from_secs(30)).await;
            if self.0.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
                let log = self.clone();
                if let Ok(Err(error)) = tokio::task::spawn_blocking(move || log.rotate()).await {
                    tracing::warn!(%error, path = %self.0.display(), "cannot rotate a log");
                }
            }
        }
    }

    /// The last lines, for an error message.
    pub fn tail(&self) -> String {
        let bytes = fs::read(&self.0).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].join("\n")
    }
}
