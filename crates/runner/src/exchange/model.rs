//! A program's model calls: admitted against the budget and counted at the gateway, or else estimated.

use api::{Outcome, Usage};
use journal::estimate::tokens_in;
use journal::{End, State, Step};
use runtime::{Driver, Order};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::{Break, Exchange};
use crate::program::Program;
use crate::{Bill, Event, Host, Pass};

#[derive(Default)]
pub struct ModelCalls {
    has_succeeded: bool,
    /// That of the latest call, and whether that was an aside.
    failure: Option<(String, bool)>,
    /// Calls that came when the exchange was ending. To refuse them would have the program report an error.
    held: Vec<oneshot::Sender<Pass>>,
    /// The size of the context after the latest estimate.
    estimated_context: u64,
}

impl ModelCalls {
    /// Why the program cannot have got its answer from the model, if it cannot.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_ref().map(|(message, _)| message.as_str())
    }

    /// A program does without an aside, unless it makes no other calls.
    fn note(&mut self, failure: Option<String>, is_aside: bool) {
        let outranks = !is_aside || self.failure.as_ref().is_none_or(|(_, was_aside)| *was_aside);
        self.has_succeeded |= failure.is_none();
        match failure {
            Some(_) if is_aside && self.has_succeeded => {}
            failure if outranks => self.failure = failure.map(|message| (message, is_aside)),
            _ => {}
        }
    }

    /// For a reply of a program that has its own sign-in. What the reply before it was sent is taken to be cached.
    pub fn estimate(&mut self, state: &State, reported_context: Option<u64>, output_bytes: usize) -> Usage {
        let context = state.context_tokens().max(reported_context.unwrap_or_default());
        let cached = self.estimated_context.min(context);
        let usage =
            Usage { estimated: true, ..Usage::tokens(context - cached, tokens_in(output_bytes).max(1), cached, 0) };
        self.estimated_context = usage.context();
        usage
    }
}

impl Exchange {
    pub(super) async fn follow_model_call<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        event: Event,
    ) -> Result<(), Break> {
        match event {
            Event::Wanted(pass) if self.cancelled_at.is_some() || driver.order() != Order::Work => {
                self.model_calls.held.push(pass)
            }
            Event::Wanted(pass) => {
                // All that it has used is stored first, and the receipt tells of the budgets above it too.
                driver.commit().await?;
                if let Some(spent) = &driver.spent {
                    self.model_calls.held.push(pass);
                    return Err(Break::Ends(End::because(Outcome::BudgetLimit, spent)));
                }
                self.program.calls_in_flight += 1;
                // If nobody takes the pass, its bill is empty.
                pass.send(Pass::new(self.program.events.0.clone())).ok();
            }
            Event::Ended(bill) if bill.is_hopeless => {
                record_bill(driver, &mut self.program, &bill);
                return Err(Break::Ends(End::error("provider_error", bill.failure.unwrap_or_default())));
            }
            event => self.note(driver, event),
        }
        Ok(())
    }

    /// Takes note of a model call that is over. Any other event is refused by being dropped.
    pub(super) fn note<H: Host>(&mut self, driver: &mut Driver<'_, H>, event: Event) {
        match event {
            Event::Ended(bill) => {
                record_bill(driver, &mut self.program, &bill);
                self.inflow.heard_at = Instant::now();
                self.inflow.live.touch();
                if bill.failure.is_some() || bill.usage != Usage::default() {
                    self.model_calls.note(bill.failure, bill.is_aside);
                }
            }
            Event::Refused(reason) => self.model_calls.note(Some(reason), true),
            Event::Wanted(_) | Event::Called { .. } => {}
        }
    }
}

pub fn record_bill<H: Host>(driver: &mut Driver<'_, H>, program: &mut Program, bill: &Bill) {
    program.calls_in_flight -= 1;
    let Bill { usage, is_aside, .. } = *bill;
    match &bill.failure {
        Some(failure) if !is_aside => driver.record(Step::Wasted { usage, error: Some(failure.clone()), retry: None }),
        _ if usage != Usage::default() => driver.record(Step::Metered { usage, is_aside }),
        _ => {}
    }
}
