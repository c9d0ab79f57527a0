//! A request's id, its line in the log and its metrics.

use std::sync::Arc;
use std::time::Instant;

use api::openapi::PREFIX;
use api::operations::Spec;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use metrics::{Label, SharedString};
use tracing::{Instrument, Span};
use uuid::Uuid;

use super::pages::PROBES;
use super::request::REQUEST_ID;

/// The label of what has no route or method. What a client typed would make the labels boundless.
pub const UNKNOWN: &str = "unknown";
/// The status of a request whose client left before the answer, as nginx has it.
const ABANDONED: u16 = 499;

/// Tells which operation a REST route is.
pub struct Operations(Vec<Spec>);

impl Operations {
    pub fn new(specs: impl Iterator<Item = Spec>) -> Self {
        Self(specs.collect())
    }

    /// A route outside the table goes by its pattern.
    fn name(&self, method: &Method, route: Option<&MatchedPath>) -> SharedString {
        let Some(route) = route.map(MatchedPath::as_str) else { return UNKNOWN.into() };
        let path = route.strip_prefix(PREFIX);
        let spec = self.0.iter().find(|spec| path == Some(spec.path) && method == spec.verb.as_str());
        spec.map_or_else(|| route.to_owned().into(), |spec| spec.method.into())
    }
}

/// The middleware around every route.
pub async fn http(State(operations): State<Arc<Operations>>, request: Request, next: Next) -> Response {
    let id = request.headers().get(REQUEST_ID).filter(|id| is_plain(id)).map_or_else(new_id, copied);
    // At this level the span, and so the id, passes every filter.
    let span = tracing::error_span!("request", request_id = %id.to_str().unwrap_or_default());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let operation = operations.name(request.method(), route.as_ref());
    let mut record = Record::new(Via::Http(request.method().clone(), route), operation, span.clone());

    let mut response = next.run(request).instrument(span).await;
    record.status = response.status().as_u16();
    response.headers_mut().insert(REQUEST_ID, id);
    response
}

fn is_plain(id: &HeaderValue) -> bool {
    (1..=128).contains(&id.len()) && id.as_bytes().iter().all(|c| c.is_ascii_alphanumeric() || b"-_.:/+=".contains(c))
}

/// A clone would keep the connection's whole read buffer alive.
fn copied(id: &HeaderValue) -> HeaderValue {
    HeaderValue::from_bytes(id.as_bytes()).unwrap_or_else(|_| new_id())
}

fn new_id() -> HeaderValue {
    HeaderValue::from_str(Uuid::now_v7().simple().encode_lower(&mut Uuid::encode_buffer()))
        .expect("hex digits are valid")
}

pub enum Via {
    Http(Method, Option<MatchedPath>),
    Rpc,
}

/// Logs and counts a request when it is dropped, so that one which was abandoned counts too.
pub struct Record {
    pub status: u16,
    via: Via,
    operation: SharedString,
    span: Span,
    started: Instant,
}

impl Record {
    pub fn new(via: Via, operation: SharedString, span: Span) -> Self {
        Self { status: ABANDONED, via, operation, span, started: Instant::now() }
    }

    fn log(&self, ms: f64) {
        let (status, _entered) = (self.status, self.span.enter());
        let Via::Http(method, route) = &self.via else {
            return tracing::info!(method = %self.operation, status, ms, "call");
        };
        let route = route.as_ref().map_or(UNKNOWN, MatchedPath::as_str);
        if status == StatusCode::OK && PROBES.contains(&route) {
            tracing::debug!(%method, %route, status, ms, "request");
        } else {
            tracing::info!(%method, %route, status, ms, "request");
        }
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let elapsed = self.started.elapsed();
        self.log(elapsed.as_micros() as f64 / 1000.0);
        let transport = Label::new("transport", if matches!(self.via, Via::Rpc) { "rpc" } else { "http" });
        let operation = Label::new("operation", self.operation.clone());
        let status = Label::new("status", self.status.to_string());
        metrics::counter!("subagentd_requests_total", vec![transport.clone(), operation.clone(), status]).increment(1);
        metrics::histogram!("subagentd_request_duration_seconds", vec![transport, operation]).record(elapsed);
    }
}
