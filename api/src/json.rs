//! Measures of JSON, for the limits on it.

use serde_json::Value;

use crate::{Code, Result};

/// The most values in one text.
pub const MAX_JSON_VALUES: usize = 200_000;
/// JSON is read to 128 levels, and the arguments of a call lie some levels down in the journal and in events.
pub const MAX_ARGS_DEPTH: usize = 100;
/// About what a value takes once it is parsed, though its text may be two bytes.
const VALUE_BYTES: usize = 100;

/// Refuses JSON that would grow too much by being parsed. It builds nothing, and does not check the syntax.
pub fn check_json_size(text: &str) -> Result<()> {
    if text.len() <= MAX_JSON_VALUES || json_values(text) <= MAX_JSON_VALUES {
        return Ok(());
    }
    Err(Code::TooLarge.because(format!("the JSON has more than {MAX_JSON_VALUES} values; send fewer")))
}

/// About the memory that JSON takes once it is parsed.
pub fn parsed_bytes(text: &str) -> usize {
    text.len() + VALUE_BYTES * json_values(text)
}

/// How many values a text has. An array or an object counts as one, besides those in it. A key does not.
pub fn json_values(text: &str) -> usize {
    let (mut values, mut in_string, mut is_escaped, mut opens_item) = (0, false, false, true);
    for byte in text.bytes() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' if in_string => is_escaped = true,
            _ if in_string => in_string = byte != b'"',
            b' ' | b'\t' | b'\r' | b'\n' => {}
            b']' | b'}' => opens_item = false,
            _ => {
                values += usize::from(opens_item);
                (in_string, opens_item) = (byte == b'"', matches!(byte, b'[' | b'{' | b','));
            }
        }
    }
    values
}

/// How many levels of arrays and objects a value has.
pub fn json_depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(json_depth).max().unwrap_or_default(),
        Value::Object(fields) => 1 + fields.values().map(json_depth).max().unwrap_or_default(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_counted_exactly_whatever_strings_hold() {
        for (text, values) in [
            ("0", 1),
            ("[ ]", 1),
            ("[[], {}, [10]]", 5),
            (r#"{"a,[": "\",{", "b\\": [true, null]}"#, 5),
            (r#" { "a" : { "b" : [ "" , -1.5e3 ] } } "#, 5),
        ] {
            assert_eq!(json_values(text), values, "{text}");
        }
    }
}
