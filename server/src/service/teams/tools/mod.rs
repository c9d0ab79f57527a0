//! The tools of a team's runs. They call the same functions as the API, with the run as the caller.

mod specs;

use agent::journal::State;
use agent::message::ToolCall;
use api::operations::{
    AddTask, ChangeRelation, DeleteNote, DismissMember, EndTeam, GetNote, GetTeam, ListNotes, PutNote, SendMessage,
    SpawnMember, UpdateTask,
};
use api::text::{head, preview};
use api::{BoardQuery, Code, MAX_PAGE, MessageKind, NewMessage, Result, TaskStatus, Team, TeamMessage};
use serde::Serialize;
use serde_json::json;

use self::specs::Tool;
pub(in crate::service) use self::specs::{is_team_tool, offer_team_tools};
use super::rules::LEADER;
use crate::service::nesting::arguments;
use crate::service::{App, Caller};

/// As much as any tool may put in a model's context.
const MAX_OUTPUT_BYTES: usize = 50 << 10;
const MESSAGE_PREVIEW_CHARS: usize = 200;

impl App {
    /// What to tell the model.
    pub(in crate::service) async fn use_team_tool(
        &self,
        caller: &Caller,
        run: &State,
        call: &ToolCall,
    ) -> Result<String> {
        // A fork has the tools of the run that it copies, and no parent.
        let (Some(team), Some(tool)) = (run.head.parent_id, Tool::named(&call.name)) else {
            return Err(Code::NoTeam.because("you are not in a team"));
        };
        let mut call = call.clone();
        call.args.retain(|name, value| tool.takes(name) && !value.is_null() && *value != "");
        call.args.insert("team".into(), json!(team));
        let has = |name| call.args.contains_key(name);
        Ok(match tool {
            Tool::Spawn => shown(&self.call::<SpawnMember>(caller, arguments(&call)?).await?),
            Tool::Relation => shown(&self.call::<ChangeRelation>(caller, arguments(&call)?).await?),
            Tool::Dismiss if has("member") => {
                format!("{} has been dismissed.", self.call::<DismissMember>(caller, arguments(&call)?).await?.name)
            }
            Tool::Dismiss => {
                self.call::<EndTeam>(caller, arguments(&call)?).await?;
                "The team has ended. Give your final answer.".into()
            }
            Tool::Task if has("task_id") => shown(&self.call::<UpdateTask>(caller, arguments(&call)?).await?),
            Tool::Task => shown(&self.call::<AddTask>(caller, arguments(&call)?).await?),
            Tool::Send => sent(&self.call::<SendMessage>(caller, arguments(&call)?).await?),
            Tool::Report => {
                call.args.insert("to".into(), LEADER.into());
                sent(&self.send_message(caller, arguments::<NewMessage>(&call)?, MessageKind::Report).await?)
            }
            Tool::List => overview(self.call::<GetTeam>(caller, arguments(&call)?).await?, run)?,
            Tool::Note if has("text") => shown(&self.call::<PutNote>(caller, arguments(&call)?).await?.summary),
            Tool::Note => {
                format!("{} has been deleted.", self.call::<DeleteNote>(caller, arguments(&call)?).await?.summary.key)
            }
            Tool::Board if has("key") => shown(&self.call::<GetNote>(caller, arguments(&call)?).await?),
            Tool::Board => {
                let query = BoardQuery { limit: Some(MAX_PAGE), ..arguments(&call)? };
                shown(&self.call::<ListNotes>(caller, query).await?.items)
            }
        })
    }
}

fn sent(message: &TeamMessage) -> String {
    format!("Sent to {}, at hop {}.", message.to, message.hop)
}

/// The view, with what matters least last, where it may be cut.
fn overview(
    Team { active, paused, members, mut tasks, board, messages, leader_run_id, .. }: Team,
    run: &State,
) -> Result<String> {
    let id = run.head.id;
    if !active || !(leader_run_id == Some(id) || members.iter().any(|member| member.run_id == id)) {
        return Err(Code::NoTeam.because("you are no longer in a team"));
    }
    tasks.sort_by_key(|task| task.status == TaskStatus::Done);
    let line = |it: &TeamMessage| {
        format!("{} to {} ({}): {}", it.from, it.to, it.kind, preview(&it.text, MESSAGE_PREVIEW_CHARS))
    };
    let messages: Vec<_> = messages.iter().map(line).collect();
    Ok(shown(&json!({ "paused": paused, "members": members, "board": board, "tasks": tasks, "messages": messages })))
}

fn shown(value: &impl Serialize) -> String {
    let text = json!(value).to_string();
    if text.len() > MAX_OUTPUT_BYTES { format!("{}\n[Cut here.]", head(&text, MAX_OUTPUT_BYTES)) } else { text }
}
