//! `subagentd run`: one agent, from its prompt to its answer.

use std::io::{IsTerminal, Read};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use api::operations::{SpawnRun, StopRun};
use api::{Code, EventBody, IncidentKind, Isolation, MAX_BODY_BYTES, Outcome, Phase, RunId, RunRef, RunResult, Spawn};
use console::Style;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::SetOnce;

use super::activity::{Activity, summarize};
use super::approvals::{self, Person};
use super::client::{Client, is_refusal};
use super::connect;
use super::follow::{Follower, Update};
use super::terminal::{Output, note, warn};
use crate::home::Home;

/// What shells report for a command that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Run {
    /// The task; `-` reads it from stdin
    #[arg(required = true)]
    prompt: Vec<String>,
    /// The agent to run [default: general-purpose]
    #[arg(long, short)]
    agent: Option<String>,
    /// provider/id, an alias, or a part of an id
    #[arg(long, short)]
    model: Option<String>,
    /// Work in a git worktree, and leave the changes on a branch
    #[arg(long, short)]
    worktree: bool,
    /// Print the run's id and return at once
    #[arg(long, short)]
    detach: bool,
}

impl Run {
    pub async fn execute(self, home: &Home, output: Output) -> Result<ExitCode> {
        let cwd = std::env::current_dir().context("the current folder is gone")?;
        let spawn = Spawn {
            prompt: self.prompt()?,
            agent: self.agent,
            model: self.model,
            isolation: self.worktree.then_some(Isolation::Worktree),
            cwd: Some(cwd.to_str().context("the current folder's path is not UTF-8")?.into()),
            ..Spawn::default()
        };
        let client = connect::or_start(home).await?;
        if self.detach {
            let started = client.call::<SpawnRun>(&spawn).await?;
            started.run.status.warnings.iter().for_each(|warning| warn(warning));
            output.print(&started, &started.run.head.id.to_string())?;
            return Ok(ExitCode::SUCCESS);
        }

        let (ended, was_interrupted) = attend(&client, spawn).await?;
        output.print(&ended, ended.result.as_deref().unwrap_or_default())?;
        summarize(&ended.run);
        ended.run.status.worktree.iter().for_each(locate_changes);
        Ok(match ended.run.status.outcome {
            Some(Outcome::Completed) => ExitCode::SUCCESS,
            _ if was_interrupted => INTERRUPTED.into(),
            _ => ExitCode::FAILURE,
        })
    }

    fn prompt(&self) -> Result<String> {
        let prompt = if self.prompt == ["-"] { read_stdin()? } else { self.prompt.join(" ") };
        ensure!(!prompt.trim().is_empty(), "the prompt is blank: say what the agent is to do");
        Ok(prompt)
    }
}

fn locate_changes(worktree: &api::Worktree) {
    match worktree.branch.as_ref().filter(|_| worktree.has_changes) {
        Some(branch) => note(&format!("The changes are on a branch. To take them: git merge {branch}")),
        None => note("No changes were committed, so there is no branch"),
    }
}

fn read_stdin() -> Result<String> {
    if std::io::stdin().is_terminal() {
        note("Type the prompt, then Ctrl-D");
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_BODY_BYTES as u64).read_to_end(&mut bytes).context("cannot read stdin")?;
    ensure!(
        bytes.len() < MAX_BODY_BYTES,
        "the prompt is over 8 MiB: save it in a file, and tell the agent to read that"
    );
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{FEFF}').into())
}

/// Shows the run until it ends, and says whether Ctrl-C was pressed. The first press stops the run; a second leaves.
async fn attend(client: &Client, spawn: Spawn) -> Result<(RunResult, bool)> {
    let mut presses = signal(SignalKind::interrupt())?;
    let id = SetOnce::new();
    let mut watched = std::pin::pin!(watch(client, spawn, &id));
    tokio::select! {
        ended = &mut watched => return Ok((ended?, false)),
        _ = presses.recv() => {}
    }
    tokio::select! {
        ended = &mut watched => Ok((ended?, true)),
        Err(error) = stop(client, &id) => Err(error.context("cannot stop the run")),
        _ = presses.recv() => bail!("left before the run had stopped; it may still be going"),
    }
}

async fn watch(client: &Client, spawn: Spawn, id: &SetOnce<RunId>) -> Result<RunResult> {
    let person = Person::present();
    let follower = match Follower::spawn(client, spawn.clone()).await {
        Err(error) if person.is_some() && is_refusal(&error, Code::SandboxUnavailable) => {
            warn("the server has no sandbox, so you will be asked before each command");
            Follower::spawn(client, Spawn { ask_tools: Some(vec!["bash".into()]), ..spawn }).await?
        }
        spawned => spawned?,
    };
    let (activity, has_waited) = (Activity::new(), SetOnce::new());
    let status_line = activity.status_line();
    // Most runs never wait, and need no second stream.
    let approvals = async {
        let created = has_waited.wait().await;
        approvals::serve(client, *id.wait().await, Option::clone(created), person, &status_line).await
    };
    tokio::select! {
        biased;
        ended = show(follower, activity, id, &has_waited) => ended,
        Err(error) = approvals => Err(error),
    }
}

/// Sets `has_waited`, to the id of the run's first event, when the run first waits.
async fn show(
    mut follower: Follower<'_>,
    mut activity: Activity,
    id: &SetOnce<RunId>,
    has_waited: &SetOnce<Option<String>>,
) -> Result<RunResult> {
    let mut first_event = None;
    loop {
        match follower.next().await? {
            Update::Interrupted => activity.line(Style::new().yellow(), "The connection was lost: reconnecting"),
            Update::Event(event) => {
                activity.show(&event.body);
                first_event = first_event.or_else(|| event.id.clone());
                match event.body {
                    EventBody::Updated { run } if run.status.phase == Phase::Waiting => {
                        drop(has_waited.set(first_event.clone()));
                    }
                    EventBody::Created { run } => drop(id.set(run.head.id)),
                    EventBody::Incident { incident } if incident.kind == IncidentKind::WorktreeKept => {
                        activity.line(Style::new().yellow(), &incident.detail);
                    }
                    EventBody::Finished { run } => return Ok(*run),
                    _ => {}
                }
            }
        }
    }
}

/// The press may come before the run has an id, or while the server is away.
async fn stop(client: &Client, id: &SetOnce<RunId>) -> Result<()> {
    let run = RunRef { run: id.wait().await.to_string() };
    client.insist::<StopRun>(&run).await.map(drop)
}
