//! A subscription, as Server-Sent Events.

use std::convert::Infallible;
use std::time::Duration;

use api::openapi::EVENT_STREAM;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use tokio::time::{Instant, timeout_at};

use crate::feed::{Cursor, Subscription};

const COMMENT: Bytes = Bytes::from_static(b": alive\n\n");
/// A connection keeps 16 chunks for a client that does not read, so a large event is handed to it bit by bit.
const CHUNK_BYTES: usize = 8 << 10;

struct Chunks {
    subscription: Subscription,
    cut: Option<Cut>,
}

/// An event of which only the start has been sent.
#[derive(Clone, Copy)]
struct Cut {
    id: Cursor,
    length: usize,
    sent: usize,
}

/// The first comment goes out with the headers, which some proxies hold back until the body starts. Another
/// follows with each `heartbeat`, since proxies close a connection that stays silent for long.
pub fn response(subscription: Subscription, heartbeat: Duration) -> Response {
    let chunks =
        stream::unfold((Chunks { subscription, cut: None }, None), move |(mut chunks, comment_at)| async move {
            let chunk = match comment_at.filter(|at| *at > Instant::now()) {
                _ if chunks.cut.is_some() => Some(chunks.next().await),
                Some(at) => timeout_at(at, chunks.next()).await.ok(),
                None => None,
            };
            let (chunk, comment_at) = match chunk {
                Some(chunk) => (chunk?, comment_at),
                None => (COMMENT, Some(Instant::now() + heartbeat)),
            };
            Some((Ok::<_, Infallible>(chunk), (chunks, comment_at)))
        });
    let headers =
        [("content-type", EVENT_STREAM), ("cache-control", "no-cache, no-transform"), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(chunks)).into_response()
}

impl Chunks {
    /// `None` at the stream's end, and when the event that was cut has been purged since.
    async fn next(&mut self) -> Option<Bytes> {
        let mut frame = self.subscription.peek().await?;
        let mut sent = match self.cut.take() {
            Some(Cut { id, length, sent }) => (frame.id == Some(id) && frame.sse().len() == length).then_some(sent)?,
            None => 0,
        };
        let mut chunk = Vec::new();
        loop {
            let rest = &frame.sse()[sent..];
            if let Some(id) = frame.id.filter(|_| rest.len() > CHUNK_BYTES) {
                let part = &rest[..CHUNK_BYTES - chunk.len()];
                chunk.extend_from_slice(part);
                self.cut = Some(Cut { id, length: frame.sse().len(), sent: sent + part.len() });
                return Some(chunk.into());
            }
            chunk.extend_from_slice(rest);
            match self.subscription.pass(&frame).filter(|_| chunk.len() < CHUNK_BYTES) {
                Some(next) => (frame, sent) = (next, 0),
                None => return Some(chunk.into()),
            }
        }
    }
}
