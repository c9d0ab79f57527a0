//! An agent that is yet to fetch its repository, whose files may name a runner for it.

use std::time::Duration;

use agent::agent_loop::{self, Agent};
use conversation::Speaker;
use journal::End;
use runner::Runner;
use runtime::{Driver, Halt, Next};

/// Is whichever speaker the run's head names. The other has started nothing, and so has nothing to wait for or to end.
#[derive(Default)]
pub(super) struct Undecided {
    agent: Agent,
    runner: Runner,
}

pub(super) enum Work<A, R> {
    OfAgent(A),
    OfRunner(R),
}

impl<H: agent_loop::Host + runner::Host> Speaker<H> for Undecided {
    type Work = Work<<Agent as Speaker<H>>::Work, <Runner as Speaker<H>>::Work>;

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
        Speaker::<H>::stirred(&mut self.runner).await;
    }

    fn was_calling_model(&mut self, driver: &Driver<'_, H>) -> bool {
        match driver.state.head.runner {
            None => self.agent.was_calling_model(driver),
            Some(_) => self.runner.was_calling_model(driver),
        }
    }

    async fn close(&mut self, driver: &mut Driver<'_, H>) {
        match driver.state.head.runner {
            None => self.agent.close(driver).await,
            Some(_) => self.runner.close(driver).await,
        }
    }
}
