//! Copying a conversation into a new run, for a fork or a child.

use std::collections::HashMap;
use std::sync::Arc;

use api::RunHead;

use super::{Record, State, Step};
use crate::message::{Message, ToolOutput};
use crate::replay::forget_bound_replay;

impl State {
    /// The run as it stood when `turn` and its tools were done.
    pub fn at_turn(head: Arc<RunHead>, records: &[Record], turn: u32) -> Option<Self> {
        let of_turn = &records[..records.iter().position(|record| record.turn > turn).unwrap_or(records.len())];
        let speaks = |record: &Record| matches!(record.step, Step::Told { .. } | Step::Invoked(_) | Step::Rewound(_));
        // What users say after a turn belongs to the next, but the first prompt belongs to every fork.
        let start = of_turn.iter().position(|record| record.turn == turn && (turn > 0 || speaks(record)))?;
        let end = of_turn[start + 1..].iter().position(speaks).map_or(of_turn.len(), |at| start + 1 + at);
        let mut state = Self::replay(head.clone(), &of_turn[..end])?;
        // A turn's files are checkpointed after the messages that follow it. A resume may start from other files.
        let resumed = of_turn[end..].iter().position(|it| matches!(it.step, Step::Invoked(_) | Step::Rewound(_)));
        let (until_then, after) = of_turn.split_at(resumed.map_or(of_turn.len(), |at| end + at));
        // A rewind saves the files that it goes to before it is itself recorded.
        let is_rewound = after.first().is_some_and(|it| matches!(it.step, Step::Rewound(_)));
        let ended = until_then.iter().rposition(|it| is_rewound && matches!(it.step, Step::Ended(_)));
        let later = Self::replay(head, ended.map_or(until_then, |at| &until_then[..=at]))?;
        (state.status.worktree, state.checkpoints) = (later.status.worktree, later.checkpoints);
        Some(state)
    }

    /// The history, made whole and fit for a run with another system prompt and call ids of its own.
    pub fn conversation(&self) -> Vec<Message> {
        let unfinished = self.open_calls.iter().map(|open| {
            let note =
                "This call belongs to the conversation that yours was copied from. Its result is not known here.";
            Message::Tool(open.call.result(ToolOutput::error(note)))
        });
        let mut messages: Vec<_> = self.history.iter().cloned().chain(unfinished).collect();
        let mut ids = HashMap::new();
        for message in &mut messages {
            match message {
                Message::Assistant(reply) => {
                    forget_bound_replay(reply);
                    for call in &mut reply.calls {
                        let id = format!("call_0_{}", ids.len() + 1);
                        ids.insert(std::mem::replace(&mut call.id, id.clone()), id);
                    }
                }
                Message::Tool(result) => result.call_id = ids.get(&result.call_id).cloned().unwrap_or_default(),
                Message::User { .. } => {}
            }
        }
        messages
    }

    /// The conversation that a child inherits: all but the calls of the reply that spawns it.
    pub fn conversation_so_far(&self) -> Vec<Message> {
        let mut messages = self.conversation();
        let latest = messages.iter().rposition(|message| matches!(message, Message::Assistant(_)));
        if let Some(Message::Assistant(reply)) = messages.split_off(latest.unwrap_or(messages.len())).first()
            && !reply.text.trim().is_empty()
        {
            messages.push(Message::assistant(&reply.text));
        }
        messages
    }
}
