//! Room for the events that wait for sockets.
//!
//! A message goes to a socket whole, so no sweep of the feed can take it back. Large ones share a fixed room instead.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

/// Events that wait for one socket. Beyond them, a subscription falls back to reading the database.
const EVENTS: usize = 16;
const LARGE_BYTES: usize = 16 << 10;
/// For the large events of all sockets together.
const ROOM_BYTES: usize = 32 << 20;
/// How long a socket may take for one message while that room is full.
const PATIENCE: Duration = Duration::from_secs(5);

static ROOM: Semaphore = Semaphore::const_new(ROOM_BYTES);

/// Those of one socket.
#[derive(Clone)]
pub struct Places {
    events: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

/// It is taken for as long as it exists.
pub struct Place {
    _event: OwnedSemaphorePermit,
    _large: Option<(OwnedSemaphorePermit, SemaphorePermit<'static>)>,
}

impl Places {
    pub fn new() -> Self {
        Self { events: Arc::new(Semaphore::new(EVENTS)), large: Arc::new(Semaphore::new(1)) }
    }

    pub async fn take(&self, bytes: usize) -> Option<Place> {
        let mut place = Place { _event: self.events.clone().acquire_owned().await.ok()?, _large: None };
        if bytes > LARGE_BYTES {
            let turn = self.large.clone().acquire_owned().await.ok()?;
            place._large = Some((turn, ROOM.acquire_many(bytes.min(ROOM_BYTES) as u32).await.ok()?));
        }
        Some(place)
    }

    /// Run this beside a write. It returns once the socket keeps others from their large events.
    pub async fn in_the_way(&self) {
        loop {
            tokio::time::sleep(PATIENCE).await;
            if self.large.available_permits() == 0 && ROOM.available_permits() == 0 {
                return;
            }
        }
    }
}
