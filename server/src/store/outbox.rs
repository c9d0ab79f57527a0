//! Handing writes to the node's writer.

use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use api::Code;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::write::{Receipt, Write};
use super::{DATABASE_TIMEOUT, Store};

/// The longest wait behind other writes. Beyond it the node is overloaded, and its queue must not go on growing.
const MAX_WAIT: Duration = Duration::from_secs(30);
const UNCONFIRMED: &str =
    "the database did not confirm the write in time; an idempotency key makes it safe to repeat the call";

pub(super) struct Pending {
    pub write: Write,
    /// `None` for a write that nobody waits for, which is dropped rather than kept through an outage.
    pub reply: Option<oneshot::Sender<api::Result<Receipt>>>,
}

/// The way to the writer. Its queue is bounded by its senders: each waits for one write at a time.
#[derive(Clone)]
pub(super) struct Outbox {
    pub queue: mpsc::UnboundedSender<Pending>,
    pub shared: Arc<Shared>,
}

#[derive(Default)]
pub(super) struct Shared {
    pub look: Notify,
    pub connected: AtomicBool,
    pub has_peers: AtomicBool,
    advanced_at: Mutex<Option<Instant>>,
    disk_full_at: Mutex<Option<Instant>>,
}

impl Shared {
    /// When Postgres last said that its disk is full, unless it has shown since that it has room.
    pub fn disk_full_at(&self) -> MutexGuard<'_, Option<Instant>> {
        self.disk_full_at.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// When writes were last committed.
    pub fn advanced_at(&self) -> MutexGuard<'_, Option<Instant>> {
        self.advanced_at.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Outbox {
    /// Waits for as long as it takes. Dropping the future withdraws the write, unless it has been sent.
    pub async fn submit(&self, write: impl Into<Write>) -> api::Result<Receipt> {
        let (reply, receipt) = oneshot::channel();
        let _ = self.queue.send(Pending { write: write.into(), reply: Some(reply) });
        receipt.await.unwrap_or_else(|_| Err(Code::Unavailable.because("the server is shutting down")))
    }

    /// Submits on behalf of a client, who is refused when the queue stops moving, as when the database stays away.
    pub async fn request(&self, write: impl Into<Write>) -> api::Result<Receipt> {
        let (mut receipt, mut since) = (pin!(self.submit(write)), Instant::now());
        let latest = since + MAX_WAIT;
        loop {
            if let Ok(receipt) = timeout_at(since + DATABASE_TIMEOUT, &mut receipt).await {
                return receipt;
            }
            let advanced_at = self.shared.advanced_at().filter(|at| since < *at && *at < latest);
            since = advanced_at.ok_or_else(|| {
                let cause = self.shared.disk_full_at().map_or("", |_| ". Postgres's disk is full");
                Code::Unavailable.because(format!("{UNCONFIRMED}{cause}"))
            })?;
        }
    }

    pub fn send_and_forget(&self, write: Write) {
        if self.is_connected() {
            let _ = self.queue.send(Pending { write, reply: None });
        }
    }

    pub fn is_connected(&self) -> bool {
        self.shared.connected.load(Relaxed)
    }
}

impl Store {
    /// Has the node look for runs to claim and for mail now, rather than at its next tick.
    pub fn look(&self) {
        self.outbox.shared.look.notify_one();
    }

    /// Whether that is why the latest writes have failed.
    pub fn is_disk_full(&self) -> bool {
        self.outbox.shared.disk_full_at().is_some()
    }

    /// Whether another node held a lease at the latest commit.
    pub fn has_peers(&self) -> bool {
        self.outbox.shared.has_peers.load(Relaxed)
    }
}

impl Pending {
    pub fn bytes(&self) -> usize {
        self.write.blobs.0.iter().map(Vec::len).sum()
    }

    pub fn is_withdrawn(&self) -> bool {
        self.reply.as_ref().is_some_and(oneshot::Sender::is_closed)
    }
}
