//! A guess at the number of tokens, for when no provider has counted them.

use api::Image;
use serde_json::Value;

use crate::message::{Message, ToolCall};

const BYTES_PER_TOKEN: usize = 4;
const TOKENS_PER_MESSAGE: u64 = 4;
/// Providers scale large images down to about this.
const TOKENS_PER_IMAGE: u64 = 1600;

pub fn estimate_tokens(messages: &[Message]) -> u64 {
    let content = |text: &str, images: &[Image]| tokens_in(text.len()) + TOKENS_PER_IMAGE * images.len() as u64;
    let tokens = messages.iter().map(|message| match message {
        Message::User { text, images } => content(text, images),
        Message::Tool(result) => content(&result.output.text, &result.output.images),
        Message::Assistant(reply) => tokens_in(reply.text.len() + reply.calls.iter().map(call_bytes).sum::<usize>()),
    });
    tokens.map(|tokens| tokens + TOKENS_PER_MESSAGE).sum()
}

pub(super) fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}

fn call_bytes(call: &ToolCall) -> usize {
    call.name.len() + call.args.iter().map(field_bytes).sum::<usize>()
}

fn field_bytes((key, value): (&String, &Value)) -> usize {
    key.len() + value_bytes(value)
}

fn value_bytes(value: &Value) -> usize {
    let inner = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(value_bytes).sum(),
        Value::Object(fields) => fields.iter().map(field_bytes).sum(),
        _ => 0,
    };
    inner + BYTES_PER_TOKEN
}
