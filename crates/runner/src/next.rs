//! What a runner does next. This is a pure function of its journal, its inbox, the time and what its program is doing.

use api::Outcome;
use chrono::{DateTime, Utc};
use conversation::finish::{EMPTY_REPLY, REMINDER, at_turn_limit, without_structure};
use conversation::{Settings, gate, letters, worktree};
use journal::message::Message;
use journal::{End, Letter, OpenCall, Route, Sender, State, Step};
use runtime::{Next, Update};

use crate::routed;

#[derive(Debug)]
pub enum Work {
    Apply(Update),
    /// Take a call of one of the server's tools further.
    Serve,
    /// Give up the calls that the program is no longer making.
    AbandonCalls,
    /// Give the program what it has not heard. It is started first, if need be.
    Prompt,
    Listen,
    RunGate(Vec<String>),
    Sync,
    Publish,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    /// It has no prompt to answer, if it runs at all.
    Idle,
    Answering,
    /// It is answering, but can do nothing until a letter comes.
    Resting,
}

/// `spent` says which budget was spent at the latest commit, if one was. `runner` is missing if this node lacks it.
pub fn next(
    state: &State,
    inbox: &[Letter],
    (activity, spent): (Activity, Option<&str>),
    (settings, runner): (&Settings, Option<&crate::Settings>),
    now: DateTime<Utc>,
) -> Next<Work> {
    let (status, progress, calls) = (&state.status, &state.progress, &state.open_calls);
    let turns_left = status.limits.max_turns.saturating_sub(status.turns);
    let out_of_budget = |spent| Next::End(End::because(Outcome::BudgetLimit, spent));
    let is_answer = |open: &OpenCall| matches!(state.setup.routes.get(&open.call.name), Some(Route::Output { .. }));

    if activity != Activity::Idle || !calls.is_empty() {
        return match activity {
            _ if let Some(settled) = letters::settle_a_call(state, inbox, now) => Next::Work(Work::Apply(settled)),
            // Nobody would read the results of the last turn, but a structured answer needs no reader.
            _ if turns_left == 0 && progress.structured.is_none() && !calls.iter().any(is_answer) => {
                Next::End(at_turn_limit(state))
            }
            _ if routed::runnable(state).is_some() => Next::Work(Work::Serve),
            // There is no gateway to refuse its next model call.
            _ if let Some(spent) = spent.filter(|_| state.setup.own_sign_in && calls.is_empty()) => {
                out_of_budget(spent)
            }
            Activity::Answering => Next::Work(Work::Listen),
            Activity::Idle if calls.iter().any(|open| open.waits.is_none()) => Next::Work(Work::AbandonCalls),
            Activity::Idle | Activity::Resting => Next::Wait(calls.iter().filter_map(|open| open.waits?.until()).min()),
        };
    }
    let report_due_at = match letters::deliver(state, inbox, settings, now) {
        Ok(delivery) => return Next::Work(Work::Apply(delivery)),
        Err(due_at) => due_at,
    };

    let is_done = progress.last_word.is_some() || progress.structured.is_some();
    let lacks_structure = progress.structured.is_none() && state.setup.wants_structure();
    // A program may end its turn with a call, but only the gateway can tell that from a failure which it hides.
    let may_have_failed = state.setup.own_sign_in && runner.is_some_and(|runner| runner.hides_failures);
    let (prompt, has_spoken) = latest_exchange(state);
    let has_answered = progress.answered || (has_spoken && !may_have_failed);
    let is_empty = is_done && !has_answered && progress.structured.is_none();
    match progress.sync.as_ref() {
        _ if is_done && !state.unheard.is_empty() && turns_left == 0 => Next::End(at_turn_limit(state)),
        _ if is_done && !state.unheard.is_empty() => Next::Wait(report_due_at),
        _ if is_done && lacks_structure && (progress.reminded || turns_left == 0) => Next::End(without_structure()),
        _ if is_done && lacks_structure => tell(Sender::Reminder, REMINDER.into()),
        _ if is_empty && (prompt == EMPTY_REPLY || turns_left == 0) => {
            Next::End(End::error("empty_reply", "its runner answered with no text; its model may have failed"))
        }
        _ if is_empty => tell(Sender::SecondChance, EMPTY_REPLY.into()),
        Some(sync) if is_done && !sync.is_verified => Next::Work(Work::Sync),
        _ if is_done => match gate::next(state, turns_left) {
            gate::Due::Run(commands) => Next::Work(Work::RunGate(commands)),
            gate::Due::Repair(notice) => tell(Sender::Gate, notice),
            gate::Due::End(end) => Next::End(end),
        },
        _ if turns_left == 0 => Next::End(at_turn_limit(state)),
        _ if let Some(spent) = spent => out_of_budget(spent),
        Some(sync) if sync.notices == 0 => Next::Work(Work::Sync),
        _ if state.checkpoints.is_folder_new => tell(Sender::Folder, worktree::new_folder_notice(state)),
        _ => Next::Work(Work::Prompt),
    }
}

/// The latest message that the program was given, and whether it has said anything since.
fn latest_exchange(state: &State) -> (&str, bool) {
    let mut has_spoken = false;
    for message in state.history.iter().rev() {
        match message {
            Message::User { text, .. } => return (text, has_spoken),
            Message::Assistant(reply) => has_spoken |= !reply.text.trim().is_empty(),
            Message::Tool(_) => {}
        }
    }
    ("", has_spoken)
}

fn tell(source: Sender, text: String) -> Next<Work> {
    Next::Work(Work::Apply(Update { taken: Vec::new(), steps: vec![Step::Told { source, text }] }))
}
