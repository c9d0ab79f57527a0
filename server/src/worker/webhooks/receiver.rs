//! One signed post, as Standard Webhooks describes it.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use models::http_client_for;
use reqwest::Client;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use sha2::Sha256;
use tokio::sync::OnceCell;
use uuid::Uuid;

use crate::config::Endpoint;

pub struct Receiver {
    endpoint: Endpoint,
    timeout: Duration,
    /// Made for the first post, since root certificates cost memory.
    client: OnceCell<Client>,
}

pub struct Failure {
    /// Holds nothing of the URL, or of an answer, which might repeat it.
    pub cause: String,
    pub retry_after: Option<Duration>,
}

impl Receiver {
    pub fn new(endpoint: Endpoint, timeout: Duration) -> Self {
        Self { endpoint, timeout, client: OnceCell::new() }
    }

    pub async fn post(&self, id: Uuid, body: String) -> Result<(), Failure> {
        let Endpoint { url, keys } = &self.endpoint;
        let client = self.client.get_or_try_init(async || http_client_for(url).timeout(self.timeout).build()).await?;
        let (id, timestamp) = (id.to_string(), chrono::Utc::now().timestamp());
        let mut request = client
            .post(url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", &id)
            .header("webhook-timestamp", timestamp);
        if !keys.is_empty() {
            let content = format!("{id}.{timestamp}.{body}");
            let signatures: Vec<_> = keys.iter().map(|key| sign(key, &content)).collect();
            request = request.header("webhook-signature", signatures.join(" "));
        }
        let response = request.body(body).send().await?;
        if response.status().is_success() {
            return Ok(());
        }
        let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Failure {
            cause: format!("the receiver answered {}", response.status()),
            retry_after: seconds.map(Duration::from_secs),
        })
    }
}

fn sign(key: &[u8], content: &str) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    format!("v1,{}", BASE64_STANDARD.encode(mac.chain_update(content).finalize().into_bytes()))
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let cause = match error {
            _ if error.is_timeout() => "the receiver did not answer in time",
            _ if error.is_connect() => "cannot connect; check the URL's host, its port and its certificate",
            _ if error.is_builder() => "cannot set up TLS; check that this machine has root certificates",
            _ => "the connection broke",
        };
        Self { cause: cause.into(), retry_after: None }
    }
}
