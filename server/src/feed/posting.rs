//! What subscribers are handed. Each event is encoded once, when the first of them asks for it.

use std::sync::{Arc, OnceLock};

use api::{DeltaKind, Event, EventBody, RunHead, RunId};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::Cursor;
use crate::store::{Entry, Logged, Position, ScopeEntry};

/// Text crosses to other nodes in pieces that fit in a `NOTIFY` even when every byte has to be escaped.
const PIECE_BYTES: usize = 1024;
/// The most text in one delta's event. Unlike a stored event, it could not be found again once half of it is sent.
const DELTA_BYTES: usize = 8 << 10;

pub(super) struct Posting {
    pub content: Content,
    frames: OnceLock<Vec<Arc<Frame>>>,
}

pub(super) enum Content {
    Logged(Logged),
    /// `after` is the latest entry that had been relayed.
    Delta {
        after: Position,
        delta: LiveDelta,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LiveDelta {
    pub run: RunId,
    pub owner: String,
    pub scope: String,
    cwd: String,
    kind: DeltaKind,
    text: String,
    turn: u32,
    offset: u64,
    /// Of a piece of a delta: how much follows it. This also keeps pieces apart, since `NOTIFY` drops equal ones.
    pub bytes_to_come: usize,
}

/// One event, ready to be sent.
pub struct Frame {
    /// `None` for a delta.
    pub id: Option<Cursor>,
    pub(super) name: &'static str,
    sse: Vec<u8>,
    json_starts_at: usize,
}

impl Posting {
    pub fn new(content: Content) -> Self {
        Self { content, frames: OnceLock::new() }
    }

    /// The owner and the folder of the run that it is about.
    pub fn subject(&self) -> (&str, &str) {
        match &self.content {
            Content::Logged(Logged::Run(entry)) => (&entry.head.owner, &entry.head.cwd),
            Content::Logged(Logged::Scope(entry)) => (&entry.owner, &entry.cwd),
            Content::Delta { delta, .. } => (&delta.owner, &delta.cwd),
        }
    }

    /// About how large it is as JSON.
    pub fn bytes(&self) -> usize {
        match &self.content {
            Content::Logged(Logged::Run(entry)) => entry.bytes,
            Content::Logged(Logged::Scope(_)) => self.frames().iter().map(|frame| frame.sse.len()).sum(),
            Content::Delta { delta, .. } => size_of::<Self>() + delta.text.len(),
        }
    }

    pub fn frames(&self) -> &[Arc<Frame>] {
        self.frames.get_or_init(|| match &self.content {
            Content::Logged(Logged::Run(entry)) => frames_of(entry),
            Content::Logged(Logged::Scope(ScopeEntry { position, scope, at, events, .. })) => {
                let frame = |(index, body)| Frame::new(Some(Cursor::at(*position, index)), body, *at, scope, None);
                events.iter().cloned().enumerate().map(frame).collect()
            }
            Content::Delta { delta, .. } => delta.frames(),
        })
    }
}

fn frames_of(Entry { position, head, records, .. }: &Entry) -> Vec<Arc<Frame>> {
    let events = records.iter().flat_map(|record| record.events(head).into_iter().map(|body| (record.at, body)));
    let frame =
        |(index, (at, body))| Frame::new(Some(Cursor::at(*position, index)), body, at, &head.scope, Some(head.id));
    events.enumerate().map(frame).collect()
}

impl LiveDelta {
    pub fn new(run: &RunHead, runtime::Delta { kind, text, turn, offset }: runtime::Delta) -> Self {
        let (owner, scope, cwd) = (run.owner.clone(), run.scope.clone(), run.cwd.clone());
        Self { run: run.id, owner, scope, cwd, kind, text, turn, offset, bytes_to_come: 0 }
    }

    pub fn pieces(&self) -> impl Iterator<Item = Self> {
        let (mut bytes_to_come, blank) = (self.text.len(), Self { text: String::new(), ..self.clone() });
        cut(&self.text, PIECE_BYTES).map(move |text| {
            bytes_to_come -= text.len();
            Self { text: text.into(), bytes_to_come, ..blank.clone() }
        })
    }

    /// Joins a piece to what came of its delta before it.
    pub fn after(self, earlier: Option<Self>) -> Self {
        match earlier
            .filter(|it| (it.run, it.kind, it.turn, it.offset) == (self.run, self.kind, self.turn, self.offset))
        {
            Some(earlier) => Self { text: earlier.text + &self.text, ..self },
            None => self,
        }
    }

    fn frames(&self) -> Vec<Arc<Frame>> {
        let mut offset = self.offset;
        let frame = |text: &str| {
            let body = EventBody::Delta { kind: self.kind, text: text.into(), turn: self.turn, offset };
            offset += text.chars().count() as u64;
            Frame::new(None, body, journal::now(), &self.scope, Some(self.run))
        };
        cut(&self.text, DELTA_BYTES).map(frame).collect()
    }
}

fn cut(mut text: &str, max_bytes: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece = Some(api::text::head(text, max_bytes)).filter(|piece| !piece.is_empty())?;
        text = &text[piece.len()..];
        Some(piece)
    })
}

impl Frame {
    const END: &[u8] = b"\n\n";

    fn new(id: Option<Cursor>, body: EventBody, at: DateTime<Utc>, scope: &str, run_id: Option<RunId>) -> Arc<Self> {
        let event = Event { id: id.map(|id| id.to_string()), body, at, scope: scope.into(), run_id };
        let name = event.body.name();
        let mut sse = Vec::with_capacity(512);
        let id_line = event.id.as_deref().map_or(["", "", ""], |id| ["id: ", id, "\n"]);
        for part in ["event: ", name, "\n"].into_iter().chain(id_line).chain(["data: "]) {
            sse.extend_from_slice(part.as_bytes());
        }
        let json_starts_at = sse.len();
        serde_json::to_writer(&mut sse, &event).expect("an event has only string keys");
        sse.extend_from_slice(Self::END);
        Arc::new(Self { id, name, sse, json_starts_at })
    }

    /// The whole Server-Sent Event.
    pub fn sse(&self) -> &[u8] {
        &self.sse
    }

    pub fn json(&self) -> &str {
        str::from_utf8(&self.sse[self.json_starts_at..self.sse.len() - Self::END.len()]).expect("JSON is UTF-8")
    }
}
