//! Settings that come from variables and flags, as text with no type.

use toml::{Table, Value};

const PREFIX: &str = "SUBAGENTD_";
const PLAIN_KEYS: [&str; 5] = ["LISTEN", "DEFAULT_MODEL", "ROOTS", "CORS_ORIGINS", "LOG_FORMAT"];
const FIXED_TABLES: [&str; 6] = ["LIMITS_", "RETRY_", "JOIN_", "RETENTION_", "SANDBOX_", "CLUSTER_"];

/// Whether a variable is meant as a setting. Others share the prefix: `SUBAGENTD_HOME`, or the `SUBAGENTD_PORT` that
/// Kubernetes adds. One that names a table with a single `_` counts, so that the slip is reported.
pub fn is_setting(variable: &str) -> bool {
    variable.strip_prefix(PREFIX).is_some_and(|name| {
        name.contains("__") || PLAIN_KEYS.contains(&name) || FIXED_TABLES.iter().any(|table| name.starts_with(table))
    })
}

/// One setting that outranks the file.
pub struct Override {
    /// The variable or flag, for messages.
    pub(super) origin: String,
    segments: Vec<String>,
    /// What the text may mean, likeliest first. Only the key's type can tell whether `8` is a number or a name.
    pub(super) readings: Vec<Value>,
}

impl Override {
    pub fn flag(key: &str, text: &str) -> Self {
        Self { origin: format!("--{}", key.replace('_', "-")), segments: vec![key.into()], readings: readings(text) }
    }

    pub(super) fn variable(name: &str, text: &str) -> Option<Self> {
        let key = name.strip_prefix(PREFIX).filter(|_| is_setting(name) && !text.trim().is_empty())?;
        Some(Self {
            origin: name.into(),
            segments: key.split("__").map(Into::into).collect(),
            readings: readings(text),
        })
    }

    /// Writes the likeliest reading into `table`, and returns the key that it went to.
    pub(super) fn apply(&self, mut table: &mut Table) -> Vec<String> {
        let mut key = Vec::new();
        for (index, segment) in self.segments.iter().enumerate() {
            let name = spelling(segment, &key, table);
            key.push(name.clone());
            if index + 1 == self.segments.len() {
                table.insert(name, self.readings[0].clone());
                break;
            }
            match table.entry(name).or_insert_with(|| Table::new().into()) {
                Value::Table(inner) => table = inner,
                // The file has a value where this expects a table. Making it one gets the clash reported.
                other => {
                    *other = Table::new().into();
                    break;
                }
            }
        }
        key
    }
}

/// The key that a part of a variable's name stands for, since such names are upper case and have no punctuation.
fn spelling(segment: &str, parents: &[String], table: &Table) -> String {
    let shouted = |key: &str| key.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let names_a_variable = match parents {
        [table] => table == "secrets",
        [table, _, key] => table == "mcp" && key == "env",
        _ => false,
    };
    match table.keys().find(|key| shouted(key) == segment) {
        Some(key) => key.clone(),
        None if names_a_variable || segment.contains(char::is_lowercase) => segment.into(),
        None => segment.to_lowercase(),
    }
}

fn readings(text: &str) -> Vec<Value> {
    let text = text.trim();
    let literal = text.parse::<Value>().ok().filter(|value| !value.is_datetime());
    let list: Vec<_> = text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    literal.into_iter().chain([text.into(), list.into()]).collect()
}
