//! Merges the file, variables and flags, and traces a mistake back to where it was made.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde_path_to_error::Segment;
use toml::Table;
use toml::de::DeTable;

use super::check::Fault;
use super::{Config, Override};
use crate::home::{Home, read_text};

pub const FILE_NAME: &str = "config.toml";

impl Config {
    /// The home's file, if there is one, then the environment, then `flags`.
    pub fn load(home: &Home, flags: Vec<Override>) -> Result<Self> {
        let path = home.path().join(FILE_NAME);
        let text = match read_text(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let mut overrides: Vec<_> =
            std::env::vars_os().filter_map(|(name, text)| Override::variable(name.to_str()?, text.to_str()?)).collect();
        // A whole table goes in before its keys.
        overrides.sort_by(|a, b| a.origin.cmp(&b.origin));
        overrides.extend(flags);
        merge(&path, &text, overrides)
    }
}

pub(super) fn merge(path: &Path, text: &str, mut overrides: Vec<Override>) -> Result<Config> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let place = |offset: Option<usize>| match offset {
        Some(offset) => format!("{}, line {}", path.display(), api::text::head(&text, offset).split('\n').count()),
        None => path.display().to_string(),
    };
    // The parser's own rendering quotes the line, which may hold a key.
    let file: Table = text.parse().map_err(|error: toml::de::Error| {
        let offset = error.span().map(|span| span.start);
        anyhow!("{}: {}{}", place(offset), error.message(), offset.map_or("", |offset| pasting_hint(&text, offset)))
    })?;

    let mut doubted: Option<Fault> = None;
    loop {
        let mut table = file.clone();
        let keys: Vec<_> = overrides.iter().map(|setting| setting.apply(&mut table)).collect();
        let (fault, is_mistyped) = match decode(table) {
            Ok(config) => match config.check() {
                Ok(()) => return Ok(config),
                Err(fault) => (fault, false),
            },
            Err(fault) => (fault, true),
        };
        let written_at = offset_of(&text, &fault.key);
        let is_behind =
            |key: &Vec<String>| fault.key.starts_with(key) || (written_at.is_none() && key.starts_with(&fault.key));
        let Some(culprit) = keys.iter().rposition(is_behind) else {
            return Err(fault.at(&place(written_at)));
        };
        // When no reading fits, the complaint about the likeliest one is the most useful.
        let fault =
            doubted.take().filter(|first| is_mistyped && first.key.starts_with(&keys[culprit])).unwrap_or(fault);
        let culprit = &mut overrides[culprit];
        if !is_mistyped || culprit.readings.len() == 1 {
            return Err(fault.at(&culprit.origin));
        }
        culprit.readings.remove(0);
        doubted = Some(fault);
    }
}

/// Text that was pasted from a page or a chat has faults that the eye misses.
fn pasting_hint(text: &str, offset: usize) -> &'static str {
    let start = api::text::head(text, offset).rfind('\n').map_or(0, |newline| newline + 1);
    match text[start..].lines().next().unwrap_or_default() {
        line if line.contains('\u{A0}') => " (the line has a no-break space: type a plain one)",
        line if line.contains(['“', '”', '‘', '’']) => " (the line has curly quotes: type straight ones)",
        line if line.starts_with("```") => " (remove the Markdown fence)",
        _ => "",
    }
}

fn decode(table: Table) -> Result<Config, Fault> {
    serde_path_to_error::deserialize(table).map_err(|error| {
        let key = error.path().iter().map_while(|segment| match segment {
            Segment::Map { key } => Some(key.clone()),
            _ => None,
        });
        Fault { key: key.collect(), problem: error.inner().message().trim().replace("unknown field", "unknown key") }
    })
}

/// Where the file names `key`.
fn offset_of(text: &str, key: &[String]) -> Option<usize> {
    let root = DeTable::parse(text).ok()?;
    let (last, parents) = key.split_last()?;
    let table =
        parents.iter().try_fold(root.get_ref(), |table, name| table.get(name.as_str())?.get_ref().as_table())?;
    Some(table.get_key_value(last.as_str())?.0.span().start)
}

impl Fault {
    fn at(&self, place: &str) -> anyhow::Error {
        let is_bare = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        let key: Vec<_> =
            self.key.iter().map(|name| if is_bare(name) { name.clone() } else { format!("{name:?}") }).collect();
        anyhow!("{place}: {}: {}", key.join("."), self.discreet_problem())
    }

    /// Under these tables, a string in the wrong place is likely to be a credential.
    fn discreet_problem(&self) -> String {
        let is_sensitive = self.key.first().is_some_and(|table| ["providers", "mcp", "secrets"].contains(&&**table));
        match self.problem.strip_prefix("invalid type: string").and_then(|rest| rest.rsplit_once(", expected ")) {
            Some((_, expected)) if is_sensitive => format!("invalid type: string, expected {expected}"),
            _ => self.problem.clone(),
        }
    }
}
