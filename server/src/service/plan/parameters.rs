//! What can be refused without looking at anything but a spawn's parameters.

use std::collections::BTreeMap;

use api::{Code, Result, Spawn};
use journal::hosts::Narrowing;

use crate::service::{invalid, quoted, require_text};

const HANDLE_CHARS: usize = 64;
/// These are sent with every list item and many events.
const MAX_DESCRIPTION_BYTES: usize = 4 << 10;
const MAX_METADATA_BYTES: usize = 64 << 10;
/// A page of runs holds each one's `metadata` parsed, which takes about a hundred bytes for a value.
const MAX_METADATA_VALUES: usize = 4096;
/// Each entry of these lists costs a lookup, and perhaps a warning.
const MAX_NAMES: usize = 1000;
/// Linux's limit on one `NAME=VALUE`.
const MAX_VARIABLE_BYTES: usize = 128 << 10;
/// Half of what Linux usually allows for variables and arguments together, where each also takes a pointer.
const MAX_ENV_BYTES: usize = 1 << 20;

pub(super) fn check(spawn: &Spawn) -> Result<()> {
    require_text("prompt", &spawn.prompt)?;
    super::gate::check(spawn.gate.as_deref(), spawn.gate_repairs)?;
    spawn.publish.iter().try_for_each(crate::service::publish::destination::check)?;
    if spawn.definition.is_some() && spawn.agent.is_some() {
        return Err(invalid("`definition` takes the place of `agent`; pass one of them"));
    }
    let metadata = spawn.metadata.as_ref().and_then(|metadata| serde_json::to_string(metadata).ok());
    let sized =
        [("description", &spawn.description, MAX_DESCRIPTION_BYTES), ("metadata", &metadata, MAX_METADATA_BYTES)];
    for (name, text, max_bytes) in sized {
        if text.as_ref().is_some_and(|text| text.len() > max_bytes) {
            return Err(Code::TooLarge.because(format!("`{name}` may take at most {} KiB", max_bytes >> 10)));
        }
    }
    if metadata.is_some_and(|text| api::json_values(&text) > MAX_METADATA_VALUES) {
        return Err(Code::TooLarge.because(format!("`metadata` may hold at most {MAX_METADATA_VALUES} values")));
    }
    for (name, list) in [("ask_tools", &spawn.ask_tools), ("secrets", &spawn.secrets)] {
        if list.as_ref().is_some_and(|list| list.len() > MAX_NAMES) {
            return Err(Code::TooLarge.because(format!("`{name}` may list at most {MAX_NAMES} names")));
        }
    }
    if let Some(name) = spawn.name.as_deref().filter(|name| handle_from(name).is_none()) {
        return Err(invalid(format!("`name` {} must hold a letter from a to z or a digit", quoted(name))));
    }
    spawn.env.iter().try_for_each(check_env)?;
    narrowing_of(spawn)?;
    super::fallbacks::check(spawn.fallback_models.as_deref())?;
    super::attachments::check(spawn.files.as_deref().unwrap_or_default(), spawn.images.as_deref().unwrap_or_default())
}

fn check_env(env: &BTreeMap<String, String>) -> Result<()> {
    let mut total = 0;
    for (name, value) in env {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(invalid(format!(
                "`env` {}: a name cannot be empty or hold `=`, and nothing can hold NUL",
                quoted(name)
            )));
        }
        let bytes = name.len() + value.len() + "=\0".len();
        if bytes > MAX_VARIABLE_BYTES {
            let (name, most) = (quoted(name), MAX_VARIABLE_BYTES >> 10);
            return Err(Code::TooLarge.because(format!(
                "`env` {name}: no command can start with a variable of over {most} KiB; put the value in a file"
            )));
        }
        total += bytes + size_of::<usize>();
    }
    match total > MAX_ENV_BYTES {
        true => Err(Code::TooLarge.because(format!("`env` may take at most {} MiB in all", MAX_ENV_BYTES >> 20))),
        false => Ok(()),
    }
}

pub(super) fn narrowing_of(spawn: &Spawn) -> Result<Narrowing> {
    let mut narrowing = Narrowing { closed: spawn.network == Some(false), ..Narrowing::default() };
    if let Some(hosts) = &spawn.only_hosts {
        narrowing.keep_only(hosts).map_err(|reason| invalid(format!("`only_hosts`: {reason}")))?;
    }
    Ok(narrowing)
}

/// `Code Reviewer` is reached as `code-reviewer`.
pub(super) fn handle_from(name: &str) -> Option<String> {
    let name = name.to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let handle = words.collect::<Vec<_>>().join("-");
    match handle.as_str() {
        "" => None,
        // `/runs/batch` is a route of its own.
        "batch" => Some("batch-1".into()),
        _ => Some(api::text::head(&handle, HANDLE_CHARS).into()),
    }
}
