//! `subagentd run`: one agent, from its prompt to its answer.

use std::process::ExitCode;

use anyhow::Result;
use api::operations::SpawnRun;
use api::{Code, RunResult, Seconds, Spawn};

use crate::cli::answers::Person;
use crate::cli::client::is_refusal;
use crate::cli::follow::Follower;
use crate::cli::input::{self, Budget};
use crate::cli::output::Output;
use crate::cli::task::Task;
use crate::cli::terminal::{hint, warn};
use crate::cli::{Globals, examples, foreground, human};

#[derive(clap::Args)]
#[command(after_help = examples(&[
    "subagentd run \"Explain this repository\"",
    "subagentd run --worktree --name fix --gate \"npm test\" \"Fix the failing test\"",
    "subagentd run --repo https://github.com/acme/app --ref refs/pull/7/head \"Review this change\"",
    "subagentd run --detach --agent Explore \"Where are tokens checked?\"",
    "git diff | subagentd run \"Review this change\" - > review.md",
]))]
pub struct Run {
    /// The task; `-` reads it from stdin
    #[arg(required = true)]
    prompt: Vec<String>,
    #[command(flatten)]
    task: Box<Task>,
    /// Print the run's id and return at once
    #[arg(long, short, alias = "background")]
    detach: bool,
    /// A name to reach the run by
    #[arg(long, short)]
    name: Option<String>,
    /// Ask before each call of these tools, such as bash,edit,write
    #[arg(long, alias = "ask-tools", value_name = "TOOLS", value_delimiter = ',')]
    ask: Option<Vec<String>>,
    /// End the run after this many model calls
    #[arg(long, value_name = "N")]
    max_turns: Option<u32>,
    /// End the run after this much working time, such as 10m
    #[arg(long, alias = "timeout", value_name = "TIME", value_parser = input::seconds)]
    max_duration: Option<Seconds>,
    #[command(flatten)]
    budget: Budget,
}

impl Run {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<ExitCode> {
        let place = self.task.place.clone();
        let mut spawn = Spawn {
            name: self.name,
            ask_tools: self.ask,
            max_turns: self.max_turns,
            max_duration_s: self.max_duration,
            ..self.task.spawn(&self.prompt, self.budget)?
        };
        let client = globals.client_or_start().await?;
        (spawn.repo, spawn.cwd) = place.for_run(&client, globals.home).await?;
        if self.detach {
            let started = or_asking(spawn, async |spawn| client.call::<SpawnRun>(&spawn).await).await?;
            return detached(&started, globals.output);
        }
        let begin = or_asking(spawn, async |spawn| Follower::spawn(&client, spawn).await);
        foreground::follow(&client, begin).await?.print(globals.output)
    }
}

/// Where the server has no sandbox, a person's approval of each command stands in for it.
async fn or_asking<T>(mut spawn: Spawn, start: impl AsyncFn(Spawn) -> Result<T>) -> Result<T> {
    match start(spawn.clone()).await {
        Err(error)
            if is_refusal(&error, Code::SandboxUnavailable) && spawn.gate.is_none() && Person::present().is_some() =>
        {
            warn("the server has no sandbox, so you will be asked before each command");
            spawn.ask_tools.get_or_insert_default().push("bash".into());
            start(spawn).await
        }
        started => started,
    }
}

/// Reports a run that goes on without this command.
pub fn detached(started: &RunResult, output: Output) -> Result<ExitCode> {
    started.run.status.warnings.iter().for_each(|warning| warn(warning));
    output.print(started, &started.run.head.id.to_string())?;
    hint(&format!("To follow it: subagentd watch {}", human::name(&started.run)));
    Ok(ExitCode::SUCCESS)
}
