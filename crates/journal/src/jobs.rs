//! What a run's commands have left running, so that the model can be told when it has ended.

use serde::{Deserialize, Serialize};

use crate::definition::is_default;

/// How many commands each list names.
const MAX_COMMANDS: usize = 20;

/// Commands that started background jobs, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Jobs {
    pub running: Vec<String>,
    /// The server has ended their jobs, and the model has not been told yet.
    pub killed: Vec<String>,
    /// Notices of jobs that have ended by themselves, which the model has not been given yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ended: Vec<String>,
    /// The id of the run's latest job, or 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub latest_id: usize,
}

impl Jobs {
    /// The new state, given the jobs that are `running` now and those `killed` and `ended` since the last update.
    pub fn updated(&self, running: Vec<String>, killed: Vec<String>, ended: Vec<String>) -> Self {
        let (killed, ended) = ([self.killed.clone(), killed].concat(), [self.ended.clone(), ended].concat());
        Self { running: latest(running), killed: latest(killed), ended: latest(ended), latest_id: self.latest_id }
    }
}

/// The last few commands, each once.
fn latest(commands: Vec<String>) -> Vec<String> {
    let mut kept = Vec::new();
    for command in commands.into_iter().rev() {
        if kept.len() < MAX_COMMANDS && !kept.contains(&command) {
            kept.insert(0, command);
        }
    }
    kept
}
