//! Who listens to what, and what is kept for them.
//!
//! A sweep takes all that is kept for a listener that has asked for nothing since the sweep before. So however many
//! have stalled, together they keep only what has come into memory since then. Listeners that read a large event for
//! themselves share one copy, which comes into memory once, so slow readers of it do not sweep each other.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use api::{RunHead, RunId};
use tokio::sync::broadcast::{self, error::RecvError};
use uuid::Uuid;

use super::Cursor;
use super::posting::{Content, Frame, Posting};
use crate::store::{ScopeId, Scopes, Selection};

/// How many postings a listener may be behind before it has to read the database.
const RUN_BACKLOG: usize = 32;
const WIDE_BACKLOG: usize = 2048;
/// A topic's listeners are swept each time that this many entries have been posted to it.
const SWEEP_ENTRIES: usize = 64;
/// All listeners are swept each time that this much has been posted, or read from the database, for any of them.
const SWEEP_BYTES: usize = 8 << 20;
/// A smaller frame is not worth sharing.
const LARGE_BYTES: usize = 8 << 10;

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
    bytes_since_sweep: usize,
    /// The large frames that listeners have read for themselves, and that were alive at the latest sweep or counted since.
    large: BTreeMap<Cursor, Weak<Frame>>,
}

struct Channel {
    sender: broadcast::Sender<Arc<Posting>>,
    backlog: usize,
    listeners: Vec<Arc<Ear>>,
    wanting_deltas: usize,
    entries_posted: usize,
}

/// What is kept for one listener.
struct Ear {
    /// It is locked while the listener waits, and `None` once it has stalled.
    postings: tokio::sync::Mutex<Option<broadcast::Receiver<Arc<Posting>>>>,
    unsent: Mutex<VecDeque<Arc<Frame>>>,
    /// The listener has asked for nothing since the latest sweep.
    is_idle: AtomicBool,
}

/// Hears all that is posted to its topic from its creation on.
pub(super) struct Listener {
    ear: Arc<Ear>,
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
        let channel = registry.channels.entry(topic).or_insert_with(|| Channel::new(backlog));
        let postings = Some(channel.sender.subscribe()).into();
        let ear = Arc::new(Ear { postings, unsent: Mutex::default(), is_idle: false.into() });
        channel.listeners.push(ear.clone());
        channel.wanting_deltas += usize::from(wants_deltas);
        if registry.closed {
            registry.channels.clear();
        }
        Listener { ear, topics: self.clone(), topic, wants_deltas }
    }

    pub fn post(&self, topics: &[Option<Topic>], posting: Posting) {
        let (mut registry, posting) = (self.lock(), Arc::new(posting));
        for topic in topics.iter().flatten() {
            registry.channels.get_mut(topic).into_iter().for_each(|channel| channel.post(posting.clone()));
        }
        if Arc::strong_count(&posting) > 1 {
            registry.count(posting.bytes());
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

    /// Ends every listener, and any that is made later.
    pub fn close(&self) {
        *self.lock() = Registry { closed: true, ..Registry::default() };
    }

    fn lock(&self) -> MutexGuard<'_, Registry> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Registry {
    fn count(&mut self, bytes: usize) {
        self.bytes_since_sweep += bytes;
        if self.bytes_since_sweep >= SWEEP_BYTES {
            self.bytes_since_sweep = 0;
            self.channels.values().for_each(Channel::sweep);
            self.large.retain(|_, frame| frame.strong_count() > 0);
        }
    }

    /// Swaps a large frame for its equal, if that is in memory already. Says whether the frame has been counted.
    fn share(&mut self, frame: &mut Arc<Frame>) -> bool {
        let Some(id) = frame.id.filter(|_| frame.sse().len() >= LARGE_BYTES) else { return false };
        let is_counted = match self.large.get(&id).map(Weak::upgrade) {
            Some(Some(known)) if known.sse() == frame.sse() => {
                *frame = known;
                true
            }
            // It takes the room of a copy that has been sent.
            Some(None) => true,
            // It is new, or is a notification that a purge has changed.
            _ => false,
        };
        self.large.insert(id, Arc::downgrade(frame));
        is_counted
    }
}

impl Channel {
    fn new(backlog: usize) -> Self {
        let sender = broadcast::Sender::new(backlog);
        Self { sender, backlog, listeners: Vec::new(), wanting_deltas: 0, entries_posted: 0 }
    }

    fn post(&mut self, posting: Arc<Posting>) {
        if matches!(posting.content, Content::Logged(_)) {
            self.entries_posted += 1;
            if self.entries_posted.is_multiple_of(SWEEP_ENTRIES) {
                self.sweep();
            }
        }
        let _ = self.sender.send(posting);
    }

    fn sweep(&self) {
        for ear in &self.listeners {
            let Ok(mut postings) = ear.postings.try_lock() else { continue };
            if ear.is_idle.swap(true, Relaxed) {
                *postings = None;
                ear.unsent().clear();
            }
        }
    }
}

impl Ear {
    fn unsent(&self) -> MutexGuard<'_, VecDeque<Arc<Frame>>> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Listener {
    /// After `Lagged`, what was missed must be read from the database. Dropping the future loses nothing.
    pub async fn next(&self) -> Result<Arc<Posting>, RecvError> {
        let mut postings = self.ear.postings.lock().await;
        self.ear.is_idle.store(false, Relaxed);
        if let Some(postings) = &mut *postings {
            return postings.recv().await;
        }
        let registry = self.topics.lock();
        *postings = Some(registry.channels.get(&self.topic).ok_or(RecvError::Closed)?.sender.subscribe());
        Err(RecvError::Lagged(0))
    }

    /// The frames that its client has yet to be sent. A sweep may take them at any time.
    pub fn unsent(&self) -> MutexGuard<'_, VecDeque<Arc<Frame>>> {
        self.ear.is_idle.store(false, Relaxed);
        self.ear.unsent()
    }

    /// Swaps frames that it has read for itself for the copies that others keep. The rest count towards the next sweep.
    pub fn share(&self, frames: &mut [Arc<Frame>]) {
        let (mut registry, mut new_bytes) = (self.topics.lock(), 0);
        for frame in frames {
            if !registry.share(frame) {
                new_bytes += frame.sse().len();
            }
        }
        registry.count(new_bytes);
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let mut registry = self.topics.lock();
        let Some(channel) = registry.channels.get_mut(&self.topic) else { return };
        channel.listeners.retain(|ear| !Arc::ptr_eq(ear, &self.ear));
        channel.wanting_deltas -= usize::from(self.wants_deltas);
        if channel.listeners.is_empty() {
            registry.channels.remove(&self.topic);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{Logged, Position, ScopeEntry};

    fn entry(position: i64) -> Posting {
        let (owner, scope, cwd, at) = Default::default();
        let entry = ScopeEntry { position: Position(position), owner, scope, cwd, at, events: Vec::new() };
        Posting::new(Content::Logged(Logged::Scope(entry)))
    }

    #[tokio::test]
    async fn a_stalled_listener_keeps_no_entry_alive_and_is_told_that_it_missed_some() {
        let topics = Arc::<Topics>::default();
        let [stalled, reading] = [(); 2].map(|()| topics.listen(&Selection::Scopes(Scopes::All), false));
        let mut heard = Vec::new();
        for position in 0..3 * SWEEP_ENTRIES {
            topics.post(&[Some(Topic::ALL)], entry(position as i64));
            heard.push(Arc::downgrade(&reading.next().await.unwrap()));
        }
        assert!(heard.iter().all(|posting| posting.upgrade().is_none()));
        assert!(matches!(stalled.next().await, Err(RecvError::Lagged(_))));
        topics.post(&[Some(Topic::ALL)], entry(1000));
        assert!(stalled.next().await.is_ok());
    }

    /// As one stream reads it from the database.
    fn read_by(listener: &Listener, position: i64, text: &str) -> Weak<Frame> {
        let (owner, scope, cwd, at) = Default::default();
        let events = vec![api::EventBody::Steered { message: text.into() }];
        let entry = ScopeEntry { position: Position(position), owner, scope, cwd, at, events };
        let mut frames = Posting::new(Content::Logged(Logged::Scope(entry))).frames().to_vec();
        listener.share(&mut frames);
        let frame = Arc::downgrade(&frames[0]);
        *listener.unsent() = frames.into();
        frame
    }

    #[test]
    fn slow_readers_of_a_large_event_keep_one_copy_until_they_stall() {
        let (topics, text) = (Arc::<Topics>::default(), "a".repeat(SWEEP_BYTES / 8));
        let listeners = [(); 20].map(|()| topics.listen(&Selection::Scopes(Scopes::All), false));
        let copies = listeners.each_ref().map(|listener| read_by(listener, 1, &text));
        assert_eq!(copies[0].strong_count(), listeners.len());

        let changed = read_by(&listeners[0], 1, &text.replace('a', "b"));
        assert_eq!(changed.strong_count(), 1);

        for _ in 0..20 {
            listeners[0].unsent().clear();
            read_by(&listeners[0], 2, &text);
        }
        assert_eq!(copies[0].strong_count(), listeners.len() - 1);

        (3..19).for_each(|position| drop(read_by(&listeners[0], position, &text)));
        assert_eq!(copies[0].strong_count(), 0);
    }
}
