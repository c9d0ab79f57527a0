//! One server of models: its address, its credentials and its connections.

use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::backoff::Backoffs;
use super::config::{Protocol, ProviderConfig};
use super::failure::{Failure, FailureKind, causes};
use super::http::http_client_for;
use super::key::{ChangingKey, KeyHeader, sensitive};
use super::ollama::Ollama;
use super::vendor::{Env, Quirk, Standing, Vendor, variable};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const CHECK_TIMEOUT: Duration = Duration::from_secs(8);
/// Each idle connection holds 30 KiB of buffers, and a burst of calls can leave more connections than it had calls.
const MAX_IDLE_CONNECTIONS: usize = 32;
/// Under the minute after which load balancers tend to drop a connection.
const IDLE_CONNECTION_LIFE: Duration = Duration::from_secs(50);
const MAX_MESSAGE_CHARS: usize = 1000;
/// A shorter value is a placeholder such as `none`, and hiding it would garble messages.
const MIN_SECRET_BYTES: usize = 6;

pub(super) struct Provider {
    pub name: String,
    pub protocol: Protocol,
    pub vendor: Option<&'static Vendor>,
    pub standing: Standing,
    pub endpoint: Url,
    /// The variable that should hold the key, when it is not set.
    pub missing_key: Option<String>,
    key_variable: Option<String>,
    changing_key: Option<ChangingKey>,
    pub backoffs: Backoffs,
    pub ollama: Ollama,
    headers: HeaderMap,
    secrets: Vec<String>,
    slots: Option<Arc<Semaphore>>,
    client: OnceLock<Result<Client, String>>,
    /// It has answered a call, so its address is right.
    has_answered: AtomicBool,
    /// It has answered one with a success.
    has_served: AtomicBool,
}

impl Provider {
    pub fn new(name: String, config: ProviderConfig, standing: Standing, env: Env) -> Result<Self, String> {
        if name.is_empty() || name.contains('/') {
            return Err("its name must not be empty or hold a slash".into());
        }
        let endpoint = endpoint(&config)?;
        let key = config.api_key_env.as_deref().and_then(|name| variable(env, name));
        let vendor = Vendor::of_provider(&name, &endpoint);
        let key_header = KeyHeader::of(&config)?;
        Ok(Self {
            vendor,
            standing,
            protocol: config.api,
            headers: headers(&config, key.as_deref().map(|key| key_header.carrying(key)).transpose()?)?,
            changing_key: ChangingKey::of(&config, key_header)?,
            secrets: secrets(&config, key.as_deref(), &endpoint),
            key_variable: config.api_key_env.clone(),
            missing_key: config.api_key_env.filter(|_| key.is_none()),
            slots: config.max_concurrent.filter(|&slots| slots > 0).map(|slots| Semaphore::new(slots as usize).into()),
            client: OnceLock::new(),
            has_answered: AtomicBool::new(false),
            has_served: AtomicBool::new(false),
            backoffs: Backoffs::default(),
            ollama: Ollama::default(),
            name,
            endpoint,
        })
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.vendor.is_some_and(|vendor| vendor.has(quirk))
    }

    /// Its address, with no credential.
    pub fn origin(&self) -> String {
        self.endpoint.origin().ascii_serialization()
    }

    /// Its address, if that could be a seller's on the price list.
    pub fn hosted_address(&self) -> Option<&str> {
        (self.endpoint.scheme() == "https").then_some(self.endpoint.as_str())
    }

    /// What to do when it refuses its key.
    pub fn how_to_fix_key(&self) -> String {
        let usual = || self.vendor?.key_variables().next();
        match (&self.changing_key, self.key_variable.as_ref().or_else(usual)) {
            (Some(key), _) => format!("Have its {} give a valid key, and check its api_key_header", key.origin()),
            (None, Some(variable)) => format!("Set {variable} to a valid key where the server starts"),
            (None, None) => "Give it a key, with api_key_env, api_key_file or api_key_command".into(),
        }
    }

    /// No gateway is in between, which might not know the vendor's newer fields.
    pub fn is_at_vendors_host(&self) -> bool {
        self.vendor.is_some_and(|vendor| vendor.is_at(&self.endpoint))
    }

    /// Waits until `max_concurrent` allows another call.
    pub async fn slot(&self) -> Option<OwnedSemaphorePermit> {
        self.slots.clone()?.acquire_owned().await.ok()
    }

    /// Its own headers outrank `more`.
    pub async fn post(&self, body: Bytes, more: &HeaderMap) -> Result<Response, Failure> {
        let request = || {
            let request = self.client()?.post(self.endpoint.clone());
            Ok(request.headers(more.clone()).headers(self.headers.clone()).body(body.clone()))
        };
        let response = self.send(request).await?;
        self.has_answered.store(true, Relaxed);
        self.has_served.fetch_or(response.status().is_success(), Relaxed);
        Ok(response)
    }

    pub fn has_served(&self) -> bool {
        self.has_served.load(Relaxed)
    }

    /// Asks for something that is free and needs a key.
    pub async fn try_key(&self) -> Result<Response, Failure> {
        let page = self.vendor.and_then(|vendor| vendor.key_page.as_deref()).unwrap_or("models");
        self.ask_aside(&format!("{}/{page}", self.base_path()), None, CHECK_TIMEOUT).await
    }

    /// The path of its `base_url`.
    pub fn base_path(&self) -> &str {
        self.endpoint.path().trim_end_matches(self.protocol.route())
    }

    /// A request that is no model call. It is a `POST` if it has a `body`.
    pub async fn ask_aside(&self, path: &str, body: Option<&Value>, timeout: Duration) -> Result<Response, Failure> {
        let (mut url, mut headers) = (self.endpoint.clone(), self.headers.clone());
        url.set_path(path);
        headers.remove(ACCEPT);
        let request = || {
            let request = match body {
                Some(body) => self.client()?.post(url.clone()).body(body.to_string()),
                None => self.client()?.get(url.clone()),
            };
            Ok(request.headers(headers.clone()).timeout(timeout))
        };
        self.send(request).await
    }

    async fn send(&self, request: impl Fn() -> Result<RequestBuilder, Failure>) -> Result<Response, Failure> {
        let pending = match &self.changing_key {
            Some(key) => return Box::pin(self.send_with(key, &request)).await,
            None => request()?.send(),
        };
        pending.await.map_err(|error| self.unanswered(error))
    }

    /// A key may expire early, so a request that is turned down is sent once more if there is a newer key.
    async fn send_with(
        &self,
        key: &ChangingKey,
        request: &impl Fn() -> Result<RequestBuilder, Failure>,
    ) -> Result<Response, Failure> {
        let send = |value: &str| {
            let header = key.header.carrying(value).map_err(|fault| Failure::new(FailureKind::Permanent, fault));
            header.and_then(|header| Ok(request()?.headers(header).send()))
        };
        let used = key.get(None).await?;
        let response = send(&used)?.await.map_err(|error| self.unanswered(error))?;
        if !matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Ok(response);
        }
        match key.get(Some(&used)).await? {
            fresh if fresh == used => Ok(response),
            fresh => send(&fresh)?.await.map_err(|error| self.unanswered(error)),
        }
    }

    fn unanswered(&self, error: reqwest::Error) -> Failure {
        let message = format!("no answer from {}: {}", self.origin(), causes(error));
        if self.has_answered.load(Relaxed) { Failure::busy(message) } else { Failure::transient(message) }
    }

    /// Makes a failure fit to show: it names the provider, and is short and free of credentials.
    pub fn present(&self, failure: Failure) -> Failure {
        let message = self.redact(failure.message);
        Failure { message: format!("{}: {}", self.name, api::text::one_line(&message, MAX_MESSAGE_CHARS)), ..failure }
    }

    pub fn redact(&self, text: String) -> String {
        let changing = self.changing_key.as_ref().map(ChangingKey::secrets).unwrap_or_default();
        let secrets = self.secrets.iter().chain(changing.iter().filter(|secret| secret.len() >= MIN_SECRET_BYTES));
        secrets.fold(text, |text, secret| text.replace(secret, "[redacted]"))
    }

    fn client(&self) -> Result<&Client, Failure> {
        let client = self.client.get_or_init(|| {
            http_client_for(&self.endpoint)
                .retry(reqwest::retry::never())
                .connect_timeout(CONNECT_TIMEOUT)
                .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
                .pool_idle_timeout(IDLE_CONNECTION_LIFE)
                .build()
                .map_err(|error| format!("cannot set up TLS ({}); install the system's CA certificates", causes(error)))
        });
        client.as_ref().map_err(|message| Failure::new(FailureKind::Permanent, message))
    }
}

fn endpoint(config: &ProviderConfig) -> Result<Url, String> {
    let url = Url::parse(config.base_url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or("its base_url must be an http or https address, such as http://127.0.0.1:8080/v1")?;
    let route = config.api.route();
    url.set_path(&format!("{}{route}", url.path().trim_end_matches('/').trim_end_matches(route)));
    Ok(url)
}

fn headers(config: &ProviderConfig, key: Option<HeaderMap>) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
    if config.api == Protocol::Messages {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    headers.extend(key.unwrap_or_default());
    for (name, value) in &config.headers {
        let header = HeaderName::try_from(name).ok().zip(sensitive(value));
        let (name, value) =
            header.ok_or_else(|| format!("its header {name:?} has a name or value that HTTP forbids"))?;
        headers.insert(name, value);
    }
    Ok(headers)
}

/// What a provider might echo and nobody should see.
fn secrets(config: &ProviderConfig, key: Option<&str>, endpoint: &Url) -> Vec<String> {
    let in_headers = config.headers.values().filter_map(|value| value.split_whitespace().last());
    let in_query = endpoint.query_pairs().filter(|(name, _)| name.contains("key")).map(|(_, value)| value.into_owned());
    let all = key.into_iter().chain(endpoint.password()).chain(in_headers).map(str::to_owned).chain(in_query);
    all.filter(|secret| secret.len() >= MIN_SECRET_BYTES).collect()
}
