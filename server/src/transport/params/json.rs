//! Parameters that come as JSON.

use api::{Code, Error, Object, Result};

use super::Params;

/// Decodes a body. Windows tools add a byte order mark, and PowerShell writes files as UTF-16.
pub fn utf8(body: Vec<u8>) -> Result<String> {
    let text = agent::encoding::exact(body);
    text.map_err(|fault| Code::InvalidRequest.because(format!("the body is {fault}; send it as UTF-8")))
}

impl Params {
    /// Reads a JSON object. No text at all is an empty one, and so are what JSON-RPC clients send for "no parameters".
    pub fn from_json(text: &str) -> Result<Self> {
        if matches!(text.trim(), "" | "null" | "[]") {
            return Ok(Self::default());
        }
        let mut fields: Object = serde_json::from_str(text).map_err(|error| malformed(&error))?;
        fields.retain(|_, value| !value.is_null());
        Ok(Self(fields))
    }
}

/// Says in a user's words why JSON was not read.
pub fn malformed(error: &serde_json::Error) -> Error {
    let place = format!("at line {} column {}", error.line(), error.column());
    Code::InvalidRequest.because(match error.to_string() {
        _ if error.is_data() => "the parameters must be a JSON object, with each under its name".into(),
        cause if cause.starts_with("recursion") => {
            format!("the JSON reaches the limit of 128 levels {place}; flatten it")
        }
        cause if cause.contains("hex escape") => {
            format!("the JSON has half of a surrogate pair {place}; cut text only between characters")
        }
        cause => format!("the body is not valid JSON: {cause}"),
    })
}
