//! `subagentd ps`: the list of runs.

use anyhow::Result;
use api::operations::ListRuns;
use api::{Outcome, Page, Phase, RunQuery};

use crate::cli::input::{self, word};
use crate::cli::terminal::{hint, note, width};
use crate::cli::{Globals, examples, find, fleet};

/// About a screen.
const LATEST_ON_A_TERMINAL: usize = 20;

#[derive(clap::Args)]
#[command(after_help = examples(&[
    "subagentd ps",
    "subagentd ps --here --outcome error",
    "subagentd ps --live --quiet | xargs subagentd stop",
]))]
pub struct Ps {
    /// Only runs whose task holds these words
    words: Vec<String>,
    /// Every run and child, not only the live and the latest
    #[arg(long, short)]
    all: bool,
    /// Only runs that have not ended
    #[arg(long, short, aliases = ["running", "active"], conflicts_with_all = ["outcome", "phase"])]
    live: bool,
    /// Only the latest N
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Only runs in this phase
    #[arg(long, value_parser = word(Phase::ALL, Phase::as_str))]
    phase: Option<Phase>,
    /// Only runs that ended in this way
    #[arg(long, value_parser = word(Outcome::ALL, Outcome::as_str))]
    outcome: Option<Outcome>,
    /// Only runs of this agent
    #[arg(long)]
    agent: Option<String>,
    /// Only the children of this run
    #[arg(long, value_name = "RUN")]
    parent: Option<String>,
    /// Only the runs that this schedule started
    #[arg(long)]
    schedule: Option<String>,
    /// Only runs whose metadata has this value; repeat it for several
    #[arg(long, value_name = "KEY=VALUE")]
    metadata: Vec<String>,
    /// Only runs in the current folder or below it
    #[arg(long)]
    here: bool,
    /// Also the runs of editors and other clients with a scope of their own
    #[arg(long, short = 'A')]
    all_scopes: bool,
    /// Print only ids
    #[arg(long, short)]
    quiet: bool,
}

impl Ps {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let client = globals.client().await?.everywhere_if(self.all_scopes);
        let parent = match &self.parent {
            Some(parent) => Some(find::run(&client, parent).await?.id()),
            None => None,
        };
        let query = RunQuery {
            parent,
            phase: self.phase,
            outcome: self.outcome,
            agent: self.agent,
            schedule: self.schedule,
            cwd: self.here.then(input::cwd).transpose()?,
            q: (!self.words.is_empty()).then(|| self.words.join(" ")),
            metadata: (!self.metadata.is_empty()).then_some(self.metadata),
            nested: self.all.then_some(true),
            ..RunQuery::default()
        };
        let is_for_a_screen = width().is_some() && !globals.output.json;
        let latest = if is_for_a_screen { LATEST_ON_A_TERMINAL } else { api::MAX_PAGE as usize };
        let limit = self.limit.map(|limit| limit as usize);
        let runs = if self.live {
            let live = fleet::live(&client, &query).await?;
            Page::whole(live.into_iter().take(limit.unwrap_or(usize::MAX)).collect())
        } else if self.all || limit.is_some() || self.phase.is_some() || self.outcome.is_some() {
            client.list::<ListRuns>(&query, limit.unwrap_or(if self.all { usize::MAX } else { latest })).await?
        } else {
            fleet::overview(&client, &query, latest).await?
        };

        if self.quiet {
            let ids: Vec<_> = runs.items.iter().map(|run| run.head.id.to_string()).collect();
            globals.output.print(&ids, &ids.join("\n"))?;
        } else {
            globals.output.show(&runs, &fleet::draw(&runs.items))?;
        }
        if runs.items.is_empty() {
            hint("No runs. `subagentd run PROMPT` starts one, and `subagentd ps -A` looks in every scope");
        } else if runs.next_cursor.is_some() && limit.is_none() {
            note("There are older runs: --all lists them too");
        }
        Ok(())
    }
}
