//! A roster's lists are stored item by item, so that a change writes only the items that it adds.
//!
//! The texts of messages are stored apart even from those, and a roster is read without them.

use std::collections::BTreeMap;
use std::mem::take;

use api::{Note, RunId, Task, TeamMessage};
use journal::Digest;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::mail::Unread;
use super::{Roster, Seat};

/// An item of one of a roster's lists.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Task(Task),
    Board(Note),
    /// With no `member`, it is the leader's.
    Pad {
        member: Option<RunId>,
        note: Note,
    },
    Unread {
        to: RunId,
        unread: Unread,
    },
    Recent(TeamMessage),
}

impl Part {
    /// It stands for the content: an item that has changed is a new part.
    pub fn name(&self) -> String {
        let digest = || Digest::of(&serde_json::to_vec(self).expect("a part has only string keys"));
        match self {
            Self::Unread { unread, .. } => format!("unread {}", unread.message.id),
            Self::Recent(message) => format!("recent {}", message.id),
            Self::Task(_) | Self::Board(_) | Self::Pad { .. } => digest().to_string(),
        }
    }
}

impl Roster {
    /// Takes out the items of its lists, in order, and the text of each message by its id. A text that was never read
    /// is empty.
    pub fn take_parts(&mut self) -> (Vec<Part>, BTreeMap<Uuid, String>) {
        let (mut parts, mut texts) = (Vec::new(), BTreeMap::new());
        self.in_parts = true;
        let mut take_text = |message: &mut TeamMessage| {
            texts.entry(message.id).or_insert(take(&mut message.text));
        };
        for mailbox in self.mailboxes_mut() {
            for mut unread in take(&mut mailbox.waiting) {
                unread.bytes = unread.text_bytes();
                take_text(&mut unread.message);
                parts.push(Part::Unread { to: mailbox.run, unread });
            }
        }
        for mut message in take(&mut self.messages) {
            take_text(&mut message);
            parts.push(Part::Recent(message));
        }
        parts.extend(self.tasks.drain(..).map(Part::Task).chain(self.board.drain(..).map(Part::Board)));
        parts.extend(self.leader_pad.drain(..).map(|note| Part::Pad { member: None, note }));
        for teammate in &mut self.members {
            let member = Some(teammate.mailbox.run);
            parts.extend(teammate.pad.drain(..).map(|note| Part::Pad { member, note }));
        }
        (parts, texts)
    }

    /// Puts back `parts`, which come in the order in which they were first stored.
    pub fn add_parts(&mut self, parts: Vec<Part>) {
        for part in parts {
            match part {
                Part::Task(task) => self.tasks.push(task),
                Part::Board(note) => self.area_mut(Seat::Leader, false).push(note),
                Part::Pad { member, note } => {
                    if let Ok(seat) = self.seat_of(member) {
                        self.area_mut(seat, true).push(note);
                    }
                }
                Part::Unread { to, unread } => {
                    if let Some(mailbox) = self.mailboxes_mut().find(|mailbox| mailbox.run == to) {
                        mailbox.waiting.push_back(unread);
                    }
                }
                Part::Recent(message) => self.messages.push_back(message),
            }
        }
        // A task keeps its place when it changes.
        self.tasks.sort_by(|a, b| (a.task_id.len(), &a.task_id).cmp(&(b.task_id.len(), &b.task_id)));
    }

    /// The only messages whose texts a rule may need: the oldest of each idle run.
    pub fn next_messages(&mut self) -> Vec<&mut TeamMessage> {
        let idle = self.mailboxes_mut().filter(|mailbox| !mailbox.busy);
        idle.filter_map(|mailbox| Some(&mut mailbox.waiting.front_mut()?.message)).collect()
    }
}
