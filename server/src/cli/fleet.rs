//! The runs that are worth a look, and their table.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use anyhow::Result;
use api::operations::ListRuns;
use api::{Page, Phase, Run, RunId, RunKind, RunQuery};
use chrono::Utc;

use super::client::Client;
use super::human::{amount, dollars, handle, plan_progress, span, state};
use super::table::{Cell, Column, column, table};
use super::terminal::width;
use super::text::Text;

/// Every live run that fits `query`, children too.
pub async fn live(client: &Client, query: &RunQuery) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for phase in [Phase::Queued, Phase::Running, Phase::Waiting] {
        let query = RunQuery { phase: Some(phase), nested: Some(true), ..query.clone() };
        runs.extend(client.all::<ListRuns>(&query).await?.items);
    }
    Ok(newest_first(runs))
}

/// The latest `most` runs, and every live one however old.
pub async fn overview(client: &Client, query: &RunQuery, most: usize) -> Result<Page<Run>> {
    let live = live(client, query).await?;
    let latest = client.list::<ListRuns>(query, most).await?;
    Ok(Page { items: newest_first([latest.items, live].concat()), ..latest })
}

/// A run that has changed between two reads is in both, and the one that comes first stays.
fn newest_first(mut runs: Vec<Run>) -> Vec<Run> {
    let mut seen = HashSet::new();
    runs.retain(|run| seen.insert(run.head.id));
    runs.sort_by_key(|run| Reverse((run.head.created_at, run.head.id)));
    runs
}

const COLUMNS: [Column; 10] = [
    column("ID"),
    column("NAME"),
    column("SCOPE").spare(6),
    column("STATUS"),
    column("TURNS").number().spare(2),
    column("TOKENS").number().spare(1),
    column("COST").number().spare(4),
    column("AGE").number().spare(5),
    column("TASK").prose(),
    column("ACTIVITY").prose().spare(3),
];

/// Live runs come first. On a terminal, children are drawn under their parent.
pub fn draw(runs: &[Run]) -> Text {
    let listed: HashSet<_> = runs.iter().map(|run| run.head.id).collect();
    let mut children: HashMap<Option<RunId>, Vec<&Run>> = HashMap::new();
    for run in runs {
        children.entry(run.head.parent_id.filter(|parent| listed.contains(parent))).or_default().push(run);
    }
    let mut roots = children.remove(&None).unwrap_or_default();
    roots.sort_by_key(|run| run.status.outcome.is_some());
    let shows_scopes = width().is_none() || runs.iter().any(|run| run.head.scope != runs[0].head.scope);

    let mut rows = Vec::new();
    let mut pending: Vec<_> = roots.into_iter().rev().map(|run| (run, 0)).collect();
    while let Some((run, depth)) = pending.pop() {
        rows.push(row(run, if width().is_some() { depth } else { 0 }, shows_scopes));
        pending.extend(children.remove(&Some(run.head.id)).into_iter().flatten().map(|child| (child, depth + 1)));
    }
    table(COLUMNS, rows)
}

fn row(run: &Run, depth: usize, shows_scope: bool) -> [Cell; 10] {
    let Run { head, status } = run;
    let branch = depth.checked_sub(1).map_or(String::new(), |above| format!("{}└ ", "  ".repeat(above)));
    let name = handle(run).map_or_else(|| Cell::plain(&head.agent), Cell::bold);
    let turns = format!("{}/{}", status.turns, status.limits.max_turns);
    let activity = status.activity.as_deref().or(status.error.as_ref().map(|error| &*error.message));
    [
        Cell::id(head.id),
        name.after(&branch),
        Cell::plain(if shows_scope { &head.scope } else { "" }),
        state(run).into(),
        Cell::plain(if head.kind == RunKind::Agent { &turns } else { "" }),
        Cell::plain(amount(status.tree_usage.total)),
        Cell::plain(dollars(status.tree_usage.cost_usd)),
        Cell::dim(span(Utc::now() - head.created_at)),
        Cell::plain(&head.description)
            .after(&plan_progress(&status.plan).map_or_else(String::new, |done| format!("[{done}] "))),
        Cell::dim(activity.unwrap_or_default()),
    ]
}
