//! An agent that is yet to fetch its repository, whose files may name a runner for it.

use std::time::Duration;

use agent::agent_loop::{self, Agent};
use api::{Outcome, Usage};
use journal::{End, State};
use runner::Runner;
use runtime::{Driver, Halt, Kind, Next};

/// Is whichever kind the run's head names. The other has started nothing, and so has nothing to wait for or to end.
#[derive(Default)]
pub(super) struct Undecided {
    agent: Agent,
    runner: Runner,
}

pub(super) enum Work<A, R> {
    OfAgent(A),
    OfRunner(R),
}

macro_rules! chosen {
    ($self:ident, $state:expr, |$kind:ident| $call:expr) => {
        match ($state.head.runner.is_some(), $self) {
            (false, Undecided { agent: $kind, .. }) => $call,
            (true, Undecided { runner: $kind, .. }) => $call,
        }
    };
}

impl<H: agent_loop::Host + runner::Host> Kind<H> for Undecided {
    type Work = Work<<Agent as Kind<H>>::Work, <Runner as Kind<H>>::Work>;

    fn next(&mut self, driver: &Driver<'_, H>) -> Next<Self::Work> {
        match driver.state.head.runner {
            None => self.agent.next(driver).map(Work::OfAgent),
            Some(_) => self.runner.next(driver).map(Work::OfRunner),
        }
    }

    async fn work(&mut self, driver: &mut Driver<'_, H>, work: Self::Work) -> Result<Option<End>, Halt> {
        match work {
            Work::OfAgent(work) => self.agent.work(driver, work).await,
            Work::OfRunner(work) => self.runner.work(driver, work).await,
        }
    }

    fn park_after(&self, host: &H) -> Option<Duration> {
        self.agent.park_after(host).or(self.runner.park_after(host))
    }

    async fn stirred(&mut self) {
        Kind::<H>::stirred(&mut self.runner).await;
    }

    fn cut_off_call(&mut self, driver: &Driver<'_, H>) -> Option<Usage> {
        chosen!(self, driver.state, |kind| kind.cut_off_call(driver))
    }

    async fn close(&mut self, driver: &mut Driver<'_, H>) {
        chosen!(self, driver.state, |kind| kind.close(driver).await)
    }

    fn may_have_children(&self, state: &State) -> bool {
        chosen!(self, state, |kind| Kind::<H>::may_have_children(kind, state))
    }

    fn yields_to_mail(&self, state: &State, end: &End) -> bool {
        chosen!(self, state, |kind| Kind::<H>::yields_to_mail(kind, state, end))
    }

    async fn conclude(&mut self, driver: &mut Driver<'_, H>, end: End) -> Result<End, Halt> {
        chosen!(self, driver.state, |kind| kind.conclude(driver, end).await)
    }

    fn take_last_mail(&mut self, driver: &mut Driver<'_, H>, outcome: Outcome) {
        chosen!(self, driver.state, |kind| kind.take_last_mail(driver, outcome))
    }

    async fn clean_up(&mut self, driver: &mut Driver<'_, H>) {
        chosen!(self, driver.state, |kind| kind.clean_up(driver).await)
    }
}
