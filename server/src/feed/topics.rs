//! Who listens to what.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use api::{RunHead, RunId};
use tokio::sync::broadcast;
use uuid::Uuid;

use super::posting::Posting;
use crate::store::{ScopeId, Scopes, Selection};

/// How many postings a listener may be behind before it has to read the database.
const RUN_BACKLOG: usize = 32;
const WIDE_BACKLOG: usize = 2048;

/// A run, a scope, or everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Topic(pub Uuid);

impl Topic {
    pub const ALL: Self = Self(Uuid::nil());

    /// The topics that hear of a run.
    pub(super) fn of(run: &RunHead) -> [Option<Self>; 3] {
        Self::around(Some(run.id), ScopeId::of(run))
    }

    pub(super) fn around(run: Option<RunId>, scope: ScopeId) -> [Option<Self>; 3] {
        [run.map(|run| Self(run.0)), Some(Self(scope.0)), Some(Self::ALL)]
    }
}

#[derive(Default)]
pub(super) struct Topics(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    channels: HashMap<Topic, Channel>,
    closed: bool,
}

struct Channel {
    sender: broadcast::Sender<Arc<Posting>>,
    backlog: usize,
    listeners: usize,
    wanting_deltas: usize,
}

/// Hears all that is posted to its topic from its creation on.
pub(super) struct Listener {
    pub postings: broadcast::Receiver<Arc<Posting>>,
    topics: Arc<Topics>,
    topic: Topic,
    wants_deltas: bool,
}

impl Topics {
    pub fn listen(self: &Arc<Self>, selection: &Selection, wants_deltas: bool) -> Listener {
        let (topic, backlog) = match selection {
            Selection::Run(run) => (Topic(run.0), RUN_BACKLOG),
            Selection::Scopes(Scopes::One(scope)) => (Topic(scope.0), WIDE_BACKLOG),
            _ => (Topic::ALL, WIDE_BACKLOG),
        };
        let mut registry = self.lock();
        let new = || Channel { sender: broadcast::Sender::new(backlog), backlog, listeners: 0, wanting_deltas: 0 };
        let channel = registry.channels.entry(topic).or_insert_with(new);
        channel.listeners += 1;
        channel.wanting_deltas += usize::from(wants_deltas);
        let postings = channel.sender.subscribe();
        if registry.closed {
            registry.channels.clear();
        }
        Listener { postings, topics: self.clone(), topic, wants_deltas }
    }

    pub fn post(&self, topics: &[Option<Topic>], posting: Posting) {
        let (registry, posting) = (self.lock(), Arc::new(posting));
        for channel in topics.iter().flatten().filter_map(|topic| registry.channels.get(topic)) {
            let _ = channel.sender.send(posting.clone());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lock().channels.is_empty()
    }

    pub fn have_listeners(&self, topics: &[Option<Topic>]) -> bool {
        let registry = self.lock();
        topics.iter().flatten().any(|topic| registry.channels.contains_key(topic))
    }

    pub fn want_deltas(&self, topics: &[Option<Topic>]) -> bool {
        let registry = self.lock();
        topics
            .iter()
            .flatten()
            .filter_map(|topic| registry.channels.get(topic))
            .any(|channel| channel.wanting_deltas > 0)
    }

    pub fn wanting_deltas(&self) -> Vec<Uuid> {
        let registry = self.lock();
        registry.channels.iter().filter(|(_, channel)| channel.wanting_deltas > 0).map(|(topic, _)| topic.0).collect()
    }

    /// Ends every listener's postings.
    pub fn hang_up(&self) {
        for channel in self.lock().channels.values_mut() {
            channel.sender = broadcast::Sender::new(channel.backlog);
        }
    }

    /// Hangs up, on later listeners too.
    pub fn close(&self) {
        *self.lock() = Registry { channels: HashMap::new(), closed: true };
    }

    fn lock(&self) -> MutexGuard<'_, Registry> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut registry = self.topics.lock();
        let Some(channel) = registry.channels.get_mut(&self.topic) else { return };
        channel.listeners -= 1;
        channel.wanting_deltas -= usize::from(self.wants_deltas);
        if channel.listeners == 0 {
            registry.channels.remove(&self.topic);
        }
    }
}
