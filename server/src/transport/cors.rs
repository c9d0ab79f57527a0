//! Cross-origin access, for the origins that the configuration lists.

use std::time::Duration;

use axum::http::HeaderValue;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use super::request::REQUEST_ID;

/// `*` stands for any origin. A page still needs a token, since there are no cookies to ride on.
pub fn layer(origins: &[String]) -> Option<CorsLayer> {
    if origins.is_empty() {
        return None;
    }
    let listed = origins.to_vec();
    let allowed = AllowOrigin::predicate(move |origin, _| allows(&listed, origin));
    let layer = CorsLayer::new()
        .allow_origin(allowed)
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([REQUEST_ID, RETRY_AFTER, WWW_AUTHENTICATE])
        .max_age(Duration::from_secs(3600));
    Some(layer)
}

pub fn allows(listed: &[String], origin: &HeaderValue) -> bool {
    listed.iter().any(|listed| listed == "*" || listed.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
}
