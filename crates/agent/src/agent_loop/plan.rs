//! The `todo_write` tool.

use api::text::one_line;
use api::{PlanItem, PlanStatus};
use conversation::results::finished;
use journal::args::{Args, wrong};
use journal::message::ToolOutput;
use journal::{OpenCall, Step};
use serde_json::Value;

/// The plan is part of the run's status, which is stored and sent again at each turn.
const MAX_ITEMS: usize = 50;
const MAX_ITEM_CHARS: usize = 200;

pub(super) fn set_plan(open: &OpenCall) -> Vec<Step> {
    match Args(&open.call.args).list("todos", MAX_ITEMS).and_then(|todos| items_of(todos.as_deref())) {
        Ok(plan) => {
            let completed = plan.iter().filter(|item| item.is_completed()).count();
            let done = ToolOutput::ok(format!("The plan is set: {completed} of {} steps completed.", plan.len()));
            vec![Step::Planned(plan), finished(open, done)]
        }
        Err(mistake) => vec![finished(open, ToolOutput::error(mistake))],
    }
}

fn items_of(todos: Option<&[Value]>) -> Result<Vec<PlanItem>, String> {
    todos.ok_or("The argument `todos` is missing.")?.iter().map(item_of).collect()
}

fn item_of(todo: &Value) -> Result<PlanItem, String> {
    let malformed = || wrong("todos", "a list of {content, status}", todo);
    let args = Args(todo.as_object().ok_or_else(malformed)?);
    let content = Some(one_line(args.text("content")?, MAX_ITEM_CHARS)).filter(|content| !content.is_empty());
    let status = args.get("status").map_or(Ok(PlanStatus::Pending), |status| {
        let parsed = status.as_str().and_then(PlanStatus::parse);
        parsed.ok_or_else(|| wrong("status", "pending, in_progress or completed", status))
    })?;
    Ok(PlanItem { content: content.ok_or_else(malformed)?, status })
}
