//! An `[mcp.NAME]` table of the server's settings.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub struct ServerConfig {
    pub connection: Connection,
    /// Members and read-only runs get it too.
    pub shared: bool,
}

#[derive(Clone)]
pub enum Connection {
    Stdio { command: String, args: Vec<String>, env: BTreeMap<String, String> },
    Http { url: reqwest::Url, headers: BTreeMap<String, String> },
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
}

impl TryFrom<Table> for ServerConfig {
    type Error = &'static str;

    fn try_from(Table { command, args, env, url, headers, shared }: Table) -> Result<Self, Self::Error> {
        let connection = match (command.filter(|command| !command.trim().is_empty()), url) {
            (Some(command), None) if headers.is_empty() => Connection::Stdio { command, args, env },
            (Some(_), None) => return Err("`headers` goes with `url`, not with `command`"),
            (None, Some(url)) if args.is_empty() && env.is_empty() => {
                let url = reqwest::Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
                Connection::Http { url: url.ok_or("`url` must start with http:// or https://")?, headers }
            }
            (None, Some(_)) => return Err("`args` and `env` go with `command`, not with `url`"),
            _ => return Err("set either `command` or `url`"),
        };
        Ok(Self { connection, shared })
    }
}
