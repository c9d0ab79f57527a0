//! `subagentd schedule create`.

use anyhow::Result;
use api::operations::CreateSchedule;
use api::{NewSchedule, Overlap, Schedule, Spawn, StartWorkflow};

use crate::cli::client::Client;
use crate::cli::commands::workflow::{self, json};
use crate::cli::examples;
use crate::cli::input::{Budget, word};
use crate::cli::task::Task;
use crate::home::Home;

#[derive(clap::Args)]
#[command(after_help = examples(&[
    "subagentd schedule create \"0 9 * * MON-FRI\" \"Sum up yesterday's commits\" --timezone Europe/Paris",
    "subagentd schedule create +10m \"See whether the build has passed\"",
    "subagentd schedule create 6h --workflow review.js --name review",
]))]
pub struct Create {
    /// A cron pattern, an interval such as 1h30m, or one time such as +10m or 2031-05-01T09:00
    when: String,
    /// The task; `-` reads it from stdin
    #[arg(required_unless_present = "workflow")]
    prompt: Vec<String>,
    #[command(flatten)]
    task: Box<Task>,
    /// A script's file, or a name in .pi/workflows, in place of a prompt
    #[arg(long, value_name = "SCRIPT", conflicts_with = "prompt", conflicts_with_all = Task::FLAGS)]
    workflow: Option<String>,
    /// JSON that the workflow gets as `args`
    #[arg(long, value_name = "JSON", requires = "workflow", conflicts_with = "prompt", value_parser = json)]
    args: Option<serde_json::Value>,
    /// A name to reach the schedule by [default: the start of the task]
    #[arg(long, short)]
    name: Option<String>,
    /// An IANA name, such as Europe/Paris [default: UTC]
    #[arg(long, alias = "tz")]
    timezone: Option<String>,
    /// What becomes of a time while the last run is live [default: skip]
    #[arg(long, value_parser = word(Overlap::ALL, Overlap::as_str))]
    overlap: Option<Overlap>,
    /// A configured webhook, which is told of each run's end
    #[arg(long, value_name = "WEBHOOK")]
    notify: Option<String>,
    #[command(flatten)]
    budget: Budget,
}

impl Create {
    pub async fn execute(self, client: &Client, home: &Home) -> Result<Schedule> {
        let Self { when, prompt, task, workflow, args, name, timezone, overlap, notify, budget } = self;
        let (repo, cwd) = task.place.clone().for_schedule(client, home).await?;
        let spawn = workflow.is_none().then(|| task.spawn(&prompt, budget)).transpose()?;
        let spawn = spawn.map(|spawn| Spawn { repo: repo.clone(), cwd: cwd.clone(), ..spawn });
        let placed = |start| StartWorkflow { repo, cwd, ..start };
        let new = NewSchedule {
            schedule: when,
            spawn,
            workflow: workflow.map(|script| workflow::load(&script, args, budget)).transpose()?.map(placed),
            name,
            timezone,
            overlap,
            notify,
            ..NewSchedule::default()
        };
        client.call::<CreateSchedule>(&new).await
    }
}
