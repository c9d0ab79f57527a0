//! An `[mcp.NAME]` table of the server's settings.

use std::collections::BTreeMap;

use api::Seconds;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;

pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
const DEFAULT_TIMEOUT: Seconds = Seconds::whole(600);
/// Shorter values are words such as `true` and `Bearer`.
const MIN_KEY_BYTES: usize = 7;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub struct ServerConfig {
    pub connection: Connection,
    /// Members and read-only runs get it too.
    pub shared: bool,
    /// How long one call may take.
    pub timeout: Seconds,
    /// The tool that agents know as `WebSearch`.
    pub web_search: Option<String>,
}

#[derive(Clone)]
pub enum Connection {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Http { url: reqwest::Url, headers: HeaderMap },
}

impl Connection {
    /// `text` without what may be a key in these settings. Servers and libraries quote them when they fail.
    pub(super) fn redact(&self, text: &str) -> String {
        let mut keys: Vec<&str> = match self {
            Self::Stdio { args, env, .. } => {
                let urls = args.iter().filter(|arg| arg.contains("://"));
                env.values().chain(urls).map(String::as_str).collect()
            }
            Self::Http { url, headers } => {
                let words = headers.values().filter_map(|value| value.to_str().ok()).flat_map(str::split_whitespace);
                words.chain([url.as_str(), url.path()]).chain(url.query()).chain(url.password()).collect()
            }
        };
        keys.retain(|key| key.len() >= MIN_KEY_BYTES);
        keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
        keys.into_iter().fold(text.to_owned(), |text, key| text.replace(key, "***"))
    }
}

/// Arguments, variables, headers and URLs all carry keys, so none is shown.
impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Stdio { command, .. } => f.debug_struct("Stdio").field("command", command).finish_non_exhaustive(),
            Self::Http { url, .. } => f.debug_struct("Http").field("host", &url.host_str()).finish_non_exhaustive(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    shared: bool,
    timeout_s: Option<Seconds>,
    web_search: Option<String>,
}

impl TryFrom<Table> for ServerConfig {
    type Error = &'static str;

    fn try_from(
        Table { command, args, env, url, headers, shared, timeout_s, web_search }: Table,
    ) -> Result<Self, Self::Error> {
        let connection = match (command.filter(|command| !command.trim().is_empty()), url) {
            (Some(command), None) if headers.is_empty() => Connection::Stdio { command, args, env },
            (Some(_), None) => return Err("`headers` goes with `url`, not with `command`"),
            (None, Some(url)) if args.is_empty() && env.is_empty() => {
                let url = reqwest::Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
                let headers = header_map(&headers).ok_or("`headers` has a name or a value that HTTP does not allow")?;
                Connection::Http { url: url.ok_or("`url` must start with http:// or https://")?, headers }
            }
            (None, Some(_)) => return Err("`args` and `env` go with `command`, not with `url`"),
            _ => return Err("set either `command` or `url`"),
        };
        if timeout_s.is_some_and(|timeout| timeout.0.is_zero()) {
            return Err("`timeout_s` must be above 0");
        }
        Ok(Self { connection, shared, timeout: timeout_s.unwrap_or(DEFAULT_TIMEOUT), web_search })
    }
}

fn header_map(headers: &BTreeMap<String, String>) -> Option<HeaderMap> {
    let parse = |(name, value): (&String, &String)| {
        let mut value = HeaderValue::from_str(value.trim()).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name.trim()).ok()?, value))
    };
    headers.iter().map(parse).collect()
}
