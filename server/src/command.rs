//! Reads the command line, and carries out the command.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cli::examples;
use crate::config::{Config, Override};
use crate::home::Home;
use crate::{backup, cli, local, runtime, serve};

/// Runs LLM coding subagents as a durable network API.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = examples(&[
    "export ANTHROPIC_API_KEY=...",
    "subagentd run \"Explain this repository\"",
    "subagentd run --detach --worktree --name fix \"Fix the failing test\"",
    "subagentd watch fix && subagentd diff fix && subagentd merge fix",
    "subagentd help run",
]))]
struct Arguments {
    /// The folder for settings, the token and the private database [default: $SUBAGENTD_HOME, or the platform's]
    #[arg(long, global = true, value_name = "FOLDER", help_heading = "Global options")]
    home: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// The namespace of runs, teams and schedules [default: default]
    #[arg(long, global = true, env = "SUBAGENTD_SCOPE", hide_env_values = true, help_heading = "Global options")]
    scope: Option<String>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    #[command(flatten)]
    Client(cli::Command),
    /// Run the server in the foreground
    #[command(after_help = examples(&["subagentd serve", "subagentd serve --listen 127.0.0.1:8000"]))]
    Serve(Serve),
    /// Stop this home's server; its runs go on at the next start
    #[command(after_help = examples(&["subagentd shutdown"]))]
    Shutdown,
    /// Save the database, settings, agents and memory in one file
    #[command(after_help = examples(&["subagentd backup nightly.tar"]))]
    Backup(backup::Backup),
    /// Bring back what `backup` saved
    #[command(after_help = examples(&["subagentd shutdown && subagentd restore nightly.tar"]))]
    Restore(backup::Restore),
    /// Print a script that completes commands in a shell
    #[command(alias = "completion")]
    Completions(cli::Completions),
}

#[derive(Args)]
struct Serve {
    /// The address to serve on [default: 127.0.0.1:7411]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<String>,
    /// The model of a run that names none
    #[arg(long, value_name = "PROVIDER/ID")]
    default_model: Option<String>,
    /// text or json [default: text on a terminal]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<String>,
    /// Set by `run` for the server that it starts
    #[arg(long, hide = true)]
    background: bool,
}

impl Serve {
    async fn execute(self, home: Home) -> Result<()> {
        let flags = [("listen", self.listen), ("default_model", self.default_model), ("log_format", self.log_format)];
        let flags = flags.into_iter().filter_map(|(key, text)| Some(Override::flag(key, &text?)));
        let mut config = Config::load(&home, flags.collect())?;
        home.create()?;
        let _detached = self.background.then(|| local::detach(&home)).transpose()?;
        let listener = serve::listen(config.listen)?;
        // With port 0, the system has chosen one.
        config.listen = listener.local_addr()?;
        local::announce(&home, &config, self.background)?;
        serve::serve(home, config, listener).await
    }
}

/// Does what the arguments of this process ask for.
pub fn run() -> ExitCode {
    workspace::process::run_helper_if_asked();
    execute(parse()).unwrap_or_else(|error| {
        cli::complain(&error);
        ExitCode::FAILURE
    })
}

fn parse() -> Arguments {
    let matches = cli::grouped(Arguments::command()).get_matches();
    Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn execute(Arguments { home, json, scope, command }: Arguments) -> Result<ExitCode> {
    let home = Home::locate(home)?;
    let output = cli::Output { json };
    let runtime = match command {
        Command::Serve(_) => runtime::for_serving()?,
        _ => tokio::runtime::Builder::new_current_thread().enable_all().build()?,
    };
    let outcome = runtime.block_on(async {
        match command {
            Command::Client(command) => return command.execute(&home, output, scope).await,
            Command::Serve(serve) => serve.execute(home).await?,
            Command::Shutdown => output.display(&local::shutdown(&home).await?)?,
            Command::Backup(backup) => output.display(&backup.execute(&home).await?)?,
            Command::Restore(restore) => output.display(&restore.execute(&home).await?)?,
            Command::Completions(completions) => completions.execute(Arguments::command(), output)?,
        }
        Ok(ExitCode::SUCCESS)
    });
    // A blocking task, such as a read from a stuck disk, must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
