//! The team tools, as models are offered them.

use api::{Isolation, Relation, Result, TaskStatus, Thinking};
use journal::message::ToolSpec;
use journal::{Route, Setup};
use serde_json::{Value, json};

use super::{flag, spec, text};
use crate::service::{invalid, quoted};

#[derive(Clone, Copy, PartialEq)]
pub enum TeamTool {
    Spawn,
    Relation,
    Dismiss,
    Task,
    Send,
    List,
    Note,
    Board,
    Report,
}

const TOOLS: [(TeamTool, &str); 9] = [
    (TeamTool::Spawn, "team_spawn"),
    (TeamTool::Relation, "team_relation"),
    (TeamTool::Dismiss, "team_dismiss"),
    (TeamTool::Task, "team_task"),
    (TeamTool::Send, "team_send"),
    (TeamTool::List, "team_list"),
    (TeamTool::Note, "team_note"),
    (TeamTool::Board, "team_board"),
    (TeamTool::Report, "report"),
];

pub fn leader_specs() -> impl Iterator<Item = ToolSpec> {
    TOOLS.into_iter().filter(|(tool, _)| *tool != TeamTool::Report).map(|(tool, name)| tool.spec(name))
}

/// A teammate is not offered the leader's tools. They are routed all the same, so that a call to one is told why not.
pub fn offer_team_tools(setup: &mut Setup, leads: bool) -> Result<()> {
    for (tool, name) in TOOLS.into_iter().filter(|(tool, _)| !(leads && *tool == TeamTool::Report)) {
        if setup.routes.insert(name.into(), Route::Server).is_some() {
            return Err(invalid(format!("`client_tools`: the run already has a tool named {}", quoted(name))));
        }
        if leads || !matches!(tool, TeamTool::Spawn | TeamTool::Relation | TeamTool::Dismiss | TeamTool::Task) {
            setup.tools.push(tool.spec(name));
        }
    }
    Ok(())
}

impl TeamTool {
    pub fn named(name: &str) -> Option<Self> {
        TOOLS.into_iter().find_map(|(tool, its)| (its == name).then_some(tool))
    }

    pub fn takes(self, parameter: &str) -> bool {
        self.properties().get(parameter).is_some() || (self, parameter) == (Self::Spawn, "reasoning_effort")
    }

    fn spec(self, name: &str) -> ToolSpec {
        let (description, required): (_, &[_]) = match self {
            Self::Spawn => ("Add a teammate, which starts on its task at once and stays for more.", &["name", "task"]),
            Self::Relation => ("Change whom a teammate may message.", &["member", "relation"]),
            Self::Dismiss => ("Stop and remove a teammate or, without `member`, end the whole team.", &[]),
            Self::Task => ("Add a task or, with `task_id`, change one. It wakes nobody.", &[]),
            Self::Send => ("Send a message. It wakes an idle recipient, and waits for a busy one.", &["to", "message"]),
            Self::List => ("Show the team's members, board, tasks and latest messages.", &[]),
            Self::Note => ("Write a note on the shared board or, without `text`, delete it.", &["key"]),
            Self::Board => ("List the notes on the shared board or, with `key`, read one.", &[]),
            Self::Report => ("Give the leader your result. Then end your turn.", &["message"]),
        };
        spec(name, description, required, self.properties())
    }

    fn properties(self) -> Value {
        let (string, member) = (json!({ "type": "string" }), text("A teammate's name"));
        let private = flag("Use your own pad, which nobody else sees");
        let relation = json!({
            "enum": Relation::ALL,
            "type": "string",
            "description": "managed (the default) may message only you; peer, anyone",
        });
        match self {
            Self::Spawn => json!({
                "name": text("Unique in the team"),
                "task": text("The whole first task: it knows nothing else"),
                "relation": relation,
                "role": text("A few words for the roster"),
                "persona": text("A system prompt in place of the agent's"),
                "agent": text("Default: general-purpose"),
                "runner": text("A program that drives it, such as claude"),
                "model": text("Default: yours"),
                "thinking": { "enum": Thinking::ALL, "type": "string" },
                "isolation": { "enum": Isolation::ALL, "type": "string" },
            }),
            Self::Relation => json!({ "member": member, "relation": relation }),
            Self::Dismiss => json!({ "member": member }),
            Self::Task => json!({
                "task_id": text("Such as t1"),
                "title": string,
                "assignee": text("A teammate's name, or leader"),
                "status": { "enum": TaskStatus::ALL, "type": "string" },
                "note": string,
            }),
            Self::Send => json!({ "to": text("A teammate's name, or leader"), "message": string }),
            Self::List => json!({}),
            Self::Note => json!({ "key": string, "text": string, "private": private }),
            Self::Board => json!({ "key": string, "private": private }),
            Self::Report => json!({ "message": string }),
        }
    }
}
