//! `subagentd team`: the person at the terminal as a team's leader.

mod actions;
mod view;

use anyhow::Result;
use api::operations::{CreateTeam, DismissMember, EndTeam, GetTeam, GetTeamLog, ListTeams, SendMessage};
use api::{MemberRef, NewMessage, NewTeam, Paging, RunKind, Spawn, TeamPaging, TeamRef};

use crate::cli::client::Client;
use crate::cli::human::short_id;
use crate::cli::input::{self, Budget};
use crate::cli::place::Place;
use crate::cli::terminal::hint;
use crate::cli::{Globals, events, examples, find};

#[derive(clap::Args)]
#[command(after_help = examples(&[
    "subagentd team",
    "subagentd team create audit",
    "subagentd team spawn audit ada \"Read the parser, and report what can panic\"",
    "subagentd team send audit ada \"Now the lexer\"",
    "subagentd team show audit",
    "subagentd team end audit",
]))]
pub struct Teams {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the latest teams (the default)
    #[command(visible_alias = "ls")]
    List {
        /// How many
        #[arg(long, short = 'n', value_name = "N", default_value_t = LATEST)]
        limit: usize,
    },
    /// Start a team in the current folder, and print its id
    #[command(aliases = ["new", "start"])]
    Create(Create),
    /// Describe a team: its members, tasks, notes and latest messages
    #[command(aliases = ["get", "view", "status"])]
    Show(TeamArgument),
    /// Add a member, which starts on a task
    #[command(visible_alias = "add")]
    Spawn(Box<actions::Spawn>),
    /// Send a member a message
    Send {
        #[command(flatten)]
        which: TeamArgument,
        /// The member
        to: String,
        /// `-` reads it from stdin
        #[arg(required = true)]
        message: Vec<String>,
    },
    /// Add a task, or with --id change one
    Task(actions::Task),
    /// Read, write or delete a note on the board
    Note(actions::Note),
    /// Print all that has happened in a team
    #[command(alias = "logs")]
    Log(TeamArgument),
    /// Stop a member, and remove it
    Dismiss {
        #[command(flatten)]
        which: TeamArgument,
        /// Its name
        member: String,
    },
    /// End a team, and stop its members
    #[command(aliases = ["stop", "rm", "delete"])]
    End(TeamArgument),
}

const LATEST: usize = api::DEFAULT_PAGE as usize;

#[derive(clap::Args)]
struct TeamArgument {
    /// A name, an id, or the start or end of an id
    team: String,
}

#[derive(clap::Args)]
struct Create {
    /// A name to reach the team by [default: team]
    name: Option<String>,
    #[arg(long = "name", hide = true, conflicts_with = "name")]
    name_flag: Option<String>,
    /// Have an agent lead it, with this task
    #[arg(long, value_name = "PROMPT")]
    leader: Option<String>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    budget: Budget,
}

impl Teams {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let (action, output) = (self.action.unwrap_or(Action::List { limit: LATEST }), globals.output);
        let client = &globals.client_for(matches!(action, Action::Create(_))).await?;
        match action {
            Action::List { limit } => view::list(&client.list::<ListTeams>(&Paging::default(), limit).await?, output),
            Action::Create(create) => create.execute(client, globals).await,
            Action::Spawn(spawn) => spawn.execute(client, output).await,
            Action::Task(task) => task.execute(client, output).await,
            Action::Note(note) => note.execute(client, output).await,
            Action::Show(which) => {
                let (client, team) = which.find(client).await?;
                let team = client.call::<GetTeam>(&TeamRef { team }).await?;
                output.show(&team, &view::describe(&team))
            }
            Action::Send { which, to, message } => {
                let ((client, team), message) = (which.find(client).await?, input::text("message", &message)?);
                let sent = client.call::<SendMessage>(&NewMessage { team, to, message, idempotency_key: None }).await?;
                output.print(&sent, &format!("Sent to {}", sent.to))
            }
            Action::Log(which) => {
                let (client, team) = which.find(client).await?;
                let log = client.all::<GetTeamLog>(&TeamPaging { team, ..TeamPaging::default() }).await?;
                output.show(&log, &log.items.iter().map(|it| events::logged(it, "")).collect())
            }
            Action::Dismiss { which, member } => {
                let (client, team) = which.find(client).await?;
                let member = client.call::<DismissMember>(&MemberRef { team, member }).await?;
                output.print(&member, &format!("Dismissed {}", member.name))
            }
            Action::End(which) => {
                let (client, team) = which.find(client).await?;
                let team = client.call::<EndTeam>(&TeamRef { team }).await?;
                output.print(&team, &format!("Ended the team {}", team.name))
            }
        }
    }
}

impl TeamArgument {
    /// A client in the team's scope, and its id.
    async fn find(&self, client: &Client) -> Result<(Client, String)> {
        let found = find::of_kind(client, RunKind::Team, &self.team).await?;
        Ok((found.client, found.run.head.id.to_string()))
    }
}

impl Create {
    async fn execute(self, client: &Client, globals: &Globals<'_>) -> Result<()> {
        let (repo, cwd) = self.place.for_run(client, globals.home).await?;
        let new = NewTeam {
            name: self.name.or(self.name_flag),
            cwd,
            repo,
            leader: self.leader.map(|prompt| Spawn { prompt, ..Spawn::default() }),
            max_tokens: self.budget.max_tokens,
            max_cost_usd: self.budget.max_cost_usd,
            idempotency_key: None,
        };
        let team = client.call::<CreateTeam>(&new).await?;
        globals.output.print(&team, &team.id.to_string())?;
        hint(&match (new.leader, short_id(team.id)) {
            (Some(_), id) => format!("To follow it: subagentd watch {id}"),
            (None, id) => format!("To add a member: subagentd team spawn {id} NAME TASK"),
        });
        Ok(())
    }
}
