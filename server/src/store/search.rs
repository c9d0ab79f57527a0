//! The terms by which `roots_by_terms` and `children_by_terms` find ended runs, however many there are.
//!
//! A run has a term for each word of its description and of the start of its task, for each plain value of its metadata,
//! and for each fact that a list can ask for. Terms are stored, so how they are made must never change.

use std::path::Path;

use api::RunHead;
use serde_json::Value;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::ids::digest;
use super::{Eviction, RunFilter, Scopes};

/// Must stay the expression of the indexes.
pub(super) const TERMS: &str = "all_terms(terms, id, scope_id, kind, outcome, background, evicted)";
/// How much of the end of a run's id is a term.
const ID_END_DIGITS: usize = 4;
/// The rest of a task is not searched, since each word costs an entry in the index.
const MAX_TASK_BYTES: usize = 8192;
const MAX_WORD_BYTES: usize = 64;
/// Each costs a search of the index. The filter checks any others itself.
const MAX_ASKED_WORDS: usize = 8;

/// The column `words`: the text in which a run's words are searched.
pub(super) fn text_of(run: &RunHead, task: &str) -> String {
    let task = api::text::head(task.trim_start(), MAX_TASK_BYTES);
    let description = if task.starts_with(&run.description) { "" } else { run.description.as_str() };
    super::runs::column_text(format!("{description} {task}").trim()).to_lowercase()
}

/// The column `terms`, as the text of a `tsvector`.
pub(super) fn terms_of(run: &RunHead, text: &str) -> String {
    let facts = [fact("owner", &run.owner), agent(&run.agent)];
    let folders = Path::new(&run.cwd).ancestors().map(folder);
    let metadata = run.metadata.iter().flatten().filter_map(|(key, value)| match value {
        Value::String(text) => Some(pair(&format!("{key}={text}"))),
        Value::Number(_) | Value::Bool(_) => Some(pair(&format!("{key}={value}"))),
        _ => None,
    });
    words(text).into_iter().chain(facts).chain(folders).chain(metadata).collect::<Vec<_>>().join(" ")
}

impl RunFilter {
    /// A `tsquery` that every ended run which passes the filter matches, unless it is in [`Self::id_range`].
    pub(super) fn terms(&self) -> String {
        let eviction = match self.eviction {
            Eviction::Kept => "_kept",
            Eviction::Evicted => "_evicted",
            Eviction::Either => "(_kept | _evicted)",
        };
        let columns = [
            self.id_part.as_deref().and_then(id_end),
            self.kind.map(|kind| kind.as_str()),
            self.outcome.map(|outcome| outcome.as_str()),
            self.background.map(|background| if background { "background" } else { "foreground" }),
        ];
        let scopes = match &self.scopes {
            Scopes::One(scope) => Some(format!("_{}", scope.0)),
            Scopes::OfOwner(owner) => Some(fact("owner", owner)),
            Scopes::All => None,
        };
        let facts = [scopes, self.agent.as_deref().map(agent), self.cwd.as_deref().map(Path::new).map(folder)];
        let columns = columns.into_iter().flatten().map(|value| format!("_{value}"));
        let others = facts.into_iter().flatten().chain(self.exact_terms()).chain([eviction.to_owned()]);
        columns.chain(others).collect::<Vec<_>>().join(" & ")
    }

    /// The lowest and the highest id that start with `id_part`.
    pub(super) fn id_range(&self) -> Option<[Uuid; 2]> {
        let digits = self.id_part.as_deref()?.replace('-', "");
        Some([format!("{digits:0<32}").parse().ok()?, format!("{digits:f<32}").parse().ok()?])
    }

    /// A `tsquery` for the words and the metadata, if any are asked for. Live runs must match it too.
    pub(super) fn exact_terms(&self) -> Option<String> {
        let words = words(self.words.as_deref().unwrap_or_default());
        let starts = words.into_iter().take(MAX_ASKED_WORDS).map(|word| word + ":*");
        let terms: Vec<_> = starts.chain(self.metadata.iter().map(|it| pair(it))).collect();
        (!terms.is_empty()).then(|| terms.join(" & "))
    }
}

/// Letters and digits only, so that they need no quoting. A script without cases may lack spaces too, so each of its
/// letters counts as a word.
fn words(text: &str) -> Vec<String> {
    let mut spaced = String::with_capacity(text.len());
    for c in text.to_lowercase().chars() {
        match c {
            c if c.is_lowercase() || c.is_ascii_digit() => spaced.push(c),
            c if c.is_alphanumeric() => spaced.extend([' ', c, ' ']),
            _ => spaced.push(' '),
        }
    }
    spaced.split_whitespace().map(|word| api::text::head(word, MAX_WORD_BYTES).to_owned()).collect()
}

/// What no id can end with becomes a term that no run has.
fn id_end(part: &str) -> Option<&str> {
    let end = part.get(part.len().checked_sub(ID_END_DIGITS)?..);
    Some(end.filter(|end| end.bytes().all(|digit| digit.is_ascii_hexdigit())).unwrap_or("none"))
}

fn agent(name: &str) -> String {
    fact("agent", &name.to_lowercase())
}

fn folder(path: &Path) -> String {
    fact("folder", path.to_string_lossy().trim_end_matches('/'))
}

/// For a `key=value` of metadata. No column holds that, so the term alone decides, and is too long to clash.
fn pair(text: &str) -> String {
    Sha256::digest(text)[..16].iter().fold("_".into(), |term, byte| format!("{term}{byte:02x}"))
}

/// Short, since a clash only brings up a run that the filter then turns down.
fn fact(kind: &str, value: &str) -> String {
    format!("_{:08x}", digest(&[kind.as_bytes(), value.as_bytes()]).as_fields().0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_hold_nothing_that_a_query_would_read_as_syntax() {
        assert_eq!(
            words("Fix O'Neil's: a&b|!(c) \\ 100%\0Été"),
            ["fix", "o", "neil", "s", "a", "b", "c", "100", "été"]
        );
        assert_eq!(words("修复login页"), ["修", "复", "login", "页"]);
    }
}
