//! The body of a request, which grows with the conversation, and the rules of history that all protocols share.

use std::borrow::Cow;
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use api::text::head;
use api::{Image, Object};
use bytes::Bytes;
use journal::message::{Finish, Message, Reply, ToolCall, ToolOutput};
use journal::replay::Replay;
use serde_json::Value;

use super::encoder::{
    CACHE_MARK, Call, Content, Encoder, LONG_CACHE_MARK, SessionOptions, Turn, is_blank, is_identifier_char,
};
use super::json::Writer;
use super::remedy::Remedy;
use super::renames::Renames;
use super::resolved::Model;

/// Closes a block, a list of blocks and their message.
const LAST_BLOCK_END: &[u8] = b"}]}";
/// Closes the list of messages and the request.
const BODY_END: &str = "]}";

const MAX_NAME_BYTES: usize = 64;
/// With a suffix, this still fits the 40 bytes of the strictest protocol.
const MAX_OWN_ID_BYTES: usize = 36;
/// Mistral's call ids are exactly this many letters and digits.
const PLAIN_ID_BYTES: usize = 9;

/// The latest request. The next one is the same buffer with a new ending, so each message is encoded once and no
/// second copy waits for the answer.
pub(super) struct Request {
    encoder: Box<dyn Encoder>,
    body: Bytes,
    /// Where the history starts in `body`.
    messages_start: usize,
    /// Where the last message ends in `body`, not counting a cache mark.
    messages_end: usize,
    mark: &'static str,
    mark_at: Option<usize>,
    pub renames: Renames,
    /// How many messages of the history are in `body`.
    encoded: usize,
    /// How many messages of the history go without their thinking, which the provider has refused.
    disowned: usize,
    /// `body` gives some thinking back.
    has_replay: bool,
    /// The history is empty or ends with the model's message, and providers refuse such a request.
    needs_user: bool,
    /// The last message is a paused reply.
    is_paused: bool,
    /// Hashes of the call ids in `body`, or the numbers of plain ones.
    used_ids: HashSet<u64>,
    needs_plain_ids: bool,
}

impl Request {
    pub fn new(mut encoder: Box<dyn Encoder>, model: &Model, options: &SessionOptions, renames: Renames) -> Self {
        let mut out = Writer::default();
        out.open("{").field("model", model.name()).field("stream", &true);
        encoder.start(&mut out, model, options);
        Self {
            encoder,
            messages_start: out.0.len(),
            messages_end: out.0.len(),
            body: out.0.into(),
            mark: options.cache_mark(),
            mark_at: None,
            renames,
            encoded: 0,
            disowned: 0,
            has_replay: false,
            needs_user: true,
            is_paused: false,
            used_ids: HashSet::new(),
            needs_plain_ids: false,
        }
    }

    pub fn len(&self) -> usize {
        self.body.len()
    }

    pub fn asks_for_long_cache(&self) -> bool {
        self.encoder.marks_cache() && self.mark == LONG_CACHE_MARK
    }

    pub fn body(&mut self, model: &Model, history: &[Message]) -> Bytes {
        let mut out = Writer(std::mem::take(&mut self.body).into());
        if let Some(at) = self.mark_at.take() {
            out.0.drain(at..at + self.mark.len());
        }
        out.0.truncate(self.messages_end);

        self.append(&mut out, model, history.get(self.encoded..).unwrap_or_default());
        self.encoded = history.len();
        self.messages_end = out.0.len();

        if self.encoder.marks_cache() && !self.is_paused && out.0.ends_with(LAST_BLOCK_END) {
            let at = out.0.len() - LAST_BLOCK_END.len();
            out.0.splice(at..at, self.mark.bytes());
            self.mark_at = Some(at);
        }
        out.raw(BODY_END);
        self.body = out.0.into_boxed_slice().into();
        self.body.clone()
    }

    /// Changes the requests to come. False when that would leave them as they are.
    pub fn apply(&mut self, remedy: Remedy) -> bool {
        let start = match remedy {
            Remedy::LeaveOut { within, field } => {
                self.edited_start(within, |fields| fields.shift_remove(field).is_some())
            }
            Remedy::ThinkLittle => self.edited_start("", |fields| {
                fields.insert("reasoning_effort".into(), "low".into()).is_some_and(|asked| asked == "none")
            }),
            Remedy::ShortenCache => (std::mem::replace(&mut self.mark, CACHE_MARK) == LONG_CACHE_MARK).then(|| {
                String::from_utf8_lossy(&self.body[..self.messages_start]).replace(LONG_CACHE_MARK, CACHE_MARK).into()
            }),
            Remedy::ForgetThinking => std::mem::take(&mut self.has_replay).then(|| {
                self.disowned = self.encoded;
                self.body[..self.messages_start].to_vec()
            }),
            Remedy::PlainCallIds => {
                (!std::mem::replace(&mut self.needs_plain_ids, true)).then(|| self.body[..self.messages_start].to_vec())
            }
            Remedy::AcknowledgeResults => {
                self.encoder.acknowledge_results().then(|| self.body[..self.messages_start].to_vec())
            }
        };
        let Some(start) = start else { return false };
        (self.messages_start, self.messages_end) = (start.len(), start.len());
        (self.body, self.mark_at, self.encoded) = (start.into(), None, 0);
        (self.needs_user, self.is_paused) = (true, false);
        self.used_ids.clear();
        self.encoder.rewind();
        true
    }

    /// What comes before the history, once `edit` has changed the object at the pointer `within`. It says whether it did.
    fn edited_start(&self, within: &str, edit: impl FnOnce(&mut Object) -> bool) -> Option<Vec<u8>> {
        let closed = [&self.body[..self.messages_start], BODY_END.as_bytes()].concat();
        let mut request: Value = serde_json::from_slice(&closed).ok()?;
        edit(request.pointer_mut(within)?.as_object_mut()?).then_some(())?;
        Some(request.to_string().strip_suffix(BODY_END)?.into())
    }

    fn append(&mut self, out: &mut Writer, model: &Model, messages: &[Message]) {
        for (at, message) in messages.iter().enumerate() {
            match message {
                Message::User { text, images } if !is_blank(text) || !images.is_empty() => {
                    self.user(out, &content(model, text, images));
                }
                Message::Assistant(reply) if !is_blank(&reply.text) || !reply.calls.is_empty() => {
                    self.prompt_if_needed(out);
                    let is_own = reply.model == model.id() && self.encoded + at >= self.disowned;
                    let turn = self.turn(model, reply, is_own, &messages[at + 1..]);
                    self.encoder.turn(out, &turn);
                    self.has_replay |= turn.replay.is_some();
                    self.is_paused = reply.calls.is_empty() && reply.finish == Finish::Paused && is_own;
                    self.needs_user = reply.calls.is_empty() && !self.is_paused;
                }
                // Results are written with their calls, and providers refuse empty messages.
                _ => {}
            }
        }
        self.prompt_if_needed(out);
    }

    fn user(&mut self, out: &mut Writer, content: &Content) {
        self.encoder.user(out, content);
        (self.needs_user, self.is_paused) = (false, false);
    }

    fn prompt_if_needed(&mut self, out: &mut Writer) {
        if self.needs_user {
            self.user(out, &Content { text: "Continue.".into(), images: &[] });
        }
    }

    fn turn<'a>(&mut self, model: &Model, reply: &'a Reply, is_own: bool, later: &'a [Message]) -> Turn<'a> {
        let calls = reply.calls.iter().map(|call| {
            let (result, is_error) = match result_of(call, later) {
                Some(output) => (content(model, &output.text, &output.images), output.is_error),
                None => (Content { text: "This call has no result.".into(), images: &[] }, true),
            };
            let name = identifier(&call.name, MAX_NAME_BYTES);
            Call { id: self.call_id(call, is_own), name, args: self.renames.as_written(call), result, is_error }
        });
        Turn { text: &reply.text, calls: calls.collect(), is_own, replay: is_own.then(|| Replay::of(reply)).flatten() }
    }

    /// The provider's id where it will take it back, else the server's. The same history gives the same ids.
    fn call_id<'a>(&mut self, call: &'a ToolCall, is_own: bool) -> Cow<'a, str> {
        if self.needs_plain_ids {
            let number = self.used_ids.len();
            self.used_ids.insert(number as u64);
            return format!("{number:0PLAIN_ID_BYTES$}").into();
        }
        let mut claim = |id: &str| self.used_ids.insert(BuildHasherDefault::<DefaultHasher>::new().hash_one(id));
        let given = call.provider_id.as_deref().filter(|id| is_own && !id.is_empty() && self.encoder.takes_call_id(id));
        if let Some(id) = given.filter(|id| claim(id)) {
            return id.into();
        }
        let own = identifier(&call.id, MAX_OWN_ID_BYTES);
        let (mut id, mut suffix) = (own.clone(), 1);
        while !claim(&id) {
            suffix += 1;
            id = format!("{own}_{suffix}").into();
        }
        id
    }
}

fn result_of<'a>(call: &ToolCall, later: &'a [Message]) -> Option<&'a ToolOutput> {
    let mut same_turn = later.iter().take_while(|message| !matches!(message, Message::Assistant(_)));
    same_turn.find_map(|message| match message {
        Message::Tool(result) if result.call_id == call.id => Some(&result.output),
        _ => None,
    })
}

fn content<'a>(model: &Model, text: &'a str, images: &'a [Image]) -> Content<'a> {
    if !images.is_empty() && !model.takes_images() {
        let text = format!("{text}\n[{} image(s) left out: this model cannot see images]", images.len());
        return Content { text: text.into(), images: &[] };
    }
    let placeholder = if images.is_empty() { "(no output)" } else { "(image)" };
    Content { text: if is_blank(text) { placeholder } else { text }.into(), images }
}

/// A model can make up any name, and a history that holds an invalid one would be refused for good.
fn identifier(text: &str, max_bytes: usize) -> Cow<'_, str> {
    match head(text, max_bytes) {
        "" => "unnamed".into(),
        text if text.chars().all(is_identifier_char) => text.into(),
        text => text.replace(|c| !is_identifier_char(c), "_").into(),
    }
}
