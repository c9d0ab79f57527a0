//! Committed events and live deltas, fanned out to subscribers.
//!
//! One task puts everything in commit order. It takes this node's entries from memory, and reads other nodes' only
//! when somebody here wants them. A subscriber that falls behind reads the database itself, so it never holds up a
//! run or grows a buffer.

mod cursor;
mod drafts;
mod ending;
mod posting;
mod relay;
mod subscription;
mod topics;

use std::sync::{Arc, PoisonError, RwLock};

use api::RunHead;
pub use cursor::Cursor;
use drafts::Drafts;
pub use ending::Ending;
use posting::LiveDelta;
use relay::Input;
pub use relay::Relay;
pub use subscription::{Filter, Subscription};
use tokio::sync::mpsc;
pub use topics::Topic;
use topics::Topics;
use uuid::Uuid;

use crate::store::{Entry, Others, PeerMessage, Position, Store};

/// When the relay is this far behind, more input is dropped. It then finds the entries in the database.
const BACKLOG: usize = 4096;
/// A node that watches more topics than this asks the other nodes for all deltas.
const MAX_WATCHED: usize = 64;

#[derive(Clone)]
pub struct Feed(Arc<Shared>);

struct Shared {
    store: Store,
    topics: Arc<Topics>,
    input: mpsc::Sender<Input>,
    peers_watch: RwLock<Vec<Uuid>>,
    drafts: Drafts,
}

impl Feed {
    /// Nothing is delivered until the [`Relay`] is run.
    pub fn new(store: Store) -> (Self, Relay) {
        let (input, inputs) = mpsc::channel(BACKLOG);
        let topics = Arc::<Topics>::default();
        let relay = Relay::new(store.clone(), topics.clone(), inputs);
        let shared = Shared { store, topics, input, peers_watch: RwLock::default(), drafts: Drafts::default() };
        (Self(Arc::new(shared)), relay)
    }

    pub fn drafts(&self) -> &Drafts {
        &self.0.drafts
    }

    /// Takes the entries of one of this node's batches, whose positions are after `before` and up to `after`.
    pub fn committed(&self, before: Position, after: Position, entries: Vec<Entry>, others: Option<Others>) {
        let _ = self.0.input.try_send(Input::Committed { before, after, entries, others });
    }

    /// Shows a delta to the subscribers of every node.
    pub fn show(&self, run: &RunHead, delta: runtime::Delta) {
        self.0.drafts.extend(run.id, &delta);
        let topics = Topic::of(run);
        let here = self.0.topics.want_deltas(&topics);
        let watched = self.0.peers_watch.read().unwrap_or_else(PoisonError::into_inner);
        let elsewhere = topics.iter().flatten().any(|topic| watched.contains(&topic.0));
        if !here && !elsewhere {
            return;
        }
        let delta = LiveDelta::new(run, delta);
        if elsewhere {
            self.0.store.tell_peers(delta.pieces());
        }
        if here {
            let _ = self.0.input.try_send(Input::Delta(delta));
        }
    }

    /// The topics whose deltas must come from other nodes: all that are wanted but those of runs driven here.
    pub fn watching(&self, is_driven_here: impl Fn(api::RunId) -> bool) -> Vec<Uuid> {
        let mut watched = self.0.topics.wanting_deltas();
        watched.retain(|topic| !is_driven_here(api::RunId(*topic)));
        watched.sort_unstable();
        if watched.len() > MAX_WATCHED { vec![Topic::ALL.0] } else { watched }
    }

    pub fn set_peers_watch(&self, topics: Vec<Uuid>) {
        *self.0.peers_watch.write().unwrap_or_else(PoisonError::into_inner) = topics;
    }

    /// Passes on what other nodes say, for ever.
    pub async fn listen_to_peers(self) {
        let (mut peers, mut partial) = (self.0.store.peers(), None);
        loop {
            match peers.next::<LiveDelta>().await {
                PeerMessage::Committed { position, look } => {
                    self.committed(position, position, Vec::new(), None);
                    if look {
                        self.0.store.look();
                    }
                }
                PeerMessage::Delta(piece) => match piece.after(partial.take()) {
                    delta if delta.bytes_to_come > 0 => partial = Some(delta),
                    delta => drop(self.0.input.try_send(Input::Delta(delta))),
                },
            }
        }
    }

    /// Ends every stream and wait, once what was committed has been delivered.
    pub async fn close(&self) {
        let _ = self.0.input.send(Input::Close).await;
    }
}
