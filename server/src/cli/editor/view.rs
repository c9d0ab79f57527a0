//! Shows a run and the runs under it in the editor: from its transcript when it is loaded, and then from events.

use std::collections::HashMap;
use std::path::PathBuf;

use acp::v1::{
    Cost, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, SessionUpdate, ToolCall, ToolCallStatus, ToolCallUpdate,
    ToolCallUpdateFields, ToolKind, UsageUpdate,
};
use api::text::tail;
use api::{
    Call, ContextSize, DeltaKind, EventBody, Outcome, PlanItem, PlanStatus, Run, RunId, Speaker, TranscriptItem,
};

use super::calls::{self, verbatim};
use super::draft::Draft;
use super::window::{Voice, Window};
use crate::cli::events::{brief, describe};
use crate::cli::human::short_id;

/// Each update of a running command replaces its output, so only the end is shown.
const LIVE_OUTPUT_BYTES: usize = 8 << 10;

pub struct View {
    window: Window,
    folder: PathBuf,
    root: RunId,
    /// The root and the live runs under it, as they were last seen.
    runs: HashMap<RunId, Run>,
    /// The calls that are shown and have not ended, by the editor's id.
    open: HashMap<String, ToolCall>,
    /// The root's command that has started last, and its output.
    command: Option<(String, String)>,
    draft: Draft,
    plan: Vec<PlanItem>,
    warnings: usize,
}

struct Ending<'a> {
    call_id: &'a str,
    text: &'a str,
    is_error: bool,
    patch: Option<&'a str>,
}

impl View {
    pub fn new(window: Window, folder: PathBuf, root: Run) -> Self {
        Self {
            window,
            folder,
            root: root.head.id,
            runs: HashMap::from([(root.head.id, root)]),
            open: HashMap::new(),
            command: None,
            draft: Draft::default(),
            plan: Vec::new(),
            warnings: 0,
        }
    }

    pub fn root(&self) -> &Run {
        &self.runs[&self.root]
    }

    pub fn has(&self, run: RunId) -> bool {
        self.runs.contains_key(&run)
    }

    pub fn replay(&mut self, item: &TranscriptItem) {
        match (item.role, &item.call_id) {
            _ if item.is_notice => {}
            (Speaker::User, _) => self.window.say(Voice::User, &item.text),
            (Speaker::Assistant, _) => self.reply(item.turn, &item.text, &item.calls),
            (Speaker::Tool, Some(call_id)) => {
                let (text, is_error, patch) = (&*item.text, item.is_error, item.patch.as_deref());
                self.end_call(self.root, Ending { call_id, text, is_error, patch });
            }
            (Speaker::Tool | Speaker::Summary, _) => {}
        }
    }

    /// An event of `run`, which it [has](Self::has). Of the runs under the root, only the calls are shown.
    pub fn show(&mut self, run: RunId, event: &EventBody) {
        match event {
            EventBody::ToolStarted { call_id, tool, args } => {
                let call = self.call(run, &Call { call_id: call_id.clone(), tool: tool.clone(), args: args.clone() });
                if run == self.root && call.kind == ToolKind::Execute {
                    self.command = Some((call_id.clone(), String::new()));
                }
                self.put(call.status(ToolCallStatus::InProgress));
            }
            EventBody::ToolFinished { call_id, is_error, preview, patch, .. } => {
                self.end_call(run, Ending { call_id, text: preview, is_error: *is_error, patch: patch.as_deref() });
            }
            _ if run != self.root => {}
            EventBody::Delta { kind: DeltaKind::Text, text, turn, offset } => {
                self.window.say(Voice::Reply { turn: *turn }, &self.draft.add(*turn, *offset, text))
            }
            EventBody::Delta { kind: DeltaKind::Thinking, text, turn, .. } => {
                self.window.say(Voice::Thought { turn: *turn }, text)
            }
            EventBody::Delta { kind: DeltaKind::ToolOutput, text, .. } => self.stream_output(text),
            EventBody::Message { turn, text, calls } => self.reply(*turn, text, calls),
            EventBody::Retrying { .. } | EventBody::Recovered { .. } if let Some((_, line)) = describe(event) => {
                self.window.warn(&line);
            }
            EventBody::Gate { .. } | EventBody::Compacted { .. } if let Some((_, line)) = describe(event) => {
                self.window.inform(&line);
            }
            _ => {}
        }
    }

    /// Takes in how the root or a run under it stands now.
    pub fn follow(&mut self, run: &Run) {
        let is_new = self.runs.insert(run.head.id, run.clone()).is_none();
        if run.head.id != self.root {
            return self.follow_child(run, is_new);
        }
        run.status.warnings.iter().skip(self.warnings).for_each(|warning| self.window.warn(warning));
        self.warnings = self.warnings.max(run.status.warnings.len());
        if run.status.plan != self.plan {
            self.plan.clone_from(&run.status.plan);
            self.window.update(SessionUpdate::Plan(Plan::new(self.plan.iter().map(plan_entry).collect())));
        }
        if run.status.outcome.is_some() {
            self.draft = Draft::default();
        }
    }

    /// `own_cost` is the root's by now. What the runs under it have cost is known as of its latest status.
    pub fn show_usage(&self, context: Option<ContextSize>, own_cost: Option<f64>) {
        let Some(ContextSize { tokens, window }) = context else { return };
        let status = &self.root().status;
        let below = status.tree_usage.cost_usd.zip(status.usage.cost_usd).map(|(tree, own)| tree - own);
        let cost = own_cost.zip(below).map(|(own, below)| Cost::new(own + below, "USD"));
        self.window.update(SessionUpdate::UsageUpdate(UsageUpdate::new(tokens, window).cost(cost)));
    }

    pub fn lacks_text(&self, turn: u32, offset: u64) -> bool {
        self.draft.lacks(turn, offset)
    }

    /// Shows as much of the `start` of a turn's text as is new.
    pub fn catch_up(&mut self, turn: u32, start: &str) {
        self.window.say(Voice::Reply { turn }, &self.draft.replace(turn, start));
    }

    /// A call of `run` as the editor is to show it.
    pub fn call(&self, run: RunId, call: &Call) -> ToolCall {
        let of = &self.runs[&run];
        let mut shown = calls::describe(self.id_of(run, &call.call_id), call, of, &self.folder);
        if run != self.root {
            shown.title = format!("{}: {}", of.head.display_name, shown.title);
        }
        shown
    }

    /// Shows a call, or what is new of one.
    pub fn put(&mut self, call: ToolCall) {
        let id = call.tool_call_id.to_string();
        let is_shown = match call.status {
            ToolCallStatus::Completed | ToolCallStatus::Failed => self.open.remove(&id).is_some(),
            _ => self.open.insert(id, call.clone()).is_some(),
        };
        self.window.update(match is_shown {
            // Arguments can be as long as a file.
            true => {
                let mut update = ToolCallUpdate::from(call);
                update.fields.raw_input = None;
                SessionUpdate::ToolCallUpdate(update)
            }
            false => SessionUpdate::ToolCall(call),
        });
    }

    /// Call ids are unique only within a run.
    fn id_of(&self, run: RunId, call_id: &str) -> String {
        if run == self.root { call_id.into() } else { format!("{}/{call_id}", short_id(run)) }
    }

    fn reply(&mut self, turn: u32, text: &str, calls: &[Call]) {
        self.catch_up(turn, text);
        self.draft = Draft::default();
        for call in calls {
            self.put(self.call(self.root, call));
        }
    }

    fn stream_output(&mut self, text: &str) {
        let Some((id, output)) = self.command.as_mut().filter(|(id, _)| self.open.contains_key(id)) else { return };
        *output = tail(&format!("{output}{text}"), LIVE_OUTPUT_BYTES).into();
        let fields = ToolCallUpdateFields::new().content(vec![verbatim(output)]);
        self.window.update(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.clone(), fields)));
    }

    fn end_call(&mut self, run: RunId, Ending { call_id, text, is_error, patch }: Ending) {
        let Some(mut call) = self.open.get(&self.id_of(run, call_id)).cloned() else { return };
        call.content = vec![verbatim(text)];
        if let Some(patch) = patch.filter(|patch| !patch.is_empty()) {
            calls::add_patch(&mut call, patch);
        }
        self.put(call.status(if is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed }));
    }

    /// Each invocation of a child is shown as a call of its own, which may outlast the call that started it.
    fn follow_child(&mut self, Run { head, status }: &Run, is_new: bool) {
        let id = format!("{}/{}", short_id(head.id), status.invocation);
        let call = ToolCall::new(id, brief(&format!("{}: {}", head.display_name, head.description)));
        let Some(outcome) = status.outcome else {
            if is_new {
                self.put(call.status(ToolCallStatus::InProgress));
            }
            return;
        };
        self.runs.remove(&head.id);
        if !is_new {
            let words = status.error.as_ref().map(|error| &error.message).or(status.result_preview.as_ref());
            let ended = if outcome == Outcome::Completed { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
            self.put(call.status(ended).content(words.into_iter().map(|words| words.as_str().into()).collect()));
        }
    }
}

fn plan_entry(item: &PlanItem) -> PlanEntry {
    let status = match item.status {
        PlanStatus::Pending => PlanEntryStatus::Pending,
        PlanStatus::InProgress => PlanEntryStatus::InProgress,
        PlanStatus::Completed => PlanEntryStatus::Completed,
    };
    PlanEntry::new(&item.content, PlanEntryPriority::Medium, status)
}
