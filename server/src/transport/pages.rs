//! The routes outside the API: health, metrics and the API's own description.

use std::sync::{Arc, LazyLock};

use api::Code;
use axum::Router;
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderMap, Uri};
use axum::response::{Html, IntoResponse, Redirect};
use axum::routing::get;

use super::problem::{self, Problem};
use super::request;
use crate::service::App;
use crate::telemetry::Telemetry;

/// The routes that machines poll.
pub const PROBES: [&str; 3] = ["/healthz", "/readyz", "/metrics"];

const JSON: [(&str, &str); 1] = [("content-type", "application/json")];

pub fn routes(telemetry: Telemetry) -> Router<App> {
    // The redirect is relative, so that it holds behind a proxy that adds a prefix.
    Router::new()
        .route("/docs", get(async || Html(include_str!("docs.html"))))
        .route("/docs/", get(async || Redirect::temporary("../docs")))
        .route("/docs/{file}", get(docs_file))
        .route("/openapi.json", get(openapi))
        .route("/healthz", get(async || (JSON, r#"{"status":"ok"}"#)))
        .route("/readyz", get(ready))
        .route("/metrics", get(move |State(app), headers| metrics(app, headers, telemetry)))
}

async fn ready(State(app): State<App>) -> Result<impl IntoResponse, Problem> {
    app.ready().await?;
    Ok((JSON, r#"{"status":"ready"}"#))
}

async fn metrics(app: App, headers: HeaderMap, telemetry: Telemetry) -> Result<impl IntoResponse, Problem> {
    request::authenticate(&app, &headers).await?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], telemetry.render()))
}

async fn openapi() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| api::openapi::document().to_string());
    (JSON, DOCUMENT.as_str())
}

/// Swagger UI is served straight from the binary, so it takes no memory until it is asked for.
async fn docs_file(uri: Uri) -> Result<impl IntoResponse, Problem> {
    let name = uri.path().trim_start_matches("/docs/");
    let file = utoipa_swagger_ui::serve(name, Arc::new("../openapi.json".into()))
        .map_err(problem::internal)?
        .ok_or_else(|| Code::NotFound.because("there is no such file; the page is at `/docs`"))?;
    Ok(([(CONTENT_TYPE, file.content_type)], [(CACHE_CONTROL, "max-age=3600")], file.bytes))
}
