//! Who listens to what, and what is kept for them.
//!
//! A sweep takes all that is kept for a listener that has asked for nothing since the sweep before. So however many
//! have stalled, together they keep only what has come into memory since then.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use api::{RunHead, RunId};
use tokio::sync::broadcast::{self, error::RecvError};
use uuid::Uuid;

use super::posting::{Content, Frame, Posting};
use crate::store::{ScopeId, Scopes, Selection};

/// How many postings a listener may be behind before it has to read the database.
const RUN_BACKLOG: usize = 32;
const WIDE_BACKLOG: usize = 2048;
/// A topic's listeners are swept each time that this many entries have been posted to it.
const SWEEP_ENTRIES: usize = 64;
/// All listeners are swept each time that this much has been posted, or read from the database, for any of them.
const SWEEP_BYTES: usize = 8 << 20;
const MAX_PATIENCE: u32 = 256;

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
    /// Since the listener last asked for anything.
    sweeps: AtomicU32,
    /// How many of those its unsent frames outlast.
    patience: AtomicU32,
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
        let ear = Arc::new(Ear { postings, unsent: Mutex::default(), sweeps: 0.into(), patience: 1.into() });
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
        }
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
            let outlasted = ear.sweeps.fetch_add(1, Relaxed);
            if outlasted > 0 {
                *postings = None;
            }
            if outlasted >= ear.patience.load(Relaxed) {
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
        self.ear.sweeps.store(0, Relaxed);
        if let Some(postings) = &mut *postings {
            return postings.recv().await;
        }
        let registry = self.topics.lock();
        *postings = Some(registry.channels.get(&self.topic).ok_or(RecvError::Closed)?.sender.subscribe());
        Err(RecvError::Lagged(0))
    }

    /// The frames that its client has yet to be sent. A sweep may take them at any time.
    pub fn unsent(&self) -> MutexGuard<'_, VecDeque<Arc<Frame>>> {
        self.ear.sweeps.store(0, Relaxed);
        self.ear.unsent()
    }

    /// Notes that it has come back for frames that a sweep took. Its client is slow and not gone, so it keeps them
    /// longer next time. Otherwise a few slow readers of large events would take them from each other for ever.
    pub fn note_return(&self) {
        self.ear.patience.store(MAX_PATIENCE.min(2 * self.ear.patience.load(Relaxed)), Relaxed);
    }

    /// Counts frames that it has read for itself towards the next sweep.
    pub fn count(&self, frames: &[Arc<Frame>]) {
        self.topics.lock().count(frames.iter().map(|frame| frame.sse().len()).sum());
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
    use crate::feed::posting::LiveDelta;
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

    #[test]
    fn a_listener_that_has_come_back_keeps_its_frames_through_more_sweeps() {
        let topics = Arc::<Topics>::default();
        let listener = topics.listen(&Selection::Scopes(Scopes::All), false);
        let delta = runtime::Delta { kind: api::DeltaKind::Text, text: "a".into(), turn: 1, offset: 0 };
        let delta = LiveDelta::new(&journal::fixture::head(), delta);
        let posting = Posting::new(Content::Delta { after: Position(0), delta });
        for expected in [1, 2, 4] {
            listener.unsent().extend(posting.frames().iter().cloned());
            let outlasts_a_sweep = || {
                topics.lock().count(SWEEP_BYTES);
                !listener.ear.unsent().is_empty()
            };
            assert_eq!(std::iter::repeat_with(outlasts_a_sweep).take_while(|kept| *kept).count(), expected);
            listener.note_return();
        }
    }
}
