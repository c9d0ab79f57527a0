//! The journal is the run: an append-only list of steps, from which all else is derived.
//!
//! [`Record`] is the stored format. [`State`] is its fold, so starting, resuming and recovering a run are one thing.
//! This crate holds all the data that a step stores, and does no I/O.

pub mod args;
mod attachments;
mod checkpoint;
mod copy;
pub mod definition;
mod digest;
pub mod estimate;
#[doc(hidden)]
pub mod fixture;
mod gate;
pub mod hook;
pub mod hosts;
mod incidents;
mod instructions;
mod jobs;
mod mail;
pub mod message;
pub mod path;
mod progress;
mod publish;
mod remote;
mod repeats;
pub mod replay;
mod rewinding;
pub mod seen;
mod setup;
mod source;
mod state;
mod status;
mod step;
mod sync;
#[cfg(test)]
mod tests;
mod timeline;
mod timesheet;
pub mod tool;
mod views;
mod workflow;
mod worktree;

use api::{Incident, RunStatus};
pub use attachments::Attachments;
pub use checkpoint::{Checkpoint, Checkpoints, OpenCheckpoint, Snapshot, adds_markers, count_markers};
use chrono::{DateTime, SubsecRound, Utc};
pub use digest::Digest;
pub use gate::{Gate, GateProgress, GateStage, GateTerms, GateVerdict};
pub use jobs::Jobs;
pub use mail::{ChildReport, Letter, LetterId, Mail, Verdict};
pub use publish::{PublishTerms, Push};
pub use remote::{Cloned, Origin, Resolution, Unfetched};
pub use rewinding::Rewinding;
use serde::{Deserialize, Serialize};
pub use setup::{Route, Setup};
pub use source::Source;
pub use state::{OpenCall, State, Unheard, Wait};
pub use step::*;
pub use sync::{SyncProgress, Syncing};
pub use timeline::{Timeline, Transition};
pub use timesheet::{Stretch, Uptime};
pub use workflow::{Answer, Note, Program, WorkflowChange, WorkflowState};
pub use worktree::WorktreePlan;

/// A step, with what is needed to show it without reading the steps before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    v: Version,
    pub at: DateTime<Utc>,
    /// The run's lifetime turns, this step included.
    pub turn: u32,
    pub step: Step,
    /// The run after this step, when the step's events show it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<Box<RunStatus>>,
    /// The incident that the step opened, repeated or cleared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incident: Option<Incident>,
    /// With an `incident` of a step that was just taken: all that the run has then. They are stored beside the journal.
    #[serde(skip)]
    pub all_incidents: Option<Box<[Incident]>>,
}

/// A record of a version that is not listed here is refused, never misread.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Version {
    #[serde(rename = "1")]
    V1,
}

impl Record {
    /// A record of `step`, given the status that it leads to.
    fn new(at: DateTime<Utc>, step: Step, status: &RunStatus) -> Self {
        let shown = step.shows_status().then(|| Box::new(status.clone()));
        Self {
            v: Version::V1,
            at,
            turn: status.lifetime_turns,
            step,
            status: shown,
            incident: None,
            all_incidents: None,
        }
    }

    /// A record of a step that needs no history, such as an end, taken now by a run that stands at `status`.
    pub fn following(status: &RunStatus, step: Step) -> Self {
        let (at, mut status) = (now(), status.clone());
        status::advance(&mut status, &step, at);
        Self::new(at, step, &status)
    }
}

/// The time, to the millisecond, which every client can hold exactly.
pub fn now() -> DateTime<Utc> {
    Utc::now().trunc_subsecs(3)
}

/// Records as JSON Lines.
pub fn encode(records: &[Record]) -> Vec<u8> {
    let mut lines = Vec::with_capacity(4096 * records.len().min(1));
    for record in records {
        serde_json::to_writer(&mut lines, record).expect("a record has only string keys and UTF-8 paths");
        lines.push(b'\n');
    }
    lines
}

pub fn decode(lines: &[u8]) -> serde_json::Result<Vec<Record>> {
    serde_json::Deserializer::from_slice(lines).into_iter().collect()
}
