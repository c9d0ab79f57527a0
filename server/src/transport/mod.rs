//! REST, JSON-RPC, MCP and Server-Sent Events: decode a request, call the service, encode its answer.

mod cors;
mod dashboard;
mod endpoint;
mod listener;
pub mod mcp;
mod observe;
mod pages;
mod params;
mod problem;
mod request;
mod rest;
mod rpc;
mod sse;

use std::sync::Arc;

use axum::{Router, middleware};
use tower_http::catch_panic::CatchPanicLayer;

pub use self::listener::serve;
use self::observe::Operations;
use crate::service::App;
use crate::telemetry::Telemetry;

/// Every route of the server.
pub fn router(app: App, telemetry: Telemetry) -> Router {
    let endpoints = endpoint::all();
    let mut router = Router::new()
        .merge(rest::routes(&endpoints))
        .merge(rpc::routes(&app, &endpoints))
        .merge(mcp::routes())
        .merge(pages::routes(telemetry))
        .merge(dashboard::routes())
        .fallback(problem::no_route)
        .method_not_allowed_fallback(problem::wrong_method)
        .layer(CatchPanicLayer::custom(problem::panicked));
    if let Some(cors) = cors::layer(&app.config.cors_origins) {
        router = router.layer(cors);
    }
    let operations = Arc::new(Operations::new(endpoints.iter().map(|endpoint| endpoint.spec)));
    router.layer(middleware::from_fn_with_state(operations, observe::http)).with_state(app)
}
