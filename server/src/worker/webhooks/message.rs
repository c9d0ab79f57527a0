//! What a webhook is told: the runs for programs, and a text for people.

use api::text::one_line;
use api::{Outcome, Run};
use uuid::Uuid;

/// A batch's text lists this many runs, which keeps it a chat message.
const MAX_LISTED: usize = 20;

pub fn body(id: Uuid, runs: &[Run]) -> String {
    serde_json::json!({ "id": id, "text": escaped(&text(runs)), "runs": runs }).to_string()
}

fn text(runs: &[Run]) -> String {
    if let [run] = runs {
        return [Some(headline(run)).as_deref(), gist(run)].into_iter().flatten().collect::<Vec<_>>().join("\n");
    }
    let (completed, others): (Vec<_>, Vec<_>) =
        runs.iter().partition(|run| run.status.outcome == Some(Outcome::Completed));
    let mut lines = vec![format!("{} runs ended, of which {} completed.", runs.len(), completed.len())];
    for run in others.into_iter().chain(completed).take(MAX_LISTED) {
        lines.push(format!("• {} {}", headline(run), one_line(gist(run).unwrap_or_default(), 100)));
    }
    if runs.len() > MAX_LISTED {
        lines.push(format!("… and {} more.", runs.len() - MAX_LISTED));
    }
    lines.join("\n")
}

fn headline(Run { head, status }: &Run) -> String {
    let outcome = status.outcome.map_or("ended", Outcome::as_str);
    format!("{} ({}): {outcome}.", one_line(&head.description, 100), one_line(&head.display_name, 40))
}

fn gist(run: &Run) -> Option<&str> {
    let error = run.status.error.as_ref().map(|error| api::text::head(&error.message, 2000));
    error.or(run.status.result_preview.as_deref())
}

/// Slack reads `<…>` as a mention or a disguised link, which a model's answer must not be able to make.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
