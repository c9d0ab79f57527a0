//! The time until which this node may act for its runs.

use std::time::Instant;

use tokio::sync::watch;

/// A deadline that its holder keeps pushing back. Clones share it.
#[derive(Clone, Debug)]
pub struct Lease(watch::Sender<Option<Instant>>);

impl Lease {
    /// A lease that has expired, until it is extended.
    pub fn new() -> Self {
        Self(watch::Sender::new(Some(Instant::now())))
    }

    pub fn forever() -> Self {
        Self(watch::Sender::new(None))
    }

    /// Moves the deadline to `until`, unless it is later already.
    pub fn extend(&self, until: Instant) {
        self.0.send_modify(|deadline| *deadline = deadline.map(|deadline| deadline.max(until)));
    }

    pub fn is_valid(&self) -> bool {
        self.0.borrow().is_none_or(|deadline| Instant::now() < deadline)
    }

    pub(super) fn deadlines(&self) -> watch::Receiver<Option<Instant>> {
        self.0.subscribe()
    }
}

impl Default for Lease {
    fn default() -> Self {
        Self::new()
    }
}
