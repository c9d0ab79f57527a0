//! The memory that a node has for runners' programs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Programs start in the order in which they came to wait. One that is larger than the whole runs alone.
pub struct Room {
    free_mib: Arc<Semaphore>,
    total_mib: u32,
    waiting: AtomicUsize,
}

impl Room {
    pub fn new(total_mib: u32) -> Self {
        Self { free_mib: Arc::new(Semaphore::new(total_mib as usize)), total_mib, waiting: AtomicUsize::new(0) }
    }

    pub(crate) fn try_take(&self, mib: u32) -> Option<OwnedSemaphorePermit> {
        self.free_mib.clone().try_acquire_many_owned(mib.min(self.total_mib)).ok()
    }

    pub(crate) async fn take(&self, mib: u32) -> OwnedSemaphorePermit {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let _waiter = Waiter(&self.waiting);
        self.free_mib.clone().acquire_many_owned(mib.min(self.total_mib)).await.expect("it is never closed")
    }

    /// Whether a run waits for room.
    pub(crate) fn is_wanted(&self) -> bool {
        self.waiting.load(Ordering::Relaxed) > 0
    }
}

struct Waiter<'a>(&'a AtomicUsize);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}
