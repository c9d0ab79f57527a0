//! How workflows are shown.

use anyhow::Result;
use api::{Page, Phase, Workflow, WorkflowStep};
use console::Style;
use serde_json::Value;

use crate::cli::human::{ago, amount, dollars, progress, spent};
use crate::cli::output::Output;
use crate::cli::table::{Cell, column, table};
use crate::cli::text::Text;

pub fn list(workflows: &Page<Workflow>, output: Output) -> Result<()> {
    let columns = [
        column("ID"),
        column("NAME").prose(),
        column("STATUS"),
        column("PHASE").prose().spare(2),
        column("STEPS").number(),
        column("TOKENS").number().spare(1),
        column("COST").number().spare(3),
        column("CREATED").spare(4),
    ];
    let row = |workflow: &Workflow| {
        let ended = workflow.steps.iter().filter(|step| step.outcome.is_some()).count();
        [
            Cell::id(workflow.id),
            Cell::bold(&workflow.description),
            state(workflow).into(),
            Cell::plain(workflow.current_phase.as_deref().unwrap_or_default()),
            Cell::plain(format!("{ended}/{}", workflow.steps.len())),
            Cell::plain(amount(workflow.usage.total)),
            Cell::plain(dollars(workflow.usage.cost_usd)),
            Cell::dim(ago(workflow.created_at)),
        ]
    };
    output.list(workflows, columns, row, "No workflows. `subagentd workflow run SCRIPT` starts one")
}

pub fn describe(workflow: &Workflow) -> Text {
    let mut text = Text::titled(&workflow.description, state(workflow));
    text.field("Id", workflow.id.to_string());
    text.field("Folder", &workflow.cwd);
    text.field("Usage", spent(&workflow.usage));
    workflow.error.iter().for_each(|error| text.styled_field("Error", Style::new().red(), &error.message));
    let columns = [
        column("RUN"),
        column("PHASE").spare(2),
        column("STEP").prose(),
        column("STATUS"),
        column("ANSWER").prose().spare(1),
    ];
    text.section("Steps", table(columns, workflow.steps.iter().map(step)))
        .section("Log", Text::plain(&workflow.log.join("\n")))
        .section("Result", Text::plain(&result(workflow)))
}

/// A string as its text, and anything else as JSON.
pub fn result(workflow: &Workflow) -> String {
    match &workflow.result {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        value => format!("{value:#}"),
    }
}

/// A workflow waits for as long as its steps run.
fn state(workflow: &Workflow) -> (Style, &'static str) {
    progress(workflow.phase.min(Phase::Running), workflow.outcome)
}

fn step(step: &WorkflowStep) -> [Cell; 5] {
    let answer = step.error.as_ref().map(|error| &error.message).or(step.result_preview.as_ref());
    [
        step.run_id.map_or_else(|| Cell::dim(""), Cell::id),
        Cell::plain(step.phase.as_deref().unwrap_or_default()),
        Cell::plain(step.label.as_ref().unwrap_or(&step.description)),
        progress(Phase::Running, step.outcome).into(),
        Cell::dim(answer.map_or("", String::as_str)),
    ]
}
