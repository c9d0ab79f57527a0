//! The routes under `/v1`.

use std::sync::Arc;

use api::openapi::{EVENT_STREAM, PREFIX};
use api::operations::{Operation, SpawnRun};
use api::{Result, Subscribe};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::on;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::endpoint::{Answer, Endpoint, decode};
use super::params::Params;
use super::problem::{self, Problem};
use super::request::{self, IDEMPOTENCY_KEY, LAST_EVENT_ID};
use super::sse;
use crate::service::App;

pub fn routes(endpoints: &[Arc<Endpoint>]) -> Router<App> {
    endpoints.iter().cloned().fold(Router::new(), |router, endpoint| {
        let verb = endpoint.spec.verb.as_str().parse::<Method>().ok().and_then(|method| method.try_into().ok());
        let path = format!("{PREFIX}{}", endpoint.spec.path);
        let handler = move |State(app): State<App>, request: Request| async move {
            // Reading the request has its own future, whose memory is free again while the answer is waited for.
            let answer = Box::pin(begin(&app, &endpoint, request)).await?;
            Ok::<_, Problem>(answer.await?)
        };
        router.route(&path, on(verb.expect("every verb is an HTTP method"), handler))
    })
}

/// Reads the request, and gives the work that answers it.
async fn begin<'a>(app: &'a App, endpoint: &Endpoint, request: Request) -> Result<BoxFuture<'a, Result<Response>>> {
    let (head, body) = request.into_parts();
    let caller = request::authenticate(app, &head.headers).await?;

    let mut params = Params::from_json(&request::text(&head.headers, body).await?)?;
    if endpoint.spec.path.contains('{') {
        params.add_path(endpoint.spec.path, head.uri.path(), &endpoint.signature)?;
    }
    if let Some(query) = head.uri.query() {
        params.add_query(query, &endpoint.signature)?;
    }
    if let Some(key) = request::header(&head.headers, &IDEMPOTENCY_KEY)? {
        params.add_idempotency_key(key, &endpoint.signature)?;
    }

    let heartbeat = app.config.intervals.heartbeat_s.0;
    let as_events = move |subscription| sse::response(subscription, heartbeat);
    Ok(match endpoint.answer {
        Answer::Events => {
            let (caller, mut subscribe) = decode::<Subscribe>(&caller, params)?;
            subscribe.after = request::header(&head.headers, &LAST_EVENT_ID)?.map(str::to_owned).or(subscribe.after);
            async move { app.events.subscribe(&caller, subscribe).await.map(as_events) }.boxed()
        }
        Answer::Json(_) if endpoint.spec.method == SpawnRun::SPEC.method && accepts_events(&head.headers) => {
            let (caller, spawn) = decode(&caller, params)?;
            async move { app.launcher.spawn_streaming(&caller, spawn).await.map(as_events) }.boxed()
        }
        Answer::Json(call) => {
            let status = StatusCode::from_u16(endpoint.spec.status).map_err(problem::internal)?;
            let headers = [(CONTENT_TYPE, HeaderValue::from_static("application/json"))];
            let respond = move |json| (status, headers, Box::<str>::from(json)).into_response();
            call(app, &caller, params)?.map(|answer| answer.map(respond)).boxed()
        }
    })
}

fn accepts_events(headers: &HeaderMap) -> bool {
    let mut ranges =
        headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok()).flat_map(|list| list.split(','));
    ranges.any(|range| {
        let mut parts = range.split(';').map(str::trim);
        parts.next().is_some_and(|media| media.eq_ignore_ascii_case(EVENT_STREAM))
            && !parts.any(|part| part.strip_prefix("q=").is_some_and(|weight| weight.parse() == Ok(0.0)))
    })
}
