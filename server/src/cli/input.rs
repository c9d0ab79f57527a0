//! What people give a command: text, folders, words from a list, and spans of time.

use std::io::{IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use api::{MAX_BODY_BYTES, Seconds};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::terminal::note;

/// The words of the command line, and then stdin if the last of them is `-`. `what` names the text in messages.
pub fn text(what: &str, words: &[String]) -> Result<String> {
    let text = match words {
        [dash] if dash == "-" => stdin(what)?,
        [words @ .., dash] if dash == "-" => format!("{}\n\n{}", words.join(" "), stdin(what)?),
        words => words.join(" "),
    };
    ensure!(!text.trim().is_empty(), "the {what} is blank");
    Ok(text)
}

fn stdin(what: &str) -> Result<String> {
    if std::io::stdin().is_terminal() {
        note(&format!("Type the {what}, then Ctrl-D"));
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_BODY_BYTES as u64).read_to_end(&mut bytes).context("cannot read stdin")?;
    ensure!(
        bytes.len() < MAX_BODY_BYTES,
        "the {what} is over 8 MiB: save it in a file, and tell the agent to read that"
    );
    workspace::encoding::exact(bytes).map_err(|fault| anyhow!("the {what} on stdin is {fault}: save it as UTF-8"))
}

pub fn cwd() -> Result<String> {
    folder(&std::env::current_dir().context("the current folder is gone")?)
}

/// The server has another working folder, so it is sent whole paths.
pub fn folder(path: &Path) -> Result<String> {
    let path = std::path::absolute(path).with_context(|| format!("cannot find {}", path.display()))?;
    path.to_str().map(Into::into).with_context(|| format!("the path {} is not UTF-8", path.display()))
}

/// Parses one of an enum's words, which help and completions then list.
pub fn word<T>(all: &'static [T], name: fn(T) -> &'static str) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync + 'static,
{
    PossibleValuesParser::new(all.iter().map(move |&it| name(it)))
        .try_map(move |word| all.iter().copied().find(|&it| name(it) == word).ok_or("not one of the possible values"))
}

/// `90`, `90s` or `1h30m`.
pub fn seconds(text: &str) -> Result<Seconds, String> {
    let seconds = text.parse().or_else(|_| humantime::parse_duration(text).map(|span| span.as_secs_f64()));
    seconds.map_err(|_| "write a number of seconds, or a span such as 90s, 5m or 1h30m")?.try_into()
}

/// For a call that is repeated when its answer is lost.
pub fn fresh_key() -> Option<String> {
    Some(uuid::Uuid::now_v7().to_string())
}

// What a tree of runs may spend. As a doc comment, this would replace the help of each command that has it.
#[derive(clap::Args, Clone, Copy, Default)]
pub struct Budget {
    /// End the work after this many tokens
    #[arg(long, value_name = "N")]
    pub max_tokens: Option<u64>,
    /// End the work after this many US dollars
    #[arg(long = "max-cost", alias = "max-cost-usd", value_name = "USD", value_parser = dollars)]
    pub max_cost_usd: Option<f64>,
}

/// JSON has no word for what is not finite, so such a limit would be sent as none.
pub fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim_start_matches('$').parse().ok();
    amount.filter(|amount: &f64| amount.is_finite() && *amount > 0.0).ok_or("write an amount above 0, such as 2.50")
}

#[derive(clap::Args)]
pub struct Worker {
    /// The agent; `subagentd agents` lists them [default: general-purpose]
    #[arg(long, short)]
    pub agent: Option<String>,
    /// The program that drives it, such as claude or codex; `subagentd doctor` lists them [default: the server's own loop]
    #[arg(long, value_name = "NAME")]
    pub runner: Option<String>,
    /// provider/id, an alias, or a part of an id
    #[arg(long, short)]
    pub model: Option<String>,
    /// How hard the model reasons
    #[arg(long, value_name = "LEVEL", value_parser = word(api::Thinking::ALL, api::Thinking::as_str))]
    pub thinking: Option<api::Thinking>,
    /// Work in a git worktree, and leave the changes on a branch
    #[arg(long, short)]
    worktree: bool,
}

impl Worker {
    pub fn isolation(&self) -> Option<api::Isolation> {
        self.worktree.then_some(api::Isolation::Worktree)
    }
}
