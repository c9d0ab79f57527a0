//! Parameters that come as JSON.

use std::collections::BTreeMap;

use api::{Code, Result};
use serde_json::value::RawValue;

use super::{Params, refusal};

/// Decodes a body. Windows tools add a byte order mark, and PowerShell writes files as UTF-16.
pub fn utf8(body: Vec<u8>) -> Result<String> {
    let text = match body[..] {
        // JSON starts with an ASCII character, so a zero byte gives UTF-16 away even without a mark.
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(&body, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(&body, u16::from_be_bytes),
        _ => String::from_utf8(body).map_err(|error| format!("UTF-8 at byte {}", error.utf8_error().valid_up_to())),
    };
    let mut text = text
        .map_err(|fault| Code::InvalidRequest.because(format!("The body is not valid {fault}. Send it as UTF-8.")))?;
    if text.starts_with('\u{FEFF}') {
        text.remove(0);
    }
    Ok(text)
}

fn utf16(body: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd) = body.as_chunks();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>();
    text.ok().filter(|_| odd.is_empty()).ok_or_else(|| "UTF-16".into())
}

impl Params {
    /// Reads a JSON object. No text at all is an empty one.
    pub fn from_json(text: &str) -> Result<Self> {
        let mut params = Self::default();
        if matches!(text.trim(), "" | "null" | "[]") {
            return Ok(params);
        }
        // Each value is parsed by itself, so that a fault in it has a name. serde_json allows a value 127 levels,
        // which with this object makes the limit of 128.
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text).map_err(|error| {
            Code::InvalidRequest.because(match error.is_data() {
                true => "The parameters must be a JSON object, with each under its name.".into(),
                false => format!("The body is not valid JSON: {error}."),
            })
        })?;
        for (name, value) in fields.into_iter().filter(|(_, value)| value.get() != "null") {
            let value = serde_json::from_str(value.get()).map_err(|error| refusal(&name, &fault(&error)))?;
            params.0.insert(name, value);
        }
        Ok(params)
    }
}

/// What is wrong with a value whose syntax is right.
fn fault(error: &serde_json::Error) -> String {
    match error.to_string() {
        cause if cause.starts_with("recursion") => "is nested too deeply: the limit is 128 levels".into(),
        cause if cause.contains("hex escape") => "holds half of a surrogate pair, which is not a character".into(),
        cause => format!("is not valid: {cause}"),
    }
}
