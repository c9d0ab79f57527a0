//! The part of a run's state that starts afresh with each invocation.

use std::time::Duration;

use api::{Health, HookDecision, Phase, RunId, RunStatus};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::repeats::Repeats;
use super::timesheet::{self, Stretch, Timesheet, Uptime};
use super::{GateProgress, HookStage, Sender, Step, SyncProgress, TimeCredit};
use crate::message::{Finish, Reply};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The latest text that is not blank, joined to the pieces that it continues.
    pub answer: Option<String>,
    /// The latest reply added to `answer`, or left it as the whole of a text that came in pieces.
    pub answered: bool,
    /// How the latest reply ended, while it has no calls and nothing has been said after it.
    pub last_word: Option<Finish>,
    /// The structured answer, until a message reopens the question.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "even_if_null")]
    pub structured: Option<Value>,
    /// Replies in a row that were cut short.
    pub cuts: u32,
    /// Model calls in a row that failed and were to be retried.
    pub failures: u32,
    pub fallback_models: Vec<String>,
    /// Those that it has fallen back from.
    pub abandoned_models: Vec<String>,
    /// Or for room for its runner. Its time does not count meanwhile.
    pub awaits_provider: bool,
    /// Compactions, made or skipped, since the latest reply.
    pub compactions: u32,
    /// Recoveries in a row with no reply or real tool result between them.
    pub recoveries: u32,
    pub told_to_wrap_up: bool,
    pub reminded: bool,
    /// Useless replies in a row that got another try.
    pub second_chances: u32,
    pub repeats: Repeats,
    /// Those of the latest reply.
    pub stop_hooks: HookStage,
    /// How often `Stop` hooks have sent the model back.
    pub sent_back: u32,
    /// Why a hook has ended the run.
    pub ended_by_hook: Option<String>,
    pub gate: GateProgress,
    pub sync: Option<SyncProgress>,
    /// The next reply goes on with `answer`.
    continuing: bool,
    /// The descendants that wait for approval.
    approvals_below: Vec<RunId>,
    invoked_at: DateTime<Utc>,
    worked: Duration,
    /// The time of the latest step, while time counts as work.
    working_at: Option<DateTime<Utc>>,
    /// How much of `worked` was found to be no work.
    idle: Duration,
    /// It spans all invocations, since a run above may have waited for several.
    timesheet: Timesheet,
}

fn even_if_null<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(value).map(Some)
}

impl Progress {
    /// `status` is the run after the step.
    pub(super) fn apply(&mut self, at: DateTime<Utc>, step: &Step, status: &RunStatus) {
        if let Step::TimeCredit(TimeCredit::Approval { run, is_pending }) = *step {
            self.approvals_below.retain(|other| *other != run);
            self.approvals_below.extend(is_pending.then_some(run));
        }
        self.awaits_provider = match step {
            Step::AwaitsProvider(awaits) | Step::AwaitsRoom(awaits) => *awaits,
            _ => self.awaits_provider && status.node.is_some() && !matches!(step, Step::Recovered { .. }),
        };
        self.count_time(at, step, status);
        self.last_word = self.last_word.filter(|_| !matches!(step, Step::Told { .. }));
        match step {
            Step::Invoked(_) => {
                *self = Self { invoked_at: at, timesheet: std::mem::take(&mut self.timesheet), ..Self::default() }
            }
            Step::TimeCredit(TimeCredit::Idle(idle)) => self.idle = idle.0,
            Step::Recovered { .. } => self.recoveries += 1,
            Step::Told { source: Sender::WrapUp, .. } => self.told_to_wrap_up = true,
            Step::Told { source: Sender::Reminder, .. } => self.reminded = true,
            Step::Told { source: Sender::Steer | Sender::Children, .. } => {
                (self.continuing, self.structured, self.second_chances) = (false, None, 0);
                self.repeats = Repeats::default();
            }
            Step::Told { source: Sender::SecondChance, .. } => self.second_chances += 1,
            Step::Told { source: Sender::Repeating, .. } => self.repeats.was_told = true,
            Step::Told { source: Sender::Hook, .. } => (self.sent_back, self.structured) = (self.sent_back + 1, None),
            Step::HooksStarted { call_id: None } => self.stop_hooks = HookStage::Started,
            Step::HooksEnded { call_id: None, verdict, .. } => self.stop_hooks = HookStage::Ended(verdict.clone()),
            Step::HooksEnded { verdict, .. } if verdict.decision == HookDecision::End => {
                self.ended_by_hook = Some(verdict.message.clone());
            }
            Step::Told { source: Sender::Gate | Sender::Sync, .. } => (self.reminded, self.structured) = (false, None),
            Step::Replied(reply) => self.apply_reply(reply),
            Step::Called { text, .. } if !text.trim().is_empty() => self.answer = Some(text.clone()),
            Step::ModelChanged(switch) => {
                self.abandoned_models.push(switch.change.from.clone());
                (self.failures, self.compactions) = (0, 0);
            }
            Step::Wasted { retry, .. } => self.failures += u32::from(retry.is_some()),
            Step::ToolFinished(_) | Step::Waiting | Step::Workflow(_) => self.recoveries = 0,
            Step::Structured(value) => (self.answer, self.structured) = (Some(value.to_string()), Some(value.clone())),
            Step::Compacted(_) | Step::CompactionSkipped => {
                (self.failures, self.compactions) = (0, self.compactions + 1)
            }
            _ => {}
        }
        if let Some(terms) = step.terms() {
            self.fallback_models.clone_from(&terms.fallback_models);
        }
        self.gate.apply(step);
        crate::sync::advance(&mut self.sync, step);
    }

    /// When the invocation runs out of time in the queue or at work. `None` while neither is counted.
    pub(super) fn deadline(&self, status: &RunStatus) -> Option<DateTime<Utc>> {
        match status.phase {
            Phase::Queued => Some(self.invoked_at + status.limits.queue_timeout_s.0),
            _ => Some(self.working_at? + (status.limits.max_duration_s.0 + self.idle).saturating_sub(self.worked)),
        }
    }

    pub fn invoked_at(&self) -> DateTime<Utc> {
        self.invoked_at
    }

    /// Whether its time was counting at its latest step.
    pub fn is_at_work(&self) -> bool {
        self.working_at.is_some()
    }

    /// The time that the run has counted: up to its latest step, or up to `now` if it has gone on since.
    pub fn stretches(&self, now: Option<DateTime<Utc>>) -> Vec<Stretch> {
        self.timesheet.stretches(self.working_at.zip(now).map(|(from, now)| from..now))
    }

    /// The invocation's idle time, if that is more than is known. `below` is what the runs under it have counted.
    pub fn more_idle_time(&self, below: &[Stretch], uptimes: &[Uptime], now: DateTime<Utc>) -> Option<Duration> {
        Some(timesheet::idle_time(&self.stretches(Some(now)), self.invoked_at, below, uptimes))
            .filter(|idle| *idle > self.idle)
    }

    fn apply_reply(&mut self, reply: &Reply) {
        self.last_word = reply.calls.is_empty().then_some(reply.finish);
        self.answered = self.continuing || !reply.text.trim().is_empty();
        match &mut self.answer {
            Some(answer) if self.continuing => answer.push_str(&reply.text),
            answer if self.answered => *answer = Some(reply.text.clone()),
            _ => {}
        }
        self.continuing = self.answered && reply.finish != Finish::Done && reply.calls.is_empty();
        self.cuts = if reply.finish == Finish::CutShort { self.cuts + 1 } else { 0 };
        (self.failures, self.compactions, self.recoveries) = (0, 0, 0);
        self.stop_hooks = HookStage::Due;
        if !reply.calls.is_empty() {
            self.second_chances = 0;
        }
    }

    fn count_time(&mut self, at: DateTime<Utc>, step: &Step, status: &RunStatus) {
        let until = match step {
            // Another node's clock wrote it.
            Step::Steered { .. } | Step::Announced(_) => return,
            // Nobody knows when the old owner stopped, so the time since its last step is not counted.
            Step::Recovered { .. } | Step::Health(Health::Orphaned) => None,
            Step::TimeCredit(TimeCredit::Outage { since }) => Some(*since),
            _ => Some(at),
        };
        if let Some((from, until)) = self.working_at.zip(until)
            && let Ok(time) = (until - from).to_std()
        {
            self.worked += time;
            self.timesheet.count(from..until);
        }
        self.timesheet.follow(status);
        let awaits_user = status.awaits_user() || !self.approvals_below.is_empty();
        let counts =
            (status.node.is_some() && !self.awaits_provider) || (status.phase == Phase::Waiting && !awaits_user);
        // A parked run has work to do, and waits for a node with room.
        self.working_at = (counts && !matches!(step, Step::Parked)).then_some(at);
    }
}
