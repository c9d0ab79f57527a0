//! What every kind of run needs from the server that it runs in.

use std::time::Duration;

use api::{DeltaKind, RunStatus, Usage};
use chrono::{DateTime, Utc};
use journal::{Letter, LetterId, Record, State};
use tokio::sync::watch;
use uuid::Uuid;

/// One claim on one run.
pub trait Host: Sync {
    fn node(&self) -> Uuid;

    fn signals(&self) -> watch::Receiver<Signal>;

    /// The silence after which a run is quiet.
    fn quiet_after(&self) -> Duration;

    /// Stores all of `commit` or none. It waits for a database that is away.
    fn commit(&self, commit: Commit) -> impl Future<Output = Result<Receipt, Halt>> + Send;

    /// The letters in the inbox that were posted after `seen`, oldest first.
    fn letters(&self, seen: LetterId) -> impl Future<Output = Result<Vec<Letter>, Halt>> + Send;

    /// In how much of the invocation's counted time nothing could work, if that is more than `state` knows of.
    fn more_idle_time(&self, state: &State) -> impl Future<Output = Result<Option<Duration>, Halt>> + Send;

    /// Stops everything under the run. Returns whether any of that has yet to end.
    fn stop_descendants(&self) -> impl Future<Output = Result<bool, Halt>> + Send;

    /// Shows output to whoever is watching now. It is not stored.
    fn show(&self, delta: Delta);
}

/// The run is no longer this driver's, or nothing more can be stored for it. The driver must stop at once.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error("another node owns the run")]
    Fenced,
    #[error("{0}")]
    Failed(api::Error),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Signal {
    /// The latest letter that is known to have been posted.
    pub mail: LetterId,
    pub order: Order,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    #[default]
    Work,
    /// Finish the step in flight, start no other, and park the run unless it is to end.
    Yield,
    /// Give up the step in flight too.
    Leave,
}

#[derive(Debug)]
pub struct Commit {
    /// May be empty, which only asks for a fresh [`Receipt`].
    pub records: Vec<Record>,
    /// The run after `records`.
    pub status: RunStatus,
    /// The letters that `records` account for, which leave the inbox.
    pub taken: Vec<LetterId>,
    pub release: Option<Release>,
}

/// Lets go of the run, at its end or to park it.
#[derive(Clone, Copy, Debug)]
pub struct Release {
    /// The commit is declined when a later letter than this has been posted.
    pub seen: LetterId,
    /// The run has work to do, and wants a node as soon as one has room.
    pub ready: bool,
    /// The run must be looked at by this time, room or not.
    pub wake_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Default)]
pub struct Receipt {
    /// The latest letter posted. When it is past [`Release::seen`], nothing was stored.
    pub mail: LetterId,
    /// Says which budget above the run is spent, if one is.
    pub spent: Option<String>,
    /// What the run's descendants have used.
    pub usage_below: Usage,
}

#[derive(Debug, PartialEq)]
pub struct Delta {
    pub kind: DeltaKind,
    pub text: String,
    pub turn: u32,
    /// The characters of this kind that came before it.
    pub offset: u64,
}
