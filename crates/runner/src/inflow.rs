//! All that a program has sent in answer to one prompt and that the journal does not have yet. It does no I/O.

use std::sync::Arc;

use acp::v1::{
    ContentBlock, ContentChunk, MessageId, PermissionOption, PermissionOptionKind, Plan, PlanEntryStatus,
    ToolCallStatus, ToolCallUpdate,
};
use api::text::{head, one_line};
use api::{DeltaKind, PlanItem, PlanStatus};
use runtime::LiveOutput;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::report::Report;

/// These are for one turn.
const MAX_MESSAGES: usize = 200_000;
const MAX_BYTES: usize = 64 << 20;
/// The output of a long call is sent again with each addition, so a turn may send this much more for each second.
const BYTES_PER_SECOND: usize = 1 << 20;
/// Likewise its arguments, for each token of them. Those messages count for this part of their size.
const DISCOUNT_WHILE_PENDING: usize = 16;
/// Of the largest message about each of the open calls.
const MAX_HELD_BYTES: usize = 16 << 20;
const MAX_TEXT_BYTES: usize = 4 << 20;
const MAX_CALLS: usize = 1024;
const MAX_OPEN_CALLS: usize = 128;
const MAX_PLAN_ITEMS: usize = 50;
const PLAN_ITEM_CHARS: usize = 200;

pub struct Inflow {
    pub text: String,
    /// That of the latest piece of `text`.
    message: Option<MessageId>,
    pub calls: Vec<Call>,
    pub plan: Option<Vec<PlanItem>>,
    /// The tokens in the program's context and the size of that, as it last said.
    pub context: Option<(u64, u64)>,
    pub live: Arc<LiveOutput>,
    /// A secret may be split between two pieces, so a run that has one shows none.
    is_shown: bool,
    /// The turn has been recorded with calls, so what the program says now is for the next.
    pub is_calling: bool,
    /// When it last said something about its work.
    pub heard_at: Instant,
    so_far: Amounts,
}

struct Amounts {
    since: Instant,
    latest_bytes: usize,
    messages: usize,
    bytes: usize,
    calls: usize,
}

impl Default for Amounts {
    fn default() -> Self {
        Self { since: Instant::now(), latest_bytes: 0, messages: 0, bytes: 0, calls: 0 }
    }
}

pub struct Call {
    pub report: Report,
    /// Its id in the journal, once it is there.
    pub recorded_as: Option<String>,
    /// Those that have no answer yet.
    pub requests: Vec<Permission>,
    pub leave: Leave,
    held_bytes: usize,
}

/// The most that a call has come to by asking for permission.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leave {
    Unasked,
    /// It waits, or it has been refused or cancelled.
    Asked,
    Allowed,
}

impl Call {
    pub fn is_running(&self) -> bool {
        match self.leave {
            Leave::Unasked => self.report.status == ToolCallStatus::InProgress,
            Leave::Asked => false,
            Leave::Allowed => self.requests.is_empty(),
        }
    }
}

/// A request for permission.
pub struct Permission {
    pub id: Value,
    options: Vec<PermissionOption>,
}

impl Permission {
    /// A lasting choice is the last resort, since the program would not ask again.
    pub fn answer(&self, is_allowed: Option<bool>) -> Value {
        use PermissionOptionKind::{AllowAlways, AllowOnce, RejectAlways, RejectOnce};
        let kinds =
            is_allowed.map(|is_allowed| if is_allowed { [AllowOnce, AllowAlways] } else { [RejectOnce, RejectAlways] });
        match kinds.into_iter().flatten().find_map(|kind| self.options.iter().find(|option| option.kind == kind)) {
            Some(option) => json!({ "outcome": { "outcome": "selected", "optionId": option.option_id } }),
            None => json!({ "outcome": { "outcome": "cancelled" } }),
        }
    }
}

impl Inflow {
    pub fn new(turn: u32, is_shown: bool) -> Self {
        let (text, message, calls, plan, context, so_far) = Default::default();
        let (live, heard_at) = (Arc::new(LiveOutput::new(turn)), Instant::now());
        Self { text, message, calls, plan, context, live, is_shown, is_calling: false, heard_at, so_far }
    }

    pub fn begin_turn(&mut self, turn: u32) {
        (self.live, self.is_calling, self.so_far) = (Arc::new(LiveOutput::new(turn)), false, Amounts::default());
        self.heard_at = Instant::now();
        // A call that was refused may yet be reported as completed, but a program need not report its end at all.
        let has_room = self.calls.len() <= MAX_OPEN_CALLS / 4 && self.held_bytes() <= MAX_HELD_BYTES / 4;
        self.calls.retain(|call| {
            call.recorded_as.is_none() || !call.requests.is_empty() || (has_room && call.leave == Leave::Asked)
        });
        self.show(DeltaKind::Text, &self.text);
    }

    /// Counts a message. In this and the other errors, the program is the subject that is left out.
    pub fn count(&mut self, bytes: usize, params: &Value) -> Result<(), String> {
        self.so_far.messages += 1;
        self.so_far.bytes +=
            if params["update"]["status"] == "pending" { bytes / DISCOUNT_WHILE_PENDING } else { bytes };
        self.so_far.latest_bytes = bytes;
        let max_bytes = MAX_BYTES + BYTES_PER_SECOND * self.so_far.since.elapsed().as_secs() as usize;
        let excess = match &self.so_far {
            it if it.messages > MAX_MESSAGES => format!("{MAX_MESSAGES} messages"),
            it if it.bytes > max_bytes => format!("{} MiB", max_bytes >> 20),
            _ if self.held_bytes() > MAX_HELD_BYTES => format!("{} MiB of open calls", MAX_HELD_BYTES >> 20),
            it if it.calls > MAX_CALLS => format!("{MAX_CALLS} calls"),
            _ if self.calls.len() > MAX_OPEN_CALLS => format!("{MAX_OPEN_CALLS} calls at once"),
            _ if self.text.len() > MAX_TEXT_BYTES => format!("{} MiB of text", MAX_TEXT_BYTES >> 20),
            _ => return Ok(()),
        };
        Err(format!("flooded its output with over {excess} in one turn"))
    }

    /// Takes the `update` of a `session/update`. Kinds that have no place in a run are passed over.
    pub fn update(&mut self, update: Value) -> Result<(), String> {
        let kind = update["sessionUpdate"].as_str().unwrap_or_default().to_owned();
        match kind.as_str() {
            "agent_message_chunk" => self.say(read(&kind, update)?),
            "agent_thought_chunk" => {
                self.show(DeltaKind::Thinking, update["content"]["text"].as_str().unwrap_or_default())
            }
            "tool_call" => drop(self.report(read(&kind, update)?, true)),
            "tool_call_update" => drop(self.report(read(&kind, update)?, false)),
            "plan" => self.plan = Some(items_of(read(&kind, update)?)),
            "usage_update" => {
                let count = |name: &str| update[name].as_u64().filter(|count| (1..=u32::MAX.into()).contains(count));
                self.context = count("used").zip(count("size"));
                return Ok(());
            }
            _ => return Ok(()),
        }
        self.note_life();
        Ok(())
    }

    pub fn note_life(&mut self) {
        self.heard_at = Instant::now();
        self.live.touch();
    }

    pub fn request(&mut self, id: Value, mut params: Value) -> Result<(), String> {
        const METHOD: &str = "session/request_permission";
        let mut part = |name: &str| params.get_mut(name).map(Value::take).unwrap_or_default();
        let (call, options): (ToolCallUpdate, _) = (read(METHOD, part("toolCall"))?, read(METHOD, part("options"))?);
        // An extension of pi can pass on only a title, so the preset's one writes the call into that.
        let is_extensions = call.tool_call_id.0.starts_with("pi-ui-");
        let within = call.fields.title.as_deref().filter(|title| is_extensions && api::check_json_size(title).is_ok());
        let call = within.and_then(|title| serde_json::from_str(title).ok()).unwrap_or(call);
        if let Some(call) = self.report(call, true) {
            call.requests.push(Permission { id, options });
            call.leave = call.leave.max(Leave::Asked);
        }
        Ok(())
    }

    fn held_bytes(&self) -> usize {
        self.calls.iter().map(|call| call.held_bytes).sum()
    }

    fn say(&mut self, ContentChunk { content, message_id, .. }: ContentChunk) {
        let ContentBlock::Text(piece) = content else { return };
        let mut piece = piece.text;
        match std::mem::replace(&mut self.message, message_id.clone()) {
            earlier if earlier == message_id || self.text.is_empty() => {}
            // What belongs to no message of the model's is a notice of the program's own.
            None => {
                self.text.clear();
                self.live.restart(DeltaKind::Text);
            }
            Some(_) => piece.insert_str(0, "\n\n"),
        }
        self.text.push_str(&piece);
        self.show(DeltaKind::Text, &piece);
    }

    /// An update of a call that has ended is passed over.
    fn report(&mut self, update: ToolCallUpdate, may_be_new: bool) -> Option<&mut Call> {
        let id = head(&update.tool_call_id.0, 1024).to_owned();
        if may_be_new && self.calls.iter().all(|call| call.report.id != id) {
            let report = Report::new(id.clone());
            self.calls.push(Call {
                report,
                recorded_as: None,
                requests: Vec::new(),
                leave: Leave::Unasked,
                held_bytes: 0,
            });
            self.so_far.calls += 1;
        }
        let at = self.calls.iter().position(|call| call.report.id == id)?;
        let output = self.calls[at].report.merge(update);
        self.show(DeltaKind::ToolOutput, &output);
        self.calls[at].held_bytes = self.calls[at].held_bytes.max(self.so_far.latest_bytes);
        self.calls.get_mut(at)
    }

    fn show(&self, kind: DeltaKind, text: &str) {
        if self.is_shown && self.is_calling == (kind == DeltaKind::ToolOutput) {
            self.live.push(kind, text);
        }
    }
}

fn read<T: DeserializeOwned>(kind: &str, value: Value) -> Result<T, String> {
    serde_json::from_value(value)
        .map_err(|error| format!("sent a `{kind}` that cannot be read: {}", one_line(&error.to_string(), 200)))
}

fn items_of(plan: Plan) -> Vec<PlanItem> {
    let item = |entry: acp::v1::PlanEntry| PlanItem {
        content: one_line(&entry.content, PLAN_ITEM_CHARS),
        status: match entry.status {
            PlanEntryStatus::Completed => PlanStatus::Completed,
            PlanEntryStatus::InProgress => PlanStatus::InProgress,
            _ => PlanStatus::Pending,
        },
    };
    plan.entries.into_iter().take(MAX_PLAN_ITEMS).map(item).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn in_any_order_each_announced_call_is_kept_once_with_all_its_requests(
            messages in prop::collection::vec((0..3, 0..4_u8), 0..30),
        ) {
            let (mut inflow, mut announced) = (Inflow::new(1, true), Vec::new());
            for (kind, id) in &messages {
                let call = |kind: &str| json!({ "sessionUpdate": kind, "toolCallId": id.to_string() });
                match kind {
                    0 => inflow.update(call("tool_call_update")),
                    1 => inflow.update(call("tool_call")),
                    _ => inflow.request(1.into(), json!({ "toolCall": call(""), "options": [] })),
                }
                .unwrap();
                if *kind > 0 && !announced.contains(&id.to_string()) {
                    announced.push(id.to_string());
                }
            }
            prop_assert_eq!(inflow.calls.iter().map(|call| call.report.id.clone()).collect::<Vec<_>>(), announced);
            let requests: usize = inflow.calls.iter().map(|call| call.requests.len()).sum();
            prop_assert_eq!(requests, messages.iter().filter(|(kind, _)| *kind == 2).count());
        }
    }
}
