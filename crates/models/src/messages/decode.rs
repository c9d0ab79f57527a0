//! Reads Messages streams.

use api::{DeltaKind, Usage};
use journal::message::Finish;
use journal::replay::{Part, Replay};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::draft::{Decoder, Draft, DraftCall, push_part};
use crate::failure::Failure;
use crate::json::{Count, Text, filled, parse};
use crate::meter::Meter;

/// The fields stay raw until the type is known, because an unknown event may use their names for anything.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    index: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    content_block: Option<&'a RawValue>,
    delta: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

/// A block's start, or a piece of it.
#[derive(Default, Deserialize)]
struct Fields<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    text: Option<Text<'a>>,
    thinking: Option<Text<'a>>,
    signature: Option<Text<'a>>,
    partial_json: Option<Text<'a>>,
    id: Option<String>,
    name: Option<String>,
    input: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Start {
    usage: Option<Counts>,
}

#[derive(Default, Deserialize)]
struct Ending {
    stop_reason: Option<String>,
    #[serde(default)]
    stop_details: Value,
}

#[derive(Default, Deserialize)]
pub(crate) struct Counts {
    input_tokens: Option<Count>,
    output_tokens: Option<Count>,
    cache_read_input_tokens: Option<Count>,
    cache_creation_input_tokens: Option<Count>,
    cache_creation: Option<CacheWrites>,
    service_tier: Option<String>,
}

enum Block {
    Text(String),
    Thinking {
        text: String,
        signature: String,
    },
    Redacted(Box<RawValue>),
    /// `input` is what the block started with, which counts only if no piece follows.
    Call {
        call: DraftCall,
        input: String,
    },
    Unknown,
}

#[derive(Default)]
pub(crate) struct StreamDecoder {
    blocks: Vec<(u64, Block)>,
}

impl Decoder for StreamDecoder {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure> {
        let event: Event = serde_json::from_str(data)?;
        match event.kind.as_deref().unwrap_or_default() {
            "message_start" => parse::<Start>(event.message)?.usage.unwrap_or_default().record(draft.meter),
            "content_block_start" => self.start(parse(event.index)?, event.content_block, draft)?,
            "content_block_delta" => self.extend(parse(event.index)?, &parse(event.delta)?, draft)?,
            "message_delta" => {
                let counts: Counts = parse(event.usage)?;
                draft.meter.is_final |= counts.output_tokens.is_some();
                counts.record(draft.meter);
                parse::<Ending>(event.delta)?.apply(draft);
            }
            "message_stop" => draft.is_over = true,
            kind if kind == "error" || event.error.is_some() => return Err(Failure::in_stream(data)),
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>, draft: &mut Draft) -> Option<Replay> {
        let parts: Vec<_> = self.blocks.into_iter().filter_map(|(_, block)| block.into_part(draft)).collect();
        parts.iter().any(|part| matches!(part, Part::Verbatim(_))).then_some(Replay::Messages(parts))
    }
}

impl StreamDecoder {
    fn start(&mut self, index: u64, raw: Option<&RawValue>, draft: &mut Draft) -> Result<(), Failure> {
        let mut fields: Fields = parse(raw)?;
        let block = match (fields.kind.as_deref(), raw) {
            (Some("text"), _) => Block::Text(String::new()),
            (Some("thinking"), _) => Block::Thinking { text: String::new(), signature: String::new() },
            (Some("redacted_thinking"), Some(raw)) => Block::Redacted(raw.to_owned()),
            (Some("tool_use"), _) => Block::Call {
                call: DraftCall {
                    id: fields.id.take(),
                    name: fields.name.take().unwrap_or_default(),
                    arguments: String::new(),
                },
                input: fields.input.map_or("", RawValue::get).to_owned(),
            },
            _ => Block::Unknown,
        };
        draft.has_advanced = true;
        push_part(&mut self.blocks, (index, block))?;
        self.extend(index, &fields, draft)
    }

    fn extend(&mut self, index: u64, fields: &Fields, draft: &mut Draft) -> Result<(), Failure> {
        let mut append = |to: &mut String, piece: &Option<Text>, kind| {
            let piece = filled(piece).unwrap_or_default();
            to.push_str(piece);
            draft.produced(kind, piece);
        };
        match self.blocks.iter_mut().rfind(|(own, _)| *own == index).map(|(_, block)| block) {
            Some(Block::Text(text)) => append(text, &fields.text, Some(DeltaKind::Text)),
            Some(Block::Thinking { text, signature }) => {
                append(text, &fields.thinking, Some(DeltaKind::Thinking));
                append(signature, &fields.signature, None);
            }
            Some(Block::Call { call, .. }) => append(&mut call.arguments, &fields.partial_json, None),
            Some(Block::Redacted(_) | Block::Unknown) => {}
            None => return Err(Failure::transient(format!("the stream continues block {index}, which never started"))),
        }
        Ok(())
    }
}

impl Block {
    fn into_part(self, draft: &mut Draft) -> Option<Part> {
        match self {
            Self::Text(text) => {
                draft.text.push_str(&text);
                Some(Part::Text { bytes: text.len(), id: None, phase: None })
            }
            // Thinking that was cut off before its signature would be refused.
            Self::Thinking { signature, .. } if signature.is_empty() && !draft.is_whole() => None,
            Self::Thinking { text, signature } => {
                to_raw_value(&json!({ "type": "thinking", "thinking": text, "signature": signature }))
                    .ok()
                    .map(Part::Verbatim)
            }
            Self::Redacted(raw) => Some(Part::Verbatim(raw)),
            Self::Call { call, input } => {
                draft.calls.push(if call.arguments.is_empty() { DraftCall { arguments: input, ..call } } else { call });
                Some(Part::Call { id: None })
            }
            Self::Unknown => None,
        }
    }
}

impl Ending {
    fn apply(self, draft: &mut Draft) {
        let Some(reason) = self.stop_reason else { return };
        if reason == "refusal" {
            let said = ["explanation", "category"].into_iter().find_map(|key| self.stop_details[key].as_str());
            draft.refuse(said.unwrap_or_default());
        }
        draft.stop(match reason.as_str() {
            "max_tokens" | "model_context_window_exceeded" => Ok(Finish::CutShort),
            "pause_turn" => Ok(Finish::Paused),
            "schema_enforcement_failed" => Err(Failure::transient("the reply ended with schema_enforcement_failed")),
            _ => Ok(Finish::Done),
        });
    }
}

#[derive(Deserialize)]
struct CacheWrites {
    ephemeral_1h_input_tokens: Option<Count>,
}

impl Counts {
    /// Each count is a total, and one that is missing stays as it was.
    pub fn record(self, meter: &mut Meter) {
        let latest = |count: Option<Count>, before| count.map_or(before, |count| count.0);
        let before = meter.reported;
        meter.reported = Usage::tokens(
            latest(self.input_tokens, before.input),
            latest(self.output_tokens, before.output),
            latest(self.cache_read_input_tokens, before.cache_read),
            latest(self.cache_creation_input_tokens, before.cache_write),
        );
        let long_writes = self.cache_creation.and_then(|it| it.ephemeral_1h_input_tokens);
        meter.long_writes = long_writes.map(|count| count.0).or(meter.long_writes);
        meter.served_at(self.service_tier.as_deref());
    }
}
