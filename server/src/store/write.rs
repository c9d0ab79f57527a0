//! One write: what is sent to `apply_write` in `sql/batch.sql`, and the receipt that comes back.

use std::sync::Arc;

use api::{RunHead, RunId};
use journal::{LetterId, Record, State};
use serde::{Deserialize, Serialize};

use super::op::{Addition, Blobs, CallingRun, DocumentChange, IdempotencyKey, Op};
use super::{Epoch, Once, Position, Revision};

/// What a write is tied to.
#[derive(Default)]
pub struct Terms {
    pub once: Option<Once>,
    /// If it is stale, so is the whole write.
    pub revision: Option<Revision>,
}

impl From<Option<Once>> for Terms {
    fn from(once: Option<Once>) -> Self {
        Self { once, revision: None }
    }
}

pub(super) struct Write {
    op: Op,
    once: Option<IdempotencyKey>,
    revision: Option<DocumentChange>,
    pub blobs: Blobs,
    /// The entries that it stores, so that the node need not read back what it wrote.
    pub entries: Vec<PendingEntry>,
    /// Its batch does all that a tick does.
    pub looks: bool,
}

/// A write as SQL takes it, among others whose blobs come before its own.
#[derive(Serialize)]
pub(super) struct BatchedWrite<'a> {
    #[serde(flatten)]
    op: &'a Op,
    #[serde(skip_serializing_if = "Option::is_none")]
    once: &'a Option<IdempotencyKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    revision: &'a Option<DocumentChange>,
    blobs_before: usize,
    blob_count: usize,
}

impl From<Op> for Write {
    fn from(op: Op) -> Self {
        Self::new(|_| op)
    }
}

impl Write {
    pub fn new(op: impl FnOnce(&mut Blobs) -> Op) -> Self {
        Self::under(Terms::default(), &(), op)
    }

    /// `memo` is kept for the repeats of an idempotent call.
    pub fn under(Terms { once, revision }: Terms, memo: &impl Serialize, op: impl FnOnce(&mut Blobs) -> Op) -> Self {
        let once = once.map(|Once { id, fingerprint, caller }| {
            let caller = caller.map(|(run, epoch)| CallingRun { run, epoch });
            IdempotencyKey { id, fingerprint, memo: serde_json::json!(memo), caller }
        });
        let (revision, mut blobs) = revision.map(|it| (Some(it.change), it.blobs)).unwrap_or_default();
        Self { op: op(&mut blobs), once, revision, blobs, entries: Vec::new(), looks: false }
    }

    pub fn storing(mut self, entries: impl IntoIterator<Item = PendingEntry>) -> Self {
        self.entries.extend(entries);
        self
    }

    pub fn after_blobs(&self, blobs_before: usize) -> BatchedWrite<'_> {
        let Self { op, once, revision, blobs, .. } = self;
        BatchedWrite { op, once, revision, blobs_before, blob_count: blobs.0.len() }
    }

    /// The claim that ends with it.
    pub fn releases(&self) -> Option<(RunId, Epoch)> {
        match self.op {
            Op::Append { addition: Addition { run, epoch, .. }, release: Some(_), .. }
            | Op::AbandonRun { run, epoch }
            | Op::DeclineRun { run, epoch, .. } => Some((run, epoch)),
            _ => None,
        }
    }
}

pub(super) struct PendingEntry {
    pub head: Arc<RunHead>,
    pub records: Vec<Record>,
    /// One more record, and the state after it, which count only if the run is claimed as it is stored.
    pub if_claimed: Option<(Record, Box<State>)>,
}

impl PendingEntry {
    pub fn new(head: Arc<RunHead>, records: Vec<Record>) -> Self {
        Self { head, records, if_claimed: None }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Receipt {
    pub refused: Option<Refusal>,
    /// One for each entry stored, in the order of the write's `entries`.
    pub placed: Vec<Placed>,
    pub mail: LetterId,
    pub spent: Option<String>,
    /// What the run's descendants have used.
    pub below: Option<api::Usage>,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Refusal {
    /// The epoch is stale.
    Fenced,
    /// Mail has come that the owner has not seen.
    Mail,
    /// The run is no longer as the caller read it.
    Changed,
    /// The idempotency key has been used.
    Repeated,
    Revoked,
    Spent,
    QueueFull,
    InboxFull,
    ParentEnding,
    TooManyDescendants,
    DescendantLive,
    DuplicateName,
}

#[derive(Debug, Deserialize)]
pub(super) struct Placed {
    pub position: Position,
    pub handle: Option<String>,
    pub alias: Option<String>,
    /// Present when the run was claimed for this node.
    pub epoch: Option<Epoch>,
}

impl Placed {
    /// Gives a new run the names that were free.
    pub fn name(&self, head: &mut Arc<RunHead>) {
        if self.handle.is_some() && (&self.handle, &self.alias) != (&head.handle, &head.alias) {
            let head = Arc::make_mut(head);
            (head.handle, head.alias) = (self.handle.clone(), self.alias.clone());
        }
    }
}
