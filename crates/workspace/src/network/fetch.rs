//! Gets a web page for a run. Each host on the way is judged as it would be for one of the run's commands.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use api::text::{preview, quoted};
use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, HOST, LOCATION, USER_AGENT};
use hyper::{HeaderMap, Request, StatusCode};
use hyper_util::rt::TokioIo;
use journal::hosts::{Endpoint, Host};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;
use url::{Position, Url};

use super::serve::address_to;
use super::{Failure, Proxy};

const PATIENCE: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 10;
const MAX_URL_BYTES: usize = 8 << 10;
const MAX_BODY_BYTES: usize = 5 << 20;

type Fault = Box<dyn Error + Send + Sync>;

#[derive(Clone, Copy, PartialEq)]
pub enum Redirects {
    Followed,
    /// A redirect is an error that names its target.
    Named,
}

pub struct Page {
    /// Where it was found in the end.
    pub url: Url,
    pub was_redirected: bool,
    pub status: StatusCode,
    /// In lower case.
    pub content_type: String,
    pub body: Vec<u8>,
    pub is_whole: bool,
}

struct Answer {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

/// The error tells the model what went wrong.
pub async fn fetch(proxy: &Proxy, url: &str, redirects: Redirects) -> Result<Page, String> {
    let url =
        Url::parse(url).map_err(|_| format!("{} is no URL. It must start with https:// or http://.", quoted(url)))?;
    let too_slow = |_| format!("The page did not arrive within {} s.", PATIENCE.as_secs());
    tokio::time::timeout(PATIENCE, follow(proxy, url, redirects)).await.map_err(too_slow)?
}

async fn follow(proxy: &Proxy, mut url: Url, redirects: Redirects) -> Result<Page, String> {
    for hops in 0..=MAX_REDIRECTS {
        let was_redirected = hops > 0;
        let Answer { status, headers, mut body } = get(proxy, &url).await.map_err(|fault| {
            let cause = match fault.downcast_ref() {
                Some(Failure::Refused(refusal)) => {
                    proxy.note_told(refusal);
                    refusal.of_a_fetch()
                }
                Some(unreachable) => unreachable.to_string(),
                None => format!("It failed: {fault}."),
            };
            let way = if was_redirected { ", where a redirect led" } else { "" };
            format!("Cannot fetch {}{way}. {cause}", preview(url.as_str(), 500))
        })?;
        let header = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        if let Some(target) = header(LOCATION).filter(|_| status.is_redirection()) {
            url = url
                .join(&target)
                .map_err(|_| format!("The page redirects to {}, which is no URL.", quoted(&target)))?;
            if redirects == Redirects::Named {
                let target = preview(url.as_str(), MAX_URL_BYTES);
                return Err(format!(
                    "The page redirects to {target}\nEach URL is checked here, so fetch that URL itself."
                ));
            }
            continue;
        }
        if let Some(coding) = header(CONTENT_ENCODING).filter(|coding| !matches!(&**coding, "" | "identity")) {
            return Err(format!("The site sent the page as {}, though it was asked not to.", quoted(&coding)));
        }
        let (content_type, is_whole) =
            (header(CONTENT_TYPE).unwrap_or_default().to_lowercase(), body.len() <= MAX_BODY_BYTES);
        body.truncate(MAX_BODY_BYTES);
        return Ok(Page { url, was_redirected, status, content_type, body, is_whole });
    }
    Err(format!("The page redirects more than {MAX_REDIRECTS} times."))
}

async fn get(proxy: &Proxy, url: &Url) -> Result<Answer, Fault> {
    let endpoint = endpoint_of(url)?;
    let mut request = Request::get(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
        .header(USER_AGENT, concat!("subagentd/", env!("CARGO_PKG_VERSION")))
        .header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8")
        .header(ACCEPT_ENCODING, "identity")
        .body(Empty::new())?;
    if url.scheme() == "http" {
        let stream = address_to(proxy.connect_for_http(&endpoint).await?, &endpoint, &mut request)?;
        return exchange(stream, request).await;
    }
    let name = match &endpoint.host {
        Host::Name(name) => ServerName::try_from(name.clone())?,
        Host::Address(address) => (*address).into(),
    };
    let stream = proxy.connect(&endpoint).await?;
    exchange(connector().await?.connect(name, stream).await?, request).await
}

fn endpoint_of(url: &Url) -> Result<Endpoint, Fault> {
    if url.as_str().len() > MAX_URL_BYTES {
        return Err(format!("a URL has at most {MAX_URL_BYTES} bytes").into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL may hold no user name or password".into());
    }
    let host = url.host_str().and_then(Host::parse).filter(|_| matches!(url.scheme(), "http" | "https"));
    let (host, port) = host.zip(url.port_or_known_default()).ok_or("it must be https:// or http://, and a host")?;
    Ok(Endpoint { host, port })
}

/// Reads a little more of the body than is kept, if there is more.
async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Empty<Bytes>>,
) -> Result<Answer, Fault> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let (head, mut incoming) = sender.send_request(request).await?.into_parts();
    let mut body = Vec::new();
    while !head.status.is_redirection()
        && body.len() <= MAX_BODY_BYTES
        && let Some(frame) = incoming.frame().await
    {
        body.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    Ok(Answer { status: head.status, headers: head.headers, body })
}

/// The system's root certificates are loaded for the first page that needs them.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is small and builds without CMake")]
async fn connector() -> Result<&'static TlsConnector, Fault> {
    static CONNECTOR: OnceCell<TlsConnector> = OnceCell::const_new();
    let load = || -> Result<TlsConnector, Fault> {
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = builder.with_safe_default_protocol_versions()?.with_platform_verifier()?.with_no_client_auth();
        Ok(Arc::new(config).into())
    };
    CONNECTOR.get_or_try_init(async || tokio::task::spawn_blocking(load).await?).await
}
