//! Reaching runs by name, and hearing of their ends.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

use crate::{ContextMessage, Run, RunId, Seconds, Spawn, words};

words! {
    /// How a batch's ends are reported: `async` one by one, `group` together, and `smart` together when there are
    /// several.
    Join {
        Smart = "smart",
        Async = "async",
        Group = "group",
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// From 1 to 100 background runs. All are created, or none.
    pub runs: Vec<Spawn>,
    /// Default: `smart`.
    pub join: Option<Join>,
    /// A configured webhook, which is told once, when all have ended.
    pub notify: Option<String>,
    /// A repeat with the same key returns the first call's runs.
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Spawned {
    /// In the order of the batch.
    pub items: Vec<Run>,
}

words! {
    NotificationKind {
        Ended = "ended",
        Approval = "approval",
        TeamMessage = "team_message",
    }
}

/// Something that a scope's client should hear. It is kept until it is acknowledged.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Notification {
    pub id: Uuid,
    pub kind: NotificationKind,
    pub owner: String,
    pub scope: String,
    pub runs: Vec<Run>,
    /// Other runs of the same batch have not ended yet.
    pub partial: bool,
    /// Of a `team_message`.
    pub message: Option<serde_json::Value>,
    #[serde(serialize_with = "crate::time::write")]
    pub at: DateTime<Utc>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NotificationQuery {
    /// Wait this long for one, when there is none.
    pub wait_s: Option<Seconds>,
    /// Items per page. Default: 50. At most 500.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Acknowledge {
    /// One that is already gone is passed over.
    pub ids: Vec<Uuid>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Acknowledged {
    /// How many were removed.
    pub acknowledged: u64,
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

words! {
    /// What a mention does. `delegate` leaves a spawn to the caller's own model, and `none` is for text that names
    /// no agent.
    MentionAction {
        Steer = "steer",
        Resume = "resume",
        Spawn = "spawn",
        Delegate = "delegate",
        None = "none",
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MentionQuery {
    /// In any letter case, with or without `@`.
    pub prefix: Option<String>,
    /// The folder whose project's agents are included. Default: the server's.
    pub cwd: Option<String>,
    /// Items per page. Default: 50. At most 500.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Mention {
    pub handle: String,
    pub action: MentionAction,
    pub label: String,
    /// The name of its agent.
    pub agent: String,
    /// `null` for an agent that has not been started.
    pub run_id: Option<RunId>,
}

words! {
    /// Who starts an agent that a mention names: the server, or the caller's own `model`.
    MentionMode {
        Direct = "direct",
        Model = "model",
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SendMention {
    /// Such as `@explore look at auth`.
    pub text: String,
    /// Where a new agent works. Default: the server's folder.
    pub cwd: Option<String>,
    /// A new agent's model, unless its file names one.
    pub model: Option<String>,
    /// The caller's conversation so far, for a new agent whose file has `inherit_context`.
    pub context: Option<Vec<ContextMessage>>,
    /// Default: `direct`.
    pub mode: Option<MentionMode>,
    /// A repeat with the same key does nothing more.
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Mentioned {
    pub action: MentionAction,
    pub run: Option<Run>,
    /// With `delegate`: what to tell the caller's model.
    pub reminder: Option<String>,
}
