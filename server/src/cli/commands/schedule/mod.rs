//! `subagentd schedule`: work that starts by the clock.

mod create;
mod view;

use anyhow::Result;
use api::operations::{
    DeleteSchedule, GetSchedule, GetScheduleHistory, ListSchedules, PreviewSchedule, TriggerSchedule, UpdateSchedule,
};
use api::{Code, Overlap, Paging, PreviewQuery, Schedule, ScheduleChange, SchedulePaging, ScheduleRef, Trigger};

use super::run::detached;
use crate::cli::client::{Client, is_refusal};
use crate::cli::input::word;
use crate::cli::{Globals, examples, find};

#[derive(clap::Args)]
#[command(after_help = examples(&[
    "subagentd schedule",
    "subagentd schedule preview \"0 9 * * MON-FRI\" --timezone Europe/Paris",
    "subagentd schedule create @daily \"Look for outdated dependencies\" --name deps",
    "subagentd schedule trigger deps",
    "subagentd schedule history deps",
    "subagentd schedule disable deps",
]))]
pub struct Schedules {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the schedules (the default)
    #[command(visible_alias = "ls")]
    List,
    /// Schedule an agent or a workflow in the current folder
    #[command(visible_alias = "add", alias = "new")]
    Create(Box<create::Create>),
    /// Describe a schedule
    #[command(aliases = ["get", "view"])]
    Show(ScheduleArgument),
    /// List a schedule's latest runs, with their answers, costs and branches
    #[command(aliases = ["runs", "log"])]
    History(History),
    /// Print the next times of a pattern, and schedule nothing
    Preview(Preview),
    /// Start a schedule's work now
    #[command(alias = "run")]
    Trigger(ScheduleArgument),
    /// Change a schedule's times or name
    #[command(alias = "update")]
    Edit(Edit),
    /// Let a schedule fire again
    #[command(alias = "resume")]
    Enable(ScheduleArgument),
    /// Keep a schedule from firing
    #[command(alias = "pause")]
    Disable(ScheduleArgument),
    /// Delete a schedule; its runs stay
    #[command(visible_alias = "rm", alias = "remove")]
    Delete(ScheduleArgument),
}

#[derive(clap::Args)]
struct ScheduleArgument {
    /// A name, an id, or the start or end of an id
    schedule: String,
}

#[derive(clap::Args)]
struct History {
    #[command(flatten)]
    which: ScheduleArgument,
    /// How many runs, at most 500
    #[arg(long, short = 'n', default_value = "20")]
    limit: u32,
}

#[derive(clap::Args)]
struct Preview {
    /// A cron pattern, an interval such as 1h30m, or one time such as +10m
    when: String,
    /// An IANA name, such as Europe/Paris [default: UTC]
    #[arg(long, alias = "tz")]
    timezone: Option<String>,
    /// How many times [default: 5]
    #[arg(long, short = 'n')]
    count: Option<u32>,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
struct Edit {
    #[command(flatten)]
    which: ScheduleArgument,
    /// A cron pattern, an interval or one time
    #[arg(long, group = "change")]
    when: Option<String>,
    /// An IANA name
    #[arg(long, alias = "tz", group = "change")]
    timezone: Option<String>,
    /// A new name
    #[arg(long, group = "change")]
    name: Option<String>,
    /// What becomes of a time while the last run is live
    #[arg(long, group = "change", value_parser = word(Overlap::ALL, Overlap::as_str))]
    overlap: Option<Overlap>,
}

impl Schedules {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let action = self.action.unwrap_or(Action::List);
        let (client, output) = (&globals.client_for(matches!(action, Action::Create(_))).await?, globals.output);
        let switch = |enabled| ScheduleChange { enabled: Some(enabled), ..ScheduleChange::default() };
        let schedule = match action {
            Action::List => {
                return view::list(&client.all::<ListSchedules>(&Paging::default()).await?, output);
            }
            Action::Preview(Preview { when, timezone, count }) => {
                let query = PreviewQuery { schedule: when, timezone, after: None, count };
                let preview = client.call::<PreviewSchedule>(&query).await?;
                return output.print(&preview, &view::times(&preview.times, query.timezone.as_deref()));
            }
            Action::History(History { which, limit }) => {
                let schedule_id = which.find(client).await?.id.to_string();
                let query = SchedulePaging { schedule_id, limit: Some(limit), cursor: None };
                return view::history(&client.call::<GetScheduleHistory>(&query).await?, output);
            }
            Action::Trigger(which) => {
                let trigger = Trigger { schedule_id: which.find(client).await?.id.to_string(), idempotency_key: None };
                return detached(&client.call::<TriggerSchedule>(&trigger).await?.into(), output).map(drop);
            }
            Action::Delete(which) => {
                let schedule_id = which.find(client).await?.id.to_string();
                let deleted = client.call::<DeleteSchedule>(&ScheduleRef { schedule_id }).await?;
                return output.print(&deleted, &format!("Deleted the schedule {}", deleted.name));
            }
            Action::Create(create) => create.execute(client, globals.home).await?,
            Action::Show(which) => which.find(client).await?,
            Action::Enable(which) => which.change(client, switch(true)).await?,
            Action::Disable(which) => which.change(client, switch(false)).await?,
            Action::Edit(Edit { which, when, timezone, name, overlap }) => {
                which
                    .change(client, ScheduleChange { schedule: when, timezone, name, overlap, ..Default::default() })
                    .await?
            }
        };
        output.show(&schedule, &view::describe(&schedule))
    }
}

impl ScheduleArgument {
    async fn find(&self, client: &Client) -> Result<Schedule> {
        match client.call::<GetSchedule>(&ScheduleRef { schedule_id: self.schedule.clone() }).await {
            Err(error) if is_refusal(&error, Code::NotFound) => {
                let all = client.all::<ListSchedules>(&Paging::default()).await?.items;
                find::by_piece(all, |schedule| schedule.id, &self.schedule, "schedule")
            }
            found => found,
        }
    }

    async fn change(&self, client: &Client, change: ScheduleChange) -> Result<Schedule> {
        let schedule_id = self.find(client).await?.id.to_string();
        client.call::<UpdateSchedule>(&ScheduleChange { schedule_id, ..change }).await
    }
}
