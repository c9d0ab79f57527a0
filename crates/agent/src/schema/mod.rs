//! JSON Schemas that callers supply: checking values against them, and offering them as a tool's parameters.

mod outline;
#[cfg(test)]
mod tests;
mod work;

use std::sync::Arc;

use api::{Object, text};
use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use models::schema::{places, raw};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use outline::Outline;
use work::Affordable;

const MAX_BYTES: usize = 256 * 1024;
/// A few bytes of a pattern can compile to this much.
const MAX_REGEX_BYTES: usize = 1 << 20;
const MAX_BYTES_OF_ALL_REGEXES: usize = 16 << 20;
const MAX_BACKTRACKS: usize = 20_000;
const MAX_ERRORS: usize = 20;
const MAX_ERROR_CHARS: usize = 400;
/// Providers refuse these at the top of a tool's parameters.
pub(crate) const CHOICES: [&str; 5] = ["allOf", "anyOf", "oneOf", "not", "enum"];
/// The property that holds a value which is not an object.
const WRAPPER: &str = "value";

pub struct Schema {
    validator: Validator,
    outline: Outline,
}

impl Schema {
    pub fn compile(schema: &Value) -> Result<Self, String> {
        let outline = outline_of(schema)?;
        let regex_bytes = MAX_REGEX_BYTES.min(MAX_BYTES_OF_ALL_REGEXES / outline.patterns.max(1));
        let patterns = PatternOptions::fancy_regex().backtrack_limit(MAX_BACKTRACKS).size_limit(regex_bytes);
        let validator = jsonschema::options().offline().with_pattern_options(patterns).build(schema);
        let validator = validator.map_err(|error| match error.kind() {
            ValidationErrorKind::Format { format } if format == "regex" => {
                format!("{}, or compiles to over {} KiB", invalid(&error), regex_bytes >> 10)
            }
            _ => invalid(&error),
        })?;
        Ok(Self { validator, outline })
    }

    /// The error has a line for each mismatch, for a model to read.
    pub fn check(&self, value: &Value) -> Result<(), String> {
        let affordable = work::bound(&self.outline, value)
            .map_err(|_| "The value is too large or too deeply nested to check against this schema.")?;
        if affordable == Affordable::OnlyTheVerdict {
            let mismatch = || "The value does not match the schema, and is too large to say where.".to_owned();
            return self.validator.is_valid(value).then_some(()).ok_or_else(mismatch);
        }
        let mut errors = self.validator.iter_errors(value);
        let mut lines: Vec<_> = errors.by_ref().take(MAX_ERRORS).map(|error| describe(&error)).collect();
        match errors.count() {
            0 if lines.is_empty() => return Ok(()),
            0 => {}
            more => lines.push(format!("and {more} more")),
        }
        Err(lines.join("\n"))
    }
}

/// Refuses a broken schema that no value will be checked against. It compiles no pattern, which is what takes time.
pub fn check_form(schema: &Value) -> Result<(), String> {
    outline_of(schema)?;
    jsonschema::meta::options().validate(schema).map_err(|error| invalid(&error))
}

fn outline_of(schema: &Value) -> Result<Outline, String> {
    if schema.to_string().len() > MAX_BYTES {
        return Err(format!("the schema is over {} KiB", MAX_BYTES / 1024));
    }
    let outline = Outline::new(schema)?;
    work::bound(&outline, &Value::Null).map_err(|_| "the schema's `$ref`s go in a circle, or multiply too far")?;
    Ok(outline)
}

fn invalid(error: &ValidationError) -> String {
    format!("not a valid JSON Schema: {}", describe(error))
}

fn describe(error: &ValidationError) -> String {
    let path = Some(error.instance_path().as_str()).filter(|path| !path.is_empty()).unwrap_or("the top level");
    // A long value would push the reason out of the line.
    let value = text::preview(&error.instance().to_string(), 60);
    text::one_line(&format!("at {path}: {}", error.masked_with(value)), MAX_ERROR_CHARS)
}

/// `schema` as a tool's parameters, which providers want to be an object. Any other goes under one property.
pub fn tool_parameters(schema: &Value) -> Arc<RawValue> {
    if needs_wrapper(schema) { raw(&wrapped(schema)) } else { raw(schema) }
}

/// The value that a call of a tool with [`tool_parameters`] stands for. Without the wrapper, it is the arguments.
pub fn tool_value(schema: &Value, args: &Object) -> Value {
    args.get(WRAPPER).filter(|_| needs_wrapper(schema)).cloned().unwrap_or_else(|| args.clone().into())
}

/// The answer that a call gives, or what to tell the model. It is checked on another thread, since a schema with many
/// patterns takes a second to compile.
pub async fn answer(schema: String, args: Object) -> Result<Value, String> {
    let check = tokio::task::spawn_blocking(move || {
        let schema: Value = serde_json::from_str(&schema).map_err(|error| error.to_string())?;
        let value = tool_value(&schema, &args);
        match Schema::compile(&schema)?.check(&value) {
            Ok(()) => Ok(value),
            Err(faults) => Err(format!("This does not fit the schema. Fix it and call again:\n{faults}")),
        }
    });
    check.await.unwrap_or_else(|error| Err(error.to_string()))
}

fn needs_wrapper(schema: &Value) -> bool {
    schema["type"] != "object" || CHOICES.iter().any(|key| schema.get(key).is_some())
}

fn wrapped(schema: &Value) -> Value {
    const STAY_ON_TOP: [&str; 4] = ["$schema", "$id", "$defs", "definitions"];
    let mut inner = schema.clone();
    for place in places(schema).unwrap_or_default() {
        if let Some(Value::String(reference)) = inner.pointer_mut(&format!("{place}/$ref"))
            && (reference == "#" || reference.starts_with("#/"))
            && !reference.split('/').nth(1).is_some_and(|first| STAY_ON_TOP.contains(&first))
        {
            reference.insert_str(1, &format!("/properties/{WRAPPER}"));
        }
    }
    let mut outer = json!({ "type": "object", "required": [WRAPPER] });
    for key in STAY_ON_TOP {
        if let Some(value) = inner.as_object_mut().and_then(|inner| inner.shift_remove(key)) {
            outer[key] = value;
        }
    }
    outer["properties"][WRAPPER] = inner;
    outer
}
