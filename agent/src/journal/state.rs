//! The fold of a journal: everything that the loop needs to choose its next step.

use std::sync::Arc;
use std::time::Duration;

use api::{Health, Phase, Run, RunHead, RunStatus, Usage};
use chrono::{DateTime, Utc};

use super::{Invocation, Record, Setup, Source, Step, now, status};
use crate::message::{Finish, Message, Reply, ToolCall, ToolResult};

#[derive(Clone, Debug)]
pub struct State {
    pub head: Arc<RunHead>,
    pub setup: Arc<Setup>,
    pub status: RunStatus,
    /// What the model is sent. It is shared so that a model call can read it while other steps are recorded.
    pub history: Arc<Vec<Message>>,
    /// The calls of the latest reply that have no result yet, in order.
    pub open_calls: Vec<OpenCall>,
    pub progress: Progress,
}

#[derive(Clone, Debug)]
pub struct OpenCall {
    pub call: ToolCall,
    pub started: bool,
}

/// What starts afresh with each invocation.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// The latest text that is not blank, joined to the pieces that it continues.
    pub answer: Option<String>,
    /// The latest reply added to `answer`, or left it as the whole of a text that came in pieces.
    pub answered: bool,
    /// The next reply goes on with `answer`.
    continuing: bool,
    /// Replies in a row that were cut short.
    pub cuts: u32,
    /// Model calls in a row that failed.
    pub failures: u32,
    /// Recoveries in a row with no reply or real tool result between them.
    pub recoveries: u32,
    pub told_to_wrap_up: bool,
    invoked_at: DateTime<Utc>,
    worked: Duration,
    /// The time of the latest step, while time counts as work.
    working_at: Option<DateTime<Utc>>,
}

impl State {
    /// A new run, and its first record.
    pub fn begin(head: Arc<RunHead>, setup: Arc<Setup>, invocation: Invocation) -> (Self, Record) {
        let mut state = Self::empty(head, setup.clone(), &invocation);
        let step = Step::Invoked(Box::new(Invocation { setup: Some(setup), ..invocation }));
        let record = state.record_at(state.head.created_at, step);
        (state, record)
    }

    /// Folds a stored journal. `None` when it does not begin with a run's first step.
    pub fn replay(head: Arc<RunHead>, records: &[Record]) -> Option<Self> {
        let Step::Invoked(first) = &records.first()?.step else { return None };
        let mut state = Self::empty(head, first.setup.clone()?, first);
        for record in records {
            state.apply(record.at, &record.step);
        }
        Some(state)
    }

    fn empty(head: Arc<RunHead>, setup: Arc<Setup>, first: &Invocation) -> Self {
        let status = status::initial(first, &setup);
        Self { head, setup, status, history: Arc::default(), open_calls: Vec::new(), progress: Progress::default() }
    }

    /// Takes a step, and returns the record to store.
    pub fn record(&mut self, step: Step) -> Record {
        self.record_at(now(), step)
    }

    pub(crate) fn record_at(&mut self, at: DateTime<Utc>, step: Step) -> Record {
        self.apply(at, &step);
        Record::new(at, step, &self.status)
    }

    /// Notes what the run's descendants have used, which is in their journals and not in this one.
    pub fn set_usage_below(&mut self, below: Usage) {
        self.status.tree_usage = self.status.usage + below;
    }

    pub fn to_run(&self) -> Run {
        Run { head: RunHead::clone(&self.head), status: self.status.clone() }
    }

    /// When the invocation runs out of time in the queue or at work. `None` while neither is counted.
    pub fn deadline(&self) -> Option<DateTime<Utc>> {
        let (limits, progress) = (&self.status.limits, &self.progress);
        match self.status.phase {
            Phase::Queued => Some(progress.invoked_at + limits.queue_timeout_s.0),
            _ => Some(progress.working_at? + limits.max_duration_s.0.saturating_sub(progress.worked)),
        }
    }

    /// Says which of the run's own budgets is spent, if one is.
    pub fn spent_budget(&self) -> Option<String> {
        let (limits, used) = (&self.status.limits, &self.status.tree_usage);
        if used.total >= limits.max_tokens {
            return Some(format!("it has used {} tokens, and max_tokens is {}", used.total, limits.max_tokens));
        }
        // A cost limit is refused for a model with no price, so an unknown cost here means that a price was removed.
        match (limits.max_cost_usd?, used.cost_usd) {
            (limit, Some(cost)) => {
                (cost >= limit).then(|| format!("it has cost ${cost:.4}, and max_cost_usd is {limit}"))
            }
            (limit, None) => Some(format!("its cost is no longer known, and max_cost_usd is {limit}")),
        }
    }

    fn apply(&mut self, at: DateTime<Utc>, step: &Step) {
        status::advance(&mut self.status, step, at);
        self.progress.count_time(at, step);
        match step {
            Step::Invoked(invocation) => {
                self.progress = Progress { invoked_at: at, ..Progress::default() };
                self.push(Message::User { text: invocation.prompt.clone(), images: invocation.images.clone() });
            }
            Step::Recovered { .. } => self.progress.recoveries += 1,
            Step::Told { source, text } => {
                self.progress.told_to_wrap_up |= *source == Source::WrapUp;
                self.progress.continuing &= *source != Source::Steer;
                self.push(Message::User { text: text.clone(), images: Vec::new() });
            }
            Step::Replied(reply) => self.apply_reply(reply),
            Step::Wasted { retry, .. } => self.progress.failures += u32::from(retry.is_some()),
            Step::ToolStarted(started) => {
                let open = self.open_calls.iter_mut().filter(|open| open.call.id == started.call_id);
                open.for_each(|open| open.started = true);
            }
            Step::ToolFinished(result) => {
                self.progress.recoveries = 0;
                self.apply_result(result);
            }
            Step::ToolAbandoned(result) => self.apply_result(result),
            Step::Started { .. }
            | Step::Woke { .. }
            | Step::Parked
            | Step::Health(_)
            | Step::Steered { .. }
            | Step::Ended(_) => {}
        }
    }

    fn apply_reply(&mut self, reply: &Reply) {
        let progress = &mut self.progress;
        progress.answered = progress.continuing || !reply.text.trim().is_empty();
        match &mut progress.answer {
            Some(answer) if progress.continuing => answer.push_str(&reply.text),
            answer if progress.answered => *answer = Some(reply.text.clone()),
            _ => {}
        }
        progress.continuing = progress.answered && reply.finish != Finish::Done && reply.calls.is_empty();
        progress.cuts = if reply.finish == Finish::CutShort { progress.cuts + 1 } else { 0 };
        (progress.failures, progress.recoveries) = (0, 0);

        let share = reply.usage.context() as f64 / self.setup.context_window as f64;
        self.status.context_percent = Some((share * 1000.0).round() / 10.0);
        self.open_calls = reply.calls.iter().map(|call| OpenCall { call: call.clone(), started: false }).collect();
        self.push(Message::Assistant(reply.clone()));
    }

    fn apply_result(&mut self, result: &ToolResult) {
        self.open_calls.retain(|open| open.call.id != result.call_id);
        self.push(Message::Tool(result.clone()));
    }

    fn push(&mut self, message: Message) {
        Arc::make_mut(&mut self.history).push(message);
    }
}

impl Progress {
    fn count_time(&mut self, at: DateTime<Utc>, step: &Step) {
        match step {
            // Another node's clock wrote it.
            Step::Steered { .. } => {}
            // Nobody knows when the old owner stopped, so the time since its last step is not counted.
            Step::Health(Health::Orphaned) => self.working_at = None,
            Step::Started { .. } | Step::Recovered { .. } | Step::Woke { .. } => self.working_at = Some(at),
            _ => {
                let Some(since) = self.working_at else { return };
                self.worked += (at - since).to_std().unwrap_or_default();
                self.working_at = (!matches!(step, Step::Parked | Step::Ended(_))).then_some(at);
            }
        }
    }
}
