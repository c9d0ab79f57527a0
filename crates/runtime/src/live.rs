//! Output on its way to subscribers, merged into at most twenty deltas a second.

use std::convert::Infallible;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use api::DeltaKind;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::host::{Delta, Host};

const INTERVAL: Duration = Duration::from_millis(50);
/// A command can print faster than anyone can read. Only this much of each interval's output is shown.
const MAX_TOOL_OUTPUT_BYTES: usize = 8192;

/// The output of one model call, or of one turn's tools.
pub struct LiveOutput {
    buffer: Mutex<Buffer>,
    filled: Notify,
}

struct Buffer {
    turn: u32,
    /// At most one delta of each kind.
    waiting: Vec<Delta>,
    /// The characters so far, by kind.
    lengths: [u64; DeltaKind::ALL.len()],
    latest_output: Instant,
}

impl LiveOutput {
    pub fn new(turn: u32) -> Self {
        let buffer = Buffer { turn, waiting: Vec::new(), lengths: Default::default(), latest_output: Instant::now() };
        Self { buffer: Mutex::new(buffer), filled: Notify::new() }
    }

    pub fn turn(&self) -> u32 {
        self.lock().turn
    }

    pub fn push(&self, kind: DeltaKind, text: &str) {
        let mut buffer = self.lock();
        if buffer.waiting.is_empty() {
            self.filled.notify_one();
        }
        buffer.push(kind, text);
    }

    /// Counts something other than a delta, such as the start of a tool, as a sign of life.
    pub fn touch(&self) {
        self.lock().latest_output = Instant::now();
    }

    pub fn latest_output(&self) -> Instant {
        self.lock().latest_output
    }

    /// Shows output as it comes, for as long as this is polled.
    pub async fn pump(&self, host: &impl Host) -> Infallible {
        self.filled.notified().await;
        // An attempt that fails at once shows nothing.
        sleep(INTERVAL).await;
        loop {
            self.flush(host);
            self.filled.notified().await;
            sleep_until(next_beat()).await;
        }
    }

    /// Drops what has not been shown yet.
    pub fn discard(&self) {
        self.lock().waiting.clear();
    }

    /// Has the next output of `kind` take the place of all so far.
    pub fn restart(&self, kind: DeltaKind) {
        let mut buffer = self.lock();
        buffer.waiting.retain(|delta| delta.kind != kind);
        buffer.lengths[kind as usize] = 0;
    }

    pub fn flush(&self, host: &impl Host) {
        let waiting = std::mem::take(&mut self.lock().waiting);
        if !waiting.is_empty() {
            self.touch();
        }
        waiting.into_iter().for_each(|delta| host.show(delta));
    }

    fn lock(&self) -> MutexGuard<'_, Buffer> {
        self.buffer.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// All runs show their output on one beat, so that the server wakes once for all of them.
fn next_beat() -> Instant {
    static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
    *FIRST + INTERVAL.mul_f64(FIRST.elapsed().div_duration_f64(INTERVAL).floor() + 1.0)
}

impl Buffer {
    fn push(&mut self, kind: DeltaKind, text: &str) {
        if text.is_empty() {
            return;
        }
        let length = &mut self.lengths[kind as usize];
        let at = self.waiting.iter().position(|delta| delta.kind == kind).unwrap_or_else(|| {
            self.waiting.push(Delta { kind, text: String::new(), turn: self.turn, offset: *length });
            self.waiting.len() - 1
        });
        *length += text.chars().count() as u64;
        let delta = &mut self.waiting[at];
        delta.text.push_str(text);
        if kind == DeltaKind::ToolOutput && delta.text.len() > MAX_TOOL_OUTPUT_BYTES {
            delta.text = api::text::tail(&delta.text, MAX_TOOL_OUTPUT_BYTES / 2).to_owned();
            delta.offset = *length - delta.text.chars().count() as u64;
        }
    }
}
