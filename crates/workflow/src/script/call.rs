//! Reads the arguments of an `agent` call.

use api::text::one_line;
use api::{Object, Resume, Spawn};
use serde::de::DeserializeOwned;
use serde_json::Value;

const TITLE_CHARS: usize = 200;
const DESCRIPTION_CHARS: usize = 80;
/// Other names for fields of a spawn.
const SPELLINGS: [(&str, &str); 3] = [("agentType", "agent"), ("effort", "thinking"), ("schema", "output_schema")];

#[derive(Debug)]
pub struct Call {
    pub label: Option<String>,
    pub phase: Option<String>,
    pub description: String,
    /// The step whose files it starts from: as for a resume, first its label, then its key, and at last its run.
    pub from: Option<String>,
    pub task: Task,
}

#[derive(Debug)]
pub enum Task {
    Spawn(Box<Spawn>),
    /// Its `run` is first the label that the script named, then the key of that step, and at last that step's run.
    Resume(Box<Resume>),
}

impl Call {
    /// `options` holds the prompt too, and `phase` is where the script stands.
    pub(super) fn read(mut options: Object, phase: Option<String>) -> Result<Self, String> {
        // A step is always waited for, and starts once.
        options.retain(|name, value| !value.is_null() && name != "wait_s" && name != "idempotency_key");
        for (spelling, field) in SPELLINGS {
            if options.remove(spelling).is_some_and(|value| options.insert(field.into(), value).is_some()) {
                return Err(format!("`{spelling}` is another name for `{field}`; pass one of them"));
            }
        }
        let mut text = |name: &str| match options.remove(name) {
            Some(Value::String(text)) => Ok(Some(text).filter(|text| !text.trim().is_empty())),
            Some(_) => Err(format!("`{name}` must be a string")),
            None => Ok(None),
        };
        let (label, phase, gate) = (text("label")?.map(title), text("phase")?.or(phase).map(title), text("gate")?);
        let (resumed, named) = (text("resume")?.map(title), text("description")?.or_else(|| label.clone()));
        let from = text("from")?.map(title);
        let is_placed = options.contains_key("cwd") || options.get("isolation").is_some_and(|it| it == "off");
        if from.is_some() && (is_placed || resumed.is_some()) {
            return Err(
                "`from` gives the step a worktree in that step's folder; leave out `resume`, `cwd` and `isolation`"
                    .into(),
            );
        }
        // Each call states its own gate, even a resume, and the script decides what follows a failure.
        let gate = gate.or_else(|| resumed.as_ref().map(|_| String::new()));
        options.insert("gate".into(), gate.into());
        options.entry("gate_repairs").or_insert(0.into());
        let prompt = options.get("prompt").and_then(Value::as_str).unwrap_or_default();
        let description = named.clone().map_or_else(|| shorten(prompt, DESCRIPTION_CHARS), title);
        let task = match resumed {
            Some(label) => {
                options.insert("run".into(), label.into());
                Task::Resume(
                    fields(options).map_err(|fault| format!("`resume` keeps the run as it is set up: {fault}"))?,
                )
            }
            None => Task::Spawn(Spawn { description: named, ..fields(options)? }.into()),
        };
        Ok(Self { label, phase, description, from, task })
    }
}

pub(super) fn title(text: String) -> String {
    shorten(&text, TITLE_CHARS)
}

fn shorten(text: &str, chars: usize) -> String {
    one_line(api::text::head(text.trim_start(), 8 * chars), chars)
}

pub(super) fn fields<T: DeserializeOwned>(options: Object) -> Result<T, String> {
    serde_path_to_error::deserialize(Value::Object(options)).map_err(|error| error.to_string())
}
