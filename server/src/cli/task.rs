//! The flags that describe a spawn, which `run` and `schedule create` share.

use anyhow::{Context, Result};
use api::{MAX_BODY_BYTES, Object, PublishOptions, PullRequest, SandboxMode, Spawn};

use super::attachments::Attachments;
use super::input::{self, Budget, Worker, word};
use super::place::Place;

#[derive(clap::Args)]
pub struct Task {
    #[command(flatten)]
    worker: Worker,
    /// A model to move on to when the one before keeps failing [default: the server's]
    #[arg(long, value_name = "MODEL", value_delimiter = ',')]
    fallback_model: Option<Vec<String>>,
    #[command(flatten)]
    attachments: Attachments,
    #[command(flatten)]
    pub place: Place,
    #[command(flatten)]
    gate: Gate,
    /// Work in a worktree, and push it to this branch of the remote when the run completes
    #[arg(long, value_name = "BRANCH", num_args = 0..=1, require_equals = true)]
    publish: Option<Option<String>>,
    #[command(flatten)]
    proposal: Proposal,
    /// A command for each new worktree, such as "npm ci"
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// A variable for the run's commands; without =VALUE, it has the value that it has here
    #[arg(long, short, value_name = "NAME[=VALUE]", value_parser = variable)]
    env: Vec<(String, String)>,
    /// A secret in the server's settings, which commands get as a variable
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    secret: Vec<String>,
    /// Where tools may write; it cannot be looser than the server's setting
    #[arg(long, value_name = "MODE", value_parser = word(SandboxMode::ALL, SandboxMode::as_str))]
    sandbox: Option<SandboxMode>,
    /// Turn the network off for the run's commands
    #[arg(long)]
    no_network: bool,
    /// Of the hosts that the server allows, let the run reach only these
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    only_hosts: Option<Vec<String>>,
    /// A JSON Schema that the answer must fit, or a file that holds one
    #[arg(long, value_name = "JSON|FILE", value_parser = schema)]
    schema: Option<Object>,
}

#[derive(clap::Args)]
pub struct Gate {
    /// A command that must pass on the final files, such as "npm test"
    #[arg(long, value_name = "COMMAND")]
    pub gate: Option<String>,
    /// How often a failed gate goes back to the model [default: 2]
    #[arg(long, value_name = "N")]
    pub gate_repairs: Option<u32>,
}

#[derive(clap::Args)]
pub struct Proposal {
    /// Publish with a pull request
    #[arg(long, alias = "pull-request")]
    pr: bool,
    /// Its title, which implies --pr [default: the start of the task]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// The branch that it is for, which implies --pr [default: the one that the run started from]
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// Open it as a draft, which implies --pr
    #[arg(long)]
    draft: bool,
}

impl Proposal {
    pub fn pull_request(self) -> Option<PullRequest> {
        let Self { pr, title, base, draft } = self;
        (pr || draft || title.is_some() || base.is_some()).then_some(PullRequest { title, base, draft: Some(draft) })
    }
}

impl Task {
    /// The flags that mean nothing without a prompt.
    pub const FLAGS: [&str; 22] = [
        "agent",
        "runner",
        "model",
        "thinking",
        "fallback_model",
        "file",
        "image",
        "worktree",
        "gate",
        "gate_repairs",
        "publish",
        "pr",
        "title",
        "base",
        "draft",
        "setup",
        "env",
        "secret",
        "sandbox",
        "no_network",
        "only_hosts",
        "schema",
    ];

    /// It has no `repo` or `cwd` yet, since those depend on the server.
    pub fn spawn(self, prompt: &[String], budget: Budget) -> Result<Spawn> {
        Ok(Spawn { prompt: input::text("prompt", prompt)?, ..self.terms(budget) })
    }

    /// Likewise, with no prompt either.
    pub fn terms(self, budget: Budget) -> Spawn {
        let pull_request = self.proposal.pull_request();
        let publishes = self.publish.is_some() || pull_request.is_some();
        let (files, images) = self.attachments.parameters();
        Spawn {
            files,
            images,
            fallback_models: self.fallback_model,
            isolation: self.worker.isolation(),
            agent: self.worker.agent,
            runner: self.worker.runner,
            model: self.worker.model,
            thinking: self.worker.thinking,
            gate: self.gate.gate,
            gate_repairs: self.gate.gate_repairs,
            publish: publishes.then(|| PublishOptions { branch: self.publish.flatten(), pull_request }),
            setup: self.setup,
            env: (!self.env.is_empty()).then(|| self.env.into_iter().collect()),
            secrets: (!self.secret.is_empty()).then_some(self.secret),
            sandbox: self.sandbox,
            network: self.no_network.then_some(false),
            only_hosts: self.only_hosts,
            output_schema: self.schema,
            max_tokens: budget.max_tokens,
            max_cost_usd: budget.max_cost_usd,
            ..Spawn::default()
        }
    }
}

fn variable(text: &str) -> Result<(String, String)> {
    match text.split_once('=') {
        Some((name, value)) => Ok((name.into(), value.into())),
        None => Ok((text.into(), std::env::var(text).context("it has no value here; write NAME=VALUE")?)),
    }
}

fn schema(text: &str) -> Result<Object, String> {
    let read = || std::io::read_to_string(std::io::Read::take(std::fs::File::open(text)?, MAX_BODY_BYTES as u64));
    let json = match text.trim_start().starts_with('{') {
        true => text.to_owned(),
        false => {
            read().map_err(|error| format!("it is not a JSON object, and as a file it cannot be read: {error}"))?
        }
    };
    serde_json::from_str(&json).map_err(|error| format!("it is not a JSON object of at most 8 MiB: {error}"))
}
