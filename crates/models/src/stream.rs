//! Reads an answer to its end, within bounds on its size and its silences.

use std::pin::Pin;
use std::time::Duration;

use journal::message::Reply;
use reqwest::Response;
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use super::draft::{Decoder, Draft};
use super::failure::{Failure, FailureKind, causes};
use super::sse::{Event, Splitter};

/// Each token comes in a few hundred bytes of wrapping.
const MAX_STREAM_BYTES: usize = 128 << 20;
/// Many times what any model may write at once. A reply is stored in one write, which all others wait for.
pub(super) const MAX_REPLY_BYTES: usize = 16 << 20;
pub(super) const MAX_ERROR_BYTES: usize = 64 << 10;
/// How long to wait for usage after the stop reason, and for the body of an error.
const EPILOGUE: Duration = Duration::from_secs(5);
/// How long the end of the body is worth waiting for, to keep the connection.
const DRAIN: Duration = Duration::from_millis(100);
/// Keeps a deadline within what an `Instant` can hold.
const MAX_IDLE: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Turns the bytes of a stream into a reply. It does no I/O.
pub(super) struct Reader<'a> {
    splitter: Splitter,
    decoder: Box<dyn Decoder>,
    draft: Draft<'a>,
    received: usize,
}

impl<'a> Reader<'a> {
    pub fn new(decoder: Box<dyn Decoder>, draft: Draft<'a>) -> Self {
        Self { splitter: Splitter::default(), decoder, draft, received: 0 }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.received += bytes.len();
        if self.received > MAX_STREAM_BYTES {
            let limit = MAX_STREAM_BYTES >> 20;
            return Err(Failure::new(FailureKind::Permanent, format!("the stream is over {limit} MiB")));
        }
        self.splitter.feed(bytes, &mut |event| decode(event, &mut *self.decoder, &mut self.draft))?;
        if self.draft.meter.output_bytes > MAX_REPLY_BYTES {
            let limit = MAX_REPLY_BYTES >> 20;
            return Err(Failure::new(FailureKind::Permanent, format!("the reply is over {limit} MiB")));
        }
        Ok(())
    }

    /// `broken` is why the stream stopped early. It does not matter once the stop reason has come.
    pub fn finish(mut self, broken: Option<Failure>) -> Result<Reply, Failure> {
        self.splitter.finish(&mut |event| decode(event, &mut *self.decoder, &mut self.draft))?;
        if self.draft.outcome.is_none() {
            self.draft.outcome = broken.or_else(|| self.splitter.stray().map(|text| not_a_stream(&text))).map(Err);
        }
        self.draft.into_reply(self.decoder)
    }

    pub async fn read(mut self, response: &mut Response, watchdog: &mut Watchdog) -> Result<Reply, Failure> {
        let broken = loop {
            match watchdog.guard(response.chunk()).await {
                Ok(Ok(Some(bytes))) => self.feed(&bytes)?,
                Ok(Ok(None)) => break None,
                Ok(Err(error)) => break Some(Failure::transient(format!("the stream broke: {}", causes(error)))),
                Err(stall) => break Some(stall),
            }
            if self.draft.is_over {
                let _ = timeout(DRAIN, async { while let Ok(Some(_)) = response.chunk().await {} }).await;
                break None;
            }
            self.reassure(watchdog);
        };
        self.finish(broken)
    }

    /// Whether the last event has come.
    pub fn is_over(&self) -> bool {
        self.draft.is_over
    }

    /// Tells `watchdog` of what has been fed since the last call.
    pub fn reassure(&mut self, watchdog: &mut Watchdog) {
        if std::mem::take(&mut self.draft.has_advanced) {
            watchdog.note_progress();
        }
        if self.draft.outcome.is_some() {
            watchdog.shorten(EPILOGUE);
        }
    }
}

fn decode(event: Event, decoder: &mut dyn Decoder, draft: &mut Draft) -> Result<(), Failure> {
    match event.data {
        _ if draft.is_over => {}
        data if api::check_json_size(data).is_err() => {
            let message = format!("an event of the stream has over {} values", api::MAX_JSON_VALUES);
            return Err(Failure::new(FailureKind::Permanent, message));
        }
        data if event.is_error => return Err(Failure::in_stream(data)),
        data if data.starts_with('{') => decoder.event(data, draft)?,
        "[DONE]" => draft.is_over = true,
        _ => {}
    }
    Ok(())
}

fn not_a_stream(text: &str) -> Failure {
    let failure = Failure::in_stream(text);
    Failure { message: format!("the answer is not an event stream: {}", failure.message), ..failure }
}

/// The failure that an answer with a bad status stands for.
pub(super) async fn read_error(response: &mut Response) -> Failure {
    let body = read_body(response, MAX_ERROR_BYTES).await;
    Failure::of_response(response.status(), response.headers(), &String::from_utf8_lossy(&body))
}

/// As much of a body as comes soon, and not much over `max_bytes`.
pub(super) async fn read_body(response: &mut Response, max_bytes: usize) -> Vec<u8> {
    let mut body = Vec::new();
    let read = async {
        while body.len() < max_bytes
            && let Ok(Some(bytes)) = response.chunk().await
        {
            body.extend_from_slice(&bytes);
        }
    };
    let _ = timeout(EPILOGUE, read).await;
    body
}

/// Ends an attempt that makes no progress. Progress only notes the time: the timer is moved when it fires.
pub(super) struct Watchdog {
    patience: Duration,
    due: Instant,
    timer: Pin<Box<Sleep>>,
}

impl Watchdog {
    pub fn new(idle: Duration) -> Self {
        let patience = idle.min(MAX_IDLE);
        let due = Instant::now() + patience;
        Self { patience, due, timer: Box::pin(sleep_until(due)) }
    }

    pub async fn guard<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Failure> {
        tokio::pin!(work);
        // The clock is read here too, because a flood of comments would always win against the timer.
        while Instant::now() < self.due {
            tokio::select! {
                biased;
                done = &mut work => return Ok(done),
                () = &mut self.timer => self.timer.as_mut().reset(self.due),
            }
        }
        let seconds = self.patience.as_secs_f64();
        Err(Failure::transient(format!("the model was idle for {seconds} s (limits.model_idle_s)")))
    }

    fn note_progress(&mut self) {
        self.due = Instant::now() + self.patience;
    }

    fn shorten(&mut self, patience: Duration) {
        if patience < self.patience {
            self.patience = patience;
            self.note_progress();
            self.timer.as_mut().reset(self.due);
        }
    }
}
