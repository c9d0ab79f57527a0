//! The server's settings, and their defaults.

mod check;
mod load;
mod overrides;
mod remote;
mod secret;
#[cfg(test)]
mod tests;
mod webhook;

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;

use api::Seconds;
use journal::hook::Hook;
use models::{Catalog, CatalogConfig, ModelConfig, ProviderConfig, RetryPolicy};
use serde::{Deserialize, Deserializer};

use crate::home::{Home, variable};

pub use load::FILE_NAME;
pub use overrides::{Override, is_setting};
pub use remote::{Forge, Remote};
pub use secret::Secret;
pub use webhook::{Endpoint, Webhook};

const PLAIN_KEYS: [&str; 8] = [
    "listen",
    "default_model",
    "fallback_models",
    "catalog_refresh",
    "catalog_url",
    "roots",
    "cors_origins",
    "log_format",
];
const TABLES: [&str; 18] = [
    "providers",
    "models",
    "aliases",
    "mcp",
    "runners",
    "secrets",
    "remotes",
    "webhooks",
    "hooks",
    "limits",
    "retry",
    "join",
    "teams",
    "retention",
    "checkpoints",
    "sandbox",
    "cluster",
    "intervals",
];

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    pub default_model: Option<String>,
    pub fallback_models: Vec<String>,
    /// Whether the list of prices and windows is fetched anew.
    pub catalog_refresh: bool,
    pub catalog_url: Option<String>,
    /// Folders that a run's `cwd` must be under. Empty allows any.
    pub roots: Vec<PathBuf>,
    pub cors_origins: Vec<String>,
    pub log_format: LogFormat,
    pub providers: BTreeMap<String, ProviderConfig>,
    pub models: BTreeMap<String, ModelConfig>,
    pub aliases: BTreeMap<String, String>,
    pub mcp: BTreeMap<String, agent::mcp::ServerConfig>,
    /// The presets too.
    pub runners: BTreeMap<String, runner::Settings>,
    pub secrets: BTreeMap<String, Secret>,
    pub remotes: BTreeMap<String, Remote>,
    pub webhooks: BTreeMap<String, Webhook>,
    #[serde(deserialize_with = "hooks")]
    pub hooks: Vec<Hook>,
    pub limits: Limits,
    pub retry: Retry,
    pub join: Join,
    pub teams: team::Limits,
    pub retention: Retention,
    pub checkpoints: Checkpoints,
    pub sandbox: workspace::sandbox::Settings,
    pub cluster: Cluster,
    pub intervals: Intervals,
}

impl Config {
    /// The `[sandbox]` table, with what the other tables add to it.
    pub fn sandbox_settings(&self) -> workspace::sandbox::Settings {
        let secrets = self.secrets.values().chain(self.remotes.values().filter_map(|remote| remote.token.as_ref()));
        let keys = self.providers.values().filter_map(|provider| provider.api_key_file.as_ref());
        let secret_files = secrets.filter_map(Secret::file).chain(keys).cloned().collect();
        workspace::sandbox::Settings { secret_files, ..self.sandbox.clone() }
    }

    /// Its runners, as this machine has them. It blocks.
    pub fn find_runners(&self, catalog: Option<&Catalog>) -> Vec<api::Runner> {
        let served = catalog.map(Catalog::protocols).unwrap_or_default();
        self.runners.iter().map(|(name, runner)| runner.to_api(name, &served)).collect()
    }

    /// With the providers of this process's environment, if it has no table of them.
    pub fn catalog(&self, home: &Home) -> anyhow::Result<Catalog> {
        let config = CatalogConfig {
            fallback_models: self.fallback_models.clone(),
            list_file: self.catalog_refresh.then(|| home.path().join("prices.json")),
            list_url: self.catalog_url.clone(),
            default_model: self.default_model.clone(),
            providers: self.providers.clone(),
            models: self.models.clone(),
            aliases: self.aliases.clone(),
        };
        Catalog::new(config, &variable).map_err(anyhow::Error::msg)
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 7411).into(),
            default_model: None,
            fallback_models: Vec::new(),
            catalog_refresh: true,
            catalog_url: None,
            roots: Vec::new(),
            cors_origins: Vec::new(),
            log_format: if std::io::stderr().is_terminal() { LogFormat::Text } else { LogFormat::Json },
            providers: BTreeMap::new(),
            models: BTreeMap::new(),
            aliases: BTreeMap::new(),
            mcp: BTreeMap::new(),
            runners: runner::presets(),
            secrets: BTreeMap::new(),
            remotes: BTreeMap::new(),
            webhooks: BTreeMap::new(),
            hooks: Vec::new(),
            limits: Limits::default(),
            retry: Retry::default(),
            join: Join::default(),
            teams: team::Limits::default(),
            retention: Retention::default(),
            checkpoints: Checkpoints::default(),
            sandbox: workspace::sandbox::Settings::default(),
            cluster: Cluster::default(),
            intervals: Intervals::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    Text,
    Json,
}

/// Declares tables of settings, each key beside its default.
macro_rules! tables {
    ($($name:ident { $($(#[$meta:meta])* $key:ident: $type:ty = $default:expr,)+ })+) => {$(
        #[derive(Clone, Debug, Deserialize)]
        #[serde(default, deny_unknown_fields, expecting = "a table")]
        pub struct $name {
            $($(#[$meta])* pub $key: $type,)+
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)+ }
            }
        }
    )+};
}

impl Retry {
    pub fn policy(&self) -> RetryPolicy {
        RetryPolicy { attempts: self.attempts, base: self.base_s.0, patience: self.patience_s.0, has_fallback: false }
    }
}

const DAY: u64 = 86_400;

tables! {
    Limits {
        max_turns: u32 = 200,
        wrap_up_turns: u32 = 2,
        max_duration_s: Seconds = Seconds::whole(3600),
        queue_timeout_s: Seconds = Seconds::whole(DAY),
        /// Per scope, across all nodes. 0 is no limit.
        max_background: u32 = 10,
        /// Likewise.
        max_foreground: u32 = 0,
        /// Per node.
        max_running: u32 = 10_000,
        /// Per node: what the programs of all its runners may count for.
        max_runner_memory_mib: u32 = workspace::resources::quarters_of_memory_mib(2).get(),
        max_depth: u32 = 2,
        /// Running at once under one parent.
        max_children: u32 = 16,
        /// The silence after which a model call has failed.
        model_idle_s: Seconds = Seconds::whole(300),
        /// Under one top-level run.
        max_descendants: u32 = 1000,
        /// Per tree of runs.
        max_tokens: u64 = 100_000_000,
        /// Per tree of runs.
        max_cost_usd: Option<f64> = None,
        /// For the whole server, by UTC day.
        max_cost_usd_per_day: Option<f64> = None,
        approval_timeout_s: Seconds = Seconds::whole(DAY),
        /// How long a waiting run keeps its background jobs.
        keep_jobs_s: Seconds = Seconds::whole(600),
    }
    Retry {
        /// Tries of one model call, the first included.
        attempts: Option<u32> = None,
        base_s: Seconds = Seconds::whole(2),
        patience_s: Seconds = Seconds::whole(900),
    }
    Join {
        partial_s: Seconds = Seconds::whole(30),
        straggler_s: Seconds = Seconds::whole(15),
    }
    Retention {
        evict_after_s: Seconds = Seconds::whole(7 * DAY),
        purge_after_s: Option<Seconds> = None,
        max_worktree_folders: usize = 20,
        /// Per node.
        max_repository_cache_mib: u32 = 10_240,
    }
    Checkpoints {
        /// For all the runs of a site.
        max_mib: u32 = 8192,
        /// In Postgres, for a run that started from a URL and those under it.
        max_stored_mib: u32 = 256,
    }
    Cluster {
        lease_s: Seconds = Seconds::whole(15),
        drain_s: Seconds = Seconds::whole(30),
        /// Default: the id in the home folder.
        site: Option<String> = None,
    }
    Intervals {
        /// Between the comments on an event stream, and between the pings on a socket.
        heartbeat_s: Seconds = Seconds::whole(15),
        /// The silence after which a run is quiet.
        quiet_s: Seconds = Seconds::whole(60),
        /// How long a webhook's receiver has to answer.
        webhook_s: Seconds = Seconds::whole(10),
        /// How long a spawn waits for an MCP server to list its tools.
        mcp_listing_s: Seconds = Seconds::whole(10),
    }
}

fn hooks<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Hook>, D::Error> {
    let parsed = agent::hooks::parse(&Deserialize::deserialize(deserializer)?).map_err(serde::de::Error::custom)?;
    match parsed.passed_over.first() {
        Some(event) => Err(serde::de::Error::custom(format!("`{event}` hooks do not run here"))),
        None => Ok(parsed.hooks),
    }
}

/// Takes a host name too. Of a name's addresses IPv4 wins, because every client tries that one.
fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(deserializer)?;
    let found = text.trim().to_socket_addrs().ok().and_then(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
    found
        .ok_or_else(|| serde::de::Error::custom(format!("{text:?} is not a host and port, such as \"127.0.0.1:7411\"")))
}
