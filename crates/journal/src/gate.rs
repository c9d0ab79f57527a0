//! An invocation's gate: the commands that must pass on its final files, and how far they have come.

use api::text::preview;
use serde::{Deserialize, Serialize};

use crate::{Sender, Step};

const SHOWN_COMMAND_CHARS: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GateTerms {
    /// They run in order, until one fails.
    pub commands: Vec<String>,
    /// How often a failure goes back to the model.
    pub repairs: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    Started,
    /// It exited with 0, but the files changed meanwhile, so it is to run once more.
    Outdated,
    Ended(Box<GateVerdict>),
    /// Only version 0.1.0 wrote this, after the invocation of a workflow's step.
    Set(String),
    /// Only version 0.1.0 wrote this.
    Passed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GateVerdict {
    /// The command that failed, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed: Option<String>,
    /// The end of what the last command printed.
    pub output: String,
    /// The commit that holds the files that it passed on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GateProgress {
    pub terms: Option<GateTerms>,
    /// For the latest reply.
    pub stage: GateStage,
    pub repairs_used: u32,
    /// A checkpoint has shown that no file changed since it started.
    pub files_are_unchanged: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum GateStage {
    #[default]
    Due,
    Started,
    DueAgain,
    Ended(Box<GateVerdict>),
}

impl GateProgress {
    pub(crate) fn apply(&mut self, step: &Step) {
        match step {
            _ if let Some(invocation) = step.terms() => {
                *self = Self { terms: invocation.gate.clone(), ..Self::default() }
            }
            Step::Gate(Gate::Set(command)) => {
                self.terms = Some(GateTerms { commands: vec![command.clone()], repairs: 0 });
            }
            Step::Gate(Gate::Started) => (self.stage, self.files_are_unchanged) = (GateStage::Started, false),
            Step::Checkpointed(checkpoint) => self.files_are_unchanged = !checkpoint.has_changes,
            Step::Gate(Gate::Outdated) => self.stage = GateStage::DueAgain,
            Step::Gate(Gate::Ended(verdict)) => self.stage = GateStage::Ended(verdict.clone()),
            Step::Gate(Gate::Passed) => self.stage = GateStage::Ended(Box::default()),
            Step::Told { source: Sender::Gate, .. } => self.repairs_used += 1,
            Step::Replied(_) => self.stage = GateStage::Due,
            _ => {}
        }
    }
}

/// How a step changes what clients see of the gate.
pub(crate) fn advance(shown: &mut Option<Box<api::Gate>>, step: &Step) {
    match (step, shown) {
        (_, shown) if let Some(invocation) = step.terms() => {
            *shown = invocation.gate.as_ref().map(|GateTerms { commands, repairs }| {
                let commands = commands.iter().map(|command| preview(command, SHOWN_COMMAND_CHARS)).collect();
                Box::new(api::Gate { commands, repairs: *repairs, repairs_used: 0, passed: false, commit: None })
            });
        }
        (Step::Gate(Gate::Ended(verdict)), Some(gate)) => {
            (gate.passed, gate.commit) = (verdict.failed.is_none(), verdict.commit.clone());
        }
        (Step::Told { source: Sender::Gate, .. }, Some(gate)) => gate.repairs_used += 1,
        (Step::Replied(_) | Step::Rewound(_), Some(gate)) => (gate.passed, gate.commit) = (false, None),
        _ => {}
    }
}
