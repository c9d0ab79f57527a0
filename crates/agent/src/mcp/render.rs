//! The result of a call, as a model reads it.

use std::collections::HashSet;

use api::Image;
use base64::prelude::*;
use journal::message::ToolOutput;
use serde_json::Value;
use workspace::tools::output::{MAX_IMAGE_BYTES, image_type};

const MAX_IMAGES: usize = 4;

pub fn render(result: &Value) -> ToolOutput {
    if result["resultType"].as_str().is_some_and(|kind| kind != "complete") {
        return ToolOutput::error("The tool wants further input or runs as a task. Neither is supported.");
    }
    let blocks = match &result["content"] {
        Value::Array(blocks) => blocks,
        Value::Null => &[][..],
        lone => std::slice::from_ref(lone),
    };
    let mut images = Vec::new();
    let mut parts: Vec<_> = blocks.iter().map(|block| part(block, &mut images)).collect();
    // `toolResult` is the protocol's first form of a result.
    let data = [&result["structuredContent"], &result["toolResult"]].into_iter().find(|data| !data.is_null());
    if let Some(data) = data.filter(|data| !is_among(data, &values_in(blocks))) {
        parts.retain(|part| !part.is_empty());
        parts.push(data.to_string());
    }
    ToolOutput { images, is_error: result["isError"] == true, ..ToolOutput::ok(parts.join("\n")) }
}

/// All that the blocks give the model, in the forms in which servers repeat it as structured content.
fn values_in(blocks: &[Value]) -> HashSet<Value> {
    let texts = blocks.iter().flat_map(|block| [&block["text"], &block["data"], &block["resource"]["text"]]);
    let texts = texts.filter(|text| text.is_string());
    let parsed = texts.clone().filter_map(|text| serde_json::from_str(text.as_str()?).ok());
    blocks.iter().chain(texts).cloned().chain(parsed).collect()
}

/// SDKs wrap a tool's value in an object of one field, and give each item of a list a block of its own.
fn is_among(data: &Value, shown: &HashSet<Value>) -> bool {
    let is_shown = |value: &Value| match value {
        _ if shown.contains(value) => true,
        Value::Array(items) => !items.is_empty() && items.iter().all(|item| shown.contains(item)),
        _ => false,
    };
    is_shown(data) || data.as_object().is_some_and(|fields| fields.len() == 1 && fields.values().all(is_shown))
}

fn part(block: &Value, images: &mut Vec<Image>) -> String {
    let resource = &block["resource"];
    match word(block, "type") {
        "text" => word(block, "text").to_owned(),
        "" => block.as_str().or(block["text"].as_str()).map_or_else(|| block.to_string(), str::to_owned),
        "image" => format!("[{}]", binary(block, "data", images)),
        "resource" => match resource_text(resource) {
            Some(text) => format!("[Resource {}]\n{text}", word(resource, "uri")),
            None => format!("[Resource {}: {}]", word(resource, "uri"), binary(resource, "blob", images)),
        },
        "resource_link" => {
            let about = ["uri", "name", "description"].map(|key| word(block, key));
            format!("[Link to {}]", about.join(" ").trim_end())
        }
        other => format!("[{other} content, which cannot be shown]"),
    }
}

fn resource_text(resource: &Value) -> Option<String> {
    match resource["text"].as_str() {
        Some(text) => Some(text.to_owned()),
        None if is_text(word(resource, "mimeType")) => String::from_utf8(decode(word(resource, "blob"))).ok(),
        None => None,
    }
}

fn is_text(media_type: &str) -> bool {
    let kind = media_type.split(';').next().unwrap_or_default();
    kind.starts_with("text/") || ["json", "xml", "yaml"].iter().any(|format| kind.ends_with(format))
}

/// Keeps the data if it is an image, and says what became of it. Its bytes decide, since a provider refuses a whole
/// conversation for one image that is not what it claims to be.
fn binary(holder: &Value, key: &str, images: &mut Vec<Image>) -> String {
    let bytes = decode(word(holder, key));
    match image_type(&bytes) {
        None => format!("{} data, which cannot be shown", holder["mimeType"].as_str().unwrap_or("binary")),
        Some(_) if bytes.len() as u64 > MAX_IMAGE_BYTES => "an image that is too large to show".into(),
        Some(_) if images.len() == MAX_IMAGES => format!("an image, left out: only {MAX_IMAGES} are shown"),
        Some(media_type) => {
            images.push(Image { media_type: media_type.to_owned(), data: BASE64_STANDARD.encode(bytes) });
            format!("image {}", images.len())
        }
    }
}

fn decode(base64: &str) -> Vec<u8> {
    let bare: Vec<u8> = base64.bytes().filter(|&byte| !byte.is_ascii_whitespace() && byte != b'=').collect();
    BASE64_STANDARD_NO_PAD.decode(bare).unwrap_or_default()
}

fn word<'a>(holder: &'a Value, key: &str) -> &'a str {
    holder[key].as_str().unwrap_or_default()
}
