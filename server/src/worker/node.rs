//! What the worker and its drivers share.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use api::RunId;
use runner::Room;
use runtime::{Order, Signal};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use uuid::Uuid;
use workspace::process::Lease;

use crate::service::App;
use crate::store::Epoch;

pub(super) struct Node {
    pub id: Uuid,
    pub app: App,
    pub lease: Lease,
    /// The memory for runners.
    pub runners: Room,
    claims: Mutex<Claims>,
}

#[derive(Default)]
pub(super) struct Claims {
    pub held: HashMap<RunId, Held>,
    /// Those of `held` that wait. They take no room, or a parent could keep its own children from starting.
    waiting: HashSet<RunId>,
    pub order: Order,
    pub lease_extended_at: Option<Instant>,
}

pub(super) struct Held {
    pub epoch: Epoch,
    pub signals: watch::Sender<Signal>,
    pub driver: AbortHandle,
}

impl Node {
    pub fn new(app: App, id: Uuid) -> Self {
        let runners = Room::new(app.config.limits.max_runner_memory_mib);
        Self { id, app, lease: Lease::new(), runners, claims: Mutex::default() }
    }

    pub fn claims(&self) -> MutexGuard<'_, Claims> {
        self.claims.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How many more runs it may claim. `None` while it drains.
    pub fn room(&self) -> Option<i64> {
        let claims = self.claims();
        (claims.order == Order::Work).then(|| i64::from(self.app.config.limits.max_running) - claims.at_work() as i64)
    }
}

impl Claims {
    pub fn at_work(&self) -> usize {
        self.held.len() - self.waiting.len()
    }

    /// Aborts the driver of an earlier claim on the run, if one is left.
    pub fn hold(&mut self, run: RunId, held: Held) {
        self.waiting.remove(&run);
        self.held.insert(run, held).inspect(|stale| stale.driver.abort());
    }

    pub fn set_waiting(&mut self, run: RunId, epoch: Epoch, is_waiting: bool) {
        match is_waiting {
            _ if !self.holds(run, epoch) => false,
            true => self.waiting.insert(run),
            false => self.waiting.remove(&run),
        };
    }

    pub fn forget(&mut self, run: RunId, epoch: Epoch) {
        if self.holds(run, epoch) {
            self.held.remove(&run);
            self.waiting.remove(&run);
        }
    }

    pub fn abort_all(&mut self) {
        self.held.drain().for_each(|(_, held)| held.driver.abort());
        self.waiting.clear();
    }

    fn holds(&self, run: RunId, epoch: Epoch) -> bool {
        self.held.get(&run).is_some_and(|held| held.epoch == epoch)
    }
}
