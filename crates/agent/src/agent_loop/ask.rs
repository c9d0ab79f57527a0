//! One attempt at a model call, for a turn or for a compaction, and what follows its failure.

use std::pin::pin;
use std::time::Duration;

use api::{CompactionReason, Seconds, Usage};
use futures_util::{FutureExt, TryFutureExt};
use journal::message::{Message, Reply};
use journal::tool::Tool;
use journal::{End, Retry, Route, Setup, State, Step};
use models::{Failure, FailureKind, Model, RetryPolicy, Session, SessionOptions, Ticket};
use runtime::{Driver, Halt, Interruption, LiveOutput, Order};
use tokio::time::timeout;

use super::Host;
use super::fallback::next_model;
use super::resources::Resources;
use crate::compaction::{self, Job};

/// The most compactions for one turn: one that keeps the recent turns, and one that does not.
const MAX_COMPACTIONS: u32 = 2;
/// A shorter wait for the provider is not worth two steps in the journal, and counts as work.
const NOTABLE_WAIT: Duration = Duration::from_millis(250);
const UNBILLED: &str = "sent no bill and is on no price list, so the run's cost is unknown, which spends any limit on \
    cost; give it a `price` under [models]";

enum Admission {
    Now,
    /// Time has passed, so the next step must be chosen anew.
    Later,
    Never(Failure),
}

/// What came of an attempt.
enum Outcome {
    Done(Step),
    /// It was dropped, or it failed and will be made again.
    Again,
    Failed(Failure),
}

impl Resources {
    /// Returns the end that a failure calls for, if it does.
    pub(super) async fn ask_model<H: Host>(&mut self, driver: &mut Driver<'_, H>) -> Result<Option<End>, Halt> {
        let new_ticket = || {
            let has_fallback = next_model(&driver.state, driver.host).is_some();
            Box::new(Ticket::new(self.model.clone(), RetryPolicy { has_fallback, ..driver.host.retry_policy() }))
        };
        let mut ticket = self.ticket.take().unwrap_or_else(new_ticket);
        let admission = Box::pin(admit(driver, &mut ticket, &self.model)).await?;
        let compaction = compaction::due(&driver.state, &self.model);
        let outcome = match (admission, compaction) {
            (Admission::Now, None) => self.take_turn(driver, &mut ticket).await?,
            (Admission::Now, Some(reason)) => Box::pin(self.compact(driver, &mut ticket, reason)).await?,
            (Admission::Later, _) => Outcome::Again,
            (Admission::Never(failure), _) => Outcome::Failed(failure),
        };
        if !matches!(outcome, Outcome::Again) {
            await_provider(driver, false);
        }
        match outcome {
            Outcome::Again => self.ticket = Some(ticket),
            Outcome::Done(step) => {
                let loses_cost = step.usage().is_some_and(|usage| usage.cost_usd.is_none());
                if loses_cost && driver.state.status.usage.cost_usd.is_some() && self.model.has_price() {
                    driver.record(Step::Warned(format!("{} {UNBILLED}", self.model.id())));
                }
                driver.record(step);
            }
            Outcome::Failed(Failure { kind: FailureKind::Transient | FailureKind::Busy { .. }, message })
                if compaction.is_some()
                    && let Some(model) = next_model(&driver.state, driver.host) =>
            {
                Box::pin(self.fall_back(driver, model, &message)).await?;
            }
            // The turn may still fit, and if not, its own failure ends the run.
            Outcome::Failed(_) if compaction.is_some() => driver.record(Step::CompactionSkipped),
            Outcome::Failed(failure) => return Box::pin(self.after_failure(driver, failure)).await,
        }
        Ok(None)
    }

    async fn take_turn<H: Host>(&mut self, driver: &mut Driver<'_, H>, ticket: &mut Ticket) -> Result<Outcome, Halt> {
        let (state, idle) = (&driver.state, driver.host.settings().model_idle);
        let session = self.session.get_or_insert_with(|| open_session(state, &self.model, idle));
        // Children in the background may be at work in the same files.
        self.children_wrote |= !state.unheard.is_empty();
        let turn = state.status.lifetime_turns + 1;
        let answer = {
            let (live, history) = (LiveOutput::new(turn), state.history.clone());
            let on_delta = |kind, text: &str| {
                ticket.note_served();
                match kind {
                    Some(kind) => live.push(kind, text),
                    None => live.touch(),
                }
            };
            let asking = session.ask(&history, &on_delta).inspect_err(|_| live.discard());
            attend_call(driver, &live, ticket, asking).await?
        };
        let answer = answer.map(|reply| reply.map(|reply| Step::Replied(with_call_ids(reply, turn))));
        Ok(settle(driver, ticket, answer, session.take_wasted()))
    }

    async fn compact<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        ticket: &mut Ticket,
        reason: CompactionReason,
    ) -> Result<Outcome, Halt> {
        let Some(mut job) = Job::plan(&driver.state, reason) else { return Ok(Outcome::Done(Step::CompactionSkipped)) };
        // It would not fit the new history.
        self.session = None;
        let (live, idle) = (LiveOutput::new(0), driver.host.settings().model_idle);
        let answer = attend_call(driver, &live, ticket, job.run(&self.model, ticket, idle)).await?;
        let answer = answer.map(|compaction| compaction.map(|compaction| Step::Compacted(Box::new(compaction))));
        Ok(settle(driver, ticket, answer, job.take_wasted()))
    }

    /// Changes the history or the model so that the turn can be tried again, or returns the run's end.
    async fn after_failure<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        failure: Failure,
    ) -> Result<Option<End>, Halt> {
        let (state, blames_images) = (&driver.state, failure.blames_images());
        let Failure { kind, message } = failure;
        Ok(match kind {
            FailureKind::Overflow
                if state.progress.compactions < MAX_COMPACTIONS
                    && Job::plan(state, CompactionReason::Overflow).is_some() =>
            {
                driver.record(Step::CompactionAsked(CompactionReason::Overflow));
                None
            }
            // The run never chose this window, and the next model's may be larger.
            FailureKind::Overflow
                if !state.progress.abandoned_models.is_empty()
                    && let Some(model) = next_model(state, driver.host) =>
            {
                self.fall_back(driver, model, &message).await.map(|()| None)?
            }
            FailureKind::Overflow => Some(End::error("context_overflow", message)),
            // Too many pixels, a damaged file or a blind model would otherwise fail every later call of the run too.
            FailureKind::Permanent | FailureKind::Transient
                if blames_images && state.droppable_images().next().is_some() =>
            {
                self.session = None;
                if state.droppable_images().any(|at| matches!(state.history[at], Message::User { .. })) {
                    driver.record(Step::Warned(format!("the images that were sent to it are left out: {message}")));
                }
                driver.record(Step::ImagesDropped);
                None
            }
            FailureKind::Refused => Some(End::error("refused", message)),
            FailureKind::Permanent | FailureKind::Transient | FailureKind::Busy { .. } => {
                match next_model(state, driver.host) {
                    Some(model) => self.fall_back(driver, model, &message).await.map(|()| None)?,
                    None => Some(End::error("provider_error", message)),
                }
            }
        })
    }
}

/// Records that the run has begun or ceased to wait for its provider, if that is news.
fn await_provider<H: Host>(driver: &mut Driver<'_, H>, awaits: bool) {
    if driver.state.progress.awaits_provider != awaits {
        driver.record(Step::AwaitsProvider(awaits));
    }
}

/// Waits until the provider takes the call, and learns the window that the call will have.
async fn admit<H: Host>(driver: &mut Driver<'_, H>, ticket: &mut Ticket, model: &Model) -> Result<Admission, Halt> {
    let (live, mut waiting) = (LiveOutput::new(0), pin!(ticket.wait()));
    let admitted = match waiting.as_mut().now_or_never() {
        Some(admitted) => admitted,
        None => {
            // Whatever cuts the wait short is seen again when the next step is chosen.
            let admitted =
                match driver.interruptible(&live, Order::Yield, timeout(NOTABLE_WAIT, waiting.as_mut())).await? {
                    Ok(Ok(admitted)) => Ok(admitted),
                    Ok(Err(_elapsed)) => {
                        await_provider(driver, true);
                        driver.interruptible(&live, Order::Yield, waiting).await?
                    }
                    Err(interruption) => Err(interruption),
                };
            if let Ok(Err(failure)) = admitted {
                return Ok(Admission::Never(failure));
            }
            // Other runs may have spent a shared budget meanwhile.
            return driver.commit().await.map(|()| Admission::Later);
        }
    };
    if let Err(failure) = admitted {
        return Ok(Admission::Never(failure));
    }
    // After a failure the wait goes on until the provider serves the call, so that each attempt costs one step.
    if driver.state.progress.failures == 0 {
        await_provider(driver, false);
    }
    match driver.interruptible(&live, Order::Leave, model.learn_window(driver.host.settings().model_idle)).await? {
        Ok(Some(window)) if window != driver.state.context_window => driver.record(Step::WindowLearned(window)),
        Ok(_) => {}
        Err(_interrupted) => return Ok(Admission::Later),
    }
    Ok(Admission::Now)
}

/// Waits for a call. If the run was waiting for its provider, its time counts again from the call's first output.
async fn attend_call<H: Host, T>(
    driver: &mut Driver<'_, H>,
    live: &LiveOutput,
    ticket: &Ticket,
    call: impl Future<Output = T>,
) -> Result<Result<T, Interruption>, Halt> {
    let mut call = pin!(call);
    if driver.state.progress.awaits_provider {
        let start = async {
            tokio::select! {
                biased;
                done = &mut call => Some(done),
                () = ticket.served() => None,
            }
        };
        match Box::pin(driver.interruptible(live, Order::Leave, start)).await?.transpose() {
            Some(ended) => return Ok(ended),
            None => await_provider(driver, false),
        }
    }
    driver.interruptible(live, Order::Leave, call).await
}

/// Records an attempt that failed or was dropped, and what it has `wasted`.
fn settle<H: Host>(
    driver: &mut Driver<'_, H>,
    ticket: &mut Ticket,
    answer: Result<Result<Step, Failure>, Interruption>,
    wasted: Usage,
) -> Outcome {
    let failure = match answer {
        Ok(Ok(step)) => {
            ticket.note_served();
            return Outcome::Done(step);
        }
        Ok(Err(failure)) => failure,
        Err(_interrupted) => {
            ticket.release();
            if wasted != Usage::default() {
                driver.record(Step::Wasted { usage: wasted, error: None, retry: None });
            }
            return Outcome::Again;
        }
    };
    let (attempt, error) = (driver.state.progress.failures + 1, Some(failure.message.clone()));
    let delay = ticket.fail(failure, attempt);
    let retry = delay.as_ref().ok().map(|delay| Retry { attempt, delay: Seconds(*delay) });
    if retry.is_some() {
        tracing::warn!(attempt, error, "a model call failed, and will be retried");
        await_provider(driver, true);
    }
    driver.record(Step::Wasted { usage: wasted, error, retry });
    delay.map_or_else(Outcome::Failed, |_| Outcome::Again)
}

fn open_session(state: &State, model: &Model, idle: Duration) -> Session {
    let options = SessionOptions {
        system: &state.setup.system,
        tools: &state.setup.tools,
        thinking: state.head.thinking,
        service_tier: state.head.service_tier,
        cache_key: &state.head.id.to_string(),
        may_wait_long: may_wait_long(&state.setup),
        idle,
    };
    Session::new(model.clone(), options)
}

/// Whether the run can come to wait for other runs, for its client or for a person. The cache's life is set by the
/// request before such a wait, when nothing more is known.
fn may_wait_long(setup: &Setup) -> bool {
    let waits = |route: &Route| matches!(route, Route::Server | Route::Client { .. });
    setup.routes.values().any(waits)
        || !setup.definition.ask_tools.is_empty()
        || setup.definition.tools.contains(&Tool::AskUser)
}

fn with_call_ids(mut reply: Reply, turn: u32) -> Reply {
    for (call, number) in reply.calls.iter_mut().zip(1..) {
        call.id = format!("call_{turn}_{number}");
    }
    reply
}
