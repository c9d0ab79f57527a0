//! The proxy's HTTP side: `CONNECT`, and plain requests that name a whole URL.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONNECTION, CONTENT_TYPE, HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::{TokioIo, TokioTimer};
use journal::hosts::{Endpoint, Host};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::dial::{Connection, Failure, Hop};
use super::refusal::{Reason, Refusal};
use super::{Proxy, tls};

/// More wait to be accepted.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 64 * 1024;
/// How long a connection may go without a request.
const IDLE: Duration = Duration::from_secs(30);
const COPY_BYTES: usize = 32 * 1024;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
/// These are about one connection, and are not passed on to the next.
const HOP_HEADERS: [&str; 7] =
    ["connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te", "upgrade"];

type Answer = Response<Either<Incoming, Full<Bytes>>>;

impl Proxy {
    /// Serves until it is dropped, which ends its connections.
    pub async fn serve(self, listener: std::net::TcpListener) {
        let listener = match listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)) {
            Ok(listener) => listener,
            Err(error) => return tracing::error!(%error, "cannot serve a sandbox's proxy"),
        };
        let (places, end) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), CancellationToken::new());
        let _end_on_drop = end.clone().drop_guard();
        while let Ok(place) = places.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                continue;
            };
            let client = Client { proxy: self.clone(), end: end.clone(), _place: Arc::new(place) };
            client.spawn(client.clone().serve(stream));
        }
    }
}

/// One accepted connection. It keeps its place for as long as any task works for it.
#[derive(Clone)]
struct Client {
    proxy: Proxy,
    end: CancellationToken,
    _place: Arc<OwnedSemaphorePermit>,
}

impl Client {
    /// What goes wrong with a connection is seen by the program that made it, so the result is dropped.
    fn spawn<T>(&self, work: impl Future<Output = T> + Send + 'static) {
        let client = self.clone();
        tokio::spawn(async move {
            client.end.run_until_cancelled(work).await;
            drop(client);
        });
    }

    async fn serve(self, stream: TcpStream) -> hyper::Result<()> {
        stream.set_nodelay(true).ok();
        let service = service_fn(move |request| {
            let client = self.clone();
            async move { Ok::<_, Infallible>(client.answer(request).await) }
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(MAX_HEAD_BYTES);
        server.preserve_header_case(true).auto_date_header(false);
        server.serve_connection(TokioIo::new(stream), service).with_upgrades().await
    }

    async fn answer(&self, request: Request<Incoming>) -> Answer {
        let result = match endpoint_of(&request) {
            Some(endpoint) if request.method() == Method::CONNECT => self.tunnel(endpoint, request).await,
            Some(endpoint) => self.forward(endpoint, request).await,
            None => Ok(say(StatusCode::BAD_REQUEST, "This proxy takes `CONNECT host:port`, and http:// URLs.")),
        };
        result.unwrap_or_else(|failure| say(status_of(&failure), &failure.to_string()))
    }

    async fn tunnel(&self, endpoint: Endpoint, request: Request<Incoming>) -> Result<Answer, Failure> {
        let server = self.proxy.connect(&endpoint).await?;
        self.spawn(relay(self.proxy.clone(), endpoint, hyper::upgrade::on(request), server));
        Ok(Response::new(Either::Right(Full::default())))
    }

    async fn forward(&self, endpoint: Endpoint, mut request: Request<Incoming>) -> Result<Answer, Failure> {
        let hop = self.proxy.connect_for_http(&endpoint).await?;
        let exchange = async {
            let stream = address_to(hop, &endpoint, &mut request)?;
            let mut builder = hyper::client::conn::http1::Builder::new();
            let (mut sender, connection) = builder.preserve_header_case(true).handshake(TokioIo::new(stream)).await?;
            self.spawn(connection);
            Ok::<_, Box<dyn std::error::Error + Send + Sync>>(sender.send_request(request).await?)
        };
        let response = exchange.await;
        let mut response = response.map_err(|error| Failure::Unreachable(endpoint, io::Error::other(error)))?;
        remove_hop_headers(response.headers_mut());
        Ok(response.map(Either::Left))
    }
}

fn endpoint_of(request: &Request<Incoming>) -> Option<Endpoint> {
    let uri = request.uri();
    let port = match (request.method() == Method::CONNECT, uri.scheme_str()) {
        (true, None) => uri.port_u16()?,
        // A port that is out of range reads as none.
        (false, Some("http")) if uri.authority()?.as_str().ends_with(uri.host()?) => 80,
        (false, Some("http")) => uri.port_u16()?,
        _ => return None,
    };
    Some(Endpoint { host: Host::parse(uri.host()?)?, port })
}

/// Many sites share one address, so the request is made to name the host that was checked, whatever it named before.
pub(super) fn address_to<B>(hop: Hop, endpoint: &Endpoint, request: &mut Request<B>) -> hyper::http::Result<TcpStream> {
    let site = if endpoint.port == 80 { endpoint.host.to_string() } else { endpoint.to_string() };
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let path = format!("{}{query}", request.uri().path());
    remove_hop_headers(request.headers_mut());
    request.headers_mut().insert(HOST, HeaderValue::from_str(&site)?);
    let (stream, target) = match hop {
        Hop::Origin(stream) => (stream, path),
        Hop::Proxy { stream, authorization } => {
            request.headers_mut().extend(authorization.map(|value| (PROXY_AUTHORIZATION, value)));
            (stream, format!("http://{site}{path}"))
        }
    };
    *request.uri_mut() = Uri::try_from(target)?;
    Ok(stream)
}

async fn relay(proxy: Proxy, endpoint: Endpoint, client: OnUpgrade, mut server: Connection) -> io::Result<()> {
    let mut client = TokioIo::new(client.await.map_err(io::Error::other)?);
    // The address of a registry is that of a CDN, which serves any of its customers' sites to whoever names one.
    if let Endpoint { host: Host::Name(_), port: 443 } = endpoint {
        let hello = tokio::time::timeout(IDLE, tls::read_hello(&mut client)).await??;
        if hello.name.and_then(|name| Host::parse(&name)).as_ref() != Some(&endpoint.host) {
            proxy.note_refusal(&Refusal { endpoint, reason: Reason::OtherSite });
            return Ok(());
        }
        server.write_all(&hello.bytes).await?;
    }
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut server, COPY_BYTES, COPY_BYTES).await.map(drop)
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    let named = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named: Vec<_> = named.flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_HEADERS) {
        headers.remove(name);
    }
}

fn status_of(failure: &Failure) -> StatusCode {
    match failure {
        // To a program this is a port of its own that is not open yet. It tries again only if that is how it looks.
        Failure::Refused(refusal) if refusal.endpoint.host.is_loopback() => StatusCode::BAD_GATEWAY,
        Failure::Refused(_) => StatusCode::FORBIDDEN,
        Failure::Unreachable(..) => StatusCode::BAD_GATEWAY,
    }
}

fn say(status: StatusCode, text: &str) -> Answer {
    let mut answer = Response::new(Either::Right(Full::from(format!("{text}\n"))));
    *answer.status_mut() = status;
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    answer
}
