//! The services that are known by name, from `data/vendors.toml`, and the providers that environment variables define.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use journal::definition::access::wildcards::Wildcards;
use reqwest::Url;
use serde::Deserialize;

use super::config::{Protocol, ProviderConfig};

pub(super) type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

const OLLAMA_PORT: u16 = 11434;

static VENDORS: LazyLock<Vendors> =
    LazyLock::new(|| toml::from_str(include_str!("../data/vendors.toml")).expect("the tests read this file too"));

#[derive(Deserialize)]
struct Vendors {
    vendor: Vec<Vendor>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Vendor {
    pub name: String,
    api: Protocol,
    base_url: String,
    /// It replaces `base_url`.
    url_variable: String,
    /// The variables that may hold its key. The first that is set counts.
    #[serde(default)]
    keys: Vec<String>,
    /// More of them. These are often set for other programs, so they take the default model from no other provider.
    #[serde(default)]
    lesser_keys: Vec<String>,
    /// The one that is sent as a bearer token in any protocol.
    bearer_key: Option<String>,
    /// It holds lines of `name: value`.
    headers_variable: Option<String>,
    /// Variables, and the header that each one sets.
    #[serde(default)]
    header_variables: BTreeMap<String, String>,
    /// A page that is free and needs a key. Default: the list of models.
    pub key_page: Option<String>,
    pub default_model: String,
    /// What the short names in agent files mean.
    #[serde(default)]
    pub aliases: BTreeMap<String, String>,
    /// Its id in the price list.
    pub seller: Option<String>,
    /// Patterns for the ids that only it can be behind, at any gateway. Models with open weights could be anywhere.
    #[serde(default)]
    makes: Vec<String>,
    /// Patterns for those of its seller's listed models that are at its address. Default: those that it makes.
    serves: Option<Vec<String>>,
    #[serde(default)]
    quirks: Vec<Quirk>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Quirk {
    /// Its usage says what the call was charged.
    Bills,
    /// Of OpenAI's service tiers it takes only `flex`.
    FlexTier,
    /// It has Ollama's own API, its habit of dropping what does not fit, and its thinking levels.
    Ollama,
    /// Over Chat Completions it takes `max_completion_tokens` and `prompt_cache_key`.
    OpenaiFields,
    /// It passes calls on to suppliers, so it takes a `session_id`, cache marks for Claude, and long call ids.
    Routes,
    ServiceTiers,
    /// It refuses a call in the history that has no signature.
    SignsCalls,
    /// It refuses schemas that leave out what JSON Schema lets them.
    SpelledSchemas,
    /// Other tools read its `url_variable` as an address without the version segment.
    UrlLacksVersion,
    /// It wants `reasoning_content` on every reply, even if that is empty.
    WantsReasoningBack,
}

/// How sure it is that a provider from the environment is meant to be used, from the most to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Meant,
    /// Only its address is set, which other programs do for logins of their own. But it may as well be a private
    /// server, whose prompts no stray key must take to a vendor.
    Keyless,
    LesserKey,
}

impl Vendor {
    pub fn all() -> impl Iterator<Item = &'static Self> {
        VENDORS.vendor.iter()
    }

    /// Who is behind a provider: by its address, else by its name, which still tells when a proxy is in between.
    pub fn of_provider(name: &str, url: &Url) -> Option<&'static Self> {
        let by_host = Self::all().find(|vendor| vendor.is_at(url));
        by_host
            .or_else(|| Self::all().find(|vendor| name.eq_ignore_ascii_case(&vendor.name)))
            .or_else(|| Self::all().find(|vendor| vendor.has(Quirk::Ollama) && url.port() == Some(OLLAMA_PORT)))
    }

    /// Who must be behind a gateway that serves this model.
    pub fn of_model(id: &str) -> Option<&'static Self> {
        Self::all().find(|vendor| fits_any(&vendor.makes, id))
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    pub fn is_at(&self, url: &Url) -> bool {
        url.host_str() == self.base_url.split('/').nth(2)
    }

    pub fn makes_models(&self) -> bool {
        !self.makes.is_empty()
    }

    pub fn serves(&self, id: &str) -> bool {
        fits_any(self.serves.as_ref().unwrap_or(&self.makes), id)
    }

    /// The most preferred has the lowest.
    pub fn rank(&self) -> usize {
        Self::all().take_while(|other| other.name != self.name).count()
    }

    pub fn key_variables(&self) -> impl Iterator<Item = &String> {
        self.keys.iter().chain(&self.lesser_keys)
    }

    fn defined_by(&self, env: Env) -> Option<(ProviderConfig, Standing)> {
        let key = self.key_variables().find(|key| variable(env, key).is_some());
        let base_url = match variable(env, &self.url_variable) {
            Some(address) if self.has(Quirk::Ollama) => self.with_version(&ollama_url(&address)),
            Some(address) => self.with_version(&address),
            None => key.map(|_| self.base_url.clone())?,
        };
        let headers = self.headers_in(env);
        let is_credential = |name: &String| name.contains("auth") || name.contains("key") || name.contains("token");
        let standing = match key {
            Some(key) if self.lesser_keys.contains(key) => Standing::LesserKey,
            None if self.key_variables().count() > 0 && !headers.keys().any(is_credential) => Standing::Keyless,
            _ => Standing::Meant,
        };
        // A gateway may do without a key, but the vendor itself never does.
        let lacks_key = standing == Standing::Keyless && Url::parse(&base_url).is_ok_and(|url| self.is_at(&url));
        let config = ProviderConfig {
            api_key_env: key.or(self.key_variables().next().filter(|_| lacks_key)).cloned(),
            api_key_header: key.filter(|key| self.bearer_key.as_ref() == Some(key)).map(|_| "authorization".into()),
            headers,
            ..ProviderConfig::new(self.api, base_url)
        };
        Some((config, standing))
    }

    /// By their names in lower case.
    fn headers_in(&self, env: Env) -> BTreeMap<String, String> {
        let named =
            self.header_variables.iter().filter_map(|(name, header)| Some((header.clone(), variable(env, name)?)));
        let lines = self.headers_variable.as_ref().and_then(|name| variable(env, name)).unwrap_or_default();
        let custom = lines.lines().filter_map(|line| line.split_once(':'));
        named.chain(custom.map(|(name, value)| (name.trim().to_lowercase(), value.trim().to_owned()))).collect()
    }

    /// Other tools read these variables too, and disagree on whether they hold the version segment.
    fn with_version(&self, address: &str) -> String {
        let (Ok(mut url), Ok(usual)) = (Url::parse(address), Url::parse(&self.base_url)) else { return address.into() };
        let path = url.path().trim_end_matches('/');
        if path.is_empty() || (self.has(Quirk::UrlLacksVersion) && !path.ends_with("/v1")) {
            url.set_path(&format!("{path}{}", usual.path()));
        }
        url.into()
    }
}

/// Every variable that bears on the providers from the environment.
pub fn provider_variables() -> impl Iterator<Item = &'static str> {
    let of_vendor = |vendor: &'static Vendor| {
        let for_headers = vendor.headers_variable.iter().chain(vendor.header_variables.keys());
        vendor.key_variables().chain([&vendor.url_variable]).chain(for_headers)
    };
    Vendor::all().flat_map(of_vendor).map(String::as_str)
}

/// The providers that `env` defines, with their names.
pub(super) fn providers_in(env: Env) -> Vec<(String, ProviderConfig, Standing)> {
    let define =
        |vendor: &Vendor| vendor.defined_by(env).map(|(config, standing)| (vendor.name.clone(), config, standing));
    Vendor::all().filter_map(define).collect()
}

/// A variable's value, unless it is blank.
pub(super) fn variable(env: Env, name: &str) -> Option<String> {
    env(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// In a pattern, `*` stands for any text.
pub(super) fn fits_any(patterns: &[String], text: &str) -> bool {
    patterns.iter().any(|pattern| Wildcards::Star.matches(pattern, text))
}

/// `OLLAMA_HOST` is also what Ollama listens on, so it may lack a scheme, a host or a port.
fn ollama_url(address: &str) -> String {
    if address.contains("://") {
        return address.to_owned();
    }
    let (authority, path) = address.split_once('/').unwrap_or((address, ""));
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port.to_owned()),
        _ => (authority, OLLAMA_PORT.to_string()),
    };
    let host = if matches!(host, "" | "0.0.0.0" | "[::]") { "127.0.0.1" } else { host };
    format!("http://{host}:{port}/{path}")
}
