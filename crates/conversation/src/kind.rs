//! A conversation as a kind of run. Its speaker does the work, and it ends in the same way whoever that is.

use std::time::Duration;

use api::{Outcome, Usage};
use journal::{End, State};
use runtime::{Driver, Halt, Kind, Next};

use super::finish::{close_conversation, conclude};
use super::{Host, worktree};

/// The agent loop, or a runner. Its methods are those of [`Kind`].
pub trait Speaker<H: Host>: Send {
    type Work: Send;

    fn next(&mut self, driver: &Driver<'_, H>) -> Next<Self::Work>;

    fn work(
        &mut self,
        driver: &mut Driver<'_, H>,
        work: Self::Work,
    ) -> impl Future<Output = Result<Option<End>, Halt>> + Send;

    fn park_after(&self, host: &H) -> Option<Duration>;

    fn stirred(&mut self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }

    /// Whether a crashed owner had a model call in flight, going by the journal that it left.
    fn was_calling_model(&mut self, driver: &Driver<'_, H>) -> bool;

    fn close(&mut self, driver: &mut Driver<'_, H>) -> impl Future<Output = ()> + Send;
}

#[derive(Default)]
pub struct Conversation<S> {
    speaker: S,
    /// The run has a worktree, and all of it is saved.
    is_saved: bool,
}

impl<H: Host, S: Speaker<H>> Kind<H> for Conversation<S> {
    type Work = S::Work;

    fn next(&mut self, driver: &Driver<'_, H>) -> Next<S::Work> {
        self.speaker.next(driver)
    }

    fn work(
        &mut self,
        driver: &mut Driver<'_, H>,
        work: S::Work,
    ) -> impl Future<Output = Result<Option<End>, Halt>> + Send {
        self.speaker.work(driver, work)
    }

    fn park_after(&self, host: &H) -> Option<Duration> {
        self.speaker.park_after(host)
    }

    fn stirred(&mut self) -> impl Future<Output = ()> + Send {
        self.speaker.stirred()
    }

    fn cut_off_call(&mut self, driver: &Driver<'_, H>) -> Option<Usage> {
        let state = &driver.state;
        (state.progress.is_at_work() && self.speaker.was_calling_model(driver)).then(|| {
            let usage = Usage { estimated: true, ..Usage::tokens(state.context_tokens(), 0, 0, 0) };
            // A node of another site may not know the model, which must not make the run's whole cost unknown.
            Usage { cost_usd: driver.host.cost(state, &usage).or(state.status.usage.cost_usd.and(Some(0.0))), ..usage }
        })
    }

    fn close(&mut self, driver: &mut Driver<'_, H>) -> impl Future<Output = ()> + Send {
        self.speaker.close(driver)
    }

    fn may_have_children(&self, state: &State) -> bool {
        state.may_have_children
    }

    /// An answer with no call left open stands only while the inbox is empty.
    fn yields_to_mail(&self, state: &State, end: &End) -> bool {
        end.outcome == Outcome::Completed && state.open_calls.is_empty()
    }

    async fn conclude(&mut self, driver: &mut Driver<'_, H>, end: End) -> Result<End, Halt> {
        let (end, is_saved) = conclude(driver, end).await?;
        self.is_saved = is_saved;
        Ok(end)
    }

    fn take_last_mail(&mut self, driver: &mut Driver<'_, H>, outcome: Outcome) {
        close_conversation(driver, outcome);
    }

    async fn clean_up(&mut self, driver: &mut Driver<'_, H>) {
        if self.is_saved {
            Box::pin(worktree::close(driver.host, &driver.state)).await;
        }
    }
}
