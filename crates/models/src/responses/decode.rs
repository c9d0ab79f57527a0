//! Reads Responses streams. Deltas are only shown: the reply is built from the finished items.

use api::DeltaKind;
use journal::message::Finish;
use journal::replay::{Part, Replay};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::output_cap;
use crate::draft::{Decoder, Draft, DraftCall, push_part, with_arguments};
use crate::failure::Failure;
use crate::json::{Text, filled, parse};
use crate::meter::OpenAiUsage;
use crate::resolved::Model;

/// The fields stay raw until the type is known, because an unknown event may use their names for anything.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, rename = "type")]
    kind: Option<Text<'a>>,
    delta: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Kind {
    Message,
    FunctionCall,
    Reasoning,
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
struct Item<'a> {
    id: Option<String>,
    status: Option<String>,
    phase: Option<String>,
    #[serde(borrow)]
    content: Option<Vec<ContentPart<'a>>>,
    call_id: Option<String>,
    name: Option<String>,
    arguments: Option<&'a RawValue>,
    encrypted_content: Option<Text<'a>>,
}

#[derive(Deserialize)]
struct ContentPart<'a> {
    #[serde(borrow)]
    text: Option<Text<'a>>,
    refusal: Option<Text<'a>>,
}

#[derive(Default, Deserialize)]
struct Summary<'a> {
    status: Option<String>,
    #[serde(borrow)]
    output: Option<Vec<&'a RawValue>>,
    usage: Option<OpenAiUsage>,
    service_tier: Option<String>,
    incomplete_details: Option<Incomplete>,
    error: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Incomplete {
    reason: Option<String>,
}

pub(crate) struct StreamDecoder {
    cap: u64,
    parts: Vec<Part>,
    /// Text that was shown, and whose item has not finished.
    unfinished: String,
    /// Items that came after this one cannot be named by id: the server would miss the reasoning they belong to.
    lost_reasoning: bool,
    finished_items: usize,
    has_cut_item: bool,
}

impl Decoder for StreamDecoder {
    fn event(&mut self, data: &str, draft: &mut Draft) -> Result<(), Failure> {
        let event: Event = serde_json::from_str(data)?;
        let delta = || parse::<Option<Text>>(event.delta);
        let mut show = |kind| delta().map(|piece| draft.produced(kind, filled(&piece).unwrap_or_default()));
        match event.kind.as_deref().unwrap_or_default() {
            "response.output_text.delta" => {
                let piece = delta()?;
                let piece = filled(&piece).unwrap_or_default();
                self.unfinished.push_str(piece);
                draft.produced(Some(DeltaKind::Text), piece);
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                show(Some(DeltaKind::Thinking))?
            }
            "response.function_call_arguments.delta"
            | "response.custom_tool_call_input.delta"
            | "response.refusal.delta" => show(None)?,
            "response.output_item.added" => draft.has_advanced = true,
            "response.output_item.done" => event.item.map_or(Ok(()), |item| self.item(item, draft))?,
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                self.end(kind.trim_start_matches("response."), parse(event.response)?, draft)?;
            }
            kind if kind == "error" || event.error.is_some() => return Err(Failure::in_stream(data)),
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>, draft: &mut Draft) -> Option<Replay> {
        draft.text.push_str(&self.unfinished);
        let is_needed = |part: &Part| matches!(part, Part::Verbatim(_) | Part::Text { phase: Some(_), .. });
        self.parts.iter().any(is_needed).then_some(Replay::Responses(self.parts))
    }
}

impl StreamDecoder {
    pub fn new(model: &Model) -> Self {
        let (parts, unfinished) = Default::default();
        Self {
            cap: output_cap(model),
            parts,
            unfinished,
            lost_reasoning: false,
            finished_items: 0,
            has_cut_item: false,
        }
    }

    fn item(&mut self, raw: &RawValue, draft: &mut Draft) -> Result<(), Failure> {
        self.finished_items += 1;
        draft.has_advanced = true;
        let kind = serde_json::from_str(raw.get())?;
        if matches!(kind, Kind::Unknown) {
            return Ok(());
        }
        let item: Item = serde_json::from_str(raw.get())?;
        self.has_cut_item |= item.status.as_deref() == Some("incomplete");
        let id = item.id.filter(|_| !self.lost_reasoning);
        let part = match kind {
            Kind::Message => {
                let bytes = self.message(&item.content.unwrap_or_default(), draft);
                if bytes == 0 {
                    self.drop_trailing_reasoning();
                    return Ok(());
                }
                Part::Text { bytes, id, phase: item.phase }
            }
            Kind::FunctionCall => {
                let arguments = with_arguments(item.arguments, str::to_owned)?;
                draft.calls.push(DraftCall { id: item.call_id, name: item.name.unwrap_or_default(), arguments });
                Part::Call { id }
            }
            Kind::Reasoning if filled(&item.encrypted_content).is_some() => Part::Verbatim(raw.to_owned()),
            Kind::Reasoning | Kind::Unknown => {
                self.lost_reasoning = true;
                return Ok(());
            }
        };
        push_part(&mut self.parts, part)
    }

    /// Adds a message's text to the reply, and returns its length.
    fn message(&mut self, content: &[ContentPart], draft: &mut Draft) -> usize {
        let (start, shown) = (draft.text.len(), std::mem::take(&mut self.unfinished));
        for part in content {
            match (&part.refusal, filled(&part.text)) {
                (_, Some(text)) if shown.is_empty() => draft.say(text),
                (_, Some(text)) => draft.text.push_str(text),
                (Some(refusal), None) => draft.refuse(refusal),
                (None, None) => {}
            }
        }
        if draft.text.len() == start {
            draft.text.push_str(&shown);
        }
        draft.text.len() - start
    }

    fn drop_trailing_reasoning(&mut self) {
        while self.parts.pop_if(|part| matches!(part, Part::Verbatim(_))).is_some() {
            self.lost_reasoning = true;
        }
    }

    fn end(&mut self, ending: &str, summary: Summary, draft: &mut Draft) -> Result<(), Failure> {
        draft.is_over = true;
        draft.meter.served_at(summary.service_tier.as_deref());
        if let Some(usage) = summary.usage {
            usage.record(draft.meter);
        }
        let has_ended = |how| ending == how || summary.status.as_deref() == Some(how);
        if has_ended("failed") || summary.error.is_some() {
            return Err(Failure::in_stream(summary.error.map_or("the response failed", RawValue::get)));
        }
        // Some gateways give the items only here.
        if self.finished_items == 0 {
            summary.output.into_iter().flatten().try_for_each(|item| self.item(item, draft))?;
        }
        if summary.incomplete_details.and_then(|details| details.reason).as_deref() == Some("content_filter") {
            draft.refuse("a content filter stopped the reply");
        }
        let is_cut = has_ended("incomplete") || self.has_cut_item || draft.meter.reported.output == self.cap;
        draft.stop(Ok(if is_cut { Finish::CutShort } else { Finish::Done }));
        Ok(())
    }
}
