//! A subscription, as Server-Sent Events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use api::openapi::EVENT_STREAM;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use tokio::time::{Instant, timeout_at};

use crate::feed::{Frame, Subscription};

const COMMENT: Bytes = Bytes::from_static(b": alive\n\n");

/// The first comment goes out with the headers, which some proxies hold back until the body starts. Another
/// follows with each `heartbeat`, since proxies close a connection that stays silent for long.
pub fn response(subscription: Subscription, heartbeat: Duration) -> Response {
    let chunks = stream::unfold((subscription, None), move |(mut subscription, comment_at)| async move {
        let frames = match comment_at.filter(|at| *at > Instant::now()) {
            Some(at) => timeout_at(at, subscription.next()).await.ok(),
            None => None,
        };
        let (chunk, comment_at) = match frames {
            Some(frames) => (joined(&frames?), comment_at),
            None => (COMMENT, Some(Instant::now() + heartbeat)),
        };
        Some((Ok::<_, Infallible>(chunk), (subscription, comment_at)))
    });
    let headers =
        [("content-type", EVENT_STREAM), ("cache-control", "no-cache, no-transform"), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(chunks)).into_response()
}

fn joined(frames: &[Arc<Frame>]) -> Bytes {
    match frames {
        [frame] => frame.sse(),
        _ => frames.iter().map(|frame| frame.sse()).collect::<Vec<_>>().concat().into(),
    }
}
