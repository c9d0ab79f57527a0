//! Writes Chat Completions requests.

use std::borrow::Cow;

use api::{Image, Object, Thinking};
use journal::replay::{Reasoning, Replay, ThinkingPart};
use serde_json::Value;

use crate::encoder::{Call, Content, Encoder, SessionOptions, Turn, data_url, effort, is_blank};
use crate::json::Writer;
use crate::resolved::Model;
use crate::vendor::Quirk;

const MAX_CALL_ID_BYTES: usize = 40;
/// Gemini refuses a call without a signature, unless it has this in its place.
const UNSIGNED: &str = r#"{"google":{"thought_signature":"skip_thought_signature_validator"}}"#;

pub(crate) struct RequestEncoder {
    signs_calls: bool,
    routes: bool,
    /// Claude behind OpenRouter caches only what is marked, and only parts can be marked.
    marks_cache: bool,
    /// DeepSeek, wherever it is served, wants `reasoning_content` on every reply, even if it is empty.
    needs_reasoning: bool,
    acknowledges_results: bool,
    /// The latest message is a tool's result.
    follows_result: bool,
}

impl RequestEncoder {
    pub fn new(model: &Model) -> Self {
        let is_deepseek = model.vendor().is_none() && model.name().starts_with("deepseek");
        let needs_reasoning = is_deepseek || model.has(Quirk::WantsReasoningBack);
        Self {
            signs_calls: model.has(Quirk::SignsCalls),
            routes: model.has(Quirk::Routes),
            marks_cache: false,
            needs_reasoning,
            acknowledges_results: false,
            follows_result: false,
        }
    }

    fn content<'w>(&self, out: &'w mut Writer, text: &str, images: &[&Image]) -> &'w mut Writer {
        if images.is_empty() && !self.marks_cache {
            return out.field("content", text);
        }
        out.key("content").list(|out| {
            out.typed("text", |out| out.field("text", text)).each(images, |out, image| {
                out.typed("image_url", |out| out.key("image_url").object(|out| out.field("url", &data_url(image))))
            })
        })
    }

    fn user_message(&mut self, out: &mut Writer, text: &str, images: &[&Image]) {
        if std::mem::take(&mut self.follows_result) && self.acknowledges_results {
            out.object(|out| out.field("role", "assistant").field("content", "I have the results."));
        }
        out.object(|out| self.content(out.field("role", "user"), text, images));
    }

    fn reply<'w>(&self, out: &'w mut Writer, turn: &Turn, thought: &Reasoning) -> &'w mut Writer {
        let details =
            Some(Vec::from_iter(thought.reasoning_details.iter().map(with_text))).filter(|all| !all.is_empty());
        write_said(out.field("role", "assistant"), turn.text, thought.part.as_ref())
            .optional("reasoning_content", thought.reasoning_content.as_deref().or(self.needs_reasoning.then_some("")))
            .optional("reasoning", thought.reasoning.as_ref())
            .optional("reasoning_details", details);
        if turn.calls.is_empty() {
            return out;
        }
        let stand_in = (self.signs_calls && !turn.is_own).then_some(UNSIGNED);
        out.key("tool_calls").list(|out| {
            out.each(turn.calls.iter().enumerate(), |out, (at, call)| {
                let extra = thought.extras.get(at).and_then(|extra| Some(extra.as_ref()?.get()));
                write_call(out, call, extra.or(stand_in))
            })
        })
    }
}

impl Encoder for RequestEncoder {
    fn start(&mut self, out: &mut Writer, model: &Model, options: &SessionOptions) {
        let is_openai = model.has(Quirk::OpenaiFields);
        self.marks_cache = self.routes && model.is_claude() && options.wants_cache();
        out.key("stream_options")
            .object(|out| out.field("include_usage", &true))
            .optional(if is_openai { "max_completion_tokens" } else { "max_tokens" }, model.output_cap())
            .optional("service_tier", options.service_tier)
            .optional("prompt_cache_key", options.prompt_cache_key().filter(|_| is_openai))
            // It keeps a conversation with one of OpenRouter's suppliers, and so with one cache.
            .optional("session_id", options.prompt_cache_key().filter(|_| self.routes));
        match options.thinking {
            Some(Thinking::Off) if self.needs_reasoning => out.key("thinking").typed("disabled", |out| out),
            level => out.optional("reasoning_effort", level.map(effort)),
        };
        options.write_tools(out, |out, tool| out.typed("function", |out| out.field("function", tool)));
        out.key("messages").open("[");
        match options.system_prompt() {
            None => out,
            Some(text) if self.marks_cache => out.object(|out| {
                out.field("role", "system")
                    .key("content")
                    .list(|out| out.typed("text", |out| out.field("text", text).raw(options.cache_mark())))
            }),
            Some(text) => out.object(|out| out.field("role", "system").field("content", text)),
        };
    }

    fn rewind(&mut self) {
        self.follows_result = false;
    }

    fn acknowledge_results(&mut self) -> bool {
        !std::mem::replace(&mut self.acknowledges_results, true)
    }

    fn user(&mut self, out: &mut Writer, content: &Content) {
        self.user_message(out, &content.text, &Vec::from_iter(content.images));
    }

    fn turn(&mut self, out: &mut Writer, turn: &Turn) {
        let thought = match &turn.replay {
            Some(Replay::Chat(thought)) => thought,
            _ => &Reasoning::default(),
        };
        self.needs_reasoning |= thought.reasoning_content.is_some();
        out.object(|out| self.reply(out, turn, thought));
        for call in &turn.calls {
            out.object(|out| {
                self.content(out.field("role", "tool").field("tool_call_id", &call.id), &call.result.text, &[])
            });
        }
        self.follows_result = !turn.calls.is_empty();
        // A result can hold only text.
        let images: Vec<_> = turn.calls.iter().flat_map(|call| call.result.images).collect();
        if !images.is_empty() {
            self.user_message(out, "The images of the tool results above:", &images);
        }
    }

    fn takes_call_id(&self, id: &str) -> bool {
        // OpenRouter's ids can hold the tool's name, and its `reasoning_details` refer to them.
        id.len() <= MAX_CALL_ID_BYTES || self.routes
    }

    fn marks_cache(&self) -> bool {
        self.marks_cache
    }
}

/// Thinking that was not shown comes as a signature alone, and is refused unless it goes back with a `text`.
fn with_text(detail: &Object) -> Cow<'_, Object> {
    let mut detail = Cow::Borrowed(detail);
    if detail.get("type").is_some_and(|kind| kind == "reasoning.text") && detail.get("text").is_none_or(Value::is_null)
    {
        detail.to_mut().insert("text".into(), "".into());
    }
    detail
}

/// Thinking that came inside `content` goes back there.
fn write_said<'w>(out: &'w mut Writer, text: &str, thinking: Option<&ThinkingPart>) -> &'w mut Writer {
    let text = Some(text).filter(|text| !is_blank(text));
    let Some(thinking) = thinking else { return out.optional("content", text) };
    out.key("content").list(|out| {
        out.typed("thinking", |out| {
            out.key("thinking")
                .list(|out| out.typed("text", |out| out.field("text", &thinking.text)))
                .optional("signature", thinking.signature.as_ref())
        })
        .each(text, |out, text| out.typed("text", |out| out.field("text", text)))
    })
}

fn write_call<'w>(out: &'w mut Writer, call: &Call, extra: Option<&str>) -> &'w mut Writer {
    out.typed("function", |out| {
        out.field("id", &call.id)
            .key("function")
            .object(|out| out.field("name", &call.name).field("arguments", &call.arguments()));
        match extra {
            Some(extra) => out.key("extra_content").raw(extra),
            None => out,
        }
    })
}
