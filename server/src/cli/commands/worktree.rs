//! `subagentd diff`, `merge` and `discard`: the changes that a run made in its worktree.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use api::operations::{DiscardRun, GetDiff, GetPack, MergeRun};
use api::text::head;
use api::{Commit, FileChange, Sent};
use console::Style;

use crate::cli::checkout::{Checkout, Merged, Terms};
use crate::cli::find::Found;
use crate::cli::human::{counted, name};
use crate::cli::review::spelled_out;
use crate::cli::table::{Cell, column, table};
use crate::cli::terminal::{escape_controls, hint, warn, width, write};
use crate::cli::text::{Text, diff_style};
use crate::cli::{Globals, examples, find, input};

const SHORT_SHA_BYTES: usize = 12;

#[derive(clap::Args)]
#[command(after_help = examples(&["subagentd diff fix", "subagentd diff fix --stat --from-turn 3", "subagentd diff fix | git apply"]))]
pub struct Diff {
    /// A name, an id, or the start or end of an id
    run: String,
    /// Compare with the files as this turn left them [default: 0, before the first turn]
    #[arg(long, value_name = "N")]
    from_turn: Option<u32>,
    /// Show the changes up to the end of this turn [default: the latest]
    #[arg(long, value_name = "N")]
    to_turn: Option<u32>,
    /// List the files, with the lines added and removed
    #[arg(long)]
    stat: bool,
    /// In a pipe, leave the patch's control characters as they are
    #[arg(long, conflicts_with = "stat")]
    raw: bool,
}

impl Diff {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let found = find::run(&globals.client().await?, &self.run).await?;
        let query = api::DiffQuery { run: found.id(), from_turn: self.from_turn, to_turn: self.to_turn };
        let diff = found.client.call::<GetDiff>(&query).await?;
        if diff.files.is_empty() {
            hint("It has changed no files");
        }
        if self.stat || globals.output.json {
            return globals.output.show(&diff, &stat(&diff.files));
        }
        if width().is_some() {
            let mut text = Text::default();
            diff.patch.lines().for_each(|line| text.line(diff_style(line), &spelled_out(line)));
            globals.output.show(&diff, &text)?;
        } else {
            write(&if self.raw { diff.patch } else { for_a_pipe(&diff.patch) })?;
        }
        ensure!(!diff.truncated, "the patch is too long to send whole; ask for fewer turns, or use git");
        Ok(())
    }
}

/// A pipe may end at a terminal too, but its patch must still apply: a line keeps its ending, whichever that is.
fn for_a_pipe(patch: &str) -> String {
    let lines = patch.split_inclusive('\n').map(|line| {
        let (content, ending) = line.split_at(line.lines().next().map_or(0, str::len));
        escape_controls(content) + ending
    });
    let safe: String = lines.collect();
    if safe != patch {
        warn("the patch holds control characters, which were spelled out; pass --raw to apply it");
    }
    safe
}

fn stat(files: &[FileChange]) -> Text {
    let columns = [column("STATUS"), column("ADDED").number(), column("REMOVED").number(), column("FILE").prose()];
    let rows = files.iter().map(|file| {
        let lines = |sign, count| if file.binary { "binary".into() } else { format!("{sign}{count}") };
        [
            Cell::plain(file.status.as_str()),
            (Style::new().green(), lines('+', file.additions)).into(),
            (Style::new().red(), lines('-', file.deletions)).into(),
            Cell::plain(file.old_path.as_ref().map_or(file.path.clone(), |old| format!("{old} -> {}", file.path))),
        ]
    });
    table(columns, rows)
}

#[derive(clap::Args, Default)]
#[command(after_help = examples(&["subagentd merge fix", "subagentd merge fix --squash -m \"Fix the flaky test\""]))]
pub struct Merge {
    /// A name, an id, or the start or end of an id
    run: String,
    /// The branch to merge into, if not the one that the run started from
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// Make one commit of all the changes
    #[arg(long)]
    squash: bool,
    /// The message of that commit, or else of a merge commit
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
}

/// What a merge has done, and the words for it.
pub struct Report {
    commit: Commit,
    pub line: String,
    pub warnings: Vec<String>,
}

impl Merge {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let found = find::run(&globals.client().await?, &self.run).await?;
        let Report { commit, line, warnings } = self.carry_out(&found, input::cwd()?.as_ref()).await?;
        warnings.iter().for_each(|warning| warn(warning));
        globals.output.print(&commit, &line)
    }

    /// If the run's checkout was sent, `folder` must be in it.
    pub async fn carry_out(self, found: &Found, folder: &Path) -> Result<Report> {
        let mut report = match found.run.head.repo.as_ref().and_then(|repo| repo.sent.as_deref()) {
            Some(sent) => self.here(found, sent, folder).await?,
            None => self.on_server(found).await?,
        };
        report.warnings.extend(report.commit.not_copied.iter().map(|path| {
            format!("{path} was not copied out, since the checkout has another; `subagentd diff` shows it")
        }));
        Ok(report)
    }

    async fn on_server(self, found: &Found) -> Result<Report> {
        let merge = api::Merge { run: found.id(), into: self.into, squash: Some(self.squash), message: self.message };
        let merged = found.client.call::<MergeRun>(&merge).await?;
        let line = merged_into(found, merged.target.as_ref().unwrap_or(&found.run.head.cwd), merged.commit.as_deref());
        Ok(Report { commit: merged, line, warnings: Vec::new() })
    }

    async fn here(self, found: &Found, sent: &Sent, folder: &Path) -> Result<Report> {
        let checkout = Checkout::containing(folder)
            .context("the run started from a checkout that was sent, so run this in that checkout")?;
        let pack = found.client.call::<GetPack>(&found.reference()).await?;
        let (head, into, message) = (&found.run.head, self.into.as_deref(), self.message.as_deref());
        let terms = Terms { run: head.id, sent, description: &head.description, into, squash: self.squash, message };
        let Merged { branch, commit, files, kept, not_copied } = checkout.merge(&pack, &terms)?;
        let warnings = kept
            .iter()
            .map(|path| {
                format!("the run has removed {}, which was kept since no commit of yours has it", path.display())
            })
            .collect();
        let line = match &commit {
            Some(commit) => merged_into(found, branch.as_deref().unwrap_or("the detached head"), Some(commit)),
            None if files.is_empty() => format!("The checkout has all the changes of {}", name(&found.run)),
            None => format!(
                "Merged {} into {}. Nothing was committed, since its changes touch your uncommitted work",
                name(&found.run),
                counted(files.len() as u64, "file")
            ),
        };
        let not_copied = not_copied.iter().map(|path| path.display().to_string()).collect();
        Ok(Report { commit: Commit { commit, target: branch, not_copied }, line, warnings })
    }
}

fn merged_into(found: &Found, target: &str, commit: Option<&str>) -> String {
    let at = commit.map(|sha| format!(", which is now at {}", head(sha, SHORT_SHA_BYTES)));
    format!("Merged {} into {target}{}", name(&found.run), at.unwrap_or_default())
}

#[derive(clap::Args)]
#[command(after_help = examples(&["subagentd discard fix"]))]
pub struct Discard {
    /// A name, an id, or the start or end of an id
    run: String,
}

impl Discard {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let found = find::run(&globals.client().await?, &self.run).await?;
        let dropped = found.client.call::<DiscardRun>(&found.reference()).await?;
        let at = dropped.commit.as_ref().map(|sha| format!("; its branch was at {}", head(sha, SHORT_SHA_BYTES)));
        globals
            .output
            .print(&dropped, &format!("Discarded the changes of {}{}", name(&found.run), at.unwrap_or_default()))
    }
}
