//! The terms by which the index `runs_by_terms` finds ended runs, however many there are.
//!
//! A run has a term for each word of its description, and one for each fact that a list can ask for. Terms are stored,
//! so how they are made must never change.

use std::path::Path;

use api::RunHead;

use super::ids::digest;
use super::{Lineage, RunFilter, Scopes};

/// Must stay the expression of the index. It adds the facts that have columns of their own.
pub(super) const TERMS: &str = "terms || array_to_tsvector(ARRAY[
    '_' || scope_id::text, '_' || kind, '_' || coalesce(outcome, ''),
    CASE WHEN background THEN '_background' ELSE '_foreground' END,
    CASE WHEN evicted THEN '_evicted' ELSE '_kept' END,
    CASE WHEN parent_id IS NULL THEN '_top' ELSE '_child' END])";
const MAX_WORD_BYTES: usize = 64;
/// Each costs a search of the index. The filter checks any others itself.
const MAX_ASKED_WORDS: usize = 8;

/// The column `terms`, as the text of a `tsvector`.
pub(super) fn terms_of(run: &RunHead) -> String {
    let facts = [fact("owner", &run.owner), agent(&run.agent)];
    let folders = Path::new(&run.cwd).ancestors().map(folder);
    words(&run.description).into_iter().chain(facts).chain(folders).collect::<Vec<_>>().join(" ")
}

impl RunFilter {
    /// A `tsquery` that every ended run which passes the filter matches.
    pub(super) fn terms(&self) -> String {
        let columns = [
            Some(if self.evicted { "evicted" } else { "kept" }),
            matches!(self.lineage, Lineage::TopLevel).then_some("top"),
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
        columns.chain(facts.into_iter().flatten()).chain(self.word_starts()).collect::<Vec<_>>().join(" & ")
    }

    /// A `tsquery` for the words alone, if any are asked for.
    pub(super) fn word_starts(&self) -> Option<String> {
        let starts: Vec<_> =
            words(self.words.as_deref()?).into_iter().take(MAX_ASKED_WORDS).map(|word| word + ":*").collect();
        (!starts.is_empty()).then(|| starts.join(" & "))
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

fn agent(name: &str) -> String {
    fact("agent", &name.to_lowercase())
}

fn folder(path: &Path) -> String {
    fact("folder", path.to_string_lossy().trim_end_matches('/'))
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
