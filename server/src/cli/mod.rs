//! The commands that are clients of a server. They use only its public API.

mod activity;
mod answers;
mod approvals;
mod attachments;
mod checkout;
mod client;
mod commands;
mod connect;
mod editor;
mod ended;
mod events;
mod find;
mod fleet;
mod follow;
mod foreground;
mod help;
mod human;
mod input;
mod output;
mod place;
mod question;
mod review;
mod status;
mod table;
mod task;
mod terminal;
mod text;

use std::process::ExitCode;

use anyhow::Result;

use self::client::Client;
pub use self::commands::completions::Completions;
use self::commands::*;
pub use self::help::{complain, examples, grouped};
pub use self::output::Output;
use crate::home::Home;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run an agent in the current folder
    Run(run::Run),
    /// List runs
    #[command(visible_aliases = ["ls", "list"], alias = "runs")]
    Ps(ps::Ps),
    /// Follow a run, or all of them, live
    #[command(aliases = ["attach", "top"])]
    Watch(watch::Watch),
    /// Print a run's conversation
    #[command(aliases = ["log", "transcript"])]
    Logs(logs::Logs),
    /// Describe a run
    #[command(aliases = ["inspect", "status", "view", "get"])]
    Show(show::Show),
    /// Wait for a run to end, and print its answer
    #[command(alias = "wait")]
    Result(result::Answer),
    /// Send a message to a live run
    Steer(control::Steer),
    /// Allow or refuse a call that waits for approval
    #[command(alias = "approvals")]
    Approve(approve::Approve),
    /// Answer a question that a run has asked
    #[command(alias = "questions")]
    Answer(answer::Answer),
    /// Stop runs
    #[command(aliases = ["cancel", "kill"])]
    Stop(control::Stop),
    /// Continue the conversation of an ended run
    #[command(alias = "continue")]
    Resume(resume::Resume),
    /// Take ended runs off the list
    #[command(aliases = ["evict", "remove"])]
    Rm(control::Remove),
    /// Print what a run has changed
    Diff(worktree::Diff),
    /// Take back a run's changes and conversation
    #[command(alias = "rewind")]
    Undo(undo::Undo),
    /// Merge a run's changes into the checkout
    Merge(worktree::Merge),
    /// Bring a run's branch up to date, and have its agent resolve the conflicts
    Sync(sync::SyncBranch),
    /// Push a run's changes, and open a pull request
    #[command(alias = "push")]
    Publish(publish::Publish),
    /// Drop a run's changes
    Discard(worktree::Discard),
    /// Open the dashboard in a browser, signed in
    Dashboard(dashboard::Dashboard),
    /// List and describe the agents of this folder
    #[command(alias = "agent")]
    Agents(agents::Agents),
    /// List the models and their prices
    Models(models::Models),
    /// Lead teams of long-lived agents
    #[command(alias = "teams")]
    Team(team::Teams),
    /// Start work by the clock
    #[command(alias = "schedules")]
    Schedule(schedule::Schedules),
    /// Run scripts that orchestrate agents
    #[command(alias = "workflows")]
    Workflow(workflow::Workflows),
    /// Sum up tokens and cost
    Usage(usage::Usage),
    /// Make and revoke API tokens
    #[command(alias = "tokens")]
    Token(token::Tokens),
    /// Offer agents to an MCP client, such as Claude Code, over stdin and stdout
    Mcp(mcp::Mcp),
    /// Be the agent of an editor, such as Zed, over stdin and stdout
    Acp(acp::Acp),
    /// Start the background server unless one answers, and print its URL
    Start(start::Start),
    /// Check the set-up, and say how to fix it
    Doctor(doctor::Doctor),
}

impl Command {
    pub async fn execute(self, home: &Home, output: Output, scope: Option<String>) -> Result<ExitCode> {
        terminal::honour_no_color();
        let globals = &Globals { home, output, scope };
        match self {
            Self::Run(run) => return run.execute(globals).await,
            Self::Ps(ps) => ps.execute(globals).await?,
            Self::Watch(watch) => return watch.execute(globals).await,
            Self::Logs(logs) => logs.execute(globals).await?,
            Self::Show(show) => show.execute(globals).await?,
            Self::Result(answer) => return answer.execute(globals).await,
            Self::Steer(steer) => steer.execute(globals).await?,
            Self::Answer(answer) => answer.execute(globals).await?,
            Self::Approve(approve) => approve.execute(globals).await?,
            Self::Stop(stop) => return stop.execute(globals).await,
            Self::Resume(resume) => return resume.execute(globals).await,
            Self::Rm(remove) => return remove.execute(globals).await,
            Self::Diff(diff) => diff.execute(globals).await?,
            Self::Undo(undo) => undo.execute(globals).await?,
            Self::Merge(merge) => merge.execute(globals).await?,
            Self::Publish(publish) => publish.execute(globals).await?,
            Self::Sync(sync) => return sync.execute(globals).await,
            Self::Discard(discard) => discard.execute(globals).await?,
            Self::Dashboard(dashboard) => dashboard.execute(globals).await?,
            Self::Agents(agents) => agents.execute(globals).await?,
            Self::Models(models) => models.execute(globals).await?,
            Self::Team(teams) => teams.execute(globals).await?,
            Self::Schedule(schedules) => schedules.execute(globals).await?,
            Self::Workflow(workflows) => return workflows.execute(globals).await,
            Self::Usage(usage) => usage.execute(globals).await?,
            Self::Token(tokens) => tokens.execute(globals).await?,
            Self::Mcp(mcp) => mcp.execute(globals).await?,
            Self::Acp(acp) => acp.execute(globals).await?,
            Self::Start(start) => start.execute(globals).await?,
            Self::Doctor(doctor) => return doctor.execute(globals).await,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// What the options of every command say.
pub struct Globals<'a> {
    home: &'a Home,
    output: Output,
    scope: Option<String>,
}

impl Globals<'_> {
    /// For a command that only looks at or controls what is there.
    async fn client(&self) -> Result<Client> {
        Ok(connect::existing(self.home).await?.in_scope(self.scope.clone()))
    }

    /// For a command that starts work.
    async fn client_or_start(&self) -> Result<Client> {
        Ok(connect::or_start(self.home).await?.in_scope(self.scope.clone()))
    }

    async fn client_for(&self, new_work: bool) -> Result<Client> {
        if new_work { self.client_or_start().await } else { self.client().await }
    }
}
