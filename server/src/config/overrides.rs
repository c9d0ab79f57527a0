//! Settings that come from variables and flags, as text with no type.

use anyhow::{Result, bail};
use toml::{Table, Value};

use super::{PLAIN_KEYS, TABLES};

const PREFIX: &str = "SUBAGENTD_";
/// How a name starts that has one `_` after its table, or lacks the table of limits.
const SLIPS: [&str; 10] = [
    "limits_",
    "retry_",
    "join_",
    "teams_",
    "retention_",
    "checkpoints_",
    "sandbox_",
    "cluster_",
    "intervals_",
    "max_",
];

/// Whether a variable is meant as a setting. Others share the prefix: `SUBAGENTD_HOME`, or the `SUBAGENTD_PORT` that
/// Kubernetes adds. A slip counts, so that it is reported.
pub fn is_setting(variable: &str) -> bool {
    variable.strip_prefix(PREFIX).map(str::to_ascii_lowercase).is_some_and(|name| {
        name.contains("__")
            || PLAIN_KEYS.contains(&&*name)
            || TABLES.contains(&&*name)
            || SLIPS.iter().any(|start| name.starts_with(start))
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
    pub(super) fn apply(&self, mut table: &mut Table) -> Result<Vec<String>> {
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
                _ => bail!("{}: `{}` is already set to something that is not a table", self.origin, key.join(".")),
            }
        }
        Ok(key)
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
    let literal = text.trim().parse::<Value>().ok().filter(|value| !value.is_datetime());
    // Docker's `--env-file` passes quotes on.
    let text = literal.as_ref().and_then(Value::as_str).unwrap_or(text).trim();
    let list: Vec<_> = text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    let word = text.to_lowercase();
    let flag = match word.as_str() {
        "true" | "yes" | "on" | "1" => Some(true.into()),
        "false" | "no" | "off" | "0" => Some(false.into()),
        _ => None,
    };
    let number = text.parse().map(Value::Integer).or_else(|_| text.parse().map(Value::Float)).ok();
    [literal.clone(), Some(text.into()), Some(list.into()), Some(word.into()), flag, number]
        .into_iter()
        .flatten()
        .collect()
}
