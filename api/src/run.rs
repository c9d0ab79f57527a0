//! A run, as clients see it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Isolation, Object, PendingCall, PendingKind, Seconds, ServiceTier, Thinking, Usage, Worktree, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct RunId(pub Uuid);

impl RunId {
    pub fn generate() -> Self {
        Self(Uuid::now_v7())
    }
}

impl std::fmt::Display for RunId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

words! {
    RunKind {
        Agent = "agent",
        Team = "team",
        Workflow = "workflow",
    }
}

words! {
    /// `waiting` is for a child, an approval or a client's tool. A `terminal` run has an outcome.
    #[derive(Default)]
    Phase {
        #[default]
        Queued = "queued",
        Running = "running",
        Waiting = "waiting",
        Terminal = "terminal",
    }
}

words! {
    /// How an invocation ended.
    Outcome {
        Completed = "completed",
        Error = "error",
        TurnLimit = "turn_limit",
        Timeout = "timeout",
        QueueTimeout = "queue_timeout",
        BudgetLimit = "budget_limit",
        Cancelled = "cancelled",
        Lost = "lost",
    }
}

words! {
    /// `quiet` is a minute without output by default, and `stale` five. An `orphaned` run's node has lost its lease,
    /// and no other has taken over yet. An `unreadable` run waits for a node that knows all that is stored of it, and
    /// its `activity` says what the others do not.
    #[derive(Default)]
    Health {
        #[default]
        Ok = "ok",
        Quiet = "quiet",
        Stale = "stale",
        Orphaned = "orphaned",
        Unreadable = "unreadable",
    }
}

words! {
    /// How a sandbox is enforced: in `namespaces` of its own, or by `landlock` and seccomp alone.
    SandboxMechanism {
        Namespaces = "namespaces",
        Landlock = "landlock",
    }
}

/// Where a run's commands have connected through the sandbox's proxy, each as `host:port`, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Hosts {
    /// At most 32.
    pub reached: Vec<String>,
    /// At most 32, of which 8 are on loopback.
    pub refused: Vec<String>,
    /// There were more than the lists hold.
    pub truncated: bool,
}

impl Hosts {
    pub fn is_empty(&self) -> bool {
        self.reached.is_empty() && self.refused.is_empty()
    }
}

/// Why an invocation did not complete.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunError {
    pub code: String,
    /// Quotes the provider, where the provider refused.
    pub message: String,
}

/// The limits in effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Limits {
    pub max_turns: u32,
    pub wrap_up_turns: u32,
    pub max_duration_s: Seconds,
    pub queue_timeout_s: Seconds,
    pub max_tokens: u64,
    pub max_cost_usd: Option<f64>,
}

/// What the caller asked for and did not get.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Requested {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub thinking: Option<Thinking>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub service_tier: Option<ServiceTier>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub isolation: Option<Isolation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub inherit_context: Option<bool>,
    /// Of a parent's `Agent` call.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub run_in_background: Option<bool>,
}

words! {
    ModelChangeReason {
        Fallback = "fallback",
        Resume = "resume",
    }
}

/// A change of a run's model or of its thinking level.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ModelChange {
    pub reason: ModelChangeReason,
    pub from: String,
    pub to: String,
    pub thinking: Option<Thinking>,
    pub service_tier: Option<ServiceTier>,
}

/// What is settled about a run when it is spawned. Only its model can change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunHead {
    pub id: RunId,
    pub kind: RunKind,
    pub owner: String,
    pub scope: String,
    pub agent: String,
    /// The program that drives it. It is left out for the server's own loop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub runner: Option<String>,
    pub display_name: String,
    pub color: Option<String>,
    /// Reaches a top-level run within its scope.
    pub handle: Option<String>,
    /// A second handle, from the spawn's `name`.
    pub alias: Option<String>,
    pub description: String,
    /// With a `repo`, a folder of that: `.` is its top.
    pub cwd: String,
    /// The repository that it started from by URL, or that a run above it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub repo: Option<crate::Repo>,
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Object>,
    /// `provider/id`: the one that it is on now.
    pub model: String,
    pub thinking: Option<Thinking>,
    pub service_tier: Option<ServiceTier>,
    pub requested: Requested,
    pub root_id: RunId,
    pub parent_id: Option<RunId>,
    /// The parent's tool call that spawned it.
    pub parent_call_id: Option<String>,
    /// 1 for a top-level run.
    pub depth: u32,
    pub schedule_id: Option<Uuid>,
    /// The webhook that is told of each of its ends.
    pub notify: Option<String>,
    /// Only nodes of this site drive it. Empty with a `repo`, since any node can.
    pub site: String,
    #[serde(serialize_with = "crate::time::write")]
    pub created_at: DateTime<Utc>,
}

impl RunHead {
    /// What stands for the `model` of a run whose runner has its own sign-in.
    pub fn own_model(runner: &str) -> String {
        format!("{runner}/own-sign-in")
    }

    pub fn follow(&mut self, change: &ModelChange) {
        (self.model, self.thinking, self.service_tier) = (change.to.clone(), change.thinking, change.service_tier);
    }
}

/// How much of a model's context window a run takes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ContextSize {
    pub tokens: u64,
    pub window: u64,
}

/// What changes as a run goes on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunStatus {
    pub phase: Phase,
    pub outcome: Option<Outcome>,
    pub error: Option<RunError>,
    pub health: Health,
    /// What it is doing, in a few words.
    pub activity: Option<String>,
    /// The calls that wait for the client.
    pub pending_calls: Vec<PendingCall>,
    /// The steps that its model has planned with `todo_write`. It is left out while there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<crate::PlanItem>,
    /// No caller waited for this invocation when it was asked for.
    pub background: bool,
    /// 1 for the spawn, and one more for each resume.
    pub invocation: u32,
    /// Model calls in this invocation, retries and compactions aside.
    pub turns: u32,
    pub lifetime_turns: u32,
    /// The turns that a rewind has taken back. It is left out while there are none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewound_turns: Vec<crate::Turns>,
    pub tool_uses: u32,
    pub compactions: u32,
    /// How full the model's context window is. `null` before the first reply.
    pub context_percent: Option<f64>,
    /// The same in tokens. It is left out before the first reply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub context: Option<ContextSize>,
    /// Over the run's lifetime.
    pub usage: Usage,
    /// `usage`, and that of everything under it.
    pub tree_usage: Usage,
    pub limits: Limits,
    /// It answered after it was told to wrap up.
    pub wrapped_up: bool,
    /// The node that drives it.
    pub node: Option<Uuid>,
    pub worktree: Option<Worktree>,
    /// It is left out when the run has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub gate: Option<Box<crate::Gate>>,
    /// Its latest publication. It is left out until there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub published: Option<Box<crate::Publication>>,
    /// What confined its latest command. It is left out before the first, and without a sandbox.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub sandbox_mechanism: Option<SandboxMechanism>,
    /// Over the run's lifetime. It is left out while there are none.
    #[serde(default, skip_serializing_if = "Hosts::is_empty")]
    pub hosts: Hosts,
    /// The latest. It is left out while the run is on the model that it was spawned with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub model_change: Option<Box<ModelChange>>,
    /// The number of active incidents.
    pub incidents: u32,
    pub warnings: Vec<String>,
    /// The first 500 characters of the result.
    pub result_preview: Option<String>,
    /// Its result has been taken, so no notification reports its end.
    pub consumed: bool,
    /// It is left out of lists.
    pub evicted: bool,
    #[serde(serialize_with = "crate::time::write")]
    pub started_at: Option<DateTime<Utc>>,
    #[serde(serialize_with = "crate::time::write")]
    pub ended_at: Option<DateTime<Utc>>,
}

impl RunStatus {
    pub fn awaits_approval(&self) -> bool {
        self.pending_calls.iter().any(|call| call.kind == PendingKind::Approval)
    }

    /// For an approval, or for the answer to a question.
    pub fn awaits_user(&self) -> bool {
        self.pending_calls.iter().any(|call| call.kind.is_for_user())
    }
}

/// One agent's conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Run {
    #[serde(flatten)]
    pub head: RunHead,
    #[serde(flatten)]
    pub status: RunStatus,
}

impl Run {
    /// A head is stored as it was at the spawn, so the status says which model the run is on.
    pub fn new(mut head: RunHead, status: RunStatus) -> Self {
        status.model_change.iter().for_each(|change| head.follow(change));
        Self { head, status }
    }
}

/// A run with its answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunResult {
    #[serde(flatten)]
    pub run: Run,
    /// The whole answer, or the latest assistant text when it ended otherwise. `null` until it ends.
    pub result: Option<String>,
    /// The value that fits the spawn's `output_schema`.
    pub structured: Option<serde_json::Value>,
}

impl From<Run> for RunResult {
    fn from(run: Run) -> Self {
        Self { run, result: None, structured: None }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunRef {
    /// An id, a handle or an alias.
    pub run: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ResultQuery {
    /// An id, a handle or an alias.
    pub run: String,
    /// Wait this long for the end.
    pub wait_s: Option<Seconds>,
    /// Default: the latest.
    pub invocation: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunQuery {
    pub kind: Option<RunKind>,
    pub phase: Option<Phase>,
    pub outcome: Option<Outcome>,
    /// In any letter case.
    pub agent: Option<String>,
    pub background: Option<bool>,
    /// Runs in this folder or below it.
    pub cwd: Option<String>,
    /// The children of this run.
    pub parent: Option<String>,
    /// The runs that this schedule started: its id or its name.
    pub schedule: Option<String>,
    /// Include children. With `parent`, include all that is under it.
    pub nested: Option<bool>,
    /// Include evicted runs, and the runs under them.
    pub include_evicted: Option<bool>,
    /// Words that the description or the first 8 KiB of the first prompt must hold, or the starts of them.
    pub q: Option<String>,
    /// Up to 8 of `key=value`, all of which the run's `metadata` must have as a string, a number or a boolean.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Vec<String>>,
    /// The start or the end of the id.
    pub id_part: Option<String>,
    /// A whole handle or alias, in any letter case.
    pub handle: Option<String>,
    /// Items per page. Default: 50. At most 500.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Evict {
    /// An id, a handle or an alias.
    pub run: String,
    /// Delete everything that is stored of the run and its descendants.
    pub purge: Option<bool>,
}

/// What is listed of an evicted run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Tombstone {
    pub id: RunId,
    pub owner: String,
    pub scope: String,
    pub handle: Option<String>,
    pub alias: Option<String>,
    pub agent: String,
    pub description: String,
    #[serde(serialize_with = "crate::time::write")]
    pub ended_at: Option<DateTime<Utc>>,
}
