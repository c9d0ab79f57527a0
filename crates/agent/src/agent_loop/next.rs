//! What an agent does next. This is a pure function of its journal, its inbox and the time.

use api::text::preview;
use api::{HookDecision, Outcome};
use chrono::{DateTime, Utc};
use conversation::finish::{REMINDER, at_turn_limit, without_structure};
use conversation::{Settings, gate, letters, worktree};
use journal::hook::Hook;
use journal::message::Finish;
use journal::{End, HookStage, Jobs, Letter, Sender, State, Step};
use runtime::{Next, Update};

use super::decide;
use crate::hooks::Occasion;
use crate::useless::Useless;

/// How often a reply that was cut short is asked to go on.
const MAX_CONTINUATIONS: u32 = 2;
/// How often in a row a useless reply gets another try.
const MAX_SECOND_CHANCES: u32 = 2;
/// How often in one invocation `Stop` hooks send the model back.
const MAX_SEND_BACKS: u32 = 3;
/// The turns in a row with the same calls and results after which the model is told, and after which the run ends.
const REPEATS_TO_TELL: u32 = 10;
const REPEATS_TO_END: u32 = 20;

const CONTINUE: &str =
    "Your reply was cut off at the output limit. Go on from exactly where it stopped, without repeating it.";
const REPEATING: &str = "You keep making the same calls and getting the same results. Try another way, or answer with \
    what is stopping you. If you are waiting for something, use `sleep`. Otherwise this run will be ended.";
const ANSWER_AGAIN: &str = "\nThis came while you answered. Deal with it if need be, and give your whole answer again.";

#[derive(Debug)]
pub enum Work {
    AskModel,
    RunTools,
    /// Run the `Stop` hooks.
    CheckAnswer,
    RunGate(Vec<String>),
    /// Merge what a sync is for, or see that this has been finished.
    Sync,
    Publish,
    Checkpoint,
    Apply(Update),
}

/// `spent` says which budget was spent at the latest commit, if one was.
pub(super) fn next(
    state: &State,
    inbox: &[Letter],
    spent: Option<&str>,
    settings: &Settings,
    hooks: &[Hook],
    now: DateTime<Utc>,
) -> Next<Work> {
    let (status, progress) = (&state.status, &state.progress);
    let turns_left = status.limits.max_turns.saturating_sub(status.turns);
    let turn_limit = || Next::End(at_turn_limit(state));

    if let Some(reason) = &progress.ended_by_hook {
        return hook_error("a hook ended the run", reason);
    }
    if !state.open_calls.is_empty() {
        return match letters::settle_a_call(state, inbox, now) {
            Some(settled) => Next::Work(Work::Apply(settled)),
            None if decide::runnable(state).is_some() => Next::Work(Work::RunTools),
            None if turns_left == 0 && progress.structured.is_some() => complete(state, hooks, turns_left),
            None if turns_left == 0 => turn_limit(),
            None => Next::Wait(state.open_calls.iter().filter_map(|open| open.waits?.until()).min()),
        };
    }
    let report_due_at = match letters::deliver(state, inbox, settings, now) {
        Ok(delivery) => return Next::Work(Work::Apply(delivery)),
        Err(due_at) => due_at,
    };

    let is_done = progress.last_word == Some(Finish::Done) || progress.structured.is_some();
    let lacks_structure = progress.structured.is_none() && state.setup.wants_structure();
    let answer = progress.answer.as_deref().filter(|_| progress.answered).unwrap_or_default();
    let useless = || Useless::find(answer, &state.setup.tools).filter(|_| progress.structured.is_none());
    // An answer may rest on a job that has failed meanwhile.
    let late_jobs_notice = || {
        let is_late = is_done && progress.structured.is_none() && !state.jobs.ended.is_empty();
        Some(is_late.then(|| jobs_notice(&state.jobs))?? + ANSWER_AGAIN)
    };
    match progress.last_word {
        // A compaction that was asked for comes first, even when no turn follows it.
        _ if state.compaction_asked.is_some() && spent.is_none() => Next::Work(Work::AskModel),
        _ if is_done && !state.unheard.is_empty() && turns_left == 0 => turn_limit(),
        _ if is_done && !state.unheard.is_empty() => Next::Wait(report_due_at),
        _ if let Some(notice) = late_jobs_notice().filter(|_| turns_left > 0 && spent.is_none()) => {
            tell(Sender::Jobs, notice)
        }
        _ if is_done && lacks_structure && (progress.reminded || turns_left == 0) => Next::End(without_structure()),
        _ if is_done && lacks_structure => tell(Sender::Reminder, REMINDER),
        _ if is_done => match useless() {
            None => complete(state, hooks, turns_left),
            Some(useless) if progress.second_chances < MAX_SECOND_CHANCES && turns_left > 0 => {
                tell(Sender::SecondChance, useless.notice())
            }
            Some(useless) => Next::End(useless.end()),
        },
        _ if progress.repeats.turns() >= REPEATS_TO_END => Next::End(End::error(
            "repeated_calls",
            format!("the model made the same calls, with the same results, for {REPEATS_TO_END} turns in a row"),
        )),
        _ if progress.cuts > MAX_CONTINUATIONS => Next::End(End::error(
            "output_limit",
            format!("{} replies in a row were cut off at the model's output limit", progress.cuts),
        )),
        _ if turns_left == 0 => turn_limit(),
        _ if let Some(spent) = spent => Next::End(End::because(Outcome::BudgetLimit, spent)),
        Some(Finish::CutShort) => tell(Sender::Continue, CONTINUE),
        _ if progress.repeats.turns() >= REPEATS_TO_TELL && !progress.repeats.was_told => {
            tell(Sender::Repeating, REPEATING)
        }
        _ if turns_left <= status.limits.wrap_up_turns && !progress.told_to_wrap_up => {
            tell(Sender::WrapUp, wrap_up_notice(turns_left))
        }
        _ if progress.sync.as_ref().is_some_and(|sync| sync.notices == 0) => Next::Work(Work::Sync),
        _ if state.checkpoints.is_folder_new => tell(Sender::Folder, worktree::new_folder_notice(state)),
        _ if let Some(notice) = jobs_notice(&state.jobs) => tell(Sender::Jobs, notice),
        _ => Next::Work(Work::AskModel),
    }
}

/// What an agent does once it has its answer, which must pass its hooks and then its gate.
fn complete(state: &State, hooks: &[Hook], turns_left: u32) -> Next<Work> {
    let stop = Occasion::Stop { agent: &state.head.agent, answer: "", was_sent_back: false };
    match &state.progress.stop_hooks {
        _ if state.progress.sync.as_ref().is_some_and(|sync| !sync.is_verified) => Next::Work(Work::Sync),
        HookStage::Ended(verdict) if verdict.decision == HookDecision::Allow => pass_gate(state, turns_left),
        HookStage::Ended(verdict) if state.progress.sent_back < MAX_SEND_BACKS && turns_left > 0 => {
            tell(Sender::Hook, format!("A hook does not accept your answer yet.\n\n{}", verdict.message).trim_end())
        }
        HookStage::Ended(verdict) => hook_error("a Stop hook still does not accept the answer", &verdict.message),
        HookStage::Due if decide::applying(state, hooks, &stop).next().is_none() => pass_gate(state, turns_left),
        HookStage::Due | HookStage::Started => Next::Work(Work::CheckAnswer),
    }
}

fn hook_error(what: &str, reason: &str) -> Next<Work> {
    let message = if reason.is_empty() { what.to_owned() } else { format!("{what}: {}", preview(reason, 2000)) };
    Next::End(End::error("hook_blocked", message))
}

fn pass_gate(state: &State, turns_left: u32) -> Next<Work> {
    match gate::next(state, turns_left) {
        gate::Due::Run(commands) => Next::Work(Work::RunGate(commands)),
        gate::Due::Repair(notice) => tell(Sender::Gate, notice),
        gate::Due::End(end) => Next::End(end),
    }
}

fn tell(source: Sender, text: impl Into<String>) -> Next<Work> {
    Next::Work(Work::Apply(Update { taken: Vec::new(), steps: vec![Step::Told { source, text: text.into() }] }))
}

fn jobs_notice(Jobs { killed, ended, .. }: &Jobs) -> Option<String> {
    let ended = ended.iter().map(|notice| format!("<notification>\n{notice}\n</notification>"));
    let notices: Vec<_> = ended.chain((!killed.is_empty()).then(|| killed_jobs_notice(killed))).collect();
    (!notices.is_empty()).then(|| notices.join("\n"))
}

fn killed_jobs_notice(commands: &[String]) -> String {
    format!(
        "The server has ended the background jobs that these commands started. Start again any that you still need.\n- {}",
        commands.join("\n- ")
    )
}

fn wrap_up_notice(turns_left: u32) -> String {
    let left =
        if turns_left == 1 { "This is your last turn".into() } else { format!("You have {turns_left} turns left") };
    format!("{left}, and tool calls in the last turn are not run. Wrap up now: say what you found and what remains.")
}
