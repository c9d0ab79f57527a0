//! One prompt and all that follows from it, until the program has answered.

mod calls;
mod listen;

use std::sync::Arc;

use api::Outcome;
use conversation::checkpoints;
use conversation::lease::unless_lapsed;
use conversation::results::{abandoned, in_background};
use journal::message::{Message, ToolCall, ToolOutput};
use journal::{End, Mail, OpenCall, Setup, State, Step, Wait};
use runtime::{Driver, Halt, Order};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::Instant;
use workspace::tools::Workspace;

use self::listen::{News, Patience};
use crate::connection::Fault;
use crate::inflow::Inflow;
use crate::program::{Program, end_for};
use crate::prompt::{Knows, compose};
use crate::{Event, Host};

const MAX_RECORDED_BYTES: usize = 64 << 20;
const NO_IMAGES: &str = "its runner's program takes no `images`";

pub struct Exchange {
    program: Box<Program>,
    /// The id of the request that holds the prompt.
    prompt: Value,
    inflow: Inflow,
    setup: Arc<Setup>,
    /// Its calls of the server's tools, by their ids in the journal.
    served: Vec<(String, oneshot::Sender<ToolOutput>)>,
    calls_in_turn: usize,
    /// Of its texts and of the arguments of its calls.
    recorded_bytes: usize,
    /// A call has been closed in the journal while it still ran.
    has_background_call: bool,
    /// A call of the latest turn may have changed files.
    may_have_written: bool,
    /// The size of the context after the latest reply whose usage was estimated.
    estimated_context: u64,
    cancelled_at: Option<Instant>,
    /// One of the program's own calls was running when it was cancelled.
    has_cut_call: bool,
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
    /// The program or a command of its own may go on although it was cancelled, so it is to be started again.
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
        if driver.state.session.as_ref() != Some(&program.session.id) {
            driver.record(Step::Session(program.session.id.clone()));
        }
        // A successor must know of the session and of the files as they were before the program does anything.
        driver.commit().await?;
        driver.read_mail().await?;
        if driver.interruption(Order::Yield).is_some() || driver.spent.is_some() {
            return Ok(Progress::Idle(program));
        }
        let (state, (mut text, mut images)) = (&driver.state, compose(&driver.state, program.session.knows));
        let leaves_images_out = !images.is_empty() && !program.session.takes_images;
        if leaves_images_out {
            // The task may make no sense without its images, but one in a steer must not end a run that is going well.
            let task = state.instructions.prompt.and_then(|at| state.history.get(at));
            if matches!(task, Some(Message::User { images, .. }) if !images.is_empty()) {
                program.kill(driver, workspace).await;
                return Ok(Progress::Over(Some(End::error("unsupported_by_runner", NO_IMAGES))));
            }
            images.clear();
            text.push_str("\n[The image is left out, since you take none.]");
        }
        let images =
            images.into_iter().map(|it| json!({ "type": "image", "mimeType": it.media_type, "data": it.data }));
        let blocks: Vec<_> = [json!({ "type": "text", "text": text })].into_iter().chain(images).collect();
        let prompt =
            program.connection.request("session/prompt", json!({ "sessionId": program.session.id, "prompt": blocks }));
        program.session.knows = Knows::UpTo(state.history.len());
        let inflow = Inflow::new(state.status.lifetime_turns + 1, !workspace.has_secrets());
        let setup = state.setup.clone();
        if leaves_images_out {
            driver.record(Step::Warned(format!("{NO_IMAGES}, so those of a steer were left out")));
        }
        Ok(Progress::Answering(Box::new(Self {
            program,
            prompt,
            inflow,
            setup,
            served: Vec::new(),
            calls_in_turn: 0,
            recorded_bytes: 0,
            has_background_call: false,
            may_have_written: false,
            estimated_context: 0,
            cancelled_at: None,
            has_cut_call: false,
            news: None,
            is_resting: false,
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
            Break::Ends(end) => return self.break_off(driver, workspace).await.map(|()| Progress::Over(Some(end))),
            Break::Unheeded => return self.break_off(driver, workspace).await.map(|()| Progress::Over(None)),
            Break::Faulted(fault) => {
                let end = end_for(fault, &driver.state, workspace, self.program.connection.latest_errors()).await;
                unless_lapsed(driver, &self.program.lease, end).await?
            }
        };
        self.program.kill(driver, workspace).await;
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
    pub async fn break_off<H: Host>(
        mut self: Box<Self>,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
    ) -> Result<(), Halt> {
        if let Some(News::Gateway(event)) = self.news.take() {
            self.program.model_calls.note(driver, event);
        }
        self.cancel();
        self.program.shut_down(driver, workspace).await
    }

    async fn step<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        approved: &mut Vec<ToolCall>,
    ) -> Result<(), Break> {
        if self.recorded_bytes > MAX_RECORDED_BYTES {
            let flood = format!("flooded its transcript with over {} MiB for one prompt", MAX_RECORDED_BYTES >> 20);
            return Err(Break::Faulted(Fault::Failed(flood)));
        }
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
        // To refuse a call that comes as the exchange ends would have the program report an error, so it waits.
        if self.cancelled_at.is_none()
            && driver.order() == Order::Work
            && let Some(end) = self.program.model_calls.admit(driver).await?
        {
            return Err(Break::Ends(end));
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
            News::Due(due) => self.record_due(driver, workspace, due).await,
            News::Gateway(Event::Called { name, args, answer }) => {
                self.record_served(driver, workspace, (name, args), answer).await
            }
            News::Gateway(event) => {
                self.inflow.note_life();
                self.program.model_calls.note(driver, event).map_or(Ok(()), |end| Err(Break::Ends(end)))
            }
            News::Answered(result) => self.finish(driver, workspace, result).await,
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
            self.has_cut_call = self.inflow.calls.iter().any(|call| call.recorded_as.is_some() && call.is_running());
            // It drops the results of the server's tools that come now, so the next prompt repeats them.
            if !self.served.is_empty() {
                self.program.session.knows = Knows::ItsSession;
            }
        }
        for request in self.inflow.calls.iter_mut().flat_map(|call| call.requests.drain(..)) {
            self.program.connection.answer(request.id.clone(), request.answer(None));
        }
    }

    /// Records the program's answer, which breaks the exchange in one way or another.
    async fn finish<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        result: Result<Value, String>,
    ) -> Result<(), Break> {
        if self.cancelled_at.is_none() {
            self.require_leave_for_running_calls(&driver.state, workspace)?;
        }
        while let Some(open) = driver.state.open_calls.first() {
            let steps = match open.waits {
                Some(Wait::Answer(child) | Wait::End(child)) => vec![in_background(open, child)],
                _ => abandoned(open, "your turn ended"),
            };
            driver.record_all(steps);
        }
        self.close_turn(driver, workspace).await?;
        let failure = self.program.model_calls.take_failure(driver);
        let is_cut = std::mem::take(&mut self.program.model_calls.is_cut);
        if self.cancelled_at.is_some() {
            self.program.model_calls.cut_off();
            return Err(if self.has_cut_call { Break::Unheeded } else { Break::Answered });
        }
        // Some programs answer as if all were well.
        if let Some(failure) = failure {
            return Err(Break::Ends(End::error("provider_error", failure)));
        }
        let result = result.map_err(|error| Break::Faulted(Fault::Failed(format!("failed: {error}"))))?;
        let (reason, has_structure) =
            (result["stopReason"].as_str().unwrap_or_default(), driver.state.progress.structured.is_some());
        if !self.inflow.text.is_empty() || (reason == "end_turn" && !has_structure) {
            self.record_reply(driver, workspace, None);
        }
        Err(match reason {
            "end_turn" if !is_cut || has_structure => Break::Answered,
            "end_turn" | "max_tokens" => {
                Break::Ends(End::error("output_limit", "its runner stopped at the model's output limit"))
            }
            "max_turn_requests" => {
                Break::Ends(End::because(Outcome::TurnLimit, "its runner stopped at its own limit on turns"))
            }
            "refusal" => Break::Ends(End::error("refused", "the model refused to go on")),
            other => {
                Break::Faulted(Fault::Failed(format!("stopped unasked, with the reason {}", api::text::quoted(other))))
            }
        })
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
    driver.state.open_calls.iter().any(|open| is_programs_and_running(&driver.state, open))
}

fn is_programs_and_running(state: &State, open: &OpenCall) -> bool {
    open.started && open.waits.is_none() && !state.setup.routes.contains_key(&open.call.name)
}
