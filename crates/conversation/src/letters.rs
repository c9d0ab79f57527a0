//! What each letter in the inbox comes to, and when. Pure, like the choice of the next step.

use api::{CompactionReason, Outcome};
use chrono::{DateTime, Utc};
use journal::message::ToolOutput;
use journal::tool::Tool;
use journal::{
    Child, ChildReport, Letter, LetterId, Mail, OpenCall, Route, Sender, State, Step, Unheard, Verdict, Wait,
};
use runtime::{Interruption, Update};

use super::host::Settings;
use super::results::{abandoned, finished, in_background};

/// Ends the wait of an open call, if a letter or the time does.
pub fn settle_a_call(state: &State, inbox: &[Letter], now: DateTime<Utc>) -> Option<Update> {
    let steers = inbox.iter().filter_map(|letter| match letter.mail {
        Mail::Steer { interrupt, .. } => Some(interrupt),
        _ => None,
    });
    let (steered, interrupted) = steers.fold((false, false), |(_, any), interrupt| (true, any || interrupt));
    let unasked = |steps| Some(Update { taken: Vec::new(), steps });
    answer_a_call(state, inbox).or_else(|| {
        state.open_calls.iter().find_map(|open| match open.waits {
            Some(Wait::Answer(child) | Wait::End(child)) if steered => unasked(vec![in_background(open, child)]),
            Some(Wait::Client { until }) if until <= now => unasked(decided(open, Verdict::Result(timed_out(open)))),
            // It may have made a child, which only making the call again finds.
            None if open.started && matches!(state.setup.routes.get(&open.call.name), Some(Route::Server)) => None,
            _ if interrupted => unasked(abandoned(open, Interruption::Steer.cause())),
            _ => None,
        })
    })
}

/// Gives an open call the letter that it waits for, if that has come.
pub fn answer_a_call(state: &State, inbox: &[Letter]) -> Option<Update> {
    let answer = |open: &OpenCall, letter: &Letter| {
        let steps = match (open.waits, &letter.mail) {
            (Some(Wait::Client { .. }), Mail::Answer { call_id, verdict }) if *call_id == open.call.id => {
                decided(open, verdict.clone())
            }
            (Some(Wait::Answer(child)), Mail::ChildEnded(report)) if report.child == child => reported(open, report),
            // A crash came between the child's creation and the step that notes it.
            (None, Mail::ChildEnded(report)) if report.call_id.as_ref() == Some(&open.call.id) => {
                reported(open, report)
            }
            (Some(Wait::End(child)), Mail::ChildEnded(report)) if report.child == child => vec![Step::Heard(child)],
            _ => return None,
        };
        Some(Update { taken: vec![letter.id], steps })
    };
    let mut unanswered = state.open_calls.iter().filter(|open| open.output.is_none());
    unanswered.find_map(|open| inbox.iter().find_map(|letter| answer(open, letter)))
}

fn reported(open: &OpenCall, report: &ChildReport) -> Vec<Step> {
    let is_error = report.outcome != Outcome::Completed;
    vec![Step::Heard(report.child), finished(open, ToolOutput { is_error, ..ToolOutput::ok(&report.text) })]
}

fn decided(open: &OpenCall, verdict: Verdict) -> Vec<Step> {
    let answered = |remember, prefix| Step::Answered { call_id: open.call.id.clone(), remember, prefix };
    match verdict {
        Verdict::Allow { remember, prefix } => vec![answered(remember, prefix)],
        Verdict::Result(output) => vec![answered(false, None), finished(open, output)],
    }
}

fn timed_out(open: &OpenCall) -> ToolOutput {
    ToolOutput::error(match open.started {
        true if open.call.name == Tool::AskUser.name() => {
            "The question timed out with no answer. Decide for yourself, and say so."
        }
        true => "This call timed out: the client did not answer in time.",
        false => "This call was not run: the request for approval timed out with no answer.",
    })
}

/// The next letters that are due between two turns. Otherwise, when those that are held back will be.
pub fn deliver(
    state: &State,
    inbox: &[Letter],
    settings: &Settings,
    now: DateTime<Utc>,
) -> Result<Update, Option<DateTime<Utc>>> {
    let mut earliest = None;
    for letter in inbox {
        let steps = match &letter.mail {
            Mail::Steer { message, attachments, .. } => {
                let told = Step::Told { source: Sender::Steer, text: message.clone() };
                [told].into_iter().chain(attachments.clone().map(Step::Attached)).collect()
            }
            Mail::Compact => vec![Step::CompactionAsked(CompactionReason::Manual)],
            Mail::ChildEnded(report) if let Some(unheard) = find_unheard(state, report.child) => {
                let (reports, is_whole) = reports_of_turn(state, inbox, unheard.turn);
                let due_at =
                    report.at + if unheard.straggles { settings.straggler_after } else { settings.partial_after };
                if is_whole || due_at <= now {
                    return Ok(tell_of(&reports));
                }
                earliest = earliest.into_iter().chain([due_at]).min();
                continue;
            }
            // A report that has been read, or news that came too late.
            Mail::ChildEnded(_) | Mail::Answer { .. } | Mail::TimeCredit(_) | Mail::Nudge => Vec::new(),
            // It leaves the inbox only with the end, so that no crash can lose it.
            Mail::Stop(_) => continue,
        };
        return Ok(Update { taken: vec![letter.id], steps });
    }
    Err(earliest)
}

fn find_unheard(state: &State, child: Child) -> Option<&Unheard> {
    state.unheard.iter().find(|unheard| unheard.child == child)
}

/// The reports that have come from the unheard children of one turn, and whether those are all.
fn reports_of_turn<'a>(state: &State, inbox: &'a [Letter], turn: u32) -> (Vec<(LetterId, &'a ChildReport)>, bool) {
    let of_turn = |letter: &'a Letter| match &letter.mail {
        Mail::ChildEnded(report) if find_unheard(state, report.child)?.turn == turn => Some((letter.id, report)),
        _ => None,
    };
    let reports: Vec<_> = inbox.iter().filter_map(of_turn).collect();
    let is_whole = reports.len() == state.unheard.iter().filter(|unheard| unheard.turn == turn).count();
    (reports, is_whole)
}

fn tell_of(reports: &[(LetterId, &ChildReport)]) -> Update {
    let notices = reports.iter().map(|(_, report)| format!("<notification>\n{}\n</notification>", report.text));
    let told = Step::Told { source: Sender::Children, text: notices.collect::<Vec<_>>().join("\n") };
    Update {
        taken: reports.iter().map(|(id, _)| *id).collect(),
        steps: reports.iter().map(|(_, report)| Step::Heard(report.child)).chain([told]).collect(),
    }
}
