//! Adding members, tasks and notes to a team.

use anyhow::Result;
use api::operations::{AddTask, DeleteNote, GetNote, PutNote, SpawnMember, UpdateTask};
use api::{NewMember, NewNote, NewTask, NoteRef, Relation, TaskChange, TaskStatus};

use super::TeamArgument;
use crate::cli::client::Client;
use crate::cli::human::short_id;
use crate::cli::input::{self, Worker, word};
use crate::cli::output::Output;

#[derive(clap::Args)]
pub struct Spawn {
    #[command(flatten)]
    which: TeamArgument,
    /// Its name in the team
    name: String,
    /// What it starts on; `-` reads it from stdin
    #[arg(required = true)]
    task: Vec<String>,
    /// A few words for the roster
    #[arg(long)]
    role: Option<String>,
    /// Let it message the other members, not only the leader
    #[arg(long)]
    peer: bool,
    #[command(flatten)]
    worker: Worker,
}

impl Spawn {
    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        let (client, team) = self.which.find(client).await?;
        let new = NewMember {
            team,
            name: self.name,
            task: input::text("task", &self.task)?,
            relation: self.peer.then_some(Relation::Peer),
            role: self.role,
            isolation: self.worker.isolation(),
            agent: self.worker.agent,
            runner: self.worker.runner,
            model: self.worker.model,
            thinking: self.worker.thinking.map(|level| level.to_string()),
            ..NewMember::default()
        };
        let member = client.call::<SpawnMember>(&new).await?;
        output.print(&member, &format!("{} has joined, as the run {}", member.name, short_id(member.run_id)))
    }
}

#[derive(clap::Args)]
pub struct Task {
    #[command(flatten)]
    which: TeamArgument,
    /// What is to be done
    #[arg(required_unless_present = "id")]
    title: Vec<String>,
    /// The task to change, such as t1
    #[arg(long)]
    id: Option<String>,
    /// A member, or `leader`
    #[arg(long)]
    assignee: Option<String>,
    /// How far it is
    #[arg(long, value_parser = word(TaskStatus::ALL, TaskStatus::as_str))]
    status: Option<TaskStatus>,
    /// A remark
    #[arg(long)]
    note: Option<String>,
}

impl Task {
    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        let Self { which, title, id, assignee, status, note } = self;
        let ((client, team), title) = (which.find(client).await?, (!title.is_empty()).then(|| title.join(" ")));
        let task = match id {
            Some(task_id) => {
                client.call::<UpdateTask>(&TaskChange { team, task_id, title, assignee, status, note }).await?
            }
            None => {
                client.call::<AddTask>(&NewTask { team, title, assignee, status, note, idempotency_key: None }).await?
            }
        };
        output.print(&task, &format!("Task {} is {}: {}", task.task_id, task.status, task.title))
    }
}

#[derive(clap::Args)]
pub struct Note {
    #[command(flatten)]
    which: TeamArgument,
    /// The note's name
    key: String,
    /// What to write; `-` reads it from stdin [default: print the note]
    text: Vec<String>,
    /// Delete the note
    #[arg(long, conflicts_with = "text")]
    delete: bool,
}

impl Note {
    pub async fn execute(self, client: &Client, output: Output) -> Result<()> {
        let ((client, team), key) = (self.which.find(client).await?, self.key);
        if self.delete {
            let note = client.call::<DeleteNote>(&NoteRef { team, key, private: None }).await?;
            output.print(&note, &format!("Deleted the note {}", note.summary.key))
        } else if self.text.is_empty() {
            let note = client.call::<GetNote>(&NoteRef { team, key, private: None }).await?;
            output.print(&note, &note.text)
        } else {
            let text = input::text("note", &self.text)?;
            let note = client.call::<PutNote>(&NewNote { team, key, text, private: None }).await?;
            output.print(&note, &format!("Wrote the note {}", note.summary.key))
        }
    }
}
