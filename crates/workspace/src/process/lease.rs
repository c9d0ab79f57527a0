//! The time until which this node may act for its runs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use tokio::net::unix::OwnedWriteHalf;

use super::wire::{Deadline, Update};

/// An extension that comes this close to the deadline may reach a helper too late.
const CLOSE_CALL: Duration = Duration::from_millis(250);

/// A deadline that its holder keeps pushing back. Clones share it.
///
/// Whichever thread moves the deadline also tells the helpers, so they hear of it however busy the other threads are.
#[derive(Clone, Debug)]
pub struct Lease(Option<Arc<Mutex<Term>>>);

#[derive(Debug)]
struct Term {
    until: Instant,
    /// How often it has been extended too late to be sure of keeping the commands under it alive.
    lapses: u64,
    helpers: Vec<Weak<OwnedWriteHalf>>,
}

/// Tells whether a lease has held since some moment. A lapse ends all commands, even if the lease is then renewed.
pub struct LeaseWatch {
    lease: Lease,
    lapses: u64,
}

impl LeaseWatch {
    pub fn has_lapsed(&self) -> bool {
        self.lease.term().is_some_and(|term| term.lapses != self.lapses || Instant::now() >= term.until)
    }
}

impl Lease {
    /// A lease that has expired, until it is extended.
    pub fn new() -> Self {
        Self(Some(Arc::new(Mutex::new(Term { until: Instant::now(), lapses: 0, helpers: Vec::new() }))))
    }

    pub fn forever() -> Self {
        Self(None)
    }

    /// Moves the deadline to `until`, unless it is later already.
    pub fn extend(&self, until: Instant) {
        if let Some(mut term) = self.term() {
            term.extend(until);
        }
    }

    /// Like [`Self::extend`], but a lease that has expired stays so.
    pub fn extend_if_valid(&self, until: Instant) {
        if let Some(mut term) = self.term().filter(|term| Instant::now() < term.until) {
            term.extend(until);
        }
    }

    pub fn is_valid(&self) -> bool {
        self.term().is_none_or(|term| Instant::now() < term.until)
    }

    /// To be taken before work that would be ended with the lease.
    pub fn watch(&self) -> LeaseWatch {
        LeaseWatch { lease: self.clone(), lapses: self.term().map_or(0, |term| term.lapses) }
    }

    pub(super) fn deadline(&self) -> Deadline {
        Deadline::at(self.term().map(|term| term.until))
    }

    /// Sends a helper the deadline, now and whenever it moves, for as long as the socket exists.
    pub(super) fn send_deadlines_to(&self, helper: &Arc<OwnedWriteHalf>) {
        if let Some(mut term) = self.term() {
            send_deadline(helper, term.until);
            term.helpers.push(Arc::downgrade(helper));
        }
    }

    fn term(&self) -> Option<MutexGuard<'_, Term>> {
        self.0.as_ref().map(|term| term.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Default for Lease {
    fn default() -> Self {
        Self::new()
    }
}

impl Term {
    fn extend(&mut self, until: Instant) {
        self.lapses += u64::from(Instant::now() + CLOSE_CALL >= self.until);
        self.until = self.until.max(until);
        self.helpers.retain(|helper| helper.upgrade().inspect(|helper| send_deadline(helper, self.until)).is_some());
    }
}

fn send_deadline(helper: &OwnedWriteHalf, until: Instant) {
    Update::Deadline(Deadline::at(Some(until))).send(helper.as_ref());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_remembers_a_lapse_once_the_lease_is_renewed() {
        let (lease, hour) = (Lease::new(), Duration::from_secs(3600));
        let earlier = lease.watch();
        assert!(earlier.has_lapsed());
        lease.extend(Instant::now() + hour);
        let later = lease.watch();
        lease.extend(Instant::now() + 2 * hour);
        assert_eq!((earlier.has_lapsed(), later.has_lapsed()), (true, false));
    }
}
