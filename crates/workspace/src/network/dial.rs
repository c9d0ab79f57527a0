//! Connects to a host that the rules allow: to the addresses that were checked, or through the server's own proxy.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::upgrade::Upgraded;
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use if_addrs::IfAddr;
use ipnet::IpNet;
use journal::hosts::{Endpoint, Host};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_util::either::Either;

use super::refusal::{Reason, Refusal};
use super::zone::Zone;

const PATIENCE: Duration = Duration::from_secs(30);
/// How long an address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const MAX_ADDRESSES: usize = 32;

pub type Connection = Either<TcpStream, TokioIo<Upgraded>>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Refused(Refusal),
    #[error("Cannot connect to {0}: {1}.")]
    Unreachable(Endpoint, io::Error),
}

/// Where a plain HTTP request is to be sent.
pub(super) enum Hop {
    Origin(TcpStream),
    Proxy { stream: TcpStream, authorization: Option<HeaderValue> },
}

pub(super) struct Dial<'a> {
    pub endpoint: &'a Endpoint,
    /// The furthest that it may lead.
    pub zone: Zone,
    pub upstream: &'a Matcher,
    /// Each look-up holds a thread of the server, and cannot be cancelled.
    pub lookups: &'a Arc<Semaphore>,
}

impl Dial<'_> {
    pub async fn tunnel(self) -> Result<Connection, Failure> {
        // Some clients tunnel plain HTTP too.
        match self.hop(if self.endpoint.port == 80 { "http" } else { "https" }).await? {
            Hop::Origin(stream) => Ok(Either::Left(stream)),
            Hop::Proxy { stream, authorization } => {
                self.in_time(ask_for_tunnel(stream, self.endpoint, authorization)).await.map(Either::Right)
            }
        }
    }

    pub async fn hop(&self, scheme: &str) -> Result<Hop, Failure> {
        let Some(proxy) = self.proxy_for(scheme) else {
            let addresses = self.check(self.in_time(self.resolve()).await?)?;
            return self.in_time(connect(&addresses, self.endpoint.port)).await.map(Hop::Origin);
        };
        // A company's proxy filters by name, so it is given the name. Behind one, public names often do not resolve.
        if self.zone == Zone::Public
            && let Ok(found) = self.in_time(self.resolve()).await
        {
            // The proxy may pick any of them.
            for address in found {
                self.check(vec![address])?;
            }
        }
        let stream = self.in_time(connect_to_proxy(proxy.uri())).await?;
        Ok(Hop::Proxy { stream, authorization: proxy.basic_auth().cloned() })
    }

    fn proxy_for(&self, scheme: &str) -> Option<Intercept> {
        let uri = format!("{scheme}://{}", self.endpoint).parse().ok()?;
        self.upstream.intercept(&uri).filter(|_| !self.endpoint.host.is_loopback())
    }

    async fn resolve(&self) -> io::Result<Vec<(IpAddr, Zone)>> {
        let host = self.endpoint.host.clone();
        if host.is_loopback() {
            return addresses_in_zones(&host, &[]);
        }
        let turn = self.lookups.clone().acquire_owned().await;
        let look_up = move || {
            let _turn = turn;
            addresses_in_zones(&host, &interfaces()?)
        };
        tokio::task::spawn_blocking(look_up).await?
    }

    /// Those of the addresses that may be used, of which there must be one.
    fn check(&self, found: Vec<(IpAddr, Zone)>) -> Result<Vec<IpAddr>, Failure> {
        let allowed: Vec<_> = found.iter().filter(|(_, zone)| *zone <= self.zone).map(|it| it.0).collect();
        let endpoint = self.endpoint.clone();
        match found.first() {
            Some(_) if !allowed.is_empty() => Ok(allowed),
            Some((address, _)) => Err(Failure::Refused(Refusal { endpoint, reason: Reason::LeadsTo(*address) })),
            None => Err(Failure::Unreachable(endpoint, io::Error::other("it has no address"))),
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = io::Result<T>>) -> Result<T, Failure> {
        let result = tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        result.map_err(|error| Failure::Unreachable(self.endpoint.clone(), error))
    }
}

/// It blocks, unless `host` is loopback.
fn addresses_in_zones(host: &Host, interfaces: &[IpNet]) -> io::Result<Vec<(IpAddr, Zone)>> {
    let addresses = match host {
        Host::Address(address) => vec![*address],
        Host::Name(_) if host.is_loopback() => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        Host::Name(name) => (name.as_str(), 0).to_socket_addrs()?.map(|it| it.ip()).take(MAX_ADDRESSES).collect(),
    };
    Ok(addresses.into_iter().map(|address| (address, Zone::of(address, interfaces))).collect())
}

/// Read anew for each connection, since a laptop's change.
fn interfaces() -> io::Result<Vec<IpNet>> {
    let network = |interface: if_addrs::Interface| match interface.addr {
        IfAddr::V4(v4) => IpNet::new(v4.ip.into(), v4.prefixlen).ok(),
        IfAddr::V6(v6) => IpNet::new(v6.ip.into(), v6.prefixlen).ok(),
    };
    Ok(if_addrs::get_if_addrs()?.into_iter().filter_map(network).collect())
}

async fn connect(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    let attempt = |(address, place): (&IpAddr, u32)| {
        let address = *address;
        Box::pin(async move {
            if place > 0 {
                tokio::time::sleep(HEAD_START * place).await;
            }
            TcpStream::connect((address, port)).await
        })
    };
    let (stream, _) = select_ok(addresses.iter().zip(0..).map(attempt)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn connect_to_proxy(proxy: &Uri) -> io::Result<TcpStream> {
    if proxy.scheme_str() != Some("http") {
        return Err(io::Error::other("the server's own proxy is not an http:// one, and no other kind is supported"));
    }
    let address = format!("{}:{}", proxy.host().unwrap_or_default(), proxy.port_u16().unwrap_or(80));
    let unreachable = |error| io::Error::other(format!("the server's own proxy cannot be reached: {error}"));
    let stream = TcpStream::connect(address).await.map_err(unreachable)?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn ask_for_tunnel(
    stream: TcpStream,
    endpoint: &Endpoint,
    authorization: Option<HeaderValue>,
) -> io::Result<TokioIo<Upgraded>> {
    let request = Request::connect(endpoint.to_string()).header(HOST, endpoint.to_string());
    let mut request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    request.headers_mut().extend(authorization.map(|value| (PROXY_AUTHORIZATION, value)));
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(io::Error::other)?;
    let ask = async {
        let response = sender.send_request(request).await.map_err(io::Error::other)?;
        if !response.status().is_success() {
            return Err(io::Error::other(format!("the server's own proxy answered {}", response.status())));
        }
        hyper::upgrade::on(response).await.map_err(io::Error::other)
    };
    let drive = async { connection.with_upgrades().await.map_err(io::Error::other) };
    tokio::try_join!(ask, drive).map(|(upgraded, ())| TokioIo::new(upgraded))
}
