//! What every transport reads from an HTTP request: its token, its headers and its body.

use std::time::Duration;

use api::{Code, MAX_BODY_BYTES, Result};
use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_ENCODING;
use axum::http::{HeaderMap, HeaderName};
use futures_util::StreamExt;

use crate::service::{App, Caller};

pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
pub const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// How long a body may be silent.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn authenticate(app: &App, headers: &HeaderMap) -> Result<Caller> {
    let traceparent = headers.get("traceparent").and_then(|value| value.to_str().ok());
    Ok(app.access.authenticate(bearer(headers)?).await?.traced(traceparent))
}

pub fn bearer(headers: &HeaderMap) -> Result<&str> {
    let credentials = headers.get("authorization").and_then(|value| value.to_str().ok()?.split_once(' '));
    match credentials {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(Code::Unauthenticated.because(
            "send the header `Authorization: Bearer TOKEN`; the first token is SUBAGENTD_TOKEN, or else in the file \
             `token` in the server's home",
        )),
    }
}

/// An empty header counts as not given.
pub fn header<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>> {
    let value = headers.get(name).filter(|value| !value.is_empty());
    let text = value.map(|value| str::from_utf8(value.as_bytes())).transpose();
    text.map_err(|_| Code::InvalidRequest.because(format!("the header `{name}` is not valid UTF-8")))
}

/// The body as text, whatever its content type: `curl -d` calls JSON a form.
pub async fn text(headers: &HeaderMap, body: Body) -> Result<String> {
    refuse_compression(headers)?;
    let too_large =
        || Code::TooLarge.because(format!("the body is over the limit of {} MiB; send less", MAX_BODY_BYTES >> 20));
    let cut_short = || Code::InvalidRequest.because("the body did not arrive whole; send the request again");
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let mut chunks = body.into_data_stream();
    let mut bytes = Vec::new();
    while let Some(chunk) = tokio::time::timeout(BODY_TIMEOUT, chunks.next()).await.map_err(|_| cut_short())? {
        let chunk = chunk.map_err(|_| cut_short())?;
        if bytes.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    utf8(bytes)
}

/// Some clients put a character set in the header, which does no harm.
fn refuse_compression(headers: &HeaderMap) -> Result<()> {
    let coding = header(headers, &CONTENT_ENCODING)?.unwrap_or_default().to_ascii_lowercase();
    match coding.as_str() {
        "gzip" | "deflate" | "br" | "zstd" => {
            Err(Code::InvalidRequest.because(format!("the body is compressed with {coding}; send it as it is")))
        }
        _ => Ok(()),
    }
}

/// Windows tools add a byte order mark, and PowerShell writes files as UTF-16.
pub fn utf8(body: Vec<u8>) -> Result<String> {
    let text = workspace::encoding::exact(body);
    text.map_err(|fault| Code::InvalidRequest.because(format!("the body is {fault}; send it as UTF-8")))
}
