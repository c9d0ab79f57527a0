//! `subagentd steer`, `stop` and `rm`.

use std::process::ExitCode;

use anyhow::Result;
use api::operations::{EvictRun, SteerRun, StopRun};
use api::{Delivery, Evict, Outcome, Run};
use futures_util::StreamExt;

use crate::cli::attachments::Attachments;
use crate::cli::find::{self, Found};
use crate::cli::human::name;
use crate::cli::{Globals, complain, examples, input};

/// A stop answers when the run has ended, so several go side by side.
const AT_ONCE: usize = 16;

#[derive(clap::Args)]
#[command(after_help = examples(&[
    "subagentd steer explore \"Look in tests/ first\"",
    "subagentd steer --interrupt fix \"Wrong file: leave it alone\"",
]))]
pub struct Steer {
    /// A name, an id, or the start or end of an id
    run: String,
    /// What to tell it; `-` reads it from stdin
    #[arg(required = true)]
    message: Vec<String>,
    /// Cancel the model call or tool in flight first
    #[arg(long, short)]
    interrupt: bool,
    #[command(flatten)]
    attachments: Attachments,
}

impl Steer {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let message = input::text("message", &self.message)?;
        let found = find::run(&globals.client().await?, &self.run).await?;
        let ((files, images), interrupt) = (self.attachments.parameters(), Some(self.interrupt));
        let steer = api::Steer { run: found.id(), message, files, images, interrupt, idempotency_key: None };
        let steered = found.client.call::<SteerRun>(&steer).await?;
        let when = match steered.delivery {
            Delivery::Buffered => "when it leaves the queue",
            Delivery::Delivered if self.interrupt => "now",
            Delivery::Delivered => "after its current step",
        };
        globals.output.print(&steered, &format!("Sent: {} reads it {when}", name(&found.run)))
    }
}

#[derive(clap::Args)]
#[command(after_help = examples(&["subagentd stop explore", "subagentd ps --live --quiet | xargs subagentd stop"]))]
pub struct Stop {
    /// Names, ids, or starts or ends of ids
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
}

impl Stop {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<ExitCode> {
        for_each(&self.runs, globals, async |found| {
            let run = found.client.call::<StopRun>(&found.reference()).await?;
            let line = match run.status.outcome {
                Some(outcome) if outcome != Outcome::Cancelled => format!("{} had ended as {outcome}", name(&run)),
                _ => format!("Stopped {}", name(&run)),
            };
            Ok((run, line))
        })
        .await
    }
}

#[derive(clap::Args)]
#[command(after_help = examples(&["subagentd rm explore explore-2", "subagentd rm --purge explore"]))]
pub struct Remove {
    /// Names, ids, or starts or ends of ids
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<String>,
    /// Also delete all that is stored of them, so that they cannot be resumed
    #[arg(long)]
    purge: bool,
}

impl Remove {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<ExitCode> {
        for_each(&self.runs, globals, async |found| {
            let run = found.client.call::<EvictRun>(&Evict { run: found.id(), purge: Some(self.purge) }).await?;
            Ok((run, format!("{} {}", if self.purge { "Purged" } else { "Removed" }, name(&found.run))))
        })
        .await
    }
}

/// Prints a line for each run. One that fails does not hold back the others.
async fn for_each(
    names: &[String],
    globals: &Globals<'_>,
    act: impl AsyncFn(Found) -> Result<(Run, String)>,
) -> Result<ExitCode> {
    let client = globals.client().await?;
    let acts = futures_util::stream::iter(names).map(|name| async { act(find::run(&client, name).await?).await });
    let outcomes: Vec<_> = acts.buffered(AT_ONCE).collect().await;
    let mut status = ExitCode::SUCCESS;
    for outcome in outcomes {
        match outcome {
            Ok((run, line)) => globals.output.print(&run, &line)?,
            Err(error) => {
                complain(&error);
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}
