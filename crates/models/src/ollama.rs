//! Learning which window Ollama gives a model.
//!
//! Ollama chooses it when it loads the model, by its own settings and the machine's memory. The protocols that it
//! shares with other servers can neither set it nor tell it, so its own API is asked.

use std::collections::HashMap;
use std::sync::{OnceLock, PoisonError, RwLock};
use std::time::Duration;

use reqwest::Response;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::provider::{CHECK_TIMEOUT, Provider};
use super::stream::read_body;
use super::vendor::Quirk;

/// What it gives with less than 24 GiB of video memory.
pub(super) const DEFAULT_WINDOW: u64 = 4096;
/// A model's description holds its licence and a list of its tensors.
const MAX_ANSWER_BYTES: usize = 4 << 20;

/// What is known about Ollama at one provider.
#[derive(Default)]
pub(super) struct Ollama {
    /// Whether the provider's server turned out to be Ollama, which it may be under any name and port.
    is_found: OnceLock<bool>,
    looking: Mutex<()>,
    /// By the model's name. Only models that the server has get an entry.
    windows: RwLock<HashMap<String, u64>>,
}

impl Ollama {
    /// The models at its vendor's own host have their full windows.
    pub fn is_behind(&self, provider: &Provider) -> bool {
        (provider.has(Quirk::Ollama) || self.is_found.get() == Some(&true)) && !provider.is_at_vendors_host()
    }

    pub fn window_of(&self, model: &str) -> Option<u64> {
        self.windows.read().unwrap_or_else(PoisonError::into_inner).get(model).copied()
    }

    /// Asks anew each time, since Ollama may have been restarted with other settings. A failure leaves what was known,
    /// and the model call that follows reports it.
    pub async fn learn(&self, provider: &Provider, model: &str, patience: Duration) {
        if !provider.has(Quirk::Ollama) && !provider.is_at_vendors_host() && self.is_found.get().is_none() {
            Box::pin(self.look_for(provider)).await;
        }
        if self.is_behind(provider)
            && let Some(window) = Box::pin(ask_window(provider, model, patience)).await.filter(|window| *window > 0)
        {
            self.windows.write().unwrap_or_else(PoisonError::into_inner).insert(model.to_owned(), window);
        }
    }

    async fn look_for(&self, provider: &Provider) {
        // Calls that come meanwhile share the outcome, be it none.
        let Ok(_looking) = self.looking.try_lock() else { return drop(self.looking.lock().await) };
        let answer = provider.ask_aside(&path(provider, "ps"), None, CHECK_TIMEOUT).await;
        // A proxy answers with 502 to 504 while the server behind it is away.
        match answer.ok().filter(|response| !matches!(response.status().as_u16(), 502..=504)) {
            Some(response) => {
                // Servers that only imitate the page list their models with no window.
                let loaded = json_of(response).await.unwrap_or_default();
                let has_window = |entry: &Value| entry["context_length"].is_u64();
                self.is_found.get_or_init(|| loaded["models"].as_array().is_some_and(|all| all.iter().all(has_window)));
            }
            // It serves calls and still does not answer this.
            None if provider.has_served() => _ = self.is_found.set(false),
            None => {}
        }
    }
}

async fn ask_window(provider: &Provider, model: &str, patience: Duration) -> Option<u64> {
    let named = json!({ "model": model });
    // With no prompt this loads the model as a call would. Another program may have loaded it with another window.
    ask(provider, "generate", Some(&named), patience).await;
    let loaded = ask(provider, "ps", None, CHECK_TIMEOUT).await.unwrap_or_default();
    let is_it = |entry: &&Value| entry["name"].as_str().is_some_and(|name| untagged(name) == untagged(model));
    let entry = loaded["models"].as_array().into_iter().flatten().find(is_it);
    match entry.and_then(|entry| entry["context_length"].as_u64()) {
        Some(window) => Some(window),
        None => described_window(&ask(provider, "show", Some(&named), CHECK_TIMEOUT).await?, model),
    }
}

/// For a model that runs in the cloud, or on a version of Ollama that does not list the windows of loaded models.
fn described_window(description: &Value, model: &str) -> Option<u64> {
    let mut facts = description["model_info"].as_object().into_iter().flatten();
    let most = facts.find(|(key, _)| key.ends_with(".context_length")).and_then(|(_, length)| length.as_u64());
    if description["remote_host"].is_string() || model.ends_with(":cloud") || model.ends_with("-cloud") {
        return most;
    }
    let mut parameters = description["parameters"].as_str()?.lines();
    let set: u64 = parameters.find_map(|line| line.strip_prefix("num_ctx")?.trim().parse().ok())?;
    Some(set.min(most.unwrap_or(set)))
}

async fn ask(provider: &Provider, page: &str, body: Option<&Value>, timeout: Duration) -> Option<Value> {
    json_of(provider.ask_aside(&path(provider, page), body, timeout).await.ok()?).await
}

async fn json_of(mut response: Response) -> Option<Value> {
    serde_json::from_slice(&read_body(&mut response, MAX_ANSWER_BYTES).await).ok()
}

fn path(provider: &Provider, page: &str) -> String {
    format!("{}/api/{page}", provider.base_path().trim_end_matches("/v1"))
}

/// A name without the parts that Ollama fills in or ignores.
fn untagged(name: &str) -> String {
    let name = name.to_lowercase();
    name.trim_start_matches("registry.ollama.ai/").trim_start_matches("library/").trim_end_matches(":latest").to_owned()
}
