//! One prompt and all that follows from it, until the program has answered.

mod calls;
mod listen;
mod model;

use std::time::Duration;

use api::Outcome;
use conversation::checkpoints;
use conversation::results::{abandoned, in_background};
use journal::message::{Message, ToolCall, ToolOutput};
use journal::{End, Mail, Step, Wait};
use runtime::{Driver, Halt, Order};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout};
use workspace::tools::Workspace;

use self::listen::{News, Patience};
use self::model::{ModelCalls, record_bill};
use crate::inflow::Inflow;
use crate::program::{Fault, Program};
use crate::prompt::{Knows, compose};
use crate::{Event, Host};

/// How long a program has to store its session and exit.
const EXIT_GRACE: Duration = Duration::from_secs(1);
/// How long a model call that outlives the answer, such as one for a title, is waited for, so that its count is exact.
const LAST_CALL_GRACE: Duration = Duration::from_secs(2);

pub struct Exchange {
    program: Box<Program>,
    /// The id of the request that holds the prompt.
    prompt: Value,
    inflow: Inflow,
    model_calls: ModelCalls,
    /// Its calls of the server's tools, by their ids in the journal.
    served: Vec<(String, oneshot::Sender<ToolOutput>)>,
    /// How many calls the latest turn has, and whether one may have changed files.
    turn: (u32, bool),
    cancelled_at: Option<Instant>,
    /// What came while it was resting.
    news: Option<News>,
    /// All its calls wait for letters, and the program is silent.
    pub is_resting: bool,
}

pub enum Progress {
    Answering(Box<Exchange>),
    Idle(Box<Program>),
    /// No program is running, and the run may have to end.
    Over(Option<End>),
}

/// Why an exchange does not go on.
enum Break {
    Halted(Halt),
    Answered,
    Ends(End),
    Faulted(Fault),
    /// The program goes on although it was cancelled, so it is to be started again.
    Unheeded,
}

impl From<Halt> for Break {
    fn from(halt: Halt) -> Self {
        Self::Halted(halt)
    }
}

impl Exchange {
    pub async fn begin<H: Host>(
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        mut program: Box<Program>,
    ) -> Result<Progress, Halt> {
        keep_checkpoint_open(driver, workspace).await?;
        if driver.state.session.as_ref() != Some(&program.session) {
            driver.record(Step::Session(program.session.clone()));
        }
        // A successor must know of the session and of the files as they were before the program does anything.
        driver.commit().await?;
        driver.read_mail().await?;
        if driver.interruption(Order::Yield).is_some() || driver.spent.is_some() {
            return Ok(Progress::Idle(program));
        }
        let (state, (text, images)) = (&driver.state, compose(&driver.state, program.knows));
        if !images.is_empty() && !program.takes_images {
            let end = End::error("unsupported_by_runner", "its runner's program takes no `images`");
            shut_down(driver, workspace, program).await;
            return Ok(Progress::Over(Some(end)));
        }
        let images =
            images.into_iter().map(|it| json!({ "type": "image", "mimeType": it.media_type, "data": it.data }));
        let blocks: Vec<_> = [json!({ "type": "text", "text": text })].into_iter().chain(images).collect();
        let prompt =
            program.connection.request("session/prompt", json!({ "sessionId": program.session, "prompt": blocks }));
        program.knows = Knows::UpTo(state.history.len());
        let inflow = Inflow::new(state.status.lifetime_turns + 1, state.setup.secrets.is_empty());
        let (model_calls, served, turn, cancelled_at, news, is_resting) = Default::default();
        Ok(Progress::Answering(Box::new(Self {
            program,
            prompt,
            inflow,
            model_calls,
            served,
            turn,
            cancelled_at,
            news,
            is_resting,
        })))
    }

    /// Answers what the journal has settled, and takes in the next thing that the program or its gateway brings.
    pub async fn advance<H: Host>(
        mut self: Box<Self>,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        approved: &mut Vec<ToolCall>,
    ) -> Result<Progress, Halt> {
        let cause = loop {
            match self.step(driver, workspace, approved).await {
                // A node that drains lets the calls that have started finish.
                Ok(())
                    if driver.interruption(Order::Leave).is_none()
                        && driver.order() == Order::Yield
                        && is_at_work(driver) => {}
                Ok(()) => return Ok(Progress::Answering(self)),
                Err(cause) => break cause,
            }
        };
        let end = match cause {
            Break::Halted(halt) => return Err(halt),
            Break::Answered => return Ok(Progress::Idle(self.program)),
            Break::Ends(end) => {
                self.break_off(driver, workspace).await;
                return Ok(Progress::Over(Some(end)));
            }
            Break::Unheeded => None,
            // It was ended with the node's lease. The commit waits for a new one, or finds that the run is another's.
            Break::Faulted(_) if !workspace.has_lease() => driver.commit().await.map(|()| None)?,
            Break::Faulted(fault) => {
                Some(fault.end(&driver.state, workspace, self.program.connection.latest_errors()).await)
            }
        };
        kill(driver, workspace, self.program).await;
        Ok(Progress::Over(end))
    }

    /// Returns when the program or its gateway brings something while it rests. Cancel-safe.
    pub async fn stirred(&mut self) {
        if self.news.is_none() {
            self.news = Some(self.listen(Patience::default()).await);
        }
        self.is_resting = false;
    }

    /// Ends the program before it has answered.
    pub async fn break_off<H: Host>(mut self: Box<Self>, driver: &mut Driver<'_, H>, workspace: &Workspace) {
        if let Some(News::Gateway(Event::Ended(bill))) = self.news.take() {
            record_bill(driver, &mut self.program, &bill);
        }
        self.cancel();
        self.program.connection.hang_up(EXIT_GRACE).await;
        kill(driver, workspace, self.program).await;
    }

    async fn step<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        approved: &mut Vec<ToolCall>,
    ) -> Result<(), Break> {
        if self.wants_the_word(driver) {
            self.cancel();
        }
        if !all_calls_wait(driver) {
            keep_checkpoint_open(driver, workspace).await?;
        }
        self.close_turn(driver, workspace).await?;
        self.answer_served(driver);
        if self.answer_requests(driver, workspace, approved).await? {
            return Ok(());
        }
        let news = match self.news.take() {
            Some(news) => news,
            None => {
                let (patience, live) = (self.patience(driver), self.inflow.live.clone());
                let yields_to = if is_at_work(driver) { Order::Leave } else { Order::Yield };
                let listened = match self.cancelled_at {
                    // The steer that it was cancelled for stays in the inbox until it has answered.
                    Some(_) => driver.unless_stopped(Some(yields_to), self.listen(patience)).await?,
                    None => driver.interruptible(&live, yields_to, self.listen(patience)).await?.ok(),
                };
                let Some(news) = listened else { return Ok(()) };
                news
            }
        };
        match news {
            News::Due => self.record_due(driver, workspace).await,
            News::Gateway(Event::Called { name, args, answer }) => {
                keep_checkpoint_open(driver, workspace).await?;
                self.record_served(driver, workspace, (name, args), answer);
                Ok(())
            }
            News::Gateway(event) => self.follow_model_call(driver, event).await,
            News::Answered(result) => Err(self.finish(driver, workspace, result)),
            News::Faulted(fault) => Err(Break::Faulted(fault)),
            News::Unheeded => Err(Break::Unheeded),
            News::Quiet => {
                // What others do to the files while it waits is not its doing.
                checkpoints::close(driver, workspace).await?;
                self.is_resting = true;
                Ok(())
            }
        }
    }

    /// The protocol has no way to add to a turn, so a steer ends it: at once, or else between two of the program's steps.
    fn wants_the_word<H: Host>(&self, driver: &Driver<'_, H>) -> bool {
        let is_between_steps = self.inflow.is_calling && driver.state.open_calls.is_empty();
        let is_due = |mail: &Mail| matches!(mail, Mail::Steer { interrupt, .. } if *interrupt || is_between_steps);
        driver.inbox.iter().any(|letter| is_due(&letter.mail))
            || (is_between_steps && driver.state.progress.structured.is_some())
    }

    fn cancel(&mut self) {
        if self.cancelled_at.is_none() {
            self.cancelled_at = Some(Instant::now());
            self.program.cancel();
            // It drops the results of the server's tools that come now, so the next prompt repeats them.
            if !self.served.is_empty() {
                self.program.knows = Knows::ItsSession;
            }
        }
        for request in self.inflow.calls.iter_mut().flat_map(|call| call.requests.drain(..)) {
            self.program.connection.answer(request.id.clone(), request.answer(None));
        }
    }

    /// Records the program's answer.
    fn finish<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        result: Result<Value, String>,
    ) -> Break {
        while let Some(open) = driver.state.open_calls.first() {
            let steps = match open.waits {
                Some(Wait::Answer(child) | Wait::End(child)) => vec![in_background(open, child)],
                _ => abandoned(open, "your turn ended"),
            };
            driver.record_all(steps);
        }
        // The gateway sends a bill before the program can have read the end of its call.
        while let Ok(event) = self.program.events.1.try_recv() {
            self.note(driver, event);
        }
        if self.cancelled_at.is_some() {
            return Break::Answered;
        }
        // Some programs answer as if all were well.
        if let Some(failure) = self.model_calls.failure() {
            return Break::Ends(End::error("provider_error", failure));
        }
        let result = match result {
            Ok(result) => result,
            Err(error) => return Break::Faulted(Fault::Failed(format!("failed: {error}"))),
        };
        let reason = result["stopReason"].as_str().unwrap_or_default();
        let has_said_all = self.inflow.text.is_empty() && driver.state.progress.structured.is_some();
        if !has_said_all && (reason == "end_turn" || !self.inflow.text.is_empty()) {
            self.record_reply(driver, workspace, None);
        }
        match reason {
            "end_turn" => Break::Answered,
            "max_tokens" => Break::Ends(End::error("output_limit", "its runner stopped at the model's output limit")),
            "max_turn_requests" => {
                Break::Ends(End::because(Outcome::TurnLimit, "its runner stopped at its own limit on turns"))
            }
            "refusal" => Break::Ends(End::error("refused", "the model refused to go on")),
            other => {
                Break::Faulted(Fault::Failed(format!("stopped unasked, with the reason {}", api::text::quoted(other))))
            }
        }
    }

    /// Gives the program the results that the journal now has for its calls of the server's tools.
    fn answer_served<H: Host>(&mut self, driver: &Driver<'_, H>) {
        let state = &driver.state;
        for (id, answer) in
            self.served.extract_if(.., |(id, _)| state.open_calls.iter().all(|open| open.call.id != *id))
        {
            let result = state.history.iter().rev().find_map(|message| match message {
                Message::Tool(result) if result.call_id == id => Some(result.output.clone()),
                _ => None,
            });
            // It fails if the program has given the call up.
            answer.send(result.unwrap_or_default()).ok();
        }
    }
}

/// Ends a program that has answered.
pub async fn shut_down<H: Host>(driver: &mut Driver<'_, H>, workspace: &Workspace, mut program: Box<Program>) {
    let last_calls = async {
        while program.calls_in_flight > 0
            && let Some(event) = program.events.1.recv().await
        {
            if let Event::Ended(bill) = event {
                record_bill(driver, &mut program, &bill);
            }
        }
    };
    timeout(LAST_CALL_GRACE, last_calls).await.ok();
    program.connection.hang_up(EXIT_GRACE).await;
    kill(driver, workspace, program).await;
}

/// Ends a program's whole tree, and counts the model calls that this cuts off.
async fn kill<H: Host>(driver: &mut Driver<'_, H>, workspace: &Workspace, mut program: Box<Program>) {
    workspace.close().await;
    workspace.network().proxy().inspect(|proxy| proxy.set_gateway(None));
    program.gateway.guard.token().cancel();
    while program.calls_in_flight > 0
        && let Ok(Some(event)) = timeout(LAST_CALL_GRACE, program.events.1.recv()).await
    {
        if let Event::Ended(bill) = event {
            record_bill(driver, &mut program, &bill);
        }
    }
}

/// The program does not say when it is about to write, so a checkpoint is open for as long as it works.
async fn keep_checkpoint_open<H: Host>(driver: &mut Driver<'_, H>, workspace: &Workspace) -> Result<(), Halt> {
    match driver.state.checkpoints.open {
        Some(_) => Ok(()),
        None => checkpoints::open(driver, workspace, workspace.reach_of_commands()).await,
    }
}

fn all_calls_wait<H: Host>(driver: &Driver<'_, H>) -> bool {
    let calls = &driver.state.open_calls;
    !calls.is_empty() && calls.iter().all(|open| open.waits.is_some())
}

/// Whether one of the program's own calls is running.
fn is_at_work<H: Host>(driver: &Driver<'_, H>) -> bool {
    let state = &driver.state;
    state
        .open_calls
        .iter()
        .any(|open| open.started && open.waits.is_none() && !state.setup.routes.contains_key(&open.call.name))
}
