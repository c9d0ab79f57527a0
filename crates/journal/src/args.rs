//! Reading a call's arguments in the shapes that models really send.

use std::borrow::Cow;

use api::Object;
use api::text::preview;
use serde_json::Value;

/// The error tells the model what went wrong.
type Result<T> = std::result::Result<T, String>;

/// What other products call the same parameters.
const ALIASES: [(&str, &[&str]); 8] = [
    ("path", &["file_path", "file", "filename"]),
    ("content", &["contents", "text"]),
    ("command", &["cmd"]),
    ("oldText", &["old_string", "old_str"]),
    ("newText", &["new_string", "new_str"]),
    ("glob", &["include"]),
    ("ignoreCase", &["-i"]),
    ("id", &["job", "job_id", "bash_id", "shell_id", "task_id"]),
];

#[derive(Clone, Copy)]
pub struct Args<'a>(pub &'a Object);

impl<'a> Args<'a> {
    /// The argument under its name or an alias, in snake or camel case. `null` is no value.
    pub fn get(self, name: &str) -> Option<&'a Value> {
        let given = || self.0.iter().filter(|(_, value)| !value.is_null());
        // The exact name wins, since that is the one that a person who approves the call looks at.
        let exact = given().find(|(key, _)| *key == name);
        let alike = |name: &str| given().find(|(key, _)| letters(key).eq(letters(name)));
        exact.or_else(|| spellings(name).find_map(alike)).map(|(_, value)| value)
    }

    /// A sentence that names the arguments which are none of `names`, if there are any.
    pub fn note_on_others<'n>(self, names: impl Iterator<Item = &'n str> + Clone) -> Option<String> {
        let is_known = |key: &str| names.clone().flat_map(spellings).any(|name| letters(key).eq(letters(name)));
        let others = self.0.iter().filter(|(key, value)| !value.is_null() && !is_known(key));
        let others: Vec<_> = others.map(|(key, _)| format!("`{key}`")).collect();
        let noun = if others.len() == 1 { "argument" } else { "arguments" };
        (!others.is_empty()).then(|| format!("Ignored the unknown {noun} {}.", preview(&others.join(", "), 200)))
    }

    pub fn optional_text(self, name: &str) -> Result<Option<&'a str>> {
        self.get(name).map(|value| value.as_str().ok_or_else(|| wrong(name, "a string", value))).transpose()
    }

    pub fn text(self, name: &str) -> Result<&'a str> {
        self.optional_text(name)?.ok_or_else(|| {
            let given: Vec<_> = self.0.keys().map(String::as_str).collect();
            let given = if given.is_empty() { "none".to_owned() } else { preview(&given.join(", "), 200) };
            format!("The argument `{name}` is missing. Arguments given: {given}.")
        })
    }

    pub fn number(self, name: &str) -> Result<Option<f64>> {
        let parse = |value: &Value| {
            let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
            number.filter(|number| *number >= 0.0).ok_or_else(|| wrong(name, "a number, 0 or more", value))
        };
        self.get(name).filter(|value| *value != "").map(parse).transpose()
    }

    /// A whole number above 0. Models send 0 for "not set".
    pub fn count(self, name: &str) -> Result<Option<usize>> {
        Ok(self.number(name)?.map(|number| number as usize).filter(|&count| count > 0))
    }

    /// A list of up to `max` items, which may come as JSON in a string.
    pub fn list(self, name: &str, max: usize) -> Result<Option<Cow<'a, [Value]>>> {
        let parse = |value: &'a Value| {
            let items = match value {
                Value::String(json) if api::check_json_size(json).is_ok() => {
                    serde_json::from_str(json).ok().map(Cow::Owned)
                }
                _ => value.as_array().map(|items| Cow::Borrowed(&items[..])),
            };
            let items = items.filter(|items: &Cow<[Value]>| items.len() <= max);
            items.ok_or_else(|| wrong(name, &format!("a list of up to {max} items"), value))
        };
        self.get(name).filter(|value| *value != "").map(parse).transpose()
    }

    pub fn flag(self, name: &str) -> Result<bool> {
        let Some(value) = self.get(name) else { return Ok(false) };
        match value.as_str().map_or_else(|| value.to_string(), str::to_lowercase).trim() {
            "true" | "yes" | "1" => Ok(true),
            "false" | "no" | "0" | "" => Ok(false),
            _ => Err(wrong(name, "true or false", value)),
        }
    }
}

fn spellings(name: &str) -> impl Iterator<Item = &str> {
    let aliases = ALIASES.iter().filter(move |(main, _)| *main == name).flat_map(|(_, aliases)| *aliases);
    [name].into_iter().chain(aliases.map(|alias| &**alias))
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase())
}

pub fn wrong(name: &str, expected: &str, value: &Value) -> String {
    format!("The argument `{name}` must be {expected}, not {}.", preview(&value.to_string(), 100))
}
