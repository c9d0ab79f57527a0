//! The fold of a journal: everything that the loop needs to choose its next step.

use std::sync::{Arc, LazyLock};

use api::{CompactionReason, ContextSize, Incident, Run, RunHead, RunKind, RunStatus, Usage};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::incidents::Incidents;
use super::instructions::Instructions;
use super::progress::Progress;
use super::{
    Child, Compaction, HookStage, Invocation, Jobs, Record, Route, Sender, Setup, Step, WorkflowState, now, status,
};
use crate::attachments::with_files;
use crate::estimate::estimate_tokens;
use crate::hosts::HostPattern;
use crate::message::{Message, Reply, ToolCall, ToolOutput, ToolResult};
use crate::replay::forget_bound_replay;
use crate::seen::Seen;
use crate::{Checkpoints, Digest, Rewinding};

/// Its JSON is a snapshot, which only the same [`State::build`] may read. It is no part of the stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct State {
    pub head: Arc<RunHead>,
    pub setup: Arc<Setup>,
    pub status: RunStatus,
    pub progress: Progress,
    /// What the model is sent. It is shared so that a model call can read it while other steps are recorded.
    pub history: Arc<Vec<Message>>,
    pub instructions: Instructions,
    pub context_window: u64,
    /// The calls of the latest reply that have no result yet, in order.
    pub open_calls: Vec<OpenCall>,
    /// The children whose ends the model has not been told of.
    pub unheard: Vec<Unheard>,
    /// It has called a tool that can start a child, even if a crash kept it from learning the result.
    pub may_have_children: bool,
    /// The tools that the client has allowed for the rest of the run.
    pub allowed_tools: Vec<String>,
    /// Likewise the hosts.
    pub allowed_hosts: Vec<HostPattern>,
    /// Likewise the starts of commands.
    pub allowed_prefixes: Vec<String>,
    pub seen: Arc<Seen>,
    pub jobs: Jobs,
    pub checkpoints: Checkpoints,
    pub compaction_asked: Option<CompactionReason>,
    /// The id under which its runner's program has the history, unless that has been rewound since.
    pub session: Option<String>,
    /// The program has replied in that session, which shows that it has been told its task there.
    pub is_session_used: bool,
    /// The tokens that the provider counted for the start of the history, and how many messages that was.
    counted: Option<(u64, usize)>,
    incidents: Incidents,
    /// Only a workflow has one. It grows with the journal, so a snapshot of a workflow would save nothing.
    #[serde(skip)]
    workflow_state: Option<Arc<WorkflowState>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenCall {
    pub call: ToolCall,
    pub started: bool,
    pub approved: bool,
    /// The text that it was approved to replace.
    pub replaces: Option<Digest>,
    /// The hosts that its approval opens.
    pub hosts: Vec<HostPattern>,
    pub waits: Option<Wait>,
    /// Its `PreToolUse` hooks or, once it has an `output`, its `PostToolUse` hooks.
    pub hooks: HookStage,
    /// What it returned, while that is held back for hooks.
    pub output: Option<ToolOutput>,
}

impl OpenCall {
    fn new(call: &ToolCall) -> Self {
        let (call, hooks) = (call.clone(), HookStage::Due);
        Self {
            call,
            started: false,
            approved: false,
            replaces: None,
            hosts: Vec::new(),
            waits: None,
            hooks,
            output: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Wait {
    /// For an approval or, once it has started, for the client's result.
    Client { until: DateTime<Utc> },
    /// For the child's answer, which is its result.
    Answer(Child),
    /// For the child's end, after which the call is made again.
    End(Child),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Unheard {
    pub child: Child,
    /// Children that were started in one turn are reported together.
    pub turn: u32,
    /// Others of its turn have been reported already.
    pub straggles: bool,
}

impl Wait {
    pub fn until(self) -> Option<DateTime<Utc>> {
        match self {
            Self::Client { until } => Some(until),
            Self::Answer(_) | Self::End(_) => None,
        }
    }
}

impl State {
    /// It changes whenever the fold, or the steps that can be read, may have. Both are made of `api`'s types too.
    pub fn build() -> String {
        format!("{}+{}.{}", env!("CARGO_PKG_VERSION"), env!("SOURCE_DIGEST"), api::SOURCE_DIGEST)
    }

    /// A new run that starts from the `inherited` conversation, and its first records.
    pub fn begin(head: RunHead, setup: Setup, inherited: Vec<Message>, invocation: Invocation) -> (Self, Vec<Record>) {
        let (at, setup) = (head.created_at, Arc::new(setup));
        let mut state = Self::empty(Arc::new(head), setup.clone());
        let steps = [Step::Created(setup)].into_iter().chain(inherited.into_iter().map(Step::Inherited));
        let steps = steps.chain([Step::Invoked(Box::new(invocation))]);
        let records = steps.map(|step| state.record_at(at, step)).collect();
        (state, records)
    }

    /// Folds a stored journal. `None` when it does not begin with a run's first step.
    pub fn replay(head: Arc<RunHead>, records: &[Record]) -> Option<Self> {
        let mut state = Self::before(head, records.first()?)?;
        records.iter().for_each(|record| state.fold(record));
        Some(state)
    }

    /// What a journal is folded into. `None` when `first` is not a run's first step.
    pub fn before(head: Arc<RunHead>, first: &Record) -> Option<Self> {
        let Step::Created(setup) = &first.step else { return None };
        Some(Self::empty(head, setup.clone()))
    }

    /// Takes a step that is stored already.
    pub fn fold(&mut self, record: &Record) {
        self.apply(record.at, &record.step);
    }

    fn empty(head: Arc<RunHead>, setup: Arc<Setup>) -> Self {
        Self {
            status: status::initial(&setup),
            context_window: setup.context_window,
            seen: setup.seen.clone(),
            head,
            setup,
            progress: Progress::default(),
            history: Arc::default(),
            instructions: Instructions::default(),
            open_calls: Vec::new(),
            unheard: Vec::new(),
            may_have_children: false,
            allowed_tools: Vec::new(),
            allowed_hosts: Vec::new(),
            allowed_prefixes: Vec::new(),
            jobs: Jobs::default(),
            checkpoints: Checkpoints::default(),
            compaction_asked: None,
            session: None,
            is_session_used: false,
            counted: None,
            incidents: Incidents::default(),
            workflow_state: None,
        }
    }

    /// Takes a step, and returns the record to store.
    pub fn record(&mut self, step: Step) -> Record {
        self.record_at(now(), step)
    }

    pub(crate) fn record_at(&mut self, at: DateTime<Utc>, step: Step) -> Record {
        let incident = self.apply(at, &step);
        let all_incidents = incident.as_ref().map(|_| self.incidents().into());
        Record { incident, all_incidents, ..Record::new(at, step, &self.status) }
    }

    /// Notes what the run's descendants have used, which is in their journals and not in this one.
    pub fn set_usage_below(&mut self, below: Usage) {
        self.status.tree_usage = self.status.usage + below;
    }

    pub fn to_run(&self) -> Run {
        Run { head: RunHead::clone(&self.head), status: self.status.clone() }
    }

    pub fn workflow_state(&self) -> &WorkflowState {
        static EMPTY: LazyLock<WorkflowState> = LazyLock::new(WorkflowState::default);
        self.workflow_state.as_deref().unwrap_or(&EMPTY)
    }

    /// Oldest first.
    pub fn incidents(&self) -> Vec<Incident> {
        self.incidents.all()
    }

    /// When the invocation runs out of time in the queue or at work. `None` while neither is counted.
    pub fn deadline(&self) -> Option<DateTime<Utc>> {
        self.progress.deadline(&self.status)
    }

    /// About how many tokens the next model call would be sent.
    pub fn context_tokens(&self) -> u64 {
        let (tokens, messages) = self.counted.unwrap_or_else(|| {
            let tools = self.setup.tools.iter().map(|tool| tool.description.len() + tool.parameters.get().len());
            ((self.setup.system.len() + tools.sum::<usize>()) as u64 / 4, 0)
        });
        tokens + estimate_tokens(&self.history[messages..])
    }

    /// The indexes of the messages whose images a [`Step::ImagesDropped`] would take out of the history.
    pub fn droppable_images(&self) -> impl Iterator<Item = usize> {
        // The task may make no sense without its images, unless an earlier model has seen them.
        let were_seen = self.status.model_change.is_some() && self.status.lifetime_turns > 0;
        let kept_to = self.instructions.first_prompt.filter(|_| !were_seen);
        (0..self.history.len()).filter(move |&at| match &self.history[at] {
            Message::User { images, .. } => !images.is_empty() && Some(at) > kept_to,
            Message::Tool(result) => !result.output.images.is_empty(),
            Message::Assistant(_) => false,
        })
    }

    fn apply(&mut self, at: DateTime<Utc>, step: &Step) -> Option<Incident> {
        let incident = self.incidents.apply(step, &self.open_calls);
        if incident.is_some() {
            self.status.incidents = self.incidents.active();
        }
        status::advance(&mut self.status, step, at);
        self.progress.apply(at, step, &self.status);
        self.apply_to_setup(step);
        self.apply_to_model(step);
        self.apply_to_history(step);
        self.apply_to_calls(step);
        self.checkpoints.apply(step);
        match (step, &mut self.workflow_state) {
            (Step::Workflow(change), workflow_state) => {
                Arc::make_mut(workflow_state.get_or_insert_default()).apply(change)
            }
            (Step::Invoked(_), Some(workflow_state)) => Arc::make_mut(workflow_state).reopen(),
            _ => {}
        }
        incident
    }

    /// Only the setup of a run that started from a URL ever changes.
    fn apply_to_setup(&mut self, step: &Step) {
        match step {
            Step::Started { .. } | Step::Recovered { .. } | Step::Woke { .. }
                if self.setup.source.unfetched().is_some() =>
            {
                self.status.activity = Some("fetching its repository".into());
            }
            Step::Resolved(resolution) => {
                (self.head, self.setup) = (resolution.head.clone(), resolution.setup.clone());
                (self.context_window, self.seen) = (self.setup.context_window, self.setup.seen.clone());
            }
            Step::Moved { worktrees } => {
                let Setup { source, system, definition, .. } = Arc::make_mut(&mut self.setup);
                let old = source.root(&self.head).parent().map(|folder| folder.join("")).unwrap_or_default();
                *source = source.moved_to(worktrees);
                *system = system.replace(&*old.to_string_lossy(), &worktrees.join("").to_string_lossy());
                Arc::make_mut(definition).move_to(source.folder(&self.head));
                self.note_rewrite();
            }
            _ => {}
        }
    }

    fn apply_to_model(&mut self, step: &Step) {
        if let Some(switch) = step.switch() {
            Arc::make_mut(&mut self.head).follow(&switch.change);
            self.context_window = switch.context_window;
        }
    }

    fn apply_to_history(&mut self, step: &Step) {
        self.instructions.apply(step, self.history.len());
        match step {
            Step::Inherited(message) => {
                self.push(message.clone());
                if let Some(at) = self.instructions.make_room_before_prompt() {
                    Arc::make_mut(&mut self.history)[at..].rotate_right(1);
                }
            }
            Step::Invoked(invocation) => {
                let text = with_files(&invocation.prompt, &invocation.files);
                self.push(Message::User { text, images: invocation.images.clone() });
            }
            Step::Told { text, .. } => self.push(Message::user(text)),
            Step::Attached(attached) => {
                if let Some(Message::User { text, images }) = Arc::make_mut(&mut self.history).last_mut() {
                    (*text, *images) = (with_files(text, &attached.files), attached.images.clone());
                }
            }
            Step::Replied(reply) => self.apply_reply(reply),
            Step::Called { text, call } => self.add_to_reply(text, call),
            Step::Metered { usage, is_aside: false, .. } => self.count_context(usage),
            Step::Session(id) => (self.session, self.is_session_used) = (Some(id.clone()), false),
            Step::ToolFinished(result) | Step::ToolAbandoned(result) => self.apply_result(result),
            Step::CompactionAsked(reason) => self.compaction_asked = Some(*reason),
            Step::CompactionSkipped => self.compaction_asked = None,
            Step::Compacted(compaction) => self.apply_compaction(compaction),
            Step::Rewound(rewinding) => self.apply_rewinding(rewinding),
            Step::ImagesDropped => self.drop_images(),
            Step::WindowLearned(window) => self.context_window = *window,
            _ => {}
        }
    }

    fn apply_to_calls(&mut self, step: &Step) {
        match step {
            Step::ToolStarted(call) => {
                self.may_have_children |= matches!(self.setup.routes.get(&call.tool), Some(Route::Server));
                self.update_call(&call.call_id, |open| open.started = true);
            }
            Step::ToolReturned(result) => self.update_call(&result.call_id, |open| {
                (open.output, open.waits, open.hooks) = (Some(result.output.clone()), None, HookStage::Due);
            }),
            Step::HooksStarted { call_id: Some(id) } => self.update_call(id, |open| open.hooks = HookStage::Started),
            Step::HooksEnded { call_id: Some(id), verdict, .. } => {
                self.update_call(id, |open| open.hooks = HookStage::Ended(verdict.clone()));
            }
            Step::Asked { call, until, replaces } => self.update_call(&call.call_id, |open| {
                (open.waits, open.replaces) = (Some(Wait::Client { until: *until }), *replaces);
                open.hosts = call.hosts.iter().filter_map(|host| host.parse().ok()).collect();
            }),
            Step::Answered { call_id, remember, prefix } => {
                self.allowed_prefixes.extend(prefix.clone());
                match self.open_calls.iter().find(|open| *remember && open.call.id == *call_id) {
                    Some(open) if open.hosts.is_empty() => self.allowed_tools.push(open.call.name.clone()),
                    Some(open) => self.allowed_hosts.extend(open.hosts.iter().cloned()),
                    None => {}
                }
                self.update_call(call_id, |open| (open.waits, open.approved) = (None, true));
            }
            Step::Delegated { call_id, child, waits } => {
                self.unheard.push(Unheard { child: *child, turn: self.status.lifetime_turns, straggles: false });
                self.update_call(call_id, |open| open.waits = waits.then_some(Wait::Answer(*child)));
            }
            Step::Awaiting { call_id, child } => self.update_call(call_id, |open| open.waits = Some(Wait::End(*child))),
            Step::Heard(child) => {
                if let Some(at) = self.unheard.iter().position(|unheard| unheard.child == *child) {
                    let turn = self.unheard.remove(at).turn;
                    self.unheard.iter_mut().for_each(|sibling| sibling.straggles |= sibling.turn == turn);
                }
                let waiting = self.open_calls.iter_mut().filter(|open| open.waits == Some(Wait::End(*child)));
                waiting.for_each(|open| open.waits = None);
            }
            Step::Jobs(jobs) => self.jobs = Jobs::clone(jobs),
            Step::Told { source: Sender::Jobs, .. } => (self.jobs.killed, self.jobs.ended) = Default::default(),
            Step::Ended(_) => self.unheard.clear(),
            _ => {}
        }
    }

    fn update_call(&mut self, id: &str, update: impl FnMut(&mut OpenCall)) {
        self.open_calls.iter_mut().filter(|open| open.call.id == id).for_each(update);
    }

    fn apply_reply(&mut self, reply: &Reply) {
        self.open_calls = reply.calls.iter().map(OpenCall::new).collect();
        self.push(Message::Assistant(reply.clone()));
        self.is_session_used = true;
        // The gateway's count of a runner's reply is a step of its own.
        if self.head.runner.is_none() || self.setup.own_sign_in {
            self.count_context(&reply.usage);
        }
    }

    fn add_to_reply(&mut self, text: &str, call: &ToolCall) {
        self.open_calls.push(OpenCall::new(call));
        let latest = Arc::make_mut(&mut self.history).iter_mut().rfind(|it| matches!(it, Message::Assistant(_)));
        if let Some(Message::Assistant(reply)) = latest {
            reply.text.push_str(text);
            reply.calls.push(call.clone());
        }
    }

    fn count_context(&mut self, usage: &Usage) {
        self.counted = Some((usage.context(), self.history.len()));
        self.measure_context();
    }

    fn apply_result(&mut self, result: &ToolResult) {
        if let Some(at) = self.open_calls.iter().position(|open| open.call.id == result.call_id) {
            let waits = result.output.waits || !self.unheard.is_empty();
            let open = self.open_calls.remove(at);
            // Each child has an id of its own, which does not make its answer news.
            let without_id = |child: Child| ToolOutput::ok(result.output.text.replace(&child.run.to_string(), ""));
            let answer = if let Some(Wait::Answer(child)) = open.waits { Some(without_id(child)) } else { None };
            self.progress.repeats.note_result(&open.call, answer.as_ref().unwrap_or(&result.output), waits);
            if self.open_calls.is_empty() {
                self.progress.repeats.end_turn();
            }
        }
        let mut result = result.clone();
        result.output.patch = None;
        self.push(Message::Tool(result));
    }

    fn apply_compaction(&mut self, Compaction { summary, kept_from, kept, .. }: &Compaction) {
        let history = Arc::make_mut(&mut self.history);
        let summary = Message::user(format!("The earlier part of this conversation, in summary:\n\n{summary}"));
        let kept_from = (*kept_from).min(history.len());
        if !history[kept_from..].iter().any(|message| matches!(message, Message::Tool(_))) {
            Arc::make_mut(&mut self.seen).note_results_dropped();
        }
        let kept = kept.clone().unwrap_or_else(|| self.instructions.kept_by_default(kept_from));
        let start: Vec<_> = kept.iter().filter_map(|at| history.get(*at).cloned()).chain([summary]).collect();
        history.splice(..kept_from, start);
        self.instructions.follow_compaction(&kept, kept_from);
        self.compaction_asked = None;
        self.note_rewrite();
    }

    fn apply_rewinding(&mut self, Rewinding { history, instructions, seen, .. }: &Rewinding) {
        (self.history, self.instructions, self.seen) = (history.clone(), instructions.clone(), seen.clone());
        (self.compaction_asked, self.session) = (None, None);
        self.note_rewrite();
    }

    fn drop_images(&mut self) {
        for at in self.droppable_images().collect::<Vec<_>>() {
            if let Message::User { text, images }
            | Message::Tool(ToolResult { output: ToolOutput { text, images, .. }, .. }) =
                &mut Arc::make_mut(&mut self.history)[at]
            {
                images.clear();
                text.push_str("\n[The image is left out: the provider refused it or another one.]");
            }
        }
        self.note_rewrite();
    }

    /// The provider's signatures and token counts are for the old history, so they are dropped when it changes.
    fn note_rewrite(&mut self) {
        for message in Arc::make_mut(&mut self.history) {
            if let Message::Assistant(reply) = message {
                forget_bound_replay(reply);
            }
        }
        self.counted = None;
        self.measure_context();
    }

    fn measure_context(&mut self) {
        let (tokens, window) = (self.context_tokens(), self.context_window);
        self.status.context_percent = Some((tokens as f64 / window as f64 * 1000.0).round() / 10.0);
        self.status.context = (self.head.kind == RunKind::Agent).then_some(ContextSize { tokens, window });
    }

    fn push(&mut self, message: Message) {
        match &message {
            Message::Assistant(_) => Arc::make_mut(&mut self.seen).note_reply(),
            Message::Tool(ToolResult { output: ToolOutput { saw: Some(sight), .. }, .. }) => {
                Arc::make_mut(&mut self.seen).note(*sight.clone());
            }
            _ => {}
        }
        let history = Arc::make_mut(&mut self.history);
        if history.len() == history.capacity() {
            // Doubling would leave a quarter of each run's room unused.
            history.reserve_exact(1 + history.len() / 8);
        }
        history.push(message);
    }
}
