//! What a run does next. This is a pure function of its journal, its inbox and the time.

use api::{Outcome, Phase};
use chrono::{DateTime, Utc};

use crate::journal::{End, Letter, LetterId, Mail, Source, State, Step};
use crate::message::{Finish, Message};

/// How often a reply that was cut short is asked to go on.
const MAX_CONTINUATIONS: u32 = 2;
/// A run that is recovered this often in a row, with nothing done in between, may be what crashes its nodes.
const MAX_RECOVERIES: u32 = 3;

#[derive(Debug)]
pub(super) enum Next {
    AskModel,
    RunTools,
    /// Move a letter into the journal.
    Take(LetterId, Step),
    Record(Step),
    End(End),
}

/// `spent` says which budget above the run is spent, if one is.
pub(super) fn next(state: &State, inbox: &[Letter], spent: Option<&str>, now: DateTime<Utc>) -> Next {
    if let Some(end) = forced_end(state, inbox, now) {
        return Next::End(end);
    }
    let (status, progress) = (&state.status, &state.progress);
    let turns_left = status.limits.max_turns.saturating_sub(status.turns);
    if !state.open_calls.is_empty() {
        return if turns_left == 0 { Next::End(turn_limit(state)) } else { Next::RunTools };
    }
    if let Some((id, step)) = inbox.iter().find_map(due) {
        return Next::Take(id, step);
    }
    let last_reply = match state.history.last() {
        Some(Message::Assistant(reply)) => Some(reply.finish),
        _ => None,
    };
    match last_reply {
        Some(Finish::Done) if progress.answered => Next::End(End::plain(Outcome::Completed)),
        Some(Finish::Done) => Next::End(End::error("empty_reply", "the model answered with no text and no tool call")),
        _ if progress.cuts > MAX_CONTINUATIONS => Next::End(End::error(
            "output_limit",
            format!("{} replies in a row were cut off at the model's output limit", progress.cuts),
        )),
        _ if turns_left == 0 => Next::End(turn_limit(state)),
        _ if let Some(spent) = spent.map(str::to_owned).or_else(|| state.spent_budget()) => {
            Next::End(End::because(Outcome::BudgetLimit, spent))
        }
        Some(Finish::CutShort) => tell(
            Source::Continue,
            "Your reply was cut off at the output limit. Go on from exactly where it stopped, without repeating it.",
        ),
        _ if turns_left <= status.limits.wrap_up_turns && !progress.told_to_wrap_up => {
            tell(Source::WrapUp, wrap_up_notice(turns_left))
        }
        _ => Next::AskModel,
    }
}

/// The step that puts a letter in front of the model, if it is one for the model.
pub(super) fn due(letter: &Letter) -> Option<(LetterId, Step)> {
    match &letter.mail {
        Mail::Steer { message, .. } => Some((letter.id, Step::Told { source: Source::Steer, text: message.clone() })),
        Mail::Stop(_) => None,
    }
}

/// An end that does not wait for the conversation, and that any node may carry out.
pub(super) fn forced_end(state: &State, inbox: &[Letter], now: DateTime<Utc>) -> Option<End> {
    let stop = inbox.iter().find_map(|letter| match &letter.mail {
        Mail::Stop(end) => Some(end.clone()),
        _ => None,
    });
    if stop.is_some() {
        return stop;
    }
    if state.progress.recoveries >= MAX_RECOVERIES {
        let message = format!("the run was recovered {MAX_RECOVERIES} times in a row without getting any further");
        return Some(End::because(Outcome::Lost, message));
    }
    let limits = &state.status.limits;
    (state.deadline()? <= now).then(|| match state.status.phase {
        Phase::Queued => {
            End::because(Outcome::QueueTimeout, format!("it did not leave the queue within {}", limits.queue_timeout_s))
        }
        _ => End::because(Outcome::Timeout, format!("it worked for its limit of {}", limits.max_duration_s)),
    })
}

fn turn_limit(state: &State) -> End {
    End::because(Outcome::TurnLimit, format!("it reached its limit of {} turns", state.status.limits.max_turns))
}

fn tell(source: Source, text: impl Into<String>) -> Next {
    Next::Record(Step::Told { source, text: text.into() })
}

fn wrap_up_notice(turns_left: u32) -> String {
    let left =
        if turns_left == 1 { "This is your last turn".into() } else { format!("You have {turns_left} turns left") };
    format!("{left}, and tool calls in the last turn are not run. Wrap up now: say what you found and what remains.")
}
