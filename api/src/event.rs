//! What the event streams carry.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Call, HookDecision, HookEvent, Incident, Member, Note, NoteSummary, Notification, Object, Run, RunId, RunResult,
    Schedule, Seconds, Task, TeamMessage, Usage, words,
};

/// The `data` of a Server-Sent Event, and the `result` of a WebSocket notification.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Opaque, and valid on any stream of any node. A `run.delta` has none.
    pub id: Option<String>,
    #[serde(flatten)]
    pub body: EventBody,
    #[serde(serialize_with = "crate::time::write")]
    pub at: DateTime<Utc>,
    pub scope: String,
    pub run_id: Option<RunId>,
}

words! {
    DeltaKind {
        Text = "text",
        Thinking = "thinking",
        ToolOutput = "tool_output",
    }
}

words! {
    CompactionReason {
        Threshold = "threshold",
        Overflow = "overflow",
        Manual = "manual",
    }
}

macro_rules! events {
    ($($(#[$meta:meta])* $variant:ident = $name:tt { $($fields:tt)* })+) => {
        #[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
        #[serde(tag = "type")]
        pub enum EventBody {
            $($(#[$meta])* #[serde(rename = $name)] $variant { $($fields)* },)+
        }

        impl EventBody {
            /// The event's `type`.
            pub const fn name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name,)+
                }
            }
        }
    };
}

events! {
    Created = "run.created" { run: Box<Run> }
    Started = "run.started" { run: Box<Run> }
    /// A node took the run over from one that lost its lease.
    Recovered = "run.recovered" { run: Box<Run> }
    /// Any other change of phase, health, pending calls, plan or eviction.
    Updated = "run.updated" { run: Box<Run> }
    /// The last `run.*` event of an invocation.
    Finished = "run.finished" { run: Box<RunResult> }
    /// Output as it arrives. It is not stored. `offset` counts the characters of its kind that came before it in the
    /// turn, and starts again at 0 when a model call is retried.
    Delta = "run.delta" { kind: DeltaKind, text: String, turn: u32, offset: u64 }
    /// A whole reply, which replaces its turn's deltas. Turns count over the run's lifetime.
    Message = "run.message" { turn: u32, text: String, calls: Vec<Call> }
    ToolStarted = "run.tool_started" { call_id: String, tool: String, #[schema(value_type = Object)] args: Object }
    ToolFinished = "run.tool_finished" {
        call_id: String,
        tool: String,
        is_error: bool,
        preview: String,
        /// What an `edit` or a `write` has changed, as a unified diff. It is left out for any other call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[schema(nullable = false)]
        patch: Option<String>,
    }
    /// The strictest verdict of the hooks that checked a call or, with no `call_id`, an answer.
    Hook = "run.hook" { event: HookEvent, call_id: Option<String>, decision: HookDecision, message: String }
    /// The gate's verdict on an answer, with the end of its output.
    Gate = "run.gate" { passed: bool, output: String }
    /// A call, a hook or a gate of this turn has changed files, which `runs.diff` shows.
    FilesChanged = "run.files_changed" { turn: u32 }
    /// Follows every model call.
    Usage = "run.usage" { usage: Usage, turns: u32, tool_uses: u32, context_percent: Option<f64>, context: Option<crate::ContextSize> }
    /// A message was accepted.
    Steered = "run.steered" { message: String }
    /// Attempt number `attempt` failed, and the next comes after `delay_s`.
    Retrying = "run.retrying" { attempt: u32, delay_s: Seconds, error: String }
    Compacted = "run.compacted" { reason: CompactionReason, tokens_before: u64 }
    /// An incident was opened, repeated or cleared.
    Incident = "run.incident" { incident: Incident }
    /// A run and those under it were deleted, with their own events. A scope keeps its latest 1,000 of these.
    RunsPurged = "runs.purged" { run_ids: Vec<RunId> }
    ScheduleCreated = "schedule.created" { schedule: Box<Schedule> }
    /// A call changed it, or the revocation of its token disabled it.
    ScheduleUpdated = "schedule.updated" { schedule: Box<Schedule> }
    ScheduleDeleted = "schedule.deleted" { schedule: Box<Schedule> }
    /// It started the run `last_run_id`.
    ScheduleFired = "schedule.fired" { schedule: Box<Schedule> }
    /// A time passed while its last run was live.
    ScheduleSkipped = "schedule.skipped" { schedule: Box<Schedule> }
    /// Its run could not be started, and `last_error` says why.
    ScheduleFailed = "schedule.failed" { schedule: Box<Schedule> }
    /// Its last run ended.
    ScheduleFinished = "schedule.finished" { schedule: Box<Schedule> }
    WorkflowStepStarted = "workflow.step_started" { step: Box<crate::WorkflowStep> }
    /// A step has ended, or was refused.
    WorkflowStepFinished = "workflow.step_finished" { step: Box<crate::WorkflowStep> }
    WorkflowPhase = "workflow.phase" { title: String }
    WorkflowLog = "workflow.log" { text: String }
    TeamCreated = "team.created" { team_id: RunId, name: String }
    TeamLeaderJoined = "team.leader_joined" { leader_run_id: RunId }
    TeamMemberJoined = "team.member_joined" { member: Member }
    /// Its relation changed, or an invocation of it began or ended.
    TeamMemberUpdated = "team.member_updated" { member: Member }
    TeamMemberDismissed = "team.member_dismissed" { member: Member }
    TeamMessage = "team.message" { message: TeamMessage }
    TeamTaskAdded = "team.task_added" { task: Task }
    TeamTaskUpdated = "team.task_updated" { task: Task }
    /// On the board. Pads have no events.
    TeamNoteWritten = "team.note_written" { note: Note }
    TeamNoteDeleted = "team.note_deleted" { note: NoteSummary }
    TeamPaused = "team.paused" { team_id: RunId }
    TeamResumed = "team.resumed" { team_id: RunId }
    TeamEnded = "team.ended" { team_id: RunId }
    Notification = "notification" { notification: Box<Notification> }
}

/// Which events to stream.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Subscribe {
    /// Only this run's events, from its first. The stream closes when the run has ended.
    pub run: Option<String>,
    /// Continue after this event id or `event_cursor`. `0` is the start. `Last-Event-ID` outranks it.
    pub after: Option<String>,
    /// Only types that start with one of these.
    pub types: Option<Vec<String>>,
    /// Only runs in this folder or below it.
    pub cwd: Option<String>,
}
