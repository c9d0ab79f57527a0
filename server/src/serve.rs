//! `subagentd serve`: wires a node together, runs it, and takes it down in order.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::config::Config;
use crate::feed::Feed;
use crate::home::{Home, variable};
use crate::service::App;
use crate::store::{Identity, Store, outside, private};
use crate::telemetry::Traces;
use crate::worker::{self, Worker};
use crate::{telemetry, transport};

/// How long the last commit, which gives up the lease, may take.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn serve(home: Home, config: Config, listener: TcpListener) -> Result<()> {
    let telemetry = telemetry::init(&config);
    workspace::process::raise_open_file_limit();
    workspace::resources::claim_cgroup();
    let catalog = Arc::new(config.catalog(&home)?);
    let address = config.listen;

    tokio::spawn(catalog.clone().keep_fresh());
    let (database, private) = match variable("DATABASE_URL") {
        Some(url) => {
            let options = outside::options(&url)?;
            outside::require_sessions(&options).await?;
            (options, None)
        }
        None => private::start(home.path()).await.map(|postgres| (postgres.options(), Some(postgres)))?,
    };
    let site = config.cluster.site.clone().map_or_else(|| home.site(), Ok)?;
    let identity = identity(&config, &site);
    let node = identity.id;
    let (store, writer) = Store::open(database, identity).await?;
    let (feed, relay) = Feed::new(store.clone());
    let app = App::new(config, home, site, catalog, store, feed.clone())?;
    let worker = Worker::new(app.clone(), node);

    let mut signals = Signals::listen()?;
    let (leave, stop_serving) = (CancellationToken::new(), CancellationToken::new());
    writer.lease_keeper().start(worker.on_lease_renewal()).context("cannot start the thread that keeps the lease")?;
    let mut writing = tokio::spawn(writer.run(worker.clone(), leave.clone()));
    let mut relaying = tokio::spawn(relay.run());
    app.store.announce().await.context("cannot join the cluster")?;
    tokio::spawn(feed.clone().listen_to_peers());
    let traces = Traces::if_wanted(&app.store).await.context("cannot set up the export of traces")?;
    tokio::spawn(worker::do_chores(app.clone(), traces.is_some()));
    let exporting = traces.map(|traces| tokio::spawn(traces.run(stop_serving.clone())));
    let serving =
        tokio::spawn(transport::serve(listener, transport::router(app.clone(), telemetry), stop_serving.clone()));
    tracing::info!(%node, site = &*app.site.name, "serving at http://{address}");

    tokio::select! {
        () = signals.next() => {}
        // A node without either can only mislead. Its runs are recovered as after any crash.
        _ = &mut writing => return Err(anyhow!("the writer has failed")),
        _ = &mut relaying => return Err(anyhow!("the event relay has failed")),
    }
    tracing::info!("draining; signal again to interrupt the steps in flight");
    app.draining.cancel();
    worker.drain(signals.next()).await;
    let _ = timeout(LEAVE_TIMEOUT, feed.close()).await;
    stop_serving.cancel();
    let _ = serving.await;
    if let Some(exporting) = exporting {
        let _ = timeout(LEAVE_TIMEOUT, exporting).await;
    }
    leave.cancel();
    let _ = timeout(LEAVE_TIMEOUT, writing).await;
    if let Some(postgres) = private {
        postgres.stop().await;
    }
    Ok(())
}

pub fn listen(address: SocketAddr) -> Result<TcpListener> {
    bind(address).with_context(|| format!("cannot listen on {address}; `--listen` picks another address"))
}

/// With a backlog that holds a burst of thousands of clients.
fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { tokio::net::TcpSocket::new_v4() } else { tokio::net::TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(8192)
}

fn identity(config: &Config, site: &str) -> Identity {
    let limits = &config.limits;
    Identity {
        id: Uuid::now_v7(),
        site: site.into(),
        version: env!("CARGO_PKG_VERSION"),
        lease_s: config.cluster.lease_s,
        pool_sizes: [
            ("background", limits.max_background),
            ("foreground", limits.max_foreground),
            ("children", limits.max_children),
        ]
        .into(),
        max_descendants: limits.max_descendants,
        partial_s: config.join.partial_s,
        straggler_s: config.join.straggler_s,
        max_queued: api::MAX_QUEUED,
        max_cost_usd_per_day: limits.max_cost_usd_per_day,
    }
}

/// The requests to shut down.
struct Signals([Signal; 2]);

impl Signals {
    fn listen() -> Result<Self> {
        Ok(Self([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}
