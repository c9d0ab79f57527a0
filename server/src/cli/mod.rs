//! The commands that are clients of a server. They use only its public API.

mod activity;
mod approvals;
mod client;
mod connect;
mod dashboard;
mod follow;
mod mcp;
mod run;
mod start;
mod terminal;

use std::process::ExitCode;

use anyhow::Result;

pub use terminal::{Output, complain};

use crate::home::Home;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run an agent in the current folder; a server is started if none answers
    Run(run::Run),
    /// Start the background server unless one answers, and print its URL
    Start,
    /// Offer agents to an MCP client, such as Claude Code, over stdin and stdout
    Mcp(mcp::Mcp),
    /// Open the dashboard in a browser, signed in
    Dashboard(dashboard::Dashboard),
}

impl Command {
    pub async fn execute(self, home: &Home, output: Output) -> Result<ExitCode> {
        match self {
            Self::Run(run) => run.execute(home, output).await,
            Self::Start => start::execute(home, output).await.map(|()| ExitCode::SUCCESS),
            Self::Mcp(mcp) => mcp.execute(home).await,
            Self::Dashboard(dashboard) => dashboard.execute(home, output).await,
        }
    }
}
