//! JSON-RPC 2.0 at `/rpc`, over HTTP POST and WebSocket.

mod backlog;
mod dispatch;
mod errors;
mod message;
mod methods;
mod peer;
mod places;
mod socket;

use std::sync::Arc;

use api::{Code, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tracing::Span;

use self::dispatch::Connection;
use self::message::Message;
use self::methods::Methods;
use self::peer::Peer;
use super::endpoint::Endpoint;
use super::params::REACH;
use super::problem::Problem;
use super::request::{self, IDEMPOTENCY_KEY};
use crate::service::{App, Caller};

pub fn routes(app: &App, endpoints: &[Arc<Endpoint>]) -> Router<App> {
    let methods = Arc::new(methods::all(app, endpoints));
    let handler = move |State(app): State<App>, request: Request| async move {
        let (head, body) = request.into_parts();
        let caller = request::authenticate(&app, &head.headers).await?;
        refuse_reach(head.uri.query().unwrap_or_default())?;
        let request = Request::from_parts(head, body);
        let response = if request.method() == Method::POST {
            post(methods, caller, request).await
        } else {
            let peer = Peer { caller, is_socket: true, idempotency_key: None, span: Span::current() };
            socket::open(Connection::new(methods, peer), request, app.config.intervals.heartbeat_s.0)
        };
        response.map_err(Problem::from)
    };
    Router::new().route("/rpc", get(handler.clone()).post(handler))
}

/// `/mcp` takes its scope from the URL. Passed over here, it would send the calls to the wrong one.
fn refuse_reach(query: &str) -> Result<()> {
    match query.split('&').filter_map(|pair| pair.split('=').next()).find(|name| REACH.contains(name)) {
        Some(name) => {
            Err(Code::InvalidRequest.because(format!("give `{name}` in each call's `params`, not in the URL")))
        }
        None => Ok(()),
    }
}

async fn post(methods: Arc<Methods>, caller: Caller, request: Request) -> Result<Response> {
    let (head, body) = request.into_parts();
    let idempotency_key = request::header(&head.headers, &IDEMPOTENCY_KEY)?.map(str::to_owned);
    let peer = Peer { caller, is_socket: false, idempotency_key, span: Span::current() };
    let message = match request::text(&head.headers, body).await {
        Err(error) if error.code == Code::InvalidRequest => Message::refused(errors::unreadable(&error)),
        text => Message::read(&text?),
    };
    // The headers would keep the read buffer alive through a long wait.
    drop(head);
    Ok(match Connection::new(methods, peer).answer(message).await.response {
        Some(response) => ([(CONTENT_TYPE, "application/json")], response.as_ref().to_owned()).into_response(),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}
