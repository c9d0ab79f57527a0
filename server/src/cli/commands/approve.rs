//! `subagentd approve`: the calls that wait for approval, and the answer to them.

use anyhow::{Result, bail, ensure};
use api::operations::ApproveCall;
use api::{Page, PendingCall, PendingKind, Run, RunQuery};
use console::Style;

use crate::cli::approvals::command;
use crate::cli::find::{self, Found};
use crate::cli::human::{name, subject};
use crate::cli::terminal::hint;
use crate::cli::text::Text;
use crate::cli::{Globals, events, examples, fleet, review};

#[derive(clap::Args)]
#[command(after_help = examples(&[
    "subagentd approve",
    "subagentd approve fix",
    "subagentd approve fix --remember-prefix \"npm test\"",
    "subagentd approve fix --deny --reason \"Use the staging database\"",
]))]
pub struct Approve {
    /// The run that waits, or the one at the top of its tree [default: list what waits]
    run: Option<String>,
    /// Which call, if several wait
    call: Option<String>,
    /// Refuse the call
    #[arg(long, alias = "reject", requires = "run")]
    deny: bool,
    /// Tell the model why it is refused
    #[arg(long, requires = "deny")]
    reason: Option<String>,
    /// Allow this tool, or the hosts that the call asks for, for the rest of the run
    #[arg(long, alias = "always", requires = "run", conflicts_with = "deny")]
    remember: bool,
    /// Allow the simple commands that begin with these words for the rest of the run
    #[arg(long, value_name = "WORDS", requires = "run", conflicts_with_all = ["deny", "remember", "all"])]
    remember_prefix: Option<String>,
    /// Answer every call that waits now
    #[arg(long, requires = "run", conflicts_with = "call")]
    all: bool,
}

impl Approve {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let client = globals.client().await?;
        let Some(run) = &self.run else {
            let mut runs = fleet::live(&client.everywhere_by_default(), &RunQuery::default()).await?;
            runs.retain(|run| run.status.awaits_approval());
            let text = runs.iter().flat_map(requests).map(draw).collect();
            if runs.is_empty() {
                hint("Nothing waits for approval");
            }
            return globals.output.show(&Page::whole(runs), &text);
        };
        let found = find::run(&client, run).await?;
        let tree = tree(&found).await?;
        for (run, call) in self.choose(&tree)? {
            let approve = api::Approve {
                run: run.head.id.to_string(),
                call_id: call.call_id.clone(),
                allow: !self.deny,
                reason: self.reason.clone(),
                remember: Some(self.remember),
                remember_prefix: self.remember_prefix.clone(),
                idempotency_key: None,
            };
            let answered = found.client.call::<ApproveCall>(&approve).await?;
            globals
                .output
                .print(&answered, &format!("{} {}", if self.deny { "Refused" } else { "Allowed" }, brief(call)))?;
        }
        Ok(())
    }

    /// The first of `tree` is the run that was named. A call's id is unique only in its run, so its own come first.
    fn choose<'a>(&self, tree: &'a [Run]) -> Result<Vec<(&'a Run, &'a PendingCall)>> {
        let is_meant = |(_, call): &(&Run, &PendingCall)| self.call.as_ref().is_none_or(|id| *id == call.call_id);
        let mut calls: Vec<_> = requests(&tree[0]).filter(is_meant).collect();
        if calls.is_empty() || self.all {
            calls = tree.iter().flat_map(requests).filter(is_meant).collect();
        }
        ensure!(!calls.is_empty(), "no such call of {} waits; `subagentd approve` lists those that do", name(&tree[0]));
        if calls.len() > 1 && !self.all {
            let choices: Vec<_> =
                calls.iter().map(|&(run, call)| format!("{}  # {}", command(run, call), brief(call))).collect();
            bail!("several calls wait. Name one, or pass --all:\n  {}", choices.join("\n  "));
        }
        Ok(calls)
    }
}

/// The run, and then the live runs under it if it is at the top.
pub async fn tree(Found { run, client }: &Found) -> Result<Vec<Run>> {
    let mut tree = fleet::live(client, &RunQuery::default()).await?;
    tree.retain(|other| other.head.root_id == run.head.id && other.head.id != run.head.id);
    tree.insert(0, run.clone());
    Ok(tree)
}

fn requests(run: &Run) -> impl Iterator<Item = (&Run, &PendingCall)> {
    run.status.pending_calls.iter().filter(|call| call.kind == PendingKind::Approval).map(move |call| (run, call))
}

fn draw((run, call): (&Run, &PendingCall)) -> Text {
    let mut text = Text::default();
    review::request(run, call).into_iter().for_each(|(style, line)| text.line(style, &line));
    text.line(Style::new().dim(), &format!("To allow it: {}\n", command(run, call)));
    text
}

fn brief(call: &PendingCall) -> String {
    events::brief(&format!("{} {}", call.tool, subject(&call.args)))
}
