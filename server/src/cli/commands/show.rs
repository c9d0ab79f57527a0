//! `subagentd show`: all that is known of one run.

use anyhow::Result;
use api::operations::ListIncidents;
use api::{Incident, PlanStatus, Run, RunKind, RunPaging};
use chrono::Utc;
use console::Style;

use crate::cli::human::{ago, handle, plan_progress, published, span, spent, state, subject};
use crate::cli::text::Text;
use crate::cli::{Globals, events, examples, find};

#[derive(clap::Args)]
#[command(after_help = examples(&["subagentd show explore", "subagentd show explore --json | jq .usage"]))]
pub struct Show {
    /// A name, an id, or the start or end of an id
    run: String,
}

impl Show {
    pub async fn execute(self, globals: &Globals<'_>) -> Result<()> {
        let found = find::run(&globals.client().await?, &self.run).await?;
        let incidents = match found.run.status.incidents {
            0 => Vec::new(),
            _ => found.client.all::<ListIncidents>(&RunPaging { run: found.id(), ..RunPaging::default() }).await?.items,
        };
        globals
            .output
            .show(&found.run, &describe(&found.run).and(troubles(&found.run, &incidents)).and(plan(&found.run)))
    }
}

fn describe(run: &Run) -> Text {
    let Run { head, status } = run;
    let mut text = Text::titled(handle(run).unwrap_or(&head.agent), state(run));
    text.field("Task", &head.description);
    text.field("Activity", status.activity.as_deref().unwrap_or_default());
    text.field("Id", head.id.to_string());
    text.field("Parent", head.parent_id.map(|id| id.to_string()).unwrap_or_default());
    text.field("Scope", format!("{}, of {}", head.scope, head.owner));
    text.field("Repository", head.repo.as_ref().map(ToString::to_string).unwrap_or_default());
    text.field("Folder", &head.cwd);
    if head.kind == RunKind::Agent {
        text.field("Agent", format!("{} on {}", head.agent, head.model));
        text.field("Runner", head.runner.as_deref().unwrap_or_default());
        text.field("Turns", format!("{} of {}", status.turns, status.limits.max_turns));
        text.field("Tool calls", status.tool_uses.to_string());
        text.field("Context", status.context_percent.map(|full| format!("{full:.0}% full")).unwrap_or_default());
    }
    text.field("Usage", spent(&status.tree_usage));
    text.field("Created", ago(head.created_at));
    let worked = status.started_at.map(|start| span(status.ended_at.unwrap_or_else(Utc::now) - start));
    text.field("Duration", worked.unwrap_or_default());
    if let Some(worktree) = &status.worktree {
        text.field("Branch", worktree.branch.as_deref().unwrap_or(if worktree.merged { "merged" } else { "none" }));
    }
    if let Some(gate) = &status.gate {
        let verdict = if gate.passed { "passed" } else { "not passed" };
        let (commands, used, repairs) = (events::brief(&gate.commands.join(" && ")), gate.repairs_used, gate.repairs);
        text.field("Gate", format!("{commands} ({verdict}, {used} of {repairs} repairs)"));
    }
    text.field("Published", status.published.as_deref().map(published).unwrap_or_default());
    text.field("Sandbox", status.sandbox_mechanism.map(|mechanism| mechanism.as_str()).unwrap_or_default());
    text.field("Reached", status.hosts.reached.join(", "));
    text.field("Refused", status.hosts.refused.join(", "));
    text.field("Hosts", if status.hosts.truncated { "more than are listed" } else { "" });
    text.field("Answer", events::brief(status.result_preview.as_deref().unwrap_or_default()));
    text
}

fn plan(Run { status, .. }: &Run) -> Text {
    let mut steps = Text::default();
    for item in &status.plan {
        let (style, mark) = match item.status {
            PlanStatus::Pending => (Style::new(), ' '),
            PlanStatus::InProgress => (Style::new().cyan(), '>'),
            PlanStatus::Completed => (Style::new().dim(), 'x'),
        };
        steps.line(style, &format!("[{mark}] {}", item.content));
    }
    Text::default().section(&format!("Plan {}", plan_progress(&status.plan).unwrap_or_default()), steps)
}

fn troubles(Run { status, .. }: &Run, incidents: &[Incident]) -> Text {
    let mut text = Text::default();
    let yellow = Style::new().yellow();
    for call in &status.pending_calls {
        text.styled_field("Waits for", yellow.clone(), format!("{}: {} {}", call.kind, call.tool, subject(&call.args)));
        text.styled_field("Would open", yellow.clone(), call.hosts.join(", "));
    }
    status.warnings.iter().for_each(|warning| text.styled_field("Warning", yellow.clone(), warning));
    for incident in incidents.iter().filter(|incident| incident.active) {
        text.styled_field("Incident", yellow.clone(), format!("{} ({}x)", incident.detail, incident.count));
    }
    status.error.iter().for_each(|error| text.styled_field("Error", Style::new().red(), &error.message));
    text
}
