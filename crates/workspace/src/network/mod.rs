//! What a run may reach on the network, and the proxy through which it does.
//!
//! [`Rules`] judge a host by its name, before anything is resolved. `dial` then checks the addresses that the name leads
//! to, and connects to those. [`Proxy::connect`] does both and keeps the run's record, and `serve` offers it over HTTP.

mod dial;
mod fetch;
mod proxy;
mod refusal;
mod registries;
mod remotes;
mod rules;
mod serve;
#[cfg(test)]
mod tests;
mod tls;
mod visits;
mod zone;

use std::sync::Arc;

pub use dial::{Connection, Failure};
pub use fetch::{Page, Redirects, fetch};
pub use proxy::Proxy;
pub use refusal::Refusal;
pub use remotes::{Remotes, host_of_remote, remotes_of};
pub use rules::{Rules, RunHosts};

#[derive(Clone)]
pub enum Network {
    Open,
    Closed,
    /// The sandbox's own loopback, and what the proxy lets through.
    Proxied(Proxy),
}

impl Network {
    /// For a run that has a sandbox.
    pub(crate) fn new(rules: &Arc<Rules>, mut hosts: RunHosts) -> Self {
        hosts.narrowing.closed |= rules.network == Some(false);
        match rules.network {
            _ if hosts.narrowing.closed && !hosts.needs_gateway => Self::Closed,
            Some(true) if hosts.narrowing.is_empty() => Self::Open,
            _ => Self::Proxied(Proxy::new(rules.clone(), hosts)),
        }
    }

    pub fn proxy(&self) -> Option<&Proxy> {
        match self {
            Self::Proxied(proxy) => Some(proxy),
            Self::Open | Self::Closed => None,
        }
    }
}
