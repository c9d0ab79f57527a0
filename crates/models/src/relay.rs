//! Passing on a call that another program has made, with the provider's key, and counting what it uses.

use std::collections::BTreeMap;
use std::time::Duration;

use api::Usage;
use api::text::quoted;
use bytes::Bytes;
use journal::estimate::tokens_in;
use journal::message::Finish;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Response, StatusCode};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::config::Protocol;
use super::draft::Draft;
use super::failure::{Failure, FailureKind, causes};
use super::messages::Counts;
use super::meter::{Meter, OpenAiUsage};
use super::resolved::Model;
use super::session::decoder;
use super::stream::{MAX_ERROR_BYTES, MAX_REPLY_BYTES, Reader, Watchdog, read_body};

const REQUEST_HEADERS: [&str; 3] = ["anthropic-beta", "openai-beta", "x-openai-internal-codex-responses-lite"];
const ANSWER_HEADERS: [&str; 4] = ["content-type", "retry-after", "retry-after-ms", "x-should-retry"];
/// The starts of the types of tools that the caller runs. Those that a provider runs reach past the sandbox, for fees
/// that no usage shows.
const CALLERS_TOOLS: [&str; 8] =
    ["function", "custom", "namespace", "local_shell", "apply_patch", "tool_search", "bash_", "text_editor_"];
/// Fields that ask for such tools, for other models, for what the provider has stored, or for a reply that comes later.
const REFUSED_FIELDS: [&str; 9] = [
    "mcp_servers",
    "web_search_options",
    "plugins",
    "models",
    "fallbacks",
    "prompt",
    "previous_response_id",
    "conversation",
    "background",
];

/// Why a call is not passed on.
pub struct Refusal {
    pub reason: String,
    /// It is for another model and offers no tools, as a call for a title may.
    pub is_aside: bool,
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Self { reason, is_aside: false }
    }
}

/// One call. It outlives an attempt that is dropped, so that what it has used is known.
pub struct Relay {
    model: Model,
    body: Bytes,
    headers: HeaderMap,
    /// It offers no tools, as a call for a title does not.
    pub is_aside: bool,
    /// Its streamed answer stopped at the output limit.
    pub is_cut: bool,
    /// From when it is sent, unless it then gets no status of 200.
    meter: Option<Meter>,
    /// The end of the answer, which is held back so that the call can be counted before its maker goes on.
    pub last_bytes: Bytes,
}

/// The start of the provider's answer.
pub struct Head {
    pub status: StatusCode,
    pub headers: HeaderMap,
}

/// A tool, or an item of the input.
#[derive(Deserialize)]
struct Offered {
    #[serde(default, rename = "type")]
    kind: Option<String>,
    tools: Option<Vec<Offered>>,
}

#[derive(Deserialize)]
struct Whole<U> {
    usage: Option<U>,
    service_tier: Option<String>,
}

impl Relay {
    pub fn new(model: Model, headers: &HeaderMap, body: &[u8]) -> Result<Self, Refusal> {
        let malformed = |error: serde_json::Error| format!("the request cannot be read: {error}");
        // The request is written anew from this map, so a repeated key cannot mean something else to the provider.
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(body).map_err(malformed)?;
        let field = |name: &str| fields.get(name).map_or("null", |value| value.get());
        let listed = |name| serde_json::from_str::<Option<Vec<Offered>>>(field(name)).map(Option::unwrap_or_default);
        // Responses takes tools among the items of its input too, unless that is a plain text.
        let items = if field("input").starts_with('[') { listed("input").map_err(malformed)? } else { Vec::new() };
        let mut tools = listed("tools").map_err(malformed)?;
        tools.extend(items.into_iter().filter_map(|item| item.tools).flatten());
        let asked: Option<String> = serde_json::from_str(field("model")).map_err(malformed)?;
        if asked.as_deref() != Some(model.name()) {
            let asked = quoted(&asked.unwrap_or_default());
            let reason = format!("this run may use only the model {:?}, not {asked}", model.name());
            return Err(Refusal { reason, is_aside: tools.is_empty() });
        }
        let is_set = |name: &&str| !matches!(field(name), "null" | "false" | "[]");
        if let Some(refused) = hosted(&tools).or_else(|| REFUSED_FIELDS.into_iter().find(is_set)) {
            return Err(format!("the gateway does not pass on {}, since it could not count it", quoted(refused)).into());
        }
        let with_usage = to_raw_value(&serde_json::json!({ "include_usage": true })).map_err(malformed)?;
        if model.protocol() == Protocol::Chat && field("stream") == "true" {
            fields.insert("stream_options".into(), &with_usage);
        }
        let (body, headers) = (serde_json::to_vec(&fields).map_err(malformed)?.into(), only(&REQUEST_HEADERS, headers));
        Ok(Self {
            model,
            body,
            headers,
            is_aside: tools.is_empty(),
            is_cut: false,
            meter: None,
            last_bytes: Bytes::new(),
        })
    }

    /// Makes the call. Dropping the future cancels it.
    pub async fn run(
        &mut self,
        idle: Duration,
        on_head: impl FnOnce(Head),
        on_bytes: impl FnMut(Bytes),
    ) -> Result<(), Failure> {
        let model = self.model.clone();
        let _slot = model.provider().slot().await;
        self.attempt(Watchdog::new(idle), on_head, on_bytes).await.map_err(|failure| model.provider().present(failure))
    }

    /// An estimate.
    pub fn input_tokens(&self) -> u64 {
        tokens_in(self.body.len())
    }

    pub fn usage(&self) -> Usage {
        let Some(meter) = &self.meter else { return Usage::default() };
        let usage = meter.priced(&self.model, self.input_tokens(), false);
        // Until its first bill there is nothing to estimate from, and an unknown cost would spend every limit.
        Usage { cost_usd: usage.cost_usd.or((self.model.is_billed() && usage.estimated).then_some(0.0)), ..usage }
    }

    async fn attempt(
        &mut self,
        mut watchdog: Watchdog,
        on_head: impl FnOnce(Head),
        on_bytes: impl FnMut(Bytes),
    ) -> Result<(), Failure> {
        // The provider may bill a call that is cancelled before its answer begins.
        self.meter = Some(Meter::default());
        let response = watchdog.guard(self.model.provider().post(self.body.clone(), &self.headers)).await;
        self.meter = None;
        let mut response = response??;
        let (status, headers) = (response.status(), only(&ANSWER_HEADERS, response.headers()));
        let is_json = headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/json"));
        on_head(Head { status, headers });
        if !status.is_success() {
            let body = read_body(&mut response, MAX_ERROR_BYTES).await;
            self.last_bytes = redacted(&self.model, &body);
            return Err(Failure::of_response(status, response.headers(), &String::from_utf8_lossy(&body)));
        }
        match is_json {
            true => self.pass_whole(&mut response, &mut watchdog).await,
            false => self.pass_stream(&mut response, &mut watchdog, on_bytes).await,
        }
    }

    async fn pass_stream(
        &mut self,
        response: &mut Response,
        watchdog: &mut Watchdog,
        mut on_bytes: impl FnMut(Bytes),
    ) -> Result<(), Failure> {
        let draft = Draft::new(self.meter.insert(Meter::default()), &|_, _| {});
        let mut reader = Reader::new(decoder(&self.model), draft);
        let broken = loop {
            let bytes = match next_bytes(response, watchdog).await {
                Ok(Some(bytes)) => bytes,
                ended => break ended.err(),
            };
            reader.feed(&bytes).inspect_err(|_| self.last_bytes = redacted(&self.model, &bytes))?;
            if reader.is_over() {
                self.last_bytes = redacted(&self.model, &bytes);
                break None;
            }
            on_bytes(bytes);
            reader.reassure(watchdog);
        };
        self.is_cut = reader.finish(broken)?.finish == Finish::CutShort;
        Ok(())
    }

    async fn pass_whole(&mut self, response: &mut Response, watchdog: &mut Watchdog) -> Result<(), Failure> {
        let (meter, mut body) = (self.meter.insert(Meter::default()), Vec::new());
        while let Some(bytes) = next_bytes(response, watchdog).await? {
            body.extend_from_slice(&bytes);
            meter.output_bytes = body.len();
            if body.len() > MAX_REPLY_BYTES {
                return Err(Failure::new(
                    FailureKind::Permanent,
                    format!("the reply is over {} MiB", MAX_REPLY_BYTES >> 20),
                ));
            }
        }
        self.last_bytes = redacted(&self.model, &body);
        if self.model.protocol() == Protocol::Messages {
            serde_json::from_slice::<Whole<Counts>>(&body)?.usage.unwrap_or_default().record(meter);
            meter.is_final = true;
        } else if let Whole::<OpenAiUsage> { usage: Some(usage), service_tier } = serde_json::from_slice(&body)? {
            usage.record(meter);
            meter.served_at(service_tier.as_deref());
        }
        Ok(())
    }
}

/// The type of the first tool that the provider would run.
fn hosted(tools: &[Offered]) -> Option<&str> {
    let is_hosted = |kind: &&str| !CALLERS_TOOLS.iter().any(|start| kind.starts_with(start));
    tools.iter().find_map(|tool| tool.kind.as_deref().filter(is_hosted).or_else(|| hosted(tool.tools.as_deref()?)))
}

async fn next_bytes(response: &mut Response, watchdog: &mut Watchdog) -> Result<Option<Bytes>, Failure> {
    let chunk = watchdog.guard(response.chunk()).await?;
    chunk.map_err(|error| Failure::transient(format!("the stream broke: {}", causes(error))))
}

/// An error may quote the key. Bytes without it stay as they are, since they may begin in the middle of a character.
fn redacted(model: &Model, bytes: &[u8]) -> Bytes {
    let text = String::from_utf8_lossy(bytes);
    match model.provider().redact(text.to_string()) {
        same if same == text => Bytes::copy_from_slice(bytes),
        changed => changed.into(),
    }
}

fn only(names: &[&str], headers: &HeaderMap) -> HeaderMap {
    let named = headers.iter().filter(|(name, _)| names.contains(&name.as_str()));
    named.map(|(name, value)| (name.clone(), value.clone())).collect()
}
