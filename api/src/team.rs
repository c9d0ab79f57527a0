//! Teams: their members, messages, tasks and notes.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{Isolation, RunId, Spawn, Thinking, Usage, words};

words! {
    /// A `managed` member may message only the leader, and a `peer` anyone.
    Relation {
        Managed = "managed",
        Peer = "peer",
    }
}

words! {
    /// A member with mail on its way is `running`. A `ready` one is idle, and its run has been evicted.
    MemberStatus {
        Running = "running",
        Idle = "idle",
        Ready = "ready",
    }
}

words! {
    /// The server sends `settled` for a member that stopped without a `report`, or could not be woken.
    MessageKind {
        Message = "message",
        Report = "report",
        Settled = "settled",
    }
}

words! {
    TaskStatus {
        Pending = "pending",
        Active = "active",
        Done = "done",
    }
}

/// A leader and its teammates.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Team {
    /// A team is a run, and this is that run's id.
    pub id: RunId,
    pub name: String,
    pub owner: String,
    pub scope: String,
    pub cwd: String,
    /// False once it has ended.
    pub active: bool,
    /// No mail is delivered until the caller sends a message.
    pub paused: bool,
    /// `null` when only the caller leads.
    pub leader_run_id: Option<RunId>,
    pub members: Vec<Member>,
    pub tasks: Vec<Task>,
    /// The latest, oldest first.
    pub messages: Vec<TeamMessage>,
    pub board: Vec<NoteSummary>,
    /// Of all its runs.
    pub usage: Usage,
    #[serde(serialize_with = "crate::time::write")]
    pub created_at: DateTime<Utc>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Member {
    pub name: String,
    pub run_id: RunId,
    pub role: Option<String>,
    pub relation: Relation,
    pub model: String,
    pub status: MemberStatus,
    #[serde(serialize_with = "crate::time::write")]
    pub joined_at: DateTime<Utc>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TeamMessage {
    pub id: Uuid,
    /// A member's name, or `leader`.
    pub from: String,
    /// Likewise.
    pub to: String,
    pub kind: MessageKind,
    pub text: String,
    /// How many messages of its chain led to it.
    pub hop: u32,
    #[serde(serialize_with = "crate::time::write")]
    pub at: DateTime<Utc>,
}

/// A message to a team's calling leader, as its notification has it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LeaderMessage {
    #[serde(flatten)]
    pub message: TeamMessage,
    pub team_id: RunId,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Task {
    /// `t1`, `t2` and so on.
    pub task_id: String,
    pub title: String,
    /// A member's name, or `leader`.
    pub assignee: Option<String>,
    pub status: TaskStatus,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NoteSummary {
    pub key: String,
    /// Who wrote it last.
    pub author: String,
    #[serde(serialize_with = "crate::time::write")]
    pub updated_at: DateTime<Utc>,
    /// The start of its first line that is not blank.
    pub preview: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Note {
    #[serde(flatten)]
    pub summary: NoteSummary,
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTeam {
    /// Default: `team`.
    pub name: Option<String>,
    /// Where its runs work. Default: the leader's `cwd`, else the server's working folder.
    pub cwd: Option<String>,
    /// A repository to fetch, in one worktree of which its runs work. Default: the leader's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<crate::Repo>,
    /// A run that gets the leader's tools. The caller can lead with or without one.
    pub leader: Option<Spawn>,
    /// For all its runs together.
    pub max_tokens: Option<u64>,
    /// For all its runs together.
    pub max_cost_usd: Option<f64>,
    /// A repeat with the same key returns the first call's team.
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TeamRef {
    /// The team's id.
    pub team: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TeamPaging {
    /// The team's id.
    pub team: String,
    /// Items per page. Default: 50. At most 500.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMember {
    /// The team's id.
    pub team: String,
    /// Unique in the team, whatever the letter case. `leader` is taken.
    pub name: String,
    /// What it starts on.
    pub task: String,
    /// Default: `managed`.
    pub relation: Option<Relation>,
    /// A few words for the roster.
    pub role: Option<String>,
    /// A system prompt in place of the agent's.
    pub persona: Option<String>,
    /// Default: `general-purpose`.
    pub agent: Option<String>,
    /// The program that drives it. Default: the server's own loop. The agent file outranks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
    /// Default: the leader's. The agent file outranks it.
    pub model: Option<String>,
    /// Also spelled `reasoning_effort`.
    #[serde(alias = "reasoning_effort")]
    #[schema(value_type = Option<Thinking>)]
    pub thinking: Option<String>,
    pub isolation: Option<Isolation>,
    /// A repeat with the same key returns the first call's member.
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberRef {
    /// The team's id.
    pub team: String,
    /// A name in any letter case, or a run id.
    pub member: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RelationChange {
    /// The team's id.
    pub team: String,
    /// A name in any letter case, or a run id.
    pub member: String,
    pub relation: Relation,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    /// The team's id.
    pub team: String,
    /// A name in any letter case, or a run id.
    pub to: String,
    pub message: String,
    /// A repeat with the same key sends no second message.
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTask {
    /// The team's id.
    pub team: String,
    /// It must be given, and not be blank.
    pub title: Option<String>,
    /// A member, or `leader`.
    pub assignee: Option<String>,
    /// Default: `pending`.
    pub status: Option<TaskStatus>,
    pub note: Option<String>,
    /// A repeat with the same key adds no second task.
    pub idempotency_key: Option<String>,
}

/// What is not given stays as it is.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TaskChange {
    /// The team's id.
    pub team: String,
    pub task_id: String,
    pub title: Option<String>,
    /// A member, or `leader`. Blank is nobody.
    pub assignee: Option<String>,
    pub status: Option<TaskStatus>,
    /// Blank removes it.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewNote {
    /// The team's id.
    pub team: String,
    /// Letters of any script, digits, spaces, dots, dashes and underscores.
    pub key: String,
    pub text: String,
    /// On the leader's pad in place of the board.
    pub private: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NoteRef {
    /// The team's id.
    pub team: String,
    pub key: String,
    /// On the leader's pad in place of the board.
    pub private: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BoardQuery {
    /// The team's id.
    pub team: String,
    /// The leader's pad in place of the board.
    pub private: Option<bool>,
    /// Items per page. Default: 50. At most 500.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}
