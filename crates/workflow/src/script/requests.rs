//! Takes what a script asks for, and matches it with the answers that are known.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;

use api::text::{head, preview};
use api::{MAX_BODY_BYTES, MAX_JSON_VALUES, Object, Outcome, check_json_size, json_depth, parsed_bytes};
use journal::{Answer, End, Note};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::action::StepAction;
use super::call::{Call, Task, title};
use super::{Request, Turn, source};

const MAX_LOG_LINES: usize = 1000;
const MAX_PHASES: usize = 1000;
const MAX_TEXT_CHARS: usize = 2000;
const MAX_RESULT_BYTES: usize = 4 << 20;
/// Parsers refuse JSON that nests much deeper, and the result is sent inside other objects.
const MAX_RESULT_DEPTH: usize = 100;
/// What the calls that wait for their answers may take. They are copies outside the script's own memory.
const MAX_OPEN_BYTES: usize = 64 << 20;

/// How the prelude knows a request.
pub(super) type Ticket = u32;

#[derive(Default)]
pub(super) struct Requests {
    tickets: Ticket,
    occurrences: HashMap<String, u32>,
    /// The key of the latest call with each label.
    labels: HashMap<String, String>,
    /// Requests that have no answer, by key, each with the bytes that it takes.
    open: HashMap<String, (Ticket, usize)>,
    open_bytes: usize,
    /// Answers that have not been asked for, by key, each with its rank in the recorded order.
    unclaimed: HashMap<String, (usize, Answer)>,
    /// Answers that have, by rank.
    due: BTreeMap<usize, (Ticket, Answer)>,
    ranked: usize,
    pub agents: u32,
    pub actions: u32,
    lines: usize,
    phases: usize,
    turn: Turn,
}

impl Requests {
    pub fn receive(&mut self, answer: Answer) {
        self.ranked += 1;
        match self.open.remove(&answer.key) {
            Some((ticket, bytes)) => {
                self.open_bytes -= bytes;
                self.due.insert(self.ranked, (ticket, answer));
            }
            None => drop(self.unclaimed.insert(answer.key.clone(), (self.ranked, answer))),
        }
    }

    /// The earliest answer that the script waits for. This rule gives one order, however the answers were batched.
    pub fn next_due(&mut self) -> Option<(Ticket, Answer)> {
        self.due.pop_first().map(|(_, due)| due).filter(|_| self.turn.end.is_none())
    }

    /// What the script has done since the turn before.
    pub fn take_turn(&mut self) -> Turn {
        if self.open.is_empty() {
            self.end(End::error("never_settles", "the script awaits a promise that nothing is left to settle"));
        }
        take(&mut self.turn)
    }

    /// Says which limit the calls so far have broken, if any.
    pub fn excess(&self) -> Option<String> {
        (self.open_bytes > MAX_OPEN_BYTES)
            .then(|| format!("the script's unanswered calls take over {} MiB", MAX_OPEN_BYTES >> 20))
    }

    pub fn agent(&mut self, json: &str, phase: Option<String>) -> Result<Ticket, String> {
        let (options, arguments) = parse(json)?;
        let mut call = Call::read(options, phase)?;
        if let Task::Resume(resume) = &mut call.task {
            resume.run = self.key_of(&resume.run).map_err(|fault| format!("`resume`: {fault}"))?;
        }
        call.from =
            call.from.map(|label| self.key_of(&label)).transpose().map_err(|fault| format!("`from`: {fault}"))?;
        let key = self.key(&arguments);
        self.labels.extend(call.label.clone().map(|label| (label, key.clone())));
        self.agents += 1;
        Ok(self.ask(key, Request::Agent(call.into()), parsed_bytes(json)))
    }

    pub fn act(&mut self, json: &str) -> Result<Ticket, String> {
        let (asked, arguments) = parse(json)?;
        let mut action = StepAction::read(asked)?;
        action.step = self.key_of(&action.step)?;
        let key = self.key(&arguments);
        self.actions += 1;
        Ok(self.ask(key, Request::Act(action.into()), parsed_bytes(json)))
    }

    pub fn load(&mut self, name: String) -> Ticket {
        let key = self.key(&name.as_str().into());
        let bytes = name.len();
        self.ask(key, Request::Load(name), bytes)
    }

    pub fn loads(&self) -> u32 {
        self.tickets - self.agents - self.actions
    }

    pub fn phase(&mut self, text: String) {
        self.phases += 1;
        if self.phases <= MAX_PHASES {
            self.turn.notes.push(Note::Phase(title(text)));
        }
    }

    pub fn log(&mut self, text: &str) {
        self.lines += 1;
        if self.lines <= MAX_LOG_LINES {
            self.turn.notes.push(Note::Log(preview(text, MAX_TEXT_CHARS)));
        } else if self.lines == MAX_LOG_LINES + 1 {
            self.turn.notes.push(Note::Log(format!("[The log is cut here, after {MAX_LOG_LINES} lines.]")));
        }
    }

    pub fn finish(&mut self, json: String) {
        let fits = json.len() <= MAX_RESULT_BYTES && check_json_size(&json).is_ok();
        let value = fits.then(|| serde_json::from_str(&json).ok()).flatten();
        self.end(match value.filter(|value| json_depth(value) <= MAX_RESULT_DEPTH) {
            Some(Value::Null) => End::plain(Outcome::Completed),
            Some(value) => {
                let text = value.as_str().map_or(json, String::from);
                End { result: Some(text), structured: Some(value.into()), ..End::plain(Outcome::Completed) }
            }
            None => {
                let size = MAX_RESULT_BYTES >> 20;
                let shape = format!("hold {MAX_JSON_VALUES} values and nest {MAX_RESULT_DEPTH} deep");
                End::error("result_limit", format!("a result may take {size} MiB, {shape}"))
            }
        });
    }

    pub fn fail(&mut self, message: &str, stack: &str) {
        let place = source::place(stack).map(|(name, line)| format!(" ({}, line {line})", head(name, 200)));
        self.end(End::error("script_failed", preview(message, MAX_TEXT_CHARS) + &place.unwrap_or_default()));
    }

    fn end(&mut self, end: End) {
        self.turn.end.get_or_insert(end);
    }

    fn key_of(&self, label: &str) -> Result<String, String> {
        self.labels.get(label).cloned().ok_or_else(|| format!("no earlier call has the label {label:?}"))
    }

    fn key(&mut self, arguments: &Value) -> String {
        let digest: String = Sha256::digest(arguments.to_string())[..12].iter().map(|it| format!("{it:02x}")).collect();
        let occurrence = self.occurrences.entry(digest.clone()).and_modify(|count| *count += 1).or_insert(1);
        format!("{digest}-{occurrence}")
    }

    fn ask(&mut self, key: String, request: Request, bytes: usize) -> Ticket {
        self.tickets += 1;
        match self.unclaimed.remove(&key) {
            Some((rank, answer)) => drop(self.due.insert(rank, (self.tickets, answer))),
            None => {
                self.open.insert(key.clone(), (self.tickets, bytes));
                self.open_bytes += bytes;
                self.turn.requests.push((key, request));
            }
        }
        self.tickets
    }
}

/// The arguments of a call: as they were written, and in the order by which the call is recognised.
fn parse(json: &str) -> Result<(Object, Value), String> {
    if json.len() > MAX_BODY_BYTES || check_json_size(json).is_err() {
        return Err(format!("a call may take {} MiB and hold {MAX_JSON_VALUES} values", MAX_BODY_BYTES >> 20));
    }
    let written: Object = serde_json::from_str(json).map_err(|error| error.to_string())?;
    let mut sorted = Value::Object(written.clone());
    sorted.sort_all_objects();
    Ok((written, sorted))
}
