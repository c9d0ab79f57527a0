//! Drives the runs that this node has claimed, keeps its lease, and hands them back when it drains.

mod chores;
mod gateway;
mod host;
mod measure;
mod node;
mod repository;
mod schedules;
mod tasks;
mod undecided;
mod webhooks;

use std::sync::Arc;
use std::time::{Duration, Instant};

use runtime::{Order, Signal};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tracing::Instrument;
use uuid::Uuid;

pub use self::chores::do_chores;
use self::node::{Claims, Held, Node};
use crate::service::App;
use crate::store::{Claim, News, Observer};

/// Tools are ended when this share of the lease has passed, so that they are dead before anyone can take over.
const LEASE_SHARE: f64 = 0.9;
/// How long interrupted runs get to be handed back.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Worker {
    node: Arc<Node>,
    drivers: TaskTracker,
}

impl Worker {
    pub fn new(app: App, node: Uuid) -> Self {
        Self { node: Arc::new(Node::new(app, node)), drivers: TaskTracker::new() }
    }

    /// Lets the steps in flight finish, until `cluster.drain_s` has passed or `cut_short` resolves, and hands every
    /// run back.
    pub async fn drain(&self, cut_short: impl Future) {
        self.order(Order::Yield);
        self.drivers.close();
        tokio::select! {
            _ = timeout(self.node.app.config.cluster.drain_s.0, self.drivers.wait()) => {}
            _ = cut_short => {}
        }
        self.order(Order::Leave);
        if timeout(LEAVE_TIMEOUT, self.drivers.wait()).await.is_err() {
            tracing::warn!(runs = self.drivers.len(), "some runs could not be handed back, and will be recovered");
            self.node.claims().abort_all();
        }
    }

    fn order(&self, order: Order) {
        let mut claims = self.node.claims();
        claims.order = order;
        claims.held.values().for_each(|held| held.signals.send_modify(|signal| signal.order = order));
    }

    fn start(&self, claims: &mut Claims, claim: Claim) {
        let (run, epoch) = (claim.run, claim.epoch);
        let order = claims.order.max(if claim.may_work { Order::Work } else { Order::Yield });
        let (signals, receiver) = watch::channel(Signal { order, ..Signal::default() });
        let span = tracing::info_span!(parent: None, "run", run_id = %run);
        let driver =
            self.drivers.spawn(host::drive(self.node.clone(), claim, receiver).instrument(span)).abort_handle();
        claims.hold(run, Held { epoch, signals, driver });
    }

    /// What to do when the lease is renewed outside a batch. It takes no lock that a busy thread could hold for long.
    pub fn on_lease_renewal(&self) -> impl Fn(Instant) + Send + use<> {
        let (lease, length) = (self.node.lease.clone(), self.node.app.config.cluster.lease_s.0);
        // After a lapse, only a batch can tell whether the drivers still own their runs.
        move |renewed_at| lease.extend_if_valid(renewed_at + length.mul_f64(LEASE_SHARE))
    }

    /// Every extension wakes each running command's helper, so one is made only when it gains something.
    fn extend_lease(&self, claims: &mut Claims, renewed_at: Instant) {
        let lease = self.node.app.config.cluster.lease_s.0;
        if claims.lease_extended_at.is_none_or(|then| renewed_at >= then + lease / 10) {
            claims.lease_extended_at = Some(renewed_at);
            self.node.lease.extend(renewed_at + lease.mul_f64(LEASE_SHARE));
        }
    }
}

impl Observer for Worker {
    fn room(&self) -> Option<i64> {
        self.node.room()
    }

    fn watching(&self) -> Vec<Uuid> {
        let claims = self.node.claims();
        self.node.app.feed.watching(|run| claims.held.contains_key(&run))
    }

    fn committed(&self, news: News) {
        let feed = &self.node.app.feed;
        news.entries.iter().for_each(measure::entry);
        feed.set_peers_watch(news.peers_watch);
        feed.committed(news.before, news.after, news.entries, news.others);

        let mut claims = self.node.claims();
        if news.reaped {
            tracing::warn!(runs = claims.held.len(), "this node's lease ran out, and its runs were taken from it");
            claims.abort_all();
        }
        // Only now, so that the driver of a run that was taken cannot start a tool.
        news.renewed_at.into_iter().for_each(|at| self.extend_lease(&mut claims, at));
        news.released.into_iter().for_each(|(run, epoch)| claims.forget(run, epoch));
        news.claims.into_iter().for_each(|claim| self.start(&mut claims, claim));
        for (run, mail) in news.mail {
            let Some(held) = claims.held.get(&run) else { continue };
            held.signals.send_if_modified(|signal| std::mem::replace(&mut signal.mail, mail) != mail);
        }
        measure::running(claims.at_work());
    }
}
