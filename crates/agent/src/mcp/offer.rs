//! A server's tool, in a form that every provider takes. One that a provider refused would fail the whole run.

use std::collections::HashSet;

use api::{Object, text};
use journal::message::ToolSpec;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::schema::CHOICES;

const MAX_NAME_BYTES: usize = 64;
/// What stays of a server's name when the whole is too long, since the tool's says more.
const SHORT_SERVER_BYTES: usize = 16;
const MAX_DESCRIPTION_CHARS: usize = 4096;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct McpTool {
    pub server: String,
    /// As the server names it.
    pub tool: String,
    pub spec: ToolSpec,
}

impl McpTool {
    /// From an entry of `tools/list`, unless that has no name.
    pub(super) fn new(server: &str, listed: &Value) -> Option<Self> {
        let tool = listed["name"].as_str().filter(|name| !name.is_empty())?;
        let description = [&listed["description"], &listed["title"]].into_iter().find_map(Value::as_str);
        let spec = ToolSpec {
            name: offered_name(server, tool),
            description: text::preview(description.unwrap_or(tool), MAX_DESCRIPTION_CHARS).into(),
            parameters: serde_json::value::to_raw_value(&parameters(&listed["inputSchema"])).ok()?.into(),
        };
        Some(Self { server: server.to_owned(), tool: tool.to_owned(), spec })
    }

    pub(super) fn size(&self) -> usize {
        self.tool.len() + self.spec.description.len() + self.spec.parameters.get().len()
    }
}

fn offered_name(server: &str, tool: &str) -> String {
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let (server, tool) = (plain(server), plain(tool));
    let room = MAX_NAME_BYTES.saturating_sub("mcp____".len() + tool.len()).max(SHORT_SERVER_BYTES);
    text::head(&format!("mcp__{}__{tool}", text::head(&server, room)), MAX_NAME_BYTES).to_owned()
}

/// Names can become equal when they are made plain or cut.
pub fn number_namesakes(tools: &mut [McpTool]) {
    let mut taken = HashSet::new();
    for McpTool { spec, .. } in tools {
        let (base, mut number) = (spec.name.clone(), 1);
        while !taken.insert(spec.name.clone()) {
            number += 1;
            let suffix = format!("_{number}");
            spec.name = format!("{}{suffix}", text::head(&base, MAX_NAME_BYTES - suffix.len()));
        }
    }
}

/// Providers want a plain object at the top, so the properties of alternatives are merged. The server still checks.
fn parameters(schema: &Value) -> Object {
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    let choices: Vec<_> = CHOICES.iter().filter_map(|keyword| schema.shift_remove(*keyword)).collect();
    let branches = choices.iter().filter_map(Value::as_array).flatten().filter_map(|branch| branch.get("properties"));
    let mut forms = Object::new();
    for (name, form) in schema.get("properties").into_iter().chain(branches).filter_map(Value::as_object).flatten() {
        if let Value::Array(known) = forms.entry(name).or_insert_with(|| json!([])) {
            known.push(form.clone());
        }
    }
    let merge = |mut forms: Value| if forms.get(1).is_some() { json!({ "anyOf": forms }) } else { forms[0].take() };
    let properties: Object = forms.into_iter().map(|(name, forms)| (name, merge(forms))).collect();
    schema.insert("type".into(), "object".into());
    schema.insert("properties".into(), properties.into());
    schema
}
