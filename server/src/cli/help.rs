//! Help: the commands by topic, examples, and what to do after an error.

use api::Code;
use clap::Command;
use clap::builder::{StyledStr, Styles};
use console::Style;

use super::client::is_refusal;
use super::terminal::{note, say};

/// A command that is named nowhere here is listed last.
const TOPICS: [(&str, &[&str]); 5] = [
    ("Runs", &["run", "ps", "watch", "logs", "show", "result", "steer", "approve", "answer", "stop", "resume", "rm"]),
    ("Changes", &["diff", "undo", "merge", "sync", "publish", "discard"]),
    ("Orchestration", &["team", "schedule", "workflow"]),
    ("Overview", &["dashboard", "agents", "models", "usage"]),
    ("Server", &["start", "serve", "shutdown", "doctor", "token", "backup", "restore"]),
];

/// The server words its refusals for the API. These put the way out in commands.
const WAYS_OUT: [(Code, &str); 8] = [
    (Code::NotRunning, "`subagentd resume RUN PROMPT` continues an ended run"),
    (Code::StillRunning, "`subagentd watch RUN` follows it, `steer` sends it a message, and `stop` ends it"),
    (Code::ForeignScope, "Without --scope, an id reaches every scope"),
    (Code::NoWorktree, "A run has changes of its own only after `subagentd run --worktree`"),
    (
        Code::MergeConflict,
        "Commit or stash your own edits. Where the branches conflict, `subagentd sync RUN` has the agent resolve that",
    ),
    (Code::InvalidAgent, "`subagentd doctor` checks every agent file"),
    (Code::UnknownModel, "`subagentd models` lists the known models"),
    (Code::NoModel, "`subagentd doctor` checks the providers"),
];

/// Lists the commands under topics, which clap cannot do by itself.
pub fn grouped(root: Command) -> Command {
    let styles = Styles::default();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let names = root.get_subcommands().filter(|command| !command.is_hide_set()).map(Command::get_name);
    let others: Vec<_> = names.filter(|name| !TOPICS.iter().any(|(_, names)| names.contains(name))).collect();
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    for (topic, names) in TOPICS.into_iter().chain([("More", &others[..])]) {
        template += &format!("\n{header}{topic}:{header:#}\n");
        for command in names.iter().filter_map(|name| root.find_subcommand(name)) {
            let about = command.get_about().map(StyledStr::to_string).unwrap_or_default();
            template += &format!("  {literal}{:13}{literal:#}{about}\n", command.get_name());
        }
    }
    root.help_template(format!("{template}\n{header}Options:{header:#}\n{{options}}{{after-help}}"))
}

/// The end of a command's help.
pub fn examples(lines: &[&str]) -> StyledStr {
    let header = *Styles::default().get_header();
    format!("{header}Examples:{header:#}\n  {}", lines.join("\n  ")).into()
}

pub fn complain(error: &anyhow::Error) {
    let message = format!("error: {error:#}");
    let (first, rest) = message.split_once('\n').map_or((&*message, None), |(first, rest)| (first, Some(rest)));
    say(Style::new().red(), first);
    rest.into_iter().for_each(|rest| say(Style::new(), rest));
    WAYS_OUT.iter().filter(|(code, _)| is_refusal(error, *code)).for_each(|(_, way_out)| note(way_out));
}
