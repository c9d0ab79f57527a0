//! The tables of the configuration file that describe providers and models.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use api::{Price, Seconds};
use serde::Deserialize;

#[derive(Clone, Debug, Default)]
pub struct CatalogConfig {
    pub default_model: Option<String>,
    pub fallback_models: Vec<String>,
    pub providers: BTreeMap<String, ProviderConfig>,
    /// By `provider/id`.
    pub models: BTreeMap<String, ModelConfig>,
    pub aliases: BTreeMap<String, String>,
    /// Where the fetched price list is cached. Without it, only the built-in list is used.
    pub list_file: Option<PathBuf>,
    /// Where it is fetched from, in place of the usual address.
    pub list_url: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Protocol {
    #[serde(rename = "openai-chat")]
    Chat,
    #[serde(rename = "openai-responses")]
    Responses,
    #[serde(rename = "anthropic")]
    Messages,
}

impl Protocol {
    /// As a provider's `api` names it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Chat => "openai-chat",
            Self::Responses => "openai-responses",
            Self::Messages => "anthropic",
        }
    }

    /// The end of the path that calls are posted to.
    pub fn route(self) -> &'static str {
        match self {
            Self::Chat => "/chat/completions",
            Self::Responses => "/responses",
            Self::Messages => "/messages",
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    pub api: Protocol,
    /// With the version segment.
    pub base_url: String,
    /// The variable that holds the key.
    pub api_key_env: Option<String>,
    /// Or a file, which is read for each call.
    pub api_key_file: Option<PathBuf>,
    /// Or a shell command that prints it.
    pub api_key_command: Option<String>,
    /// How long the command's key is used.
    pub api_key_ttl_s: Option<Seconds>,
    /// The header that carries the key, in place of the protocol's.
    pub api_key_header: Option<String>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    /// Calls in flight from this node. Absent or 0 is no limit.
    pub max_concurrent: Option<u32>,
}

impl ProviderConfig {
    /// With no key.
    pub(super) fn new(api: Protocol, base_url: String) -> Self {
        let (api_key_env, api_key_file, api_key_command, api_key_ttl_s, api_key_header) = Default::default();
        let (headers, max_concurrent) = Default::default();
        Self {
            api,
            base_url,
            api_key_env,
            api_key_file,
            api_key_command,
            api_key_ttl_s,
            api_key_header,
            headers,
            max_concurrent,
        }
    }
}

/// Leaves out the address and the headers, which may hold credentials.
impl fmt::Debug for ProviderConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProviderConfig").field("api", &self.api).finish_non_exhaustive()
    }
}

/// What overrides the built-in knowledge of a model.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    pub context_window: Option<u64>,
    pub price: Option<Price>,
    /// The most tokens in one reply, thinking included.
    pub max_output_tokens: Option<u64>,
    /// Whether it can see images.
    pub images: Option<bool>,
    /// Whether it takes a thinking level.
    pub thinking: Option<bool>,
}

impl ModelConfig {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        if self.context_window == Some(0) || self.max_output_tokens == Some(0) {
            return Err("context_window and max_output_tokens must be above 0");
        }
        let rates = self.price.iter().flat_map(|p| [Some(p.input), Some(p.output), p.cache_read, p.cache_write]);
        if rates.flatten().any(|rate| !rate.is_finite() || rate < 0.0) {
            return Err("a price must be 0 or more");
        }
        Ok(())
    }
}
