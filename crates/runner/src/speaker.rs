//! The runner as the speaker of a conversation: [`next`] chooses from the journal, and this carries the choice out.

use std::time::Duration;

use api::Outcome;
use conversation::lease::unless_lapsed;
use conversation::publish::Publisher;
use conversation::results::abandoned;
use conversation::{Speaker, checkpoints, gate, sandbox, sync, worktree};
use journal::message::{Message, ToolCall};
use journal::{End, Sender, Step, now};
use runtime::{Driver, Halt, Next, Order};
use tokio::time::timeout;
use workspace::tools::Workspace;

use crate::exchange::{Exchange, Progress};
use crate::next::{Activity, Work, next};
use crate::program::{Program, Start};
use crate::prompt::RESTARTED;
use crate::{Host, routed};

const UNLOADABLE: &str = "its runner failed while it loaded its session, so it goes on from the transcript";

#[derive(Default)]
pub struct Runner {
    /// Opened only once it is needed.
    workspace: Option<Workspace>,
    stage: Stage,
    /// Calls that were approved after their program had been ended. Each may be made once without asking.
    approved: Vec<ToolCall>,
    publisher: Publisher,
}

/// What its program is doing.
#[derive(Default)]
enum Stage {
    #[default]
    Off,
    Idle(Box<Program>),
    Answering(Box<Exchange>),
}

impl<H: Host> Speaker<H> for Runner {
    type Work = Work;

    fn next(&mut self, driver: &Driver<'_, H>) -> Next<Work> {
        let activity = match &self.stage {
            Stage::Off | Stage::Idle(_) => Activity::Idle,
            Stage::Answering(exchange) if exchange.is_resting => Activity::Resting,
            Stage::Answering(_) => Activity::Answering,
        };
        let (state, settings) = (&driver.state, driver.host.settings());
        let runner = state.head.runner.as_ref().and_then(|name| driver.host.runner(name));
        let next = next(state, &driver.inbox, (activity, driver.spent.as_deref()), (&settings, runner), now());
        self.publisher.ahead_of(next, state, Work::Publish)
    }

    async fn work(&mut self, driver: &mut Driver<'_, H>, work: Work) -> Result<Option<End>, Halt> {
        if let Stage::Answering(exchange) = &mut self.stage {
            exchange.is_resting = false;
        }
        let end = Box::pin(self.carry_out(driver, work)).await?;
        let Some(workspace) = &self.workspace else { return Ok(end) };
        sandbox::record(driver, workspace);
        if matches!(self.stage, Stage::Off) {
            checkpoints::close(driver, workspace).await?;
        }
        Ok(checkpoints::end_if_unstored(workspace).or(end))
    }

    /// A program that only waits gives its memory to one that could work, which may be its own child's.
    fn park_after(&self, host: &H) -> Option<Duration> {
        (matches!(self.stage, Stage::Answering(_)) && !host.room().is_wanted()).then(|| host.settings().park_after)
    }

    async fn stirred(&mut self) {
        match &mut self.stage {
            Stage::Answering(exchange) => exchange.stirred().await,
            Stage::Off | Stage::Idle(_) => std::future::pending().await,
        }
    }

    fn was_calling_model(&mut self, driver: &Driver<'_, H>) -> bool {
        let uses_gateway = driver.state.session.is_some() && !driver.state.setup.own_sign_in;
        uses_gateway && matches!(self.next(driver), Next::Work(Work::Prompt))
    }

    async fn close(&mut self, driver: &mut Driver<'_, H>) {
        // Whatever halts it here halts the commit that follows too.
        Box::pin(self.end_program(driver)).await.ok();
    }
}

impl Runner {
    async fn carry_out<H: Host>(&mut self, driver: &mut Driver<'_, H>, work: Work) -> Result<Option<End>, Halt> {
        // These need the files to stand still.
        if matches!(work, Work::RunGate(_) | Work::Sync | Work::Publish) && !matches!(self.stage, Stage::Off) {
            return self.end_program(driver).await.map(|()| None);
        }
        match (work, &mut self.workspace) {
            (Work::Apply(update), _) => driver.apply(update),
            (Work::Serve, _) => routed::advance(driver).await?,
            (Work::AbandonCalls, _) => self.abandon_calls(driver),
            (_, None) => match open_workspace(driver).await? {
                Ok(workspace) => self.workspace = workspace,
                Err(end) => return Ok(Some(end)),
            },
            (Work::RunGate(commands), Some(workspace)) => gate::run(driver, workspace, &commands).await?,
            (Work::Sync, Some(workspace)) => return sync::advance(driver, workspace).await,
            (Work::Publish, Some(workspace)) => return self.publisher.publish(driver, workspace).await,
            (Work::Prompt | Work::Listen, Some(workspace)) => {
                let progress = match std::mem::take(&mut self.stage) {
                    Stage::Off => start(driver, workspace).await?,
                    Stage::Idle(program) => Exchange::begin(driver, workspace, program).await?,
                    Stage::Answering(exchange) => exchange.advance(driver, workspace, &mut self.approved).await?,
                };
                match progress {
                    Progress::Answering(exchange) => self.stage = Stage::Answering(exchange),
                    Progress::Idle(program) => self.stage = Stage::Idle(program),
                    Progress::Over(end) => return Ok(end),
                }
            }
        }
        Ok(None)
    }

    fn abandon_calls<H: Host>(&mut self, driver: &mut Driver<'_, H>) {
        while let Some(open) = driver.state.open_calls.iter().find(|open| open.waits.is_none()) {
            let is_approved = open.approved && !open.started;
            self.approved.extend(is_approved.then(|| open.call.clone()));
            let cause = if is_approved {
                "it was approved only after you were interrupted, so make it again"
            } else {
                "you were interrupted"
            };
            let steps = abandoned(open, cause);
            driver.record_all(steps);
        }
    }

    /// Ends its whole tree, and records what that has changed.
    async fn end_program<H: Host>(&mut self, driver: &mut Driver<'_, H>) -> Result<(), Halt> {
        let Some(workspace) = &self.workspace else { return Ok(()) };
        match std::mem::take(&mut self.stage) {
            Stage::Off => workspace.close().await,
            Stage::Idle(mut program) => {
                // A call for a title may outlive the answer.
                if program.model_calls.any_in_flight() {
                    driver.commit().await?;
                    program.model_calls.await_bills(driver).await;
                }
                program.shut_down(driver, workspace).await?
            }
            Stage::Answering(exchange) => exchange.break_off(driver, workspace).await?,
        }
        sandbox::record(driver, workspace);
        checkpoints::close(driver, workspace).await
    }
}

/// `None` when something interrupts it.
async fn open_workspace<H: Host>(driver: &mut Driver<'_, H>) -> Result<Result<Option<Workspace>, End>, Halt> {
    let (host, state) = (driver.host, driver.state.clone());
    match driver.unless_stopped(None, host.workspace(&state)).await? {
        Some(Ok(workspace)) => worktree::prepare(driver, workspace).await,
        Some(Err(end)) => Ok(Err(end)),
        None => Ok(Ok(None)),
    }
}

async fn start<H: Host>(driver: &mut Driver<'_, H>, workspace: &Workspace) -> Result<Progress, Halt> {
    let (host, name) = (driver.host, driver.state.head.runner.clone().unwrap_or_default());
    let Some(settings) = host.runner(&name) else {
        let message = format!("this node has no runner {name}; add [runners.{name}] to its config.toml");
        return Ok(Progress::Over(Some(End::error("unknown_runner", message))));
    };
    let (limit, mut room) = (driver.state.status.limits.queue_timeout_s, host.room().try_take(settings.memory_mib));
    if room.is_none() {
        driver.record(Step::AwaitsRoom(true));
        let taken =
            driver.unless_stopped(Some(Order::Yield), timeout(limit.0, host.room().take(settings.memory_mib))).await?;
        driver.record(Step::AwaitsRoom(false));
        let too_long =
            || End::because(Outcome::QueueTimeout, format!("its node had no memory for its runner within {limit}"));
        let Ok(taken) = taken.transpose() else { return Ok(Progress::Over(Some(too_long()))) };
        room = taken;
    }
    let Some(mut room) = room else { return Ok(Progress::Over(None)) };
    let (lease, mut kept) = (workspace.watch_lease(), driver.state.session.clone());
    let program = loop {
        match Program::start(driver, workspace, settings, room, kept.take().as_deref()).await? {
            Start::Ready(program) => break program,
            Start::Failed(end) => return unless_lapsed(driver, &lease, end).await.map(Progress::Over),
            Start::Unloadable(its_room) => match unless_lapsed(driver, &lease, UNLOADABLE).await? {
                Some(warning) => {
                    driver.record(Step::Warned(warning.into()));
                    room = its_room;
                }
                None => return Ok(Progress::Over(None)),
            },
            Start::Interrupted => return Ok(Progress::Over(None)),
        }
    };
    let state = &driver.state;
    let has_news = matches!(state.history.last(), Some(Message::User { .. }));
    if !has_news || (state.progress.recoveries > 0 && state.session.is_some()) {
        driver.record(Step::Told { source: Sender::Restart, text: RESTARTED.into() });
    }
    Ok(Progress::Idle(program))
}
