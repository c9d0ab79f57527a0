//! `subagentd workflow`: scripts that orchestrate agents.

mod view;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use api::operations::{CreateWorkflow, GetWorkflow, ListWorkflows, RetryWorkflow, StopRun};
use api::{Paging, RunKind, StartWorkflow, Workflow, WorkflowQuery, WorkflowRetry};
use serde_json::Value;

use crate::cli::client::Client;
use crate::cli::find::{self, Found};
use crate::cli::human::short_id;
use crate::cli::input::{self, Budget};
use crate::cli::output::Output;
use crate::cli::place::Place;
use crate::cli::terminal::hint;
use crate::cli::{Globals, examples, foreground};
use crate::home::read_text;

#[derive(clap::Args)]
#[command(after_help = examples(&[
    "subagentd workflow",
    "subagentd workflow run review.js --args '{\"files\": [\"a.rs\", \"b.rs\"]}'",
    "subagentd workflow show review",
    "subagentd workflow retry review",
]))]
pub struct Workflows {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the latest workflows (the default)
    #[command(visible_alias = "ls")]
    List {
        /// How many
        #[arg(long, short = 'n', value_name = "N", default_value_t = LATEST)]
        limit: usize,
    },
    /// Run a script in the current folder, and print what it returns
    #[command(aliases = ["start", "create"])]
    Run {
        /// A file, a name in .pi/workflows, or `-` for stdin
        script: String,
        /// JSON that the script gets as `args`
        #[arg(long, value_name = "JSON", value_parser = json)]
        args: Option<Value>,
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        options: StartOptions,
    },
    /// Describe a workflow, with its steps and its log
    #[command(aliases = ["get", "view", "status"])]
    Show(WorkflowArgument),
    /// Run an ended workflow again; steps that completed keep their results
    Retry {
        #[command(flatten)]
        which: WorkflowArgument,
        #[command(flatten)]
        options: StartOptions,
    },
    /// Stop a workflow and its steps
    Stop(WorkflowArgument),
}

const LATEST: usize = api::DEFAULT_PAGE as usize;

#[derive(clap::Args)]
struct WorkflowArgument {
    /// A name, an id, or the start or end of an id
    workflow: String,
}

#[derive(clap::Args)]
struct StartOptions {
    /// Print the workflow's id and return at once
    #[arg(long, short)]
    detach: bool,
    #[command(flatten)]
    budget: Budget,
}

impl Workflows {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<ExitCode> {
        let (action, output) = (self.action.unwrap_or(Action::List { limit: LATEST }), globals.output);
        let client = &globals.client_for(matches!(action, Action::Run { .. } | Action::Retry { .. })).await?;
        match action {
            Action::List { limit } => {
                view::list(&client.list::<ListWorkflows>(&Paging::default(), limit).await?, output)?
            }
            Action::Run { script, args, place, options } => {
                let mut start = StartWorkflow { wait_s: options.wait(), ..load(&script, args, options.budget)? };
                (start.repo, start.cwd) = place.for_run(client, globals.home).await?;
                return options.see_through(client, client.call::<CreateWorkflow>(&start), output).await;
            }
            Action::Retry { which, options } => {
                let (found, Budget { max_tokens, max_cost_usd }) = (which.find(client).await?, options.budget);
                let (workflow, wait_s) = (found.id(), options.wait());
                let retry = WorkflowRetry { workflow, max_tokens, max_cost_usd, wait_s, idempotency_key: None };
                return options.see_through(&found.client, found.client.call::<RetryWorkflow>(&retry), output).await;
            }
            Action::Show(which) => show(&which.find(client).await?, output).await?,
            Action::Stop(which) => {
                let found = which.find(client).await?;
                found.client.call::<StopRun>(&found.reference()).await?;
                show(&found, output).await?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl WorkflowArgument {
    async fn find(&self, client: &Client) -> Result<Found> {
        find::of_kind(client, RunKind::Workflow, &self.workflow).await
    }
}

impl StartOptions {
    fn wait(&self) -> Option<api::Seconds> {
        foreground::FOREGROUND.filter(|_| !self.detach)
    }

    async fn see_through(
        &self,
        client: &Client,
        begin: impl Future<Output = Result<Workflow>>,
        output: Output,
    ) -> Result<ExitCode> {
        if self.detach {
            let started = begin.await?;
            output.print(&started, &started.id.to_string())?;
            hint(&format!("To follow it: subagentd watch {}", short_id(started.id)));
            return Ok(ExitCode::SUCCESS);
        }
        let ended = foreground::follow_call(client, async { begin.await.map(|it| (it.id, it.invocation)) }).await?;
        let workflow = get(client, ended.result.run.head.id.to_string()).await?;
        output.print(&workflow, &view::result(&workflow))?;
        Ok(ended.conclude())
    }
}

async fn get(client: &Client, workflow: String) -> Result<Workflow> {
    client.insist::<GetWorkflow>(&WorkflowQuery { workflow, wait_s: None }).await
}

async fn show(found: &Found, output: Output) -> Result<()> {
    let workflow = get(&found.client, found.id()).await?;
    output.show(&workflow, &view::describe(&workflow))
}

/// A start of `script`, which is a file, stdin, or else a saved script's name.
pub fn load(script: &str, args: Option<Value>, Budget { max_tokens, max_cost_usd }: Budget) -> Result<StartWorkflow> {
    let start = StartWorkflow { args, max_tokens, max_cost_usd, ..StartWorkflow::default() };
    let path = Path::new(script);
    if script == "-" {
        Ok(StartWorkflow { script: Some(input::text("script", &[script.into()])?), ..start })
    } else if path.exists() && !path.is_dir() {
        let text = read_text(path).with_context(|| format!("cannot read {script}"))?;
        let description = path.file_stem().map(|stem| stem.to_string_lossy().into_owned());
        Ok(StartWorkflow { script: Some(text), description, ..start })
    } else {
        ensure!(!script.contains('/'), "there is no file {script}");
        Ok(StartWorkflow { name: Some(script.into()), ..start })
    }
}

pub fn json(text: &str) -> Result<Value, String> {
    serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))
}
