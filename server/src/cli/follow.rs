//! Follows a stream of events, across lost connections and restarts of the server.

use std::time::Duration;

use anyhow::{Result, bail};
use api::operations::{Operation, SpawnRun, Verb};
use api::{Event, EventBody, RunId, RunRef, Spawn, Subscribe};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use reqwest::header::ACCEPT;
use sse_stream::{Sse, SseByteStream};
use tokio::time::{Instant, sleep, timeout};

use super::client::{Client, Failure, PAUSE, is_passing};
use super::input::fresh_key;

/// Three missed heartbeats.
const SILENCE: Duration = Duration::from_secs(45);
const PATIENCE: Duration = Duration::from_secs(120);

pub enum Update {
    Event(Box<Event>),
    /// The connection was lost, and is being made again.
    Interrupted,
}

enum Source {
    /// Sent again until an event names the run. Its idempotency key makes that safe.
    Spawn(Box<Spawn>),
    Run(RunId),
    Scope(Subscribe),
}

pub struct Follower<'a> {
    client: &'a Client,
    source: Source,
    /// The one whose end is waited for.
    invocation: u32,
    last_id: Option<String>,
    frames: Option<BoxStream<'static, Sse>>,
    has_tried: bool,
}

impl<'a> Follower<'a> {
    /// Spawns a foreground run.
    pub async fn spawn(client: &'a Client, spawn: Spawn) -> Result<Self> {
        Self::new(client, Source::Spawn(Spawn { idempotency_key: fresh_key(), ..spawn }.into())).connected().await
    }

    /// From the run's first event, unless `after` names another.
    pub fn run(client: &'a Client, id: RunId, invocation: u32, after: Option<String>) -> Self {
        Self { invocation, last_id: after, ..Self::new(client, Source::Run(id)) }
    }

    pub fn scope(client: &'a Client, subscribe: Subscribe) -> Self {
        Self::new(client, Source::Scope(subscribe))
    }

    /// Connects when it is first asked for an event.
    fn new(client: &'a Client, source: Source) -> Self {
        Self { client, source, invocation: 1, last_id: None, frames: None, has_tried: false }
    }

    /// Connects now, and fails at once if it cannot.
    pub async fn connected(self) -> Result<Self> {
        Ok(Self { frames: Some(self.open().await?), has_tried: true, ..self })
    }

    /// A run's stream also holds the ends of its earlier invocations.
    pub fn is_last(&self, event: &Event) -> bool {
        matches!(&event.body, EventBody::Finished { run } if run.run.status.invocation >= self.invocation)
    }

    pub async fn next(&mut self) -> Result<Update> {
        loop {
            let frames = match self.frames.take() {
                Some(frames) => frames,
                None => self.reopen().await?,
            };
            let Some(frame) = self.frames.insert(frames).next().await else {
                self.frames = None;
                return Ok(Update::Interrupted);
            };
            self.last_id = frame.id.or(self.last_id.take());
            match serde_json::from_str::<Event>(&frame.data.unwrap_or_default()) {
                Ok(event) => {
                    if let (Source::Spawn(_), Some(id)) = (&self.source, event.run_id) {
                        self.source = Source::Run(id);
                    }
                    return Ok(Update::Event(event.into()));
                }
                Err(error) if frame.event.as_deref() == Some("run.finished") => {
                    bail!("cannot understand how the run ended; is the server another version? ({error})")
                }
                // A newer server has more types of event.
                Err(_) => {}
            }
        }
    }

    async fn reopen(&mut self) -> Result<BoxStream<'static, Sse>> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if std::mem::replace(&mut self.has_tried, true) {
                sleep(PAUSE).await;
            }
            match (self.open().await, &self.source) {
                (Err(error), _) if is_passing(&error) && Instant::now() < deadline => {}
                (Err(error), Source::Run(id)) if is_passing(&error) => {
                    return Err(error.context(format!("lost sight of run {id}, which goes on when the server does")));
                }
                (opened, _) => return opened,
            }
        }
    }

    async fn open(&self) -> Result<BoxStream<'static, Sse>> {
        let mut request = match &self.source {
            Source::Run(id) => self.client.request(Verb::Get, "/runs/{run}/events", &RunRef { run: id.to_string() })?,
            Source::Spawn(spawn) => self.client.request(SpawnRun::SPEC.verb, SpawnRun::SPEC.path, spawn)?,
            Source::Scope(subscribe) => self.client.request(Verb::Get, "/events", subscribe)?,
        };
        if let Some(id) = &self.last_id {
            request = request.header("Last-Event-ID", id);
        }
        let silent = |_| Failure::Away(format!("{} does not answer", self.client.origin()));
        let sent = self.client.send(request.header(ACCEPT, "text/event-stream"));
        let response = timeout(SILENCE, sent).await.map_err(silent)??;
        // However the body ends, by error or by silence, the way on is a new connection.
        let chunks = futures_util::stream::unfold(response, async |mut response| {
            let chunk = timeout(SILENCE, response.chunk()).await.ok()?.transpose()?;
            Some((chunk, response))
        });
        Ok(SseByteStream::new(chunks).scan((), |(), frame| std::future::ready(frame.ok())).boxed())
    }
}
