//! A call's parameters: gathered from wherever they were given into one object, then decoded by name.

mod json;
#[cfg(test)]
mod tests;
mod url;

use api::openapi::IDEMPOTENCY_KEY;
use api::{Code, Error, Object, Reach, Result, text};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::map::Entry;

pub use self::json::{malformed, utf8};
pub use self::url::Signature;

const REACH: [&str; 3] = ["scope", "all", "owner"];

/// Holds no `null`, which counts as not given.
#[derive(Debug, Default, PartialEq)]
pub struct Params(Object);

impl Params {
    /// A parameter may be given in several places, as long as they agree.
    fn add(&mut self, name: &str, value: Value) -> Result<()> {
        match self.0.entry(name) {
            Entry::Vacant(entry) => drop(entry.insert(value)),
            Entry::Occupied(entry) if *entry.get() == value => {}
            Entry::Occupied(_) => return Err(refusal(name, "is given twice, with different values; give it once")),
        }
        Ok(())
    }

    /// Adds the `Idempotency-Key` header, which some clients send with every call, if the operation takes a key.
    pub fn add_idempotency_key(&mut self, key: &str, signature: &Signature) -> Result<()> {
        if signature.has(IDEMPOTENCY_KEY) { self.add(IDEMPOTENCY_KEY, key.into()) } else { Ok(()) }
    }

    pub fn decode<Input: DeserializeOwned>(mut self) -> Result<(Reach, Input)> {
        self.0.values_mut().for_each(drop_zero_fraction);
        let reach = REACH.into_iter().filter_map(|name| self.0.remove_entry(name)).collect();
        Ok((decode(reach)?, decode(self.0)?))
    }
}

/// Languages that compute in floats write a count as `5.0`, which JSON Schema calls an integer and serde does not.
fn drop_zero_fraction(value: &mut Value) {
    if let Some(number) = value.as_f64().filter(|number| value.is_f64() && *number as i64 as f64 == *number) {
        *value = (number as i64).into();
    }
}

fn decode<T: DeserializeOwned>(object: Object) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(object)).map_err(|error| {
        let cause = shortened(&error.inner().to_string());
        match error.path().iter().next() {
            Some(_) => refusal(&error.path().to_string(), &format!("is not valid: {cause}")),
            None => Code::InvalidRequest.because(format!("the parameters are not valid: {cause}")),
        }
    })
}

/// serde quotes the whole of a wrong value, which may be megabytes, before it says what it expected.
fn shortened(cause: &str) -> String {
    match cause.rsplit_once(", expected ") {
        Some((found, expected)) => format!("{}, expected {}", text::preview(found, 100), text::preview(expected, 1000)),
        None => text::preview(cause, 300),
    }
}

fn refusal(name: &str, fault: &str) -> Error {
    Code::InvalidRequest.because(format!("`{}` {fault}", text::one_line(name, 100)))
}
