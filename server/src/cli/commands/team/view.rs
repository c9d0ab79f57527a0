//! How teams are shown.

use anyhow::Result;
use api::{Member, MemberStatus, NoteSummary, Page, Task, Team, TeamMessage};
use console::Style;

use crate::cli::human::{ago, amount, dollars, spent};
use crate::cli::output::Output;
use crate::cli::table::{Cell, column, table};
use crate::cli::text::{Text, wrapped};

const LATEST_MESSAGES: usize = 10;

pub fn list(teams: &Page<Team>, output: Output) -> Result<()> {
    let columns = [
        column("ID"),
        column("NAME").prose(),
        column("STATUS"),
        column("TOKENS").number().spare(1),
        column("COST").number().spare(3),
        column("CREATED").spare(2),
        column("MEMBERS").prose().spare(4),
    ];
    let row = |team: &Team| {
        [
            Cell::id(team.id),
            Cell::bold(&team.name),
            state(team).into(),
            Cell::plain(amount(team.usage.total)),
            Cell::plain(dollars(team.usage.cost_usd)),
            Cell::dim(ago(team.created_at)),
            Cell::plain(team.members.iter().map(|member| member.name.as_str()).collect::<Vec<_>>().join(",")),
        ]
    };
    output.list(teams, columns, row, "No teams. `subagentd team create NAME` starts one")
}

pub fn describe(team: &Team) -> Text {
    let mut text = Text::titled(&team.name, state(team));
    text.field("Id", team.id.to_string());
    text.field("Leader", team.leader_run_id.map(|id| id.to_string()).unwrap_or_default());
    text.field("Folder", &team.cwd);
    text.field("Usage", spent(&team.usage));
    let latest = &team.messages[team.messages.len().saturating_sub(LATEST_MESSAGES)..];
    text.section("Members", members(&team.members))
        .section("Tasks", tasks(&team.tasks))
        .section("Board", board(&team.board))
        .section("Latest messages", messages(latest))
}

fn state(team: &Team) -> (Style, &'static str) {
    match (team.active, team.paused) {
        (false, _) => (Style::new().dim(), "ended"),
        (true, true) => (Style::new().yellow(), "paused"),
        (true, false) => (Style::new().cyan(), "active"),
    }
}

fn members(members: &[Member]) -> Text {
    let columns = [
        column("RUN"),
        column("NAME"),
        column("STATUS"),
        column("RELATION").spare(2),
        column("MODEL").spare(1),
        column("ROLE").prose(),
    ];
    let rows = members.iter().map(|member| {
        let style = if member.status == MemberStatus::Running { Style::new().cyan() } else { Style::new().dim() };
        [
            Cell::id(member.run_id),
            Cell::bold(&member.name),
            (style, member.status.as_str()).into(),
            Cell::plain(member.relation.as_str()),
            Cell::plain(&member.model),
            Cell::plain(member.role.as_deref().unwrap_or_default()),
        ]
    });
    table(columns, rows)
}

fn tasks(tasks: &[Task]) -> Text {
    let rows = tasks.iter().map(|task| {
        [&task.task_id, task.status.as_str(), task.assignee.as_deref().unwrap_or_default(), &task.title]
            .map(Cell::plain)
    });
    table([column("ID"), column("STATUS"), column("ASSIGNEE"), column("TITLE").prose()], rows)
}

fn board(notes: &[NoteSummary]) -> Text {
    let rows = notes.iter().map(|note| [&note.key, &note.author, &note.preview].map(Cell::plain));
    table([column("KEY"), column("AUTHOR").spare(1), column("NOTE").prose()], rows)
}

fn messages(messages: &[TeamMessage]) -> Text {
    let mut text = Text::default();
    for message in messages {
        text.push(Style::new().bold(), &format!("{} to {}", message.from, message.to));
        text.line(Style::new().dim(), &format!("  {}, {}", message.kind, ago(message.at)));
        text.line(Style::new(), &format!("  {}", wrapped(message.text.trim(), 2)));
    }
    text
}
