//! What the tests of models share.

mod catalog;
mod failures;
mod requests;
mod sessions;
mod streams;
mod tickets;

use std::time::Duration;

use journal::message::{Message, Reply};
use serde_json::{Value, json};

use super::draft::Draft;
use super::meter::Meter;
use super::session::decoder;
use super::stream::Reader;
use super::*;

const KEY: &str = "key-0123456789";
const OPTIONS: SessionOptions = SessionOptions {
    system: "Be brief.",
    tools: &[],
    thinking: None,
    service_tier: None,
    cache_key: "run-1",
    may_wait_long: false,
    idle: Duration::from_secs(60),
};

fn from_json<T: serde::de::DeserializeOwned>(json: &Value) -> T {
    serde_json::from_str(&json.to_string()).unwrap()
}

fn catalog(config: Value, env: &[(&str, &str)]) -> Result<Catalog, String> {
    let table = |name: &str| config.get(name).cloned().unwrap_or(json!({}));
    let config = CatalogConfig {
        default_model: from_json(&config["default_model"]),
        providers: from_json(&table("providers")),
        models: from_json(&table("models")),
        aliases: from_json(&table("aliases")),
        ..CatalogConfig::default()
    };
    Catalog::new(config, &|name| env.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
}

/// `id` names its provider, and the provider's name decides its protocol.
fn model(id: &str) -> Model {
    let name = id.split('/').next().unwrap();
    let api = match name {
        "anthropic" | "messages" => "anthropic",
        "openai" | "responses" => "openai-responses",
        _ => "openai-chat",
    };
    let config = json!({ "providers": { name: { "api": api, "base_url": "http://models.invalid/v1" } } });
    catalog(config, &[]).unwrap().resolve(id).unwrap()
}

fn user(text: &str) -> Message {
    Message::user(text)
}

fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

fn chunk(delta: Value) -> Value {
    json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": null }] })
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "index": 0, "delta": {}, "finish_reason": reason }] })
}

fn read_pieces<'a>(model: &Model, pieces: impl IntoIterator<Item = &'a [u8]>) -> Result<Reply, Failure> {
    let mut meter = Meter::default();
    let mut reader = Reader::new(decoder(model), Draft::new(&mut meter, &|_, _| {}));
    pieces.into_iter().try_for_each(|piece| reader.feed(piece))?;
    let reply = reader.finish(None)?;
    Ok(Reply { model: model.id().into(), usage: meter.usage(1000), ..reply })
}

fn read(id: &str, events: &[Value]) -> Result<Reply, Failure> {
    read_pieces(&model(id), [sse(events).as_bytes()])
}

/// A reply that thinks, says `né 日本 🙂` and reads `日.txt`, with usage 10, 20, 30 and 40.
fn sample(provider: &str) -> Vec<Value> {
    let call = |fragment: Value| chunk(json!({ "tool_calls": [fragment] }));
    let start =
        |index: u8, block: Value| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let piece = |index: u8, delta: Value| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let done = |item: Value| json!({ "type": "response.output_item.done", "item": item });
    let cache = json!({ "cached_tokens": 30, "cache_write_tokens": 40 });
    match provider {
        "messages" => vec![
            json!({ "type": "message_start", "message": { "usage": {
                "input_tokens": 10, "output_tokens": 1, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 40 } } }),
            json!({ "type": "ping" }),
            start(0, json!({ "type": "thinking", "thinking": "" })),
            piece(0, json!({ "type": "signature_delta", "signature": "sig" })),
            start(1, json!({ "type": "text", "text": "né" })),
            piece(1, json!({ "type": "text_delta", "text": " 日本 🙂" })),
            json!({ "type": "novel", "index": "x", "delta": 3 }),
            start(2, json!({ "type": "redacted_thinking", "data": "opaque" })),
            start(3, json!({ "type": "tool_use", "id": "given", "name": "read" })),
            piece(3, json!({ "type": "input_json_delta", "partial_json": "{\"path\":" })),
            piece(3, json!({ "type": "input_json_delta", "partial_json": "\"日.txt\"}" })),
            json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": { "output_tokens": 20, "input_tokens": null } }),
            json!({ "type": "message_stop" }),
        ],
        "responses" => vec![
            json!({ "type": "response.output_item.added", "item": { "type": "reasoning", "encrypted_content": "par" } }),
            done(json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "whole" })),
            json!({ "type": "response.output_text.delta", "delta": "né 日本 🙂" }),
            json!({ "type": "response.novel", "delta": {}, "item": 1 }),
            done(
                json!({ "type": "message", "id": "msg_1", "phase": "commentary", "content": [{ "type": "output_text", "text": "né 日本 🙂" }] }),
            ),
            done(
                json!({ "type": "function_call", "id": "fc_1", "call_id": "given", "name": "read", "arguments": "{\"path\":\"日.txt\"}" }),
            ),
            json!({ "type": "response.completed", "response": { "error": null, "usage": {
                "input_tokens": 80, "output_tokens": 20, "input_tokens_details": cache } } }),
        ],
        _ => vec![
            chunk(json!({ "role": "assistant", "content": null, "reasoning_content": "Look " })),
            chunk(json!({ "reasoning_content": "first." })),
            chunk(json!({ "content": "né 日本 🙂" })),
            call(json!({ "index": 0, "id": "given", "function": { "name": "read", "arguments": "{\"path\":" } })),
            call(json!({ "index": 0, "function": { "arguments": "\"日.txt\"}" } })),
            finish("tool_calls"),
            json!({ "choices": [], "usage": { "prompt_tokens": 80, "completion_tokens": 20, "prompt_tokens_details": cache } }),
        ],
    }
}
