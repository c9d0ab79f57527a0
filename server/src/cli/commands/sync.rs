//! `subagentd sync`: bringing a run's branch up to date, with its agent to resolve the conflicts.

use std::process::ExitCode;

use anyhow::Result;
use api::operations::SyncRun;

use super::run::detached;
use crate::cli::{Globals, examples, find, foreground};

#[derive(clap::Args)]
#[command(after_help = examples(&["subagentd sync fix && subagentd merge fix", "subagentd sync fix --into release"]))]
pub struct SyncBranch {
    /// A name, an id, or the start or end of an id
    run: String,
    /// The branch that its work is to go into, if not the one that it started from
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// Print the run's id and return at once
    #[arg(long, short, alias = "background")]
    detach: bool,
}

impl SyncBranch {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<ExitCode> {
        let found = find::run(&globals.client_or_start().await?, &self.run).await?;
        let wait_s = foreground::FOREGROUND.filter(|_| !self.detach);
        let sync = api::SyncBranch { run: found.id(), into: self.into, wait_s, idempotency_key: None };
        let synced = found.client.call::<SyncRun>(&sync);
        if self.detach {
            return detached(&synced.await?, globals.output);
        }
        let begin = async { synced.await.map(|synced| (synced.run.head.id, synced.run.status.invocation)) };
        foreground::follow_call(&found.client, begin).await?.print(globals.output)
    }
}
