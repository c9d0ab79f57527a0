//! One run's way out: it decides, connects, and keeps a record of both.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use api::Hosts;
use journal::hosts::{Endpoint, Host, HostPattern};
use tokio::sync::Semaphore;

use super::dial::{Connection, Dial, Failure, Hop};
use super::refusal::{Reason, Refusal};
use super::rules::{Rules, RunHosts};
use super::visits;
use super::zone::Zone;

const MAX_LOOKUPS: usize = 8;
/// The most refusals that the model is told of at once.
const MAX_UNTOLD: usize = 5;
const OWN_HOSTS: &str = "localhost,127.0.0.1,::1,0.0.0.0,.localhost";

#[derive(Clone)]
pub struct Proxy(Arc<Inner>);

struct Inner {
    rules: Arc<Rules>,
    /// `None` for a run whose network is open.
    hosts: Option<RunHosts>,
    lookups: Arc<Semaphore>,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    approved: Vec<HostPattern>,
    gateway: Option<Endpoint>,
    untold: Vec<Refusal>,
    /// There were more refusals than `untold` holds.
    has_overflowed: bool,
    visited: Hosts,
}

impl Proxy {
    pub(super) fn new(rules: Arc<Rules>, hosts: RunHosts) -> Self {
        Self::judging(rules, Some(hosts))
    }

    /// One that refuses nothing.
    pub(crate) fn open(rules: Arc<Rules>) -> Self {
        Self::judging(rules, None)
    }

    fn judging(rules: Arc<Rules>, hosts: Option<RunHosts>) -> Self {
        Self(Arc::new(Inner { rules, hosts, lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)), record: Mutex::default() }))
    }

    /// What makes programs use a proxy on `port` of their loopback. `JAVA_TOOL_OPTIONS` is to be appended to any value
    /// that it has, and the others replace theirs.
    ///
    /// `NODE_USE_ENV_PROXY` is left out: with it Node 22 prints a warning at every start, which fails test suites.
    pub fn variables(port: u16) -> Vec<(String, String)> {
        let url = format!("http://127.0.0.1:{port}");
        let java = format!(
            "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} \
             -Daether.connector.http.useSystemProperties=true -Daether.transport.apache.useSystemProperties=true"
        );
        let urls = "HTTP_PROXY http_proxy HTTPS_PROXY https_proxy ALL_PROXY all_proxy YARN_HTTP_PROXY YARN_HTTPS_PROXY";
        let others = [("NO_PROXY", OWN_HOSTS), ("no_proxy", OWN_HOSTS), ("JAVA_TOOL_OPTIONS", &java)];
        let variables = urls.split(' ').map(|name| (name, url.as_str())).chain(others);
        variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// Connects to `endpoint`, if the run may reach it.
    pub async fn connect(&self, endpoint: &Endpoint) -> Result<Connection, Failure> {
        self.noted(endpoint, async { self.dial(endpoint)?.tunnel().await }.await)
    }

    /// Like [`Self::connect`], for a plain HTTP request, which the server's own proxy takes without a tunnel.
    pub(super) async fn connect_for_http(&self, endpoint: &Endpoint) -> Result<Hop, Failure> {
        self.noted(endpoint, async { self.dial(endpoint)?.hop("http").await }.await)
    }

    /// Whether `host` is closed until somebody approves it. The error says why no approval would open it.
    pub fn needs_approval(&self, host: &HostPattern) -> Result<bool, Refusal> {
        let endpoint = Endpoint { host: host.host.clone(), port: host.port.unwrap_or(443) };
        match self.judge(&endpoint) {
            Ok(_) => Ok(false),
            Err(Reason::Unlisted { may_ask: true }) => Ok(true),
            Err(reason) => Err(Refusal { endpoint, reason }),
        }
    }

    /// The public hosts that are open from now on because somebody has approved them.
    pub fn set_approved(&self, hosts: Vec<HostPattern>) {
        self.record().approved = hosts;
    }

    /// The port of this machine at which the server answers the run's program. No rule closes it, and no list shows it.
    pub fn set_gateway(&self, port: Option<u16>) {
        self.record().gateway = port.map(|port| Endpoint { host: Host::Address(Ipv4Addr::LOCALHOST.into()), port });
    }

    fn is_gateway(&self, endpoint: &Endpoint) -> bool {
        self.record().gateway.as_ref() == Some(endpoint)
    }

    /// The server's setting of that name.
    pub fn allow_hosts(&self) -> &[HostPattern] {
        &self.0.rules.allowed
    }

    /// The model has been told of `refusal` in another way than by [`Self::take_refusals`].
    pub(super) fn note_told(&self, refusal: &Refusal) {
        self.record().untold.retain(|untold| untold != refusal);
    }

    /// Sentences for the model about what was refused since the last call.
    pub fn take_refusals(&self) -> Vec<String> {
        let mut record = self.record();
        let more = std::mem::take(&mut record.has_overflowed).then(|| "More connections were refused.".to_owned());
        record.untold.drain(..).map(|refusal| refusal.to_string()).chain(more).collect()
    }

    /// `earlier`, with all that was reached and refused through this proxy.
    pub fn hosts_added_to(&self, earlier: &Hosts) -> Hosts {
        visits::joined(earlier, &self.record().visited)
    }

    fn dial<'a>(&'a self, endpoint: &'a Endpoint) -> Result<Dial<'a>, Failure> {
        let refused = |reason| Failure::Refused(Refusal { endpoint: endpoint.clone(), reason });
        let zone = self.judge(endpoint).map_err(refused)?;
        Ok(Dial { endpoint, zone, upstream: &self.0.rules.upstream, lookups: &self.0.lookups })
    }

    fn judge(&self, endpoint: &Endpoint) -> Result<Zone, Reason> {
        let Some(hosts) = self.0.hosts.as_ref().filter(|_| !self.is_gateway(endpoint)) else {
            return Ok(Zone::Reserved);
        };
        self.0.rules.judge(hosts, &self.record().approved, endpoint)
    }

    fn noted<T>(&self, endpoint: &Endpoint, result: Result<T, Failure>) -> Result<T, Failure> {
        match &result {
            Ok(_) if self.is_gateway(endpoint) => {}
            Ok(_) => visits::note_reached(&mut self.record().visited, endpoint),
            Err(Failure::Refused(refusal)) => self.note_refusal(refusal),
            Err(Failure::Unreachable(..)) => {}
        }
        result
    }

    pub(super) fn note_refusal(&self, refusal: &Refusal) {
        if self.is_first_try_of_localhost(&refusal.endpoint) {
            return;
        }
        let mut record = self.record();
        visits::note_refused(&mut record.visited, &refusal.endpoint);
        match record.untold.contains(refusal) {
            true => {}
            false if record.untold.len() < MAX_UNTOLD => record.untold.push(refusal.clone()),
            false => record.has_overflowed = true,
        }
    }

    /// Programs try `::1` before they try `127.0.0.1`, so that is no news when only the latter is allowed.
    fn is_first_try_of_localhost(&self, Endpoint { host, port }: &Endpoint) -> bool {
        *host == Host::Address(Ipv6Addr::LOCALHOST.into())
            && self.judge(&Endpoint { host: Host::Address(Ipv4Addr::LOCALHOST.into()), port: *port }).is_ok()
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.0.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
