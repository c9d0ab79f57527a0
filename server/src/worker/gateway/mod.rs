//! What a runner's program calls: its model, with the key that only the server has, and the server's tools.
//!
//! Each start of a program gets a port on loopback and a token of its own, which are good for nothing else.

mod model;
mod tools;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use journal::{Digest, Setup};
use models::Model;
use runner::{Events, Gateway, ServedModel};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

/// More wait. It bounds the memory of their requests, and how far they can overshoot a budget.
const MAX_MODEL_CALLS: usize = 8;
const MAX_TOOL_CALLS: usize = 64;

struct Served {
    /// Of the token, so that the time of a comparison says nothing about it.
    digest: Digest,
    model: Option<Model>,
    idle: Duration,
    setup: Arc<Setup>,
    events: Events,
    model_calls: Arc<Semaphore>,
    tool_calls: Semaphore,
    closed: CancellationToken,
}

pub(super) async fn open(
    model: Option<Model>,
    idle: Duration,
    setup: Arc<Setup>,
    events: Events,
) -> io::Result<Gateway> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let (port, token) = (listener.local_addr()?.port(), format!("run-{:032x}", rand::random::<u128>()));
    let closed = CancellationToken::new();
    let named = model.as_ref().map(|it| ServedModel { name: it.name().into(), protocol: it.protocol().as_str() });
    let served = Arc::new(Served {
        digest: Digest::of(token.as_bytes()),
        model,
        idle,
        setup,
        events,
        model_calls: Arc::new(Semaphore::new(MAX_MODEL_CALLS)),
        tool_calls: Semaphore::new(MAX_TOOL_CALLS),
        closed: closed.clone(),
    });
    let router = Router::new()
        .route("/mcp", any(tools::over_http))
        .route("/mcp/stdio", get(tools::over_stream))
        .fallback(model::call)
        .layer(middleware::from_fn_with_state(served.clone(), authenticate))
        .with_state(served);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, router).with_graceful_shutdown(closed.clone().cancelled_owned()).into_future());
    Ok(Gateway { port, token, model: named, guard: closed.drop_guard() })
}

async fn authenticate(State(served): State<Arc<Served>>, request: Request, next: Next) -> Response {
    if !has_token(request.headers(), served.digest) {
        return refusal(StatusCode::UNAUTHORIZED, "this gateway takes only the token of its own run");
    }
    served.closed.run_until_cancelled(next.run(request)).await.unwrap_or_else(ended)
}

fn has_token(headers: &HeaderMap, digest: Digest) -> bool {
    let values = ["authorization", "x-api-key"].into_iter().filter_map(|name| headers.get(name)?.to_str().ok());
    values.filter_map(|value| value.split_whitespace().last()).any(|token| Digest::of(token.as_bytes()) == digest)
}

/// In a shape that the clients of all three protocols read.
fn refusal(status: StatusCode, message: &str) -> Response {
    let kind = if status.is_server_error() { "api_error" } else { "invalid_request_error" };
    (status, Json(json!({ "type": "error", "error": { "type": kind, "message": message } }))).into_response()
}

fn ended() -> Response {
    refusal(StatusCode::FORBIDDEN, "the run takes no more calls")
}
