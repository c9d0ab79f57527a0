//! Accepts connections and speaks HTTP/1.1 on them.

use std::io::ErrorKind;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long a connection may take to send a request's headers, idle time included. It outlasts the minute for which
/// load balancers keep idle connections, so that they never reuse one that is being closed.
const HEADER_PATIENCE: Duration = Duration::from_secs(75);
/// How long answers in flight may take once the server stops.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(2);
const LINGER: Duration = Duration::from_secs(5);
/// Accepting mostly fails for want of file descriptors, which takes time to pass.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// Serves `router` until `shutdown`, and then briefly lets answers in flight finish.
pub async fn serve(listener: TcpListener, router: Router, shutdown: CancellationToken) {
    let connections = TaskTracker::new();
    while let Some(accepted) = shutdown.run_until_cancelled(listener.accept()).await {
        match accepted {
            Ok((stream, _)) => drop(connections.spawn(converse(stream, router.clone(), shutdown.child_token()))),
            Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    connections.close();
    if timeout(SHUTDOWN_PATIENCE, connections.wait()).await.is_err() {
        tracing::info!(connections = connections.len(), "not waiting for the remaining connections");
    }
}

async fn converse(stream: TcpStream, router: Router, shutdown: CancellationToken) {
    // It fails only for a connection that is already gone.
    _ = stream.set_nodelay(true);
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEADER_PATIENCE)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router))
        .with_upgrades();
    match shutdown.run_until_cancelled(&mut connection).await {
        Some(Ok(())) => {
            if let Some(stream) = connection.into_parts().map(|parts| parts.io.into_inner()) {
                shutdown.run_until_cancelled(linger(stream)).await;
            }
        }
        Some(Err(error)) => tracing::debug!(%error, "a connection broke"),
        None => {
            std::pin::Pin::new(&mut connection).graceful_shutdown();
            _ = connection.await;
        }
    }
}

/// Closing a socket with unread bytes resets it, and a client that is still sending a body which was refused early
/// would never see why.
async fn linger(mut stream: TcpStream) {
    _ = timeout(LINGER, io::copy(&mut stream, &mut io::sink())).await;
}
