//! MCP servers, whose tools agents may use.
//!
//! A node knows each server's tools. A run has connections of its own, so that no state passes between runs.

mod client;
mod config;
mod listing;
mod offer;
mod render;
mod server;
mod session;
mod stdio;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use config::{Connection, ServerConfig};
use futures_util::future::join_all;
use listing::Listing;
pub use offer::McpTool;
use server::Server;
pub use session::{Session, SessionOptions};

/// The configured servers. Clones share what is known of them.
#[derive(Clone)]
pub struct Servers(Arc<BTreeMap<String, Known>>);

struct Known {
    server: Arc<Server>,
    listing: Listing,
}

impl Servers {
    /// Starts nothing. A spawn waits for a server's list of tools with `patience`.
    pub fn new(configs: BTreeMap<String, ServerConfig>, patience: Duration) -> Self {
        let know = |(name, config): (String, _)| {
            let server = Arc::new(Server::new(name.clone(), config));
            (name, Known { server, listing: Listing::new(patience) })
        };
        Self(Arc::new(configs.into_iter().map(know).collect()))
    }

    /// The tools of the named servers, for a new run, and a warning for each server that is down.
    pub async fn tools(&self, servers: &[String]) -> (Vec<McpTool>, Vec<String>) {
        let lists = servers.iter().map(|name| async move {
            let known = self.known(name)?;
            known.listing.tools(&known.server).await
        });
        let (mut tools, mut warnings) = (Vec::new(), Vec::new());
        for (name, list) in servers.iter().zip(join_all(lists).await) {
            match list {
                Ok(list) => tools.extend(list.iter().cloned()),
                Err(problem) => warnings.push(format!("the MCP server `{name}` is unavailable: {problem}")),
            }
        }
        offer::number_namesakes(&mut tools);
        (tools, warnings)
    }

    /// Does no I/O: a server is connected to when it is first called.
    pub fn session(&self, options: SessionOptions) -> Session {
        Session::new(self.clone(), options)
    }

    fn known(&self, name: &str) -> Result<&Known, String> {
        self.0.get(name).ok_or_else(|| "it is not in this node's configuration".into())
    }
}
