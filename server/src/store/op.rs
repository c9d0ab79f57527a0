//! Every kind of write, with its parts. `sql/ops.sql` declares a type with the same fields for each, and a test holds
//! the two together.

use api::{Outcome, Phase, RunId, RunKind, Usage};
use chrono::{DateTime, Utc};
use journal::LetterId;
use serde::Serialize;
use serde_json::Value;
use uuid::Uuid;

use super::{Epoch, ScopeId};

/// Each is carried out by the SQL function of its name. One with an `epoch` does nothing unless that is the run's.
#[derive(Serialize)]
#[serde(tag = "op", content = "parts", rename_all = "snake_case")]
pub(super) enum Op {
    /// For a revision alone, or for a batch's own work.
    Nothing,
    /// Most writes are these, and Postgres pays for each key that it parses, so absent parts are left out.
    Append {
        #[serde(flatten)]
        addition: Addition,
        phase: Phase,
        #[serde(skip_serializing_if = "Option::is_none")]
        outcome: Option<Outcome>,
        /// The run's pool has counted it as queued until now.
        dequeues: bool,
        /// The letters that the records have dealt with.
        taken: Vec<LetterId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        release: Option<Release>,
        seeks_approval: bool,
        /// For every agent above the run.
        #[serde(skip_serializing_if = "Option::is_none")]
        letter_above: Option<Blob>,
        /// At a child's end.
        #[serde(skip_serializing_if = "Option::is_none")]
        letter_to_parent: Option<Blob>,
        #[serde(skip_serializing_if = "Option::is_none")]
        resolution: Option<Resolution>,
        /// The model that its usage is counted for, once that is not the spawn's.
        #[serde(skip_serializing_if = "Option::is_none")]
        changed_model: Option<String>,
    },
    Annotate {
        #[serde(flatten)]
        addition: Addition,
        evicted: bool,
    },
    CreateRuns {
        scope_id: ScopeId,
        owner: String,
        scope: String,
        /// Present when their ends share a notification.
        batch_id: Option<Uuid>,
        /// Present when their ends share a post to a webhook.
        delivery: Option<Delivery>,
        runs: Vec<NewRun>,
    },
    ReopenRun {
        run: RunId,
        epoch: Epoch,
        invocation: Invocation,
        by_client: bool,
    },
    Post {
        run: RunId,
        letter: Blob,
        stops: bool,
        steer: Option<Steer>,
        answer: Option<Answer>,
    },
    StopDescendants {
        run: RunId,
        epoch: Epoch,
        letter: Blob,
    },
    CheckBudget {
        run: RunId,
    },
    Charge {
        run: RunId,
        usage: Usage,
    },
    LeaveRun {
        run: RunId,
        invocation: u32,
    },
    ConsumeRun {
        run: RunId,
    },
    Acknowledge {
        ids: Vec<Uuid>,
    },
    PurgeRun {
        run: RunId,
        epoch: Epoch,
    },
    AbandonRun {
        run: RunId,
        epoch: Epoch,
    },
    DeclineRun {
        run: RunId,
        epoch: Epoch,
        why: String,
    },
    RevokeToken {
        token_id: Uuid,
        letter: Blob,
    },
    TellPeers {
        messages: Vec<Blob>,
    },
}

/// The number of one of a write's [`Blobs`], from 1.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Blob(usize);

/// The parts that SQL only stores. They travel as `bytea`, which Postgres does not parse and which can hold U+0000.
#[derive(Default)]
pub(super) struct Blobs(pub Vec<Vec<u8>>);

impl Blobs {
    pub fn add(&mut self, bytes: Vec<u8>) -> Blob {
        self.0.push(bytes);
        Blob(self.0.len())
    }

    pub fn add_json(&mut self, value: &impl Serialize) -> Blob {
        self.add(json_bytes(value))
    }
}

pub(super) fn json_bytes(value: &impl Serialize) -> Vec<u8> {
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(&mut json, value).expect("stored values have only string keys");
    json
}

/// Records for a journal, and how the run stands after them.
#[derive(Serialize)]
pub(super) struct Addition {
    pub run: RunId,
    pub epoch: Epoch,
    /// It may be empty.
    pub records: Blob,
    pub status: Blob,
    /// The run's own totals.
    pub tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// What these records add to them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// All of the run's incidents, if these records change any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incidents: Option<Blob>,
}

#[derive(Serialize)]
pub(super) struct Release {
    /// The write is refused if a later letter has been posted.
    pub seen: LetterId,
    pub ready: bool,
    pub wake_at: Option<DateTime<Utc>>,
}

/// What becomes of the row of a run that was stored before it was resolved.
#[derive(Serialize)]
pub(super) struct Resolution {
    pub head: Blob,
    pub agent: String,
    pub model: String,
    pub terms: String,
    pub token_budget: i64,
    pub cost_budget: Option<f64>,
}

#[derive(Serialize)]
pub(super) struct Delivery {
    pub id: Uuid,
    pub webhook: String,
}

#[derive(Serialize)]
pub(super) struct NewRun {
    /// That of the first run, or else the run just before it.
    pub parent_id: Option<RunId>,
    pub head: Blob,
    pub columns: Columns,
    pub invocation: Invocation,
}

/// Named as in the table `runs`.
#[derive(Serialize)]
pub(super) struct Columns {
    pub id: RunId,
    pub scope_id: ScopeId,
    pub site: String,
    pub clone_id: Option<RunId>,
    pub kind: RunKind,
    pub agent: String,
    pub model: String,
    pub cwd: String,
    pub words: String,
    pub terms: String,
    pub handle: Option<String>,
    pub alias: Option<String>,
    pub webhook: Option<String>,
    pub schedule_id: Option<Uuid>,
}

#[derive(Serialize)]
pub(super) struct Invocation {
    pub number: u32,
    /// `None` for the first token.
    pub token_id: Option<Uuid>,
    pub background: bool,
    pub pool: Pool,
    pub queue_until: Option<DateTime<Utc>>,
    pub max_tokens: i64,
    pub max_cost_usd: Option<f64>,
    pub queued: Stage,
    /// It follows `queued` if the run can start at once. The run is then stored claimed, which saves two commits.
    pub started: Stage,
}

/// Records of a new invocation, and how the run stands after them.
#[derive(Serialize)]
pub(super) struct Stage {
    pub records: Blob,
    pub status: Blob,
    pub phase: Phase,
}

#[derive(Serialize)]
pub(super) struct Pool {
    pub id: Uuid,
    pub kind: &'static str,
    /// The pool whose queue is limited together with this one's.
    pub twin: Option<Uuid>,
}

/// A steer's sender is told whether the run was queued, so the write is refused if that has changed.
#[derive(Serialize)]
pub(super) struct Steer {
    pub was_queued: bool,
    pub record: Blob,
}

/// It is refused if a letter has come after `seen`, since that may have answered the call.
#[derive(Serialize)]
pub(super) struct Answer {
    pub call_id: String,
    pub seen: LetterId,
}

/// Any write may have one. It is refused if the key has been used, or if the calling run has changed hands.
#[derive(Serialize)]
pub(super) struct IdempotencyKey {
    pub id: Uuid,
    pub fingerprint: Uuid,
    /// What a repeat is told.
    pub memo: Value,
    pub caller: Option<CallingRun>,
}

#[derive(Serialize)]
pub(super) struct CallingRun {
    pub run: RunId,
    pub epoch: Epoch,
}

/// Any write may have one. It is refused unless the document is still at `version`.
#[derive(Serialize)]
pub(super) struct DocumentChange {
    pub id: Uuid,
    pub kind: String,
    pub version: i64,
    pub scope_id: ScopeId,
    pub owner: String,
    pub scope: String,
    /// `None` deletes the document.
    pub body: Option<Blob>,
    pub added_parts: Vec<NewPart>,
    pub removed_parts: Vec<String>,
    pub name: Option<String>,
    pub site: Option<String>,
    pub wake_at: Option<DateTime<Utc>>,
    /// An entry of the scope.
    pub events: Option<Blob>,
    /// Records for a run's journal.
    pub log: Option<ForRun>,
    pub letter: Option<ForRun>,
    pub notification: Option<Notification>,
}

#[derive(Serialize)]
pub(super) struct NewPart {
    pub name: String,
    pub is_text: bool,
    pub body: Blob,
}

#[derive(Serialize)]
pub(super) struct ForRun {
    pub run: RunId,
    pub content: Blob,
}

#[derive(Serialize)]
pub(super) struct Notification {
    pub id: Uuid,
    pub about: RunId,
    pub announcement: Blob,
}
