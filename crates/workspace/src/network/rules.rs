//! Which hosts a run may reach, and which addresses each may lead to.

use std::collections::BTreeMap;

use hyper_util::client::proxy::matcher::Matcher;
use journal::hosts::{Endpoint, Host, HostPattern, Narrowing};

use super::refusal::Reason;
use super::registries;
use super::zone::{Zone, may_be_public};

/// What holds for all of a server's runs.
pub struct Rules {
    /// `sandbox.network`.
    pub(super) network: Option<bool>,
    /// `sandbox.allow_hosts`.
    pub(super) allowed: Vec<HostPattern>,
    /// Gives those in the tool settings of the server's user, as they are now.
    registries: Box<dyn Fn() -> Vec<HostPattern> + Send + Sync>,
    /// The proxies that the server itself is told to use.
    pub(super) upstream: Matcher,
}

/// What differs from run to run.
#[derive(Clone, Debug, Default)]
pub struct RunHosts {
    pub narrowing: Narrowing,
    /// Those of its repository.
    pub remotes: Vec<HostPattern>,
    /// Whether its model has a way to ask for more.
    pub may_ask: bool,
    /// Its runner must reach the gateway, even where the network is off.
    pub needs_gateway: bool,
}

impl Rules {
    pub fn new(
        network: Option<bool>,
        allow_hosts: Vec<HostPattern>,
        registries: impl Fn() -> Vec<HostPattern> + Send + Sync + 'static,
        variables: &BTreeMap<String, String>,
    ) -> Self {
        let variable = |name: &str| {
            let spellings = [name.to_owned(), name.to_lowercase()];
            spellings.iter().filter_map(|name| variables.get(name)).find(|it| !it.is_empty()).map_or("", String::as_str)
        };
        let upstream = Matcher::builder()
            .all(variable("ALL_PROXY"))
            .http(variable("HTTP_PROXY"))
            .https(variable("HTTPS_PROXY"))
            .no(variable("NO_PROXY"))
            .build();
        Self { network, allowed: allow_hosts, registries: Box::new(registries), upstream }
    }

    /// The furthest zone in which `endpoint` may be reached.
    pub(super) fn judge(&self, run: &RunHosts, approved: &[HostPattern], endpoint: &Endpoint) -> Result<Zone, Reason> {
        if !run.narrowing.permits(endpoint) {
            return Err(Reason::Narrowed);
        }
        if self.network == Some(true) {
            return Ok(Zone::Reserved);
        }
        let configured = (self.registries)();
        let chosen =
            self.allowed.iter().chain(&configured).filter(|pattern| pattern.matches(endpoint)).map(zone_opened_by);
        // Only the machine's own resolver can give these names a private address, and then that is a company's cache.
        let registry = registries::includes(endpoint).then_some(Zone::Private);
        if let Some(zone) = chosen.chain(registry).max() {
            return Ok(zone);
        }
        if !may_be_public(&endpoint.host) {
            return Err(Reason::NotPublic);
        }
        let is_listed = run.remotes.iter().chain(approved).any(|pattern| pattern.matches(endpoint));
        if is_listed { Ok(Zone::Public) } else { Err(Reason::Unlisted { may_ask: run.may_ask }) }
    }
}

/// Whoever owns a name decides where it leads, so the less exact a pattern is, the less it is trusted with.
fn zone_opened_by(pattern: &HostPattern) -> Zone {
    match pattern.host {
        Host::Address(_) => Zone::Reserved,
        Host::Name(_) if pattern.host.is_loopback() || (pattern.port.is_some() && !pattern.is_wildcard) => {
            Zone::Machine
        }
        Host::Name(_) => Zone::Private,
    }
}
