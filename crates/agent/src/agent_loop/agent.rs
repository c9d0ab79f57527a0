//! The agent loop: [`next`] chooses from the journal, and this carries the choice out.

use std::time::Duration;

use conversation::publish::Publisher;
use conversation::{Speaker, checkpoints, gate, sandbox, sync};
use journal::{End, Jobs, Step, now};
use runtime::{Driver, Halt, Next, Update};

use super::Host;
use super::next::{Work, next};
use super::resources::Resources;
use super::results::finish;

/// The agent, as the speaker of a conversation.
#[derive(Default)]
pub struct Agent {
    /// Got only once the model or a tool is needed.
    resources: Option<Resources>,
    publisher: Publisher,
}

impl<H: Host> Speaker<H> for Agent {
    type Work = Work;

    fn next(&mut self, driver: &Driver<'_, H>) -> Next<Work> {
        let (state, host) = (&driver.state, driver.host);
        // A fork of an isolated run starts from a checkpoint, which must hold its children's work too.
        let needs_checkpoint =
            state.status.worktree.is_some() && self.resources.as_ref().is_some_and(|it| it.children_wrote);
        match next(state, &driver.inbox, driver.spent.as_deref(), &host.settings(), host.hooks(), now()) {
            Next::Work(Work::AskModel) | Next::Wait(_) if needs_checkpoint => Next::Work(Work::Checkpoint),
            next => self.publisher.ahead_of(next, state, Work::Publish),
        }
    }

    async fn work(&mut self, driver: &mut Driver<'_, H>, work: Work) -> Result<Option<End>, Halt> {
        if self.resources.is_none() {
            self.record_jobs(driver);
        }
        let end = self.carry_out(driver, work).await?;
        if let Some(resources) = &self.resources {
            resources.open_hosts(&driver.state, None);
            sandbox::record(driver, &resources.workspace);
        }
        if let Some(resources) = self.resources.as_ref().filter(|_| driver.state.checkpoints.open.is_some()) {
            Box::pin(checkpoints::close(driver, &resources.workspace)).await?;
        }
        self.record_jobs(driver);
        Ok(self.resources.as_ref().and_then(|resources| checkpoints::end_if_unstored(&resources.workspace)).or(end))
    }

    fn park_after(&self, host: &H) -> Option<Duration> {
        self.resources.as_ref()?.workspace.jobs().any_running().then(|| host.settings().park_after)
    }

    /// All that comes before a model call is stored first, so the journal that a crash in one leaves calls for it again.
    fn was_calling_model(&mut self, driver: &Driver<'_, H>) -> bool {
        matches!(self.next(driver), Next::Work(Work::AskModel))
    }

    async fn close(&mut self, driver: &mut Driver<'_, H>) {
        if let Some(resources) = &self.resources {
            resources.close().await;
            sandbox::record(driver, &resources.workspace);
        }
        self.record_jobs(driver);
    }
}

impl Agent {
    async fn carry_out<H: Host>(&mut self, driver: &mut Driver<'_, H>, work: Work) -> Result<Option<End>, Halt> {
        match (work, &mut self.resources) {
            (Work::Apply(Update { taken, steps }), _) => {
                driver.apply(Update { taken, steps: finish(&driver.state, driver.host.hooks(), steps) });
            }
            (_, None) => match Box::pin(Resources::get(driver)).await? {
                Ok(resources) => self.resources = resources,
                Err(end) => return Ok(Some(end)),
            },
            (Work::RunGate(commands), Some(resources)) => {
                Box::pin(gate::run(driver, &resources.workspace, &commands)).await?
            }
            (Work::Sync, Some(resources)) => return Box::pin(sync::advance(driver, &mut resources.workspace)).await,
            (Work::Publish, Some(resources)) => {
                return Box::pin(self.publisher.publish(driver, &resources.workspace)).await;
            }
            (Work::CheckAnswer, Some(resources)) => Box::pin(resources.check_answer(driver)).await?,
            (Work::RunTools, Some(resources)) => Box::pin(resources.run_tools(driver)).await?,
            (Work::Checkpoint, Some(resources)) => {
                resources.children_wrote = false;
                Box::pin(checkpoints::open(driver, &resources.workspace, resources.workspace.reach_of_commands()))
                    .await?;
            }
            (Work::AskModel, Some(resources)) if resources.instructed_turn != driver.state.status.lifetime_turns => {
                Box::pin(resources.tell_of_subfolders(driver)).await;
            }
            // A crash must cost at most one model call. The receipt may also bring mail or a spent budget.
            (Work::AskModel, _) if !driver.is_stored() => Box::pin(driver.commit()).await?,
            (Work::AskModel, Some(resources)) => return resources.ask_model(driver).await,
        }
        Ok(None)
    }

    fn record_jobs<H: Host>(&self, driver: &mut Driver<'_, H>) {
        let recorded = &driver.state.jobs;
        let jobs = match self.resources.as_ref().map(|resources| resources.workspace.jobs()) {
            Some(live) => Jobs {
                latest_id: live.latest_id(),
                ..recorded.updated(live.running(), live.take_killed(), live.take_notices())
            },
            // Any that the journal shows as running ended with an earlier owner's claim.
            None => recorded.updated(Vec::new(), recorded.running.clone(), Vec::new()),
        };
        if jobs != *recorded {
            driver.record(Step::Jobs(Box::new(jobs)));
        }
    }
}
