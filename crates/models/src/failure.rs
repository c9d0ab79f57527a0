//! Why a model call failed, and whether another attempt can help.

use std::error::Error;
use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;

use super::wording::{BUSY, IMAGES, OVERFLOW, SPENT, TOO_MANY_TOKENS, Wording};

const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

const CLIENT_CODES: &[&str] =
    &["authentication_error", "permission_error", "not_found_error", "model_not_found", "data_residency_mismatch"];

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    /// Quotes the provider. It is bounded and never holds the key.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// The provider takes no calls for now: a rate limit, an overload or a restart.
    Busy {
        retry_after: Option<Duration>,
    },
    /// Another attempt may work, though the cause may also lie in the request.
    Transient,
    /// The conversation does not fit in the context window.
    Overflow,
    /// The model or a filter declined.
    Refused,
    Permanent,
}

impl Failure {
    pub(super) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub(super) fn transient(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Transient, message)
    }

    pub(super) fn busy(message: impl Into<String>) -> Self {
        Self::new(FailureKind::Busy { retry_after: None }, message)
    }

    /// Whether the provider finds fault with an image, or with there being any.
    pub fn blames_images(&self) -> bool {
        IMAGES.fits(&[], &self.message.to_lowercase())
    }

    /// An answer whose status is not a success.
    pub(super) fn of_response(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let error_body = ErrorBody::read(body);
        let wait = retry_after(headers).or(error_body.retry_after);
        let kind = match (error_body.kind(Some(status.as_u16()), wait), header(headers, "x-should-retry")) {
            (FailureKind::Busy { .. } | FailureKind::Transient, Some("false")) => FailureKind::Permanent,
            (FailureKind::Permanent, Some("true")) if !error_body.says(&SPENT) => passing(wait),
            (kind, _) => kind,
        };
        let said = match status {
            _ if status.is_redirection() => "redirects are not followed; correct the provider's base_url",
            _ if error_body.message.is_empty() => status.canonical_reason().unwrap_or("no reason given"),
            _ => &error_body.message,
        };
        Self::new(kind, format!("HTTP {}: {said}", status.as_u16()))
    }

    /// An error that came after a status of 200.
    pub(super) fn in_stream(body: &str) -> Self {
        let error_body = ErrorBody::read(body);
        Self::new(error_body.kind(error_body.status, error_body.retry_after), error_body.message)
    }
}

/// A chunk that is dropped could be a part of a file's new content, so the attempt fails instead.
impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::transient(format!("the stream holds an event that cannot be read: {error}"))
    }
}

/// What a provider said, in any of the shapes in use.
struct ErrorBody {
    message: String,
    /// In lower case.
    codes: Vec<String>,
    /// A numeric code that is an HTTP status.
    status: Option<u16>,
    /// Google says it in the body, and so does OpenRouter, whose error may come inside a stream.
    retry_after: Option<Duration>,
}

impl ErrorBody {
    fn read(body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let outer = json.get(0).unwrap_or(&json);
        let error = outer.get("error").filter(|error| !error.is_null()).unwrap_or(outer);
        let said = [&error["message"], error, &error["detail"]].into_iter().find_map(Value::as_str);
        let mut message = said.filter(|said| !said.is_empty()).unwrap_or(body).trim().to_owned();
        let metadata = &error["metadata"];
        match &metadata["raw"] {
            Value::Null => {}
            Value::String(cause) => message = format!("{message}: {cause}"),
            cause => message = format!("{message}: {cause}"),
        }
        let codes = [
            &error["type"],
            &error["code"],
            &error["status"],
            &error["details"]["error_code"],
            &metadata["error_type"],
            &metadata["reason"],
        ];
        let relayed_wait = metadata["headers"]["Retry-After"].as_str().and_then(|text| span(text, 1.0));
        let number = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
        Self {
            message,
            codes: codes.into_iter().filter_map(Value::as_str).map(str::to_lowercase).collect(),
            status: number.and_then(|code| u16::try_from(code).ok()).filter(|code| (400..600).contains(code)),
            retry_after: relayed_wait.or_else(|| error["details"].as_array()?.iter().find_map(retry_delay)),
        }
    }

    fn has_code(&self, test: impl Fn(&str) -> bool) -> bool {
        self.codes.iter().any(|code| test(code))
    }

    fn says(&self, wording: &Wording) -> bool {
        wording.fits(&self.codes, &self.message.to_lowercase())
    }

    /// The words count before the status, which a gateway may have replaced.
    fn kind(&self, status: Option<u16>, retry_after: Option<Duration>) -> FailureKind {
        // A key that is refused stays refused, whatever advice comes with that.
        let is_busy = status.is_some_and(is_busy) || (self.says(&BUSY) && status != Some(401));
        match status {
            Some(413) => FailureKind::Overflow,
            _ if self.says(&OVERFLOW) => FailureKind::Overflow,
            _ if self.says(&SPENT) => FailureKind::Permanent,
            _ if self.has_code(is_refusal) => FailureKind::Refused,
            _ if is_busy => FailureKind::Busy { retry_after },
            _ if self.says(&TOO_MANY_TOKENS) => FailureKind::Overflow,
            Some(408 | 409 | 500..) => passing(retry_after),
            None if !self.has_code(blames_request) => passing(retry_after),
            _ => FailureKind::Permanent,
        }
    }
}

fn is_refusal(code: &str) -> bool {
    matches!(code, "content_filter" | "refusal") || code.ends_with("_policy") || code.ends_with("_policy_violation")
}

/// Inside a stream there is no status, so these codes stand in for a 4xx.
fn blames_request(code: &str) -> bool {
    CLIENT_CODES.contains(&code) || code.starts_with("invalid_") || code.contains("image")
}

/// 498 is Groq's for a tier with no room, and those from 520 are Cloudflare's for a server that it cannot reach.
fn is_busy(status: u16) -> bool {
    matches!(status, 429 | 498 | 502..=504 | 520..=530)
}

/// A provider that names a time to come back is busy until then.
fn passing(retry_after: Option<Duration>) -> FailureKind {
    if retry_after.is_some() { FailureKind::Busy { retry_after } } else { FailureKind::Transient }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let until = |text| {
        let wait = httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default();
        Some(wait.min(MAX_RETRY_AFTER))
    };
    header(headers, "retry-after-ms").and_then(|text| span(text, 1000.0)).or_else(|| {
        let text = header(headers, RETRY_AFTER.as_str())?;
        span(text, 1.0).or_else(|| until(text))
    })
}

fn retry_delay(detail: &Value) -> Option<Duration> {
    span(detail["retryDelay"].as_str()?.strip_suffix('s')?, 1.0)
}

fn span(number: &str, per_second: f64) -> Option<Duration> {
    Some(Duration::try_from_secs_f64(number.parse::<f64>().ok()? / per_second).ok()?.min(MAX_RETRY_AFTER))
}

/// The chain of causes, without the address, whose query may hold a key.
pub(super) fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
