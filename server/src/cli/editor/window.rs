//! Where the editor shows one session, and how its text is parted into messages.

use std::cell::RefCell;
use std::rc::Rc;

use acp::v1::{ContentChunk, MessageId, Notice, NoticeSeverity, SessionId, SessionUpdate};
use serde_json::json;
use uuid::Uuid;

use super::wire::Editor;

#[derive(Clone)]
pub struct Window {
    pub editor: Editor,
    pub session: SessionId,
    takes_notices: bool,
    /// The message that is shown last, unless something else has followed it.
    last: Rc<RefCell<Option<(Voice, MessageId)>>>,
}

/// Whose text it is. The text of one turn comes in pieces, and any other is a whole message.
#[derive(Clone, Copy, PartialEq)]
pub enum Voice {
    Reply {
        turn: u32,
    },
    Thought {
        turn: u32,
    },
    User,
    /// Ours, which the editor can show only as the agent's.
    Note,
}

impl Window {
    pub fn new(editor: Editor, session: SessionId, takes_notices: bool) -> Self {
        Self { editor, session, takes_notices, last: Rc::default() }
    }

    pub fn update(&self, update: SessionUpdate) {
        if matches!(update, SessionUpdate::ToolCall(_)) {
            self.end_message();
        }
        self.editor.tell("session/update", json!({ "sessionId": self.session, "update": update }));
    }

    /// The editor has shown something else, such as a prompt.
    pub fn end_message(&self) {
        self.last.take();
    }

    pub fn say(&self, voice: Voice, text: &str) {
        if text.is_empty() {
            return;
        }
        let is_agent = |voice| matches!(voice, Voice::Reply { .. } | Voice::Note);
        let (gap, id) = match self.last.take() {
            Some((last, id)) if last == voice && !matches!(voice, Voice::User | Voice::Note) => ("", id),
            // An editor that ignores the ids would join the two.
            Some((last, _)) if last == voice || is_agent(last) && is_agent(voice) => ("\n\n", new_id()),
            _ => ("", new_id()),
        };
        let chunk = ContentChunk::new(format!("{gap}{text}").into()).message_id(id.clone());
        self.last.replace(Some((voice, id)));
        self.update(match voice {
            Voice::Reply { .. } | Voice::Note => SessionUpdate::AgentMessageChunk(chunk),
            Voice::Thought { .. } => SessionUpdate::AgentThoughtChunk(chunk),
            Voice::User => SessionUpdate::UserMessageChunk(chunk),
        });
    }

    pub fn inform(&self, text: &str) {
        self.notify(NoticeSeverity::Info, text);
    }

    pub fn warn(&self, text: &str) {
        self.notify(NoticeSeverity::Warning, text);
    }

    fn notify(&self, severity: NoticeSeverity, text: &str) {
        match self.takes_notices {
            true => self.update(SessionUpdate::Notice(Notice::new(severity, text))),
            false => self.say(Voice::Note, &format!("> {}", text.replace('\n', "\n> "))),
        }
    }
}

fn new_id() -> MessageId {
    MessageId::new(Uuid::now_v7().to_string())
}
