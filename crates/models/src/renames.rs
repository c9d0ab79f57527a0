//! Other names for the tools' parameters that Claude refuses, such as `$filter`. One of them would fail every request.
//!
//! Only the model sees them: a call is stored, judged and carried out under the real names.

use std::borrow::Cow;
use std::collections::HashMap;

use api::Object;
use api::text::head;
use journal::message::{ToolCall, ToolSpec};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::encoder::is_identifier_char;
use super::schema;

const MAX_NAME_BYTES: usize = 64;

/// By the tool's name.
#[derive(Default)]
pub(super) struct Renames(HashMap<String, Vec<Rename>>);

struct Rename {
    real: String,
    plain: String,
}

/// Anthropic checks only the names at the top.
#[derive(Deserialize)]
struct Parameters {
    properties: HashMap<String, IgnoredAny>,
}

impl Renames {
    /// Gives the parameters of `tools` names that are taken.
    pub fn apply(tools: &mut Cow<[ToolSpec]>) -> Self {
        let mut all = HashMap::new();
        for at in 0..tools.len() {
            let text = tools[at].parameters.get();
            let Ok(Parameters { properties }) = serde_json::from_str(text) else { continue };
            if properties.keys().all(|name| is_plain(name)) {
                continue;
            }
            let Ok(mut parameters) = serde_json::from_str::<Value>(text) else { continue };
            let renames = rename_in(&mut parameters);
            tools.to_mut()[at].parameters = schema::raw(&parameters);
            all.insert(tools[at].name.clone(), renames);
        }
        Self(all)
    }

    /// A call's arguments as the model wrote them.
    pub fn as_written<'a>(&self, call: &'a ToolCall) -> Cow<'a, Object> {
        let Some(renames) = self.0.get(&call.name) else { return Cow::Borrowed(&call.args) };
        Cow::Owned(call.args.iter().map(|(name, value)| (plain_for(renames, name), value.clone())).collect())
    }

    /// Gives a new call's arguments their real names.
    pub fn restore(&self, call: &mut ToolCall) {
        let Some(renames) = self.0.get(&call.name) else { return };
        let real = |name: String| renames.iter().find(|it| it.plain == name).map_or(name, |it| it.real.clone());
        call.args = std::mem::take(&mut call.args).into_iter().map(|(name, value)| (real(name), value)).collect();
    }
}

fn rename_in(parameters: &mut Value) -> Vec<Rename> {
    let properties = parameters["properties"].as_object().cloned().unwrap_or_default();
    let mut renames: Vec<Rename> = Vec::new();
    for real in properties.keys().filter(|name| !is_plain(name)) {
        let base = real.replace(|c| !is_plain_char(c), "_");
        let (mut plain, mut number) = (head(&base, MAX_NAME_BYTES).to_owned(), 1);
        while plain.is_empty() || properties.contains_key(&plain) || renames.iter().any(|it| it.plain == plain) {
            number += 1;
            let suffix = format!("_{number}");
            plain = format!("{}{suffix}", head(&base, MAX_NAME_BYTES - suffix.len()));
        }
        renames.push(Rename { real: real.clone(), plain });
    }
    parameters["properties"] = properties.into_iter().map(|(name, form)| (plain_for(&renames, &name), form)).collect();
    for required in parameters.get_mut("required").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Value::String(name) = required {
            *name = plain_for(&renames, name);
        }
    }
    renames
}

fn plain_for(renames: &[Rename], name: &str) -> String {
    renames.iter().find(|it| it.real == name).map_or(name, |it| &it.plain).to_owned()
}

fn is_plain(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_plain_char)
}

fn is_plain_char(c: char) -> bool {
    is_identifier_char(c) || c == '.'
}
