//! Merges the file, variables and flags, and traces a mistake back to where it was made.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde_path_to_error::Segment;
use toml::de::DeTable;
use toml::{Table, Value};

use super::check::Fault;
use super::{Config, Override, TABLES, is_setting};
use crate::home::{Home, read_text};

pub const FILE_NAME: &str = "config.toml";
/// Serde's terms, and what a user would say.
const PLAIN_WORDS: [(&str, &str); 8] = [
    ("unknown field", "unknown key"),
    ("missing field", "missing key"),
    ("unknown variant", "unknown value"),
    ("expected a sequence", "expected a list"),
    ("expected f64", "expected a number"),
    ("expected u32", "expected a whole number from 0 to 4294967295"),
    ("expected u64", "expected a whole number, 0 or more"),
    ("expected usize", "expected a whole number, 0 or more"),
];

impl Config {
    /// The home's file, if there is one, then the environment, then `flags`.
    pub fn load(home: &Home, flags: Vec<Override>) -> Result<Self> {
        let path = home.path().join(FILE_NAME);
        let text = match read_text(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                refuse_misnamed_file(home.path()).map(|()| String::new())?
            }
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let mut overrides = variables()?;
        // A whole table goes in before its keys.
        overrides.sort_by(|a, b| a.origin.cmp(&b.origin));
        overrides.extend(flags);
        merge(&path, &text, overrides)
    }
}

/// Passing it over would start a server without the limits and the sandbox that it sets.
fn refuse_misnamed_file(home: &Path) -> Result<()> {
    for entry in home.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let is_meant = name.trim().trim_end_matches(".txt") == FILE_NAME;
        ensure!(!is_meant, "cannot use {}: the settings must be a file named {FILE_NAME}", entry.path().display());
    }
    Ok(())
}

fn variables() -> Result<Vec<Override>> {
    let mut overrides = Vec::new();
    for (name, text) in std::env::vars_os() {
        let Some(name) = name.to_str().filter(|name| is_setting(name)) else { continue };
        let text = text.to_str().with_context(|| format!("{name}: it is not valid UTF-8"))?;
        overrides.extend(Override::variable(name, text));
    }
    Ok(overrides)
}

pub(super) fn merge(path: &Path, text: &str, mut overrides: Vec<Override>) -> Result<Config> {
    let text = workspace::encoding::tidy(text);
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
        let keys = overrides.iter().map(|setting| setting.apply(&mut table)).collect::<Result<Vec<_>>>()?;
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
        // No other reading mends a fault further up, such as a key that its table lacks.
        let is_mistyped = is_mistyped && fault.key.starts_with(&keys[culprit]);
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
        line if line.contains(['\u{200B}', '\u{FEFF}']) => " (the line has an invisible character: type it anew)",
        line if line.starts_with('{') => " (the file must be TOML, not JSON)",
        line if line.starts_with("```") => " (remove the Markdown fence)",
        _ => "",
    }
}

/// Spaces around a name, a path or an address are a slip. What a program is started with stays as it is.
fn trim(value: &mut Value) {
    match value {
        Value::String(text) => *text = text.trim().to_owned(),
        Value::Array(items) => items.iter_mut().for_each(trim),
        Value::Table(table) => {
            let is_program = table.contains_key("command");
            let is_passed_on = |key: &str| is_program && matches!(key, "args" | "env");
            table.iter_mut().filter(|(key, _)| !is_passed_on(key)).for_each(|(_, value)| trim(value));
        }
        _ => {}
    }
}

fn decode(mut table: Table) -> Result<Config, Fault> {
    // Serde would hand a list's items to the table's keys in order.
    if let Some(name) = TABLES.into_iter().find(|name| table.get(*name).is_some_and(Value::is_array)) {
        return Err(Fault { key: vec![name.into()], problem: "invalid type: list, expected a table".into() });
    }
    if let Some(Value::Table(runners)) = table.get_mut("runners") {
        *runners = runner::with_presets(std::mem::take(runners));
    }
    let mut table = Value::Table(table);
    trim(&mut table);
    serde_path_to_error::deserialize(table).map_err(|error| {
        let key = error.path().iter().map_while(|segment| match segment {
            Segment::Map { key } => Some(key.clone()),
            _ => None,
        });
        let message = error.inner().message().trim().to_owned();
        let problem = PLAIN_WORDS.into_iter().fold(message, |text, (term, plain)| text.replace(term, plain));
        Fault { key: key.collect(), problem }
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
        let is_sensitive =
            self.key.first().is_some_and(|table| ["providers", "mcp", "runners", "secrets"].contains(&&**table));
        match self.problem.strip_prefix("invalid type: string").and_then(|rest| rest.rsplit_once(", expected ")) {
            Some((_, expected)) if is_sensitive => format!("invalid type: string, expected {expected}"),
            _ => self.problem.clone(),
        }
    }
}
