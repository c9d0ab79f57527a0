//! What a protocol's encoder must do, and the tidied conversation that it is given.

use std::borrow::Cow;
use std::time::Duration;

use api::text::head;
use api::{Image, Object, ServiceTier, Thinking};
use journal::message::ToolSpec;
use journal::replay::{Part, Replay};
use serde_json::value::RawValue;

use super::json::Writer;
use super::resolved::Model;

/// Goes before the last brace of a block.
pub(super) const CACHE_MARK: &str = r#","cache_control":{"type":"ephemeral"}"#;
pub(super) const LONG_CACHE_MARK: &str = r#","cache_control":{"type":"ephemeral","ttl":"1h"}"#;
const MAX_CACHE_KEY_BYTES: usize = 64;

#[derive(Clone, Copy)]
pub struct SessionOptions<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    pub thinking: Option<Thinking>,
    pub service_tier: Option<ServiceTier>,
    /// The same for the whole conversation, so that its requests find the same prompt cache. Empty when no request
    /// will follow the first, since a write to the cache costs extra.
    pub cache_key: &'a str,
    /// Over five minutes may pass between two requests, so the cache is asked to last an hour, which costs more.
    pub may_wait_long: bool,
    /// How long a call may make no progress.
    pub idle: Duration,
}

impl SessionOptions<'_> {
    pub(super) fn system_prompt(&self) -> Option<&str> {
        Some(self.system).filter(|text| !is_blank(text))
    }

    pub(super) fn prompt_cache_key(&self) -> Option<&str> {
        Some(head(self.cache_key, MAX_CACHE_KEY_BYTES)).filter(|_| self.wants_cache())
    }

    pub(super) fn cache_mark(&self) -> &'static str {
        if self.may_wait_long { LONG_CACHE_MARK } else { CACHE_MARK }
    }

    pub(super) fn wants_cache(&self) -> bool {
        !self.cache_key.is_empty()
    }

    pub(super) fn write_tools(
        &self,
        out: &mut Writer,
        write: impl for<'w> Fn(&'w mut Writer, &ToolSpec) -> &'w mut Writer,
    ) {
        if !self.tools.is_empty() {
            out.key("tools").list(|out| out.each(self.tools, write));
        }
    }
}

/// A protocol's way to write a request.
pub(super) trait Encoder: Send + Sync {
    /// Writes the fields that never change, and opens the list of messages.
    fn start(&mut self, out: &mut Writer, model: &Model, options: &SessionOptions);
    /// Forgets the messages that it has written.
    fn rewind(&mut self) {}
    /// From now on no user's message follows a tool's result directly. False when that changes nothing.
    fn acknowledge_results(&mut self) -> bool {
        false
    }
    fn user(&mut self, out: &mut Writer, content: &Content);
    /// Writes a reply and the results of its calls.
    fn turn(&mut self, out: &mut Writer, turn: &Turn);
    fn takes_call_id(&self, id: &str) -> bool;
    /// Whether the cache must be asked for, by a mark on the last block.
    fn marks_cache(&self) -> bool {
        false
    }
}

/// What a user or a tool said, never blank.
pub(super) struct Content<'a> {
    pub text: Cow<'a, str>,
    pub images: &'a [Image],
}

/// A reply that has text or calls.
pub(super) struct Turn<'a> {
    pub text: &'a str,
    pub calls: Vec<Call<'a>>,
    /// This model made it.
    pub is_own: bool,
    pub replay: Option<Replay>,
}

/// A call with its one result.
pub(super) struct Call<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub args: Cow<'a, Object>,
    pub result: Content<'a>,
    pub is_error: bool,
}

/// A [`Part`] joined with what it stands for.
pub(super) enum Piece<'a> {
    Verbatim(&'a RawValue),
    Text { text: &'a str, id: Option<&'a str>, phase: Option<&'a str> },
    Call { call: &'a Call<'a>, id: Option<&'a str> },
}

impl Turn<'_> {
    /// The reply in the order of `parts`, then whatever they do not cover. Blank text is left out.
    pub fn pieces<'a>(&'a self, parts: &'a [Part]) -> Vec<Piece<'a>> {
        let (mut rest, mut calls) = (self.text, self.calls.iter());
        let mut pieces = Vec::new();
        for part in parts {
            match part {
                Part::Verbatim(raw) => pieces.push(Piece::Verbatim(raw)),
                Part::Call { id } => pieces.extend(calls.next().map(|call| Piece::Call { call, id: id.as_deref() })),
                Part::Text { bytes, id, phase } => {
                    let text = head(rest, *bytes);
                    rest = &rest[text.len()..];
                    pieces.push(Piece::Text { text, id: id.as_deref(), phase: phase.as_deref() });
                }
            }
        }
        pieces.push(Piece::Text { text: rest, id: None, phase: None });
        pieces.extend(calls.map(|call| Piece::Call { call, id: None }));
        pieces.retain(|piece| !matches!(piece, Piece::Text { text, .. } if is_blank(text)));
        pieces
    }
}

/// Thinking is refused without what followed it, which a reply that was cut short may lack.
pub(super) fn drop_trailing_thinking(pieces: &mut Vec<Piece>) {
    while pieces.pop_if(|piece| matches!(piece, Piece::Verbatim(_))).is_some() {}
}

impl Call<'_> {
    /// The arguments as OpenAI's protocols carry them.
    pub fn arguments(&self) -> String {
        serde_json::to_string(&self.args).expect("an object's keys are text")
    }
}

/// OpenAI's word for a level.
pub(super) fn effort(level: Thinking) -> &'static str {
    if level == Thinking::Off { "none" } else { level.as_str() }
}

pub(super) fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.data)
}

pub(super) fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}

pub(super) fn is_identifier_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}
