//! The model calls that one program makes through the gateway: each is admitted against the budget, and counted.

use std::collections::VecDeque;
use std::time::Duration;

use api::{Outcome, Usage};
use journal::{End, Step};
use runtime::{Driver, Halt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::{Bill, Event, Events, Host, Pass, Wanted};

/// What a call in flight is expected to write.
const EXPECTED_OUTPUT: u64 = 4096;
/// How long the bills of the last calls are waited for.
const LAST_BILLS: Duration = Duration::from_secs(2);

pub struct ModelCalls {
    pub sender: Events,
    events: mpsc::UnboundedReceiver<Event>,
    waiting: VecDeque<Wanted>,
    /// What each call in flight is expected to use.
    in_flight: Vec<u64>,
    cancel: CancellationToken,
    /// How the latest call for a turn and the latest aside have ended, since the latest prompt.
    of_turn: Option<Result<(), String>>,
    of_aside: Option<Result<(), String>>,
    /// The latest call for a turn stopped at the output limit.
    pub is_cut: bool,
    /// How many calls for a turn have been answered since this was last reset.
    pub answers: u32,
}

impl ModelCalls {
    pub fn new() -> Self {
        let ((sender, events), (waiting, in_flight, cancel)) = (mpsc::unbounded_channel(), Default::default());
        Self { sender, events, waiting, in_flight, cancel, of_turn: None, of_aside: None, is_cut: false, answers: 0 }
    }

    /// Cancel-safe.
    pub async fn next_event(&mut self) -> Event {
        self.events.recv().await.expect("it holds a sender")
    }

    pub fn any_in_flight(&self) -> bool {
        !self.in_flight.is_empty()
    }

    /// Takes in an event, and returns the end that it calls for. A call of a tool is refused by being dropped.
    pub fn note<H: Host>(&mut self, driver: &mut Driver<'_, H>, event: Event) -> Option<End> {
        match event {
            Event::Wanted(wanted) => self.waiting.push_back(wanted),
            Event::Ended(bill) => return self.settle(driver, bill),
            Event::Refused { reason, is_aside } => *self.latest(is_aside) = Some(Err(reason)),
            Event::Called { .. } => {}
        }
        None
    }

    /// Lets the waiting calls start, as far as those in flight cannot spend the budget. Returns the end if that is spent.
    pub async fn admit<H: Host>(&mut self, driver: &mut Driver<'_, H>) -> Result<Option<End>, Halt> {
        while !self.waiting.is_empty() && !self.could_spend_budget(driver) {
            // All that it has used is stored first, and the receipt tells of the budgets above it too.
            driver.commit().await?;
            let Some(wanted) = self.waiting.pop_front().filter(|wanted| !wanted.pass.is_closed()) else { continue };
            match &driver.spent {
                // The answer may be complete, and can do without.
                Some(_) if wanted.is_aside && self.of_turn.is_some() => {}
                Some(spent) => {
                    self.waiting.push_front(wanted);
                    return Ok(Some(End::because(Outcome::BudgetLimit, spent)));
                }
                None => {
                    let expected = wanted.input_tokens + EXPECTED_OUTPUT;
                    self.in_flight.push(expected);
                    // If nobody takes the pass, its bill is empty.
                    wanted.pass.send(Pass::new(self.sender.clone(), expected, self.cancel.clone())).ok();
                }
            }
        }
        Ok(None)
    }

    /// For when the program has answered a prompt. Says why that answer cannot be the model's, if it cannot. A program
    /// does without an aside, unless it makes no other calls.
    pub fn take_failure<H: Host>(&mut self, driver: &mut Driver<'_, H>) -> Option<String> {
        // The gateway sends a bill before the program can have read the end of its call.
        while let Ok(event) = self.events.try_recv() {
            self.note(driver, event);
        }
        self.waiting.clear();
        self.of_turn.take().or(self.of_aside.take())?.err()
    }

    pub fn cut_off(&mut self) {
        std::mem::take(&mut self.cancel).cancel();
    }

    /// Waits a moment for the calls in flight to end.
    pub async fn await_bills<H: Host>(&mut self, driver: &mut Driver<'_, H>) {
        let bills = async {
            while self.any_in_flight() {
                let event = self.next_event().await;
                self.note(driver, event);
            }
        };
        timeout(LAST_BILLS, bills).await.ok();
    }

    fn could_spend_budget<H: Host>(&self, driver: &Driver<'_, H>) -> bool {
        let (status, expected) = (&driver.state.status, Usage::tokens(self.in_flight.iter().sum(), 0, 0, 0));
        let cost = || Some(status.tree_usage.cost_usd? + driver.host.cost(&driver.state, &expected)?);
        let is_too_dear = |limit| cost().is_none_or(|cost| cost >= limit);
        self.any_in_flight()
            && (status.tree_usage.total + expected.total >= status.limits.max_tokens
                || status.limits.max_cost_usd.is_some_and(is_too_dear))
    }

    fn settle<H: Host>(&mut self, driver: &mut Driver<'_, H>, bill: Bill) -> Option<End> {
        let Bill { usage, is_aside, is_cut, failure, is_hopeless, expected, took } = bill;
        self.in_flight.iter().position(|it| *it == expected).map(|at| self.in_flight.swap_remove(at));
        match &failure {
            Some(failure) if !is_aside => {
                driver.record(Step::Wasted { usage, error: Some(failure.clone()), retry: None })
            }
            _ if usage != Usage::default() => driver.record(Step::Metered { usage, is_aside, took }),
            Some(_) => {}
            None => return None,
        }
        if !is_aside {
            self.is_cut = is_cut;
            self.answers += u32::from(failure.is_none());
        }
        *self.latest(is_aside) = Some(failure.clone().map_or(Ok(()), Err));
        failure.filter(|_| is_hopeless).map(|failure| End::error("provider_error", failure))
    }

    fn latest(&mut self, is_aside: bool) -> &mut Option<Result<(), String>> {
        if is_aside { &mut self.of_aside } else { &mut self.of_turn }
    }
}
