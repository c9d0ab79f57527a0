//! `subagentd resume`: another invocation of an ended run.

use std::process::ExitCode;

use anyhow::Result;
use api::operations::ResumeRun;

use super::run::detached;
use crate::cli::attachments::Attachments;
use crate::cli::input::{self, Budget, word};
use crate::cli::task::Gate;
use crate::cli::{Globals, examples, find, foreground};

#[derive(clap::Args)]
#[command(after_help = examples(&[
    "subagentd resume explore \"Now list the callers\"",
    "subagentd resume fix --max-cost 5",
]))]
pub struct Resume {
    /// A name, an id, or the start or end of an id
    run: String,
    /// What to do next; `-` reads it from stdin
    #[arg(default_value = "Continue.")]
    prompt: Vec<String>,
    #[command(flatten)]
    attachments: Attachments,
    /// Go on with this model: provider/id, an alias, or a part of an id
    #[arg(long, short)]
    model: Option<String>,
    /// How hard the model reasons from now on
    #[arg(long, value_name = "LEVEL", value_parser = word(api::Thinking::ALL, api::Thinking::as_str))]
    thinking: Option<api::Thinking>,
    /// Print the run's id and return at once
    #[arg(long, short, alias = "background")]
    detach: bool,
    /// End the run after this many more model calls
    #[arg(long, value_name = "N")]
    max_turns: Option<u32>,
    #[command(flatten)]
    budget: Budget,
    #[command(flatten)]
    gate: Gate,
}

impl Resume {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<ExitCode> {
        let prompt = input::text("prompt", &self.prompt)?;
        let found = find::run(&globals.client_or_start().await?, &self.run).await?;
        let (files, images) = self.attachments.parameters();
        let resume = api::Resume {
            run: found.id(),
            prompt,
            files,
            images,
            model: self.model,
            thinking: self.thinking,
            max_turns: self.max_turns,
            max_tokens: self.budget.max_tokens,
            max_cost_usd: self.budget.max_cost_usd,
            gate: self.gate.gate,
            gate_repairs: self.gate.gate_repairs,
            wait_s: foreground::FOREGROUND.filter(|_| !self.detach),
            ..api::Resume::default()
        };
        let resumed = found.client.call::<ResumeRun>(&resume);
        if self.detach {
            return detached(&resumed.await?, globals.output);
        }
        let begin = async { resumed.await.map(|resumed| (resumed.run.head.id, resumed.run.status.invocation)) };
        foreground::follow_call(&found.client, begin).await?.print(globals.output)
    }
}
