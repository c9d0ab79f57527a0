//! A reply while it arrives, and what a protocol's decoder must do to build one.

use api::{DeltaKind, MAX_ARGS_DEPTH, MAX_JSON_VALUES, Object, Usage};
use journal::message::{Finish, Reply, ToolCall};
use journal::replay::Replay;
use serde_json::Value;
use serde_json::value::RawValue;

use super::failure::{Failure, FailureKind};
use super::json::Text;
use super::meter::Meter;

/// The most calls, blocks or items in one reply.
const MAX_PARTS: usize = 1024;

/// Gets each piece of output. One with no kind, such as part of a call's arguments, is not for showing.
pub(super) type OnDelta<'a> = &'a (dyn Fn(Option<DeltaKind>, &str) + Sync);

/// A protocol's way to read a stream.
pub(super) trait Decoder: Send {
    /// Takes the data of one event, which looks like a JSON object.
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure>;
    /// Moves what it still holds into `draft`.
    fn finish(self: Box<Self>, draft: &mut Draft) -> Option<Replay>;
}

#[derive(Default)]
pub(super) struct DraftCall {
    pub id: Option<String>,
    pub name: String,
    pub arguments: String,
}

pub(super) struct Draft<'a> {
    pub text: String,
    pub calls: Vec<DraftCall>,
    /// Why the model declined, as far as it said.
    pub refusal: Option<String>,
    /// Set by the stop reason.
    pub outcome: Option<Result<Finish, Failure>>,
    /// The last event has come.
    pub is_over: bool,
    /// The model has produced something since this was last cleared.
    pub has_advanced: bool,
    pub meter: &'a mut Meter,
    on_delta: OnDelta<'a>,
}

impl<'a> Draft<'a> {
    pub fn new(meter: &'a mut Meter, on_delta: OnDelta<'a>) -> Self {
        let (text, calls) = Default::default();
        Self { text, calls, refusal: None, outcome: None, is_over: false, has_advanced: false, meter, on_delta }
    }

    /// Counts a piece of output, and shows it to subscribers if it has a `kind`.
    pub fn produced(&mut self, kind: Option<DeltaKind>, piece: &str) {
        if piece.is_empty() {
            return;
        }
        self.has_advanced = true;
        self.meter.output_bytes += piece.len();
        (self.on_delta)(kind, piece);
    }

    pub fn say(&mut self, piece: &str) {
        self.text.push_str(piece);
        self.produced(Some(DeltaKind::Text), piece);
    }

    pub fn refuse(&mut self, piece: &str) {
        self.refusal.get_or_insert_default().push_str(piece);
        self.produced(None, piece);
    }

    pub fn stop(&mut self, outcome: Result<Finish, Failure>) {
        self.has_advanced |= self.outcome.is_none();
        // A later, ordinary reason must not make a cut reply look whole.
        if self.outcome.is_none() || self.is_whole() {
            self.outcome = Some(outcome);
        }
    }

    pub fn is_whole(&self) -> bool {
        self.outcome == Some(Ok(Finish::Done))
    }

    /// The reply, without its model and usage.
    pub fn into_reply(mut self, decoder: Box<dyn Decoder>) -> Result<Reply, Failure> {
        let replay = decoder.finish(&mut self);
        if let Some(reason) = self.refusal {
            let reason = if reason.is_empty() { "no reason was given" } else { &reason };
            return Err(Failure::new(FailureKind::Refused, format!("the model refused: {reason}")));
        }
        let finish =
            self.outcome.unwrap_or_else(|| Err(Failure::transient("the stream ended before the reply did")))?;
        self.text.shrink_to_fit();
        let mut values_left = MAX_JSON_VALUES;
        Ok(Reply {
            model: String::new(),
            text: self.text,
            calls: self.calls.into_iter().map(|call| call.into_call(&mut values_left)).collect(),
            finish,
            usage: Usage::default(),
            replay: replay.as_ref().map(serde_json::value::to_raw_value).transpose()?,
        })
    }
}

impl DraftCall {
    /// The calls of a reply share `values_left`.
    fn into_call(self, values_left: &mut usize) -> ToolCall {
        let parsed = self.parse(values_left);
        let malformed = parsed.as_ref().err().cloned();
        let provider_id = self.id.filter(|id| !id.is_empty());
        ToolCall { id: String::new(), provider_id, name: self.name, args: parsed.unwrap_or_default(), malformed }
    }

    fn parse(&self, values_left: &mut usize) -> Result<Object, String> {
        *values_left = values_left
            .checked_sub(api::json_values(&self.arguments))
            .ok_or_else(|| format!("the arguments of one reply's calls may hold {MAX_JSON_VALUES} values"))?;
        match serde_json::from_str(&self.arguments) {
            _ if self.arguments.trim().is_empty() => Ok(Object::new()),
            Ok(args) if api::json_depth(&args) > MAX_ARGS_DEPTH => {
                Err(format!("the arguments are over {MAX_ARGS_DEPTH} levels deep"))
            }
            Ok(Value::Object(args)) => Ok(args),
            Ok(Value::Null) => Ok(Object::new()),
            Ok(_) => Err("the arguments are JSON, but not an object".to_owned()),
            Err(error) => Err(format!("the arguments are not valid JSON: {error}")),
        }
    }
}

/// Calls `take` with the text of `arguments`, which should be a string, but is an object on some servers.
pub(super) fn with_arguments<T>(arguments: Option<&RawValue>, take: impl FnOnce(&str) -> T) -> Result<T, Failure> {
    Ok(match arguments.map_or("", RawValue::get) {
        quoted if quoted.starts_with('"') => take(&serde_json::from_str::<Text>(quoted)?),
        bare => take(bare),
    })
}

/// Adds one more call, block or item to a reply.
pub(super) fn push_part<T>(parts: &mut Vec<T>, part: T) -> Result<(), Failure> {
    if parts.len() >= MAX_PARTS {
        return Err(Failure::new(FailureKind::Permanent, format!("the reply has over {MAX_PARTS} calls or blocks")));
    }
    parts.push(part);
    Ok(())
}
