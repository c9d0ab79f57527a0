//! Reports how a run went: its answer, its cost, what to do next, and the exit status.

use std::process::ExitCode;

use anyhow::Result;
use api::{Code, Outcome, Run, RunKind, RunResult};
use console::Style;

use super::human::{counted, dollars, name, published};
use super::output::Output;
use super::terminal::{note, say, width};

/// What shells report for a command that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;

pub struct Ended {
    pub result: RunResult,
    pub was_interrupted: bool,
}

impl Ended {
    /// Prints the answer, and then the last word.
    pub fn print(&self, output: Output) -> Result<ExitCode> {
        // Whoever has stopped the run has just read its latest text.
        let is_seen =
            self.was_interrupted && width().is_some() && self.result.run.status.outcome == Some(Outcome::Cancelled);
        output.print(&self.result, &if is_seen { String::new() } else { answer(&self.result) })?;
        Ok(self.conclude())
    }

    /// Says how the run ended, what it used, and what can be done next.
    pub fn conclude(&self) -> ExitCode {
        let run = &self.result.run;
        let (status, name, facts) = (&run.status, name(run), facts(run));
        match status.outcome {
            Some(Outcome::Completed) | None => note(&format!("Completed: {facts}")),
            Some(outcome) => {
                let cause = status.error.as_ref().map_or(String::new(), |error| format!(": {}", error.message));
                let style = if self.was_interrupted { Style::new().yellow() } else { Style::new().red() };
                say(style, &format!("The run ended as {outcome} ({facts}){cause}"));
                way_on(run, &name).into_iter().for_each(|advice| note(&advice));
            }
        }
        match &status.worktree {
            Some(api::Worktree { has_changes: true, .. }) if let Some(repo) = &run.head.repo => {
                note(&format!("See its changes: subagentd diff {name}"));
                if repo.sent.is_some() {
                    note(&format!("Take them: subagentd merge {name}"));
                }
                if status.published.is_none() && repo.url.is_some() {
                    note(&format!("Propose them: subagentd publish {name} --pr"));
                }
            }
            Some(api::Worktree { branch: Some(branch), has_changes: true, .. }) => note(&format!(
                "The changes are on the branch {branch}\nSee them: subagentd diff {name}\nTake them: subagentd merge {name}"
            )),
            Some(api::Worktree { has_changes: false, .. }) => note("It changed no files"),
            _ => {}
        }
        status.published.iter().for_each(|publication| note(&format!("Published to {}", published(publication))));
        match status.outcome {
            Some(Outcome::Completed) => ExitCode::SUCCESS,
            _ if self.was_interrupted => INTERRUPTED.into(),
            _ => ExitCode::FAILURE,
        }
    }
}

/// The text of a run's answer, or else its structured value.
pub fn answer(result: &RunResult) -> String {
    let text = result.result.clone().filter(|text| !text.is_empty());
    text.or_else(|| result.structured.as_ref().map(|value| format!("{value:#}"))).unwrap_or_default()
}

fn facts(Run { head, status }: &Run) -> String {
    let mut facts = Vec::new();
    if head.kind == RunKind::Agent {
        facts.extend([counted(status.turns.into(), "turn"), counted(status.tool_uses.into(), "tool call")]);
    }
    facts.push(counted(status.tree_usage.total, "token"));
    facts.extend(status.tree_usage.cost_usd.filter(|&cost| cost > 0.0).map(|cost| dollars(Some(cost))));
    facts.join(", ")
}

fn way_on(run: &Run, name: &str) -> Option<String> {
    let raise = if run.status.outcome == Some(Outcome::BudgetLimit) { " --max-tokens N --max-cost USD" } else { "" };
    match run.head.kind {
        // It never got to start in its repository, and so cannot go on.
        _ if let (Some(repo), None) = (&run.head.repo, &run.status.worktree) => {
            let is_remotes_fault = run.status.error.as_ref().is_some_and(|it| it.code == Code::RemoteFailed.as_str());
            (is_remotes_fault && repo.sent.is_some() && repo.url.is_some())
                .then(|| "With --no-remote, all of the history is sent and the server fetches nothing".into())
        }
        RunKind::Team => None,
        RunKind::Workflow => Some(format!("To run its failed steps again: subagentd workflow retry {name}{raise}")),
        RunKind::Agent if run.status.outcome == Some(Outcome::Error) && run.status.tree_usage.total == 0 => {
            Some("The model never answered. `subagentd doctor` checks the provider and its key".into())
        }
        RunKind::Agent => Some(format!("To go on: subagentd resume {name}{raise}")),
    }
}
