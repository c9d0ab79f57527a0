//! One session: it takes the editor's orders one at a time, and between them the events of its run.

use std::path::PathBuf;
use std::rc::Rc;

use acp::v1::{
    AvailableCommand, AvailableCommandsUpdate, ConfigOptionUpdate, ContentBlock, NoticeSeverity, PromptResponse,
    SessionInfoUpdate, SessionUpdate, SetSessionConfigOptionResponse, SetSessionModeResponse, StopReason,
};
use anyhow::{Context, Result, anyhow};
use api::operations::{ConsumeRun, GetRun, ResumeRun, SpawnRun, SteerRun, StopRun};
use api::{Code, Event, Outcome, Resume, Run, RunRef, Spawn, Steer};
use serde_json::json;
use tokio::sync::mpsc::UnboundedReceiver;

use super::options::{AGENT, Options, agents_for};
use super::prompt::Prompt;
use super::view::View;
use super::watch::{News, Stream, Watch};
use super::wire::{Reply, Window};
use super::{Settings, catalog};
use crate::cli::client::{Client, is_refusal};
use crate::cli::commands::worktree::Merge;
use crate::cli::find::Found;
use crate::cli::foreground::FOREGROUND;
use crate::cli::input;
use crate::cli::question::Question;

const MERGE: &str = "merge";

pub struct Opening {
    pub start: Start,
    pub folder: PathBuf,
    pub has_mcp_servers: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    New,
    /// Replays the conversation.
    Load,
    Resume,
}

pub enum Order {
    Prompt(Vec<ContentBlock>),
    Cancel,
    SetMode(String),
    SetOption { option: String, value: String },
}

struct Session<'a> {
    settings: &'a Settings,
    client: &'a Client,
    window: Window,
    folder: String,
    options: Options,
    /// `None` until the first prompt has started a run.
    watch: Option<Watch<'a>>,
    /// The server has been away for so long that only a prompt tries it again.
    has_lost_sight: bool,
    turns: Vec<Turn>,
    /// The messages that the editor has sent to the live run, and so has shown already.
    steers: Vec<String>,
    has_mcp_servers: bool,
}

/// A prompt that is answered when an invocation ends.
struct Turn {
    invocation: u32,
    is_cancelled: bool,
    reply: Reply,
}

/// Answers the request that opens the session, and then serves it until `orders` closes.
pub async fn serve(
    settings: Rc<Settings>,
    window: Window,
    opening: Opening,
    reply: Reply,
    orders: UnboundedReceiver<(Order, Reply)>,
) {
    let (client, run) = match locate(&settings, &window, opening.start).await {
        Ok(located) => located,
        Err(error) => return reply.fail(&error),
    };
    let start = opening.start;
    let mut session = match Session::open(&settings, &client, window, opening, run).await {
        Ok(session) => session,
        Err(error) => return reply.fail(&error),
    };
    let mut opened = json!({ "modes": session.options.modes(), "configOptions": session.options.listed() });
    if start == Start::New {
        opened["sessionId"] = json!(session.window.session);
    }
    reply.send(opened);
    session.offer_commands();
    if let Some(watch) = &mut session.watch {
        watch.show_standing(&session.options).await;
    }
    session.attend(orders).await;
}

/// The session's run if it has one, and a client that acts where that is.
async fn locate(settings: &Settings, window: &Window, start: Start) -> Result<(Client, Option<Run>)> {
    let client = settings.client().await?;
    let run = if start == Start::New { None } else { catalog::find(&client, &window.session).await? };
    Ok((run.as_ref().map_or_else(|| client.clone(), |run| client.beside(&run.head)), run))
}

impl<'a> Session<'a> {
    async fn open(
        settings: &'a Settings,
        client: &'a Client,
        window: Window,
        Opening { start, folder: path, has_mcp_servers }: Opening,
        run: Option<Run>,
    ) -> Result<Self> {
        let folder = input::folder(&path)?;
        let agents = if run.is_some() { Vec::new() } else { agents_for(settings, client, &folder).await? };
        let mut options = Options::new(client, agents, &settings.spawn).await?;
        let mut watch = None;
        if let Some(run) = run {
            options.follow(&run.head);
            watch = Some(Watch::join(client, &window, path, run, start == Start::Load).await?);
        }
        let (turns, steers) = Default::default();
        Ok(Self {
            settings,
            client,
            window,
            folder,
            options,
            watch,
            has_lost_sight: false,
            turns,
            steers,
            has_mcp_servers,
        })
    }

    async fn attend(&mut self, mut orders: UnboundedReceiver<(Order, Reply)>) {
        loop {
            let event = async {
                match self.watch.as_mut().filter(|_| !self.has_lost_sight) {
                    Some(watch) => watch.next().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                order = orders.recv() => match order {
                    Some((order, reply)) => self.obey(order, reply).await,
                    None => return,
                },
                event = event => match event {
                    Ok(event) => self.take(*event).await,
                    Err(error) => {
                        self.has_lost_sight = true;
                        self.fail_turns(&error.context("lost sight of the run, which goes on when the server does"));
                    }
                },
            }
        }
    }

    async fn obey(&mut self, order: Order, reply: Reply) {
        match order {
            Order::Prompt(blocks) => match self.prompt(blocks).await {
                Ok(Some(invocation)) => self.turns.push(Turn { invocation, is_cancelled: false, reply }),
                Ok(None) => reply.send(PromptResponse::new(StopReason::EndTurn)),
                Err(error) => reply.fail(&error),
            },
            Order::Cancel => {
                self.turns.iter_mut().for_each(|turn| turn.is_cancelled = true);
                if let Some(run) = self.run()
                    && let Err(error) = self.client.call::<StopRun>(&run).await
                {
                    self.fail_turns(&error.context("cannot stop the run"));
                }
                reply.send(());
            }
            Order::SetMode(agent) => {
                reply.settle(self.options.set(AGENT, &agent).map(|()| SetSessionModeResponse::new()));
            }
            Order::SetOption { option, value } => {
                let set = self.options.set(&option, &value);
                reply.settle(set.map(|()| SetSessionConfigOptionResponse::new(self.options.listed())));
            }
        }
    }

    /// Returns the invocation that answers the prompt, unless that has been dealt with here.
    async fn prompt(&mut self, blocks: Vec<ContentBlock>) -> Result<Option<u32>> {
        let prompt = Prompt::read(blocks, self.folder.as_ref())?;
        // The server may have been shut down since the last prompt.
        self.settings.client().await?;
        self.has_lost_sight = false;
        if prompt.text.trim().strip_prefix('/') == Some(MERGE) {
            return self.merge().await.map(|()| None);
        }
        if std::mem::take(&mut self.has_mcp_servers) {
            self.window
                .warn("The editor's MCP servers are not used. Name them under [mcp] in the server's config.toml");
        }
        let invocation = match self.run() {
            Some(RunRef { run }) => self.go_on(run, prompt).await?,
            None => self.spawn(prompt).await?,
        };
        Ok(Some(invocation))
    }

    async fn spawn(&mut self, Prompt { text, files, images }: Prompt) -> Result<u32> {
        let (client, Settings { home, place, spawn: flags, .. }) = (self.client, self.settings);
        let (repo, cwd) = place.clone().at(&self.folder).for_run(client, home).await?;
        let mut spawn = Spawn {
            prompt: text,
            files: joined(&flags.files, files),
            images: joined(&flags.images, images),
            name: Some(self.window.session.to_string()),
            metadata: repo.is_some().then(|| catalog::metadata(&self.folder)),
            repo,
            cwd,
            wait_s: FOREGROUND,
            ..self.options.applied_to(flags.clone())
        };
        let stream = Stream::from_now(client).await?;
        let started = match client.call::<SpawnRun>(&spawn).await {
            Err(error) if is_refusal(&error, Code::SandboxUnavailable) && spawn.gate.is_none() => {
                self.window.warn("The server has no sandbox, so you will be asked before each command");
                spawn.ask_tools.get_or_insert_default().push("bash".into());
                client.call::<SpawnRun>(&spawn).await
            }
            started => started,
        };
        let run = started?.run;
        self.window.update(SessionUpdate::SessionInfoUpdate(SessionInfoUpdate::new().title(&run.head.description)));
        self.adopt_choices(&run);
        let view = View::new(self.window.clone(), self.folder.clone().into(), run);
        self.watch = Some(Watch::new(client, &self.window, stream, view));
        self.offer_commands();
        Ok(1)
    }

    /// A prompt answers the question that is open, resumes a run that has ended, and steers one that is live.
    async fn go_on(&mut self, run: String, Prompt { text, files, images }: Prompt) -> Result<u32> {
        if let Some(watch) = &self.watch
            && let Some(question) = watch.asker().and_then(Question::of)
        {
            match question.answer(self.client, &text).await {
                Err(error) if is_refusal(&error, Code::NotPending) => {}
                answered => return answered.map(|_| watch.view.root().status.invocation),
            }
        }
        let current = self.watch.as_ref().map(|watch| &watch.view.root().head);
        let resume = Resume {
            run: run.clone(),
            prompt: text.clone(),
            files: files.clone(),
            images: images.clone(),
            model: self.options.model.clone().filter(|model| current.is_none_or(|run| run.model != *model)),
            thinking: self.options.thinking.filter(|level| current.is_none_or(|run| run.thinking != Some(*level))),
            wait_s: FOREGROUND,
            ..Resume::default()
        };
        let steer = Steer { run, message: text, files, images, ..Steer::default() };
        loop {
            match self.client.call::<ResumeRun>(&resume).await {
                Err(error) if is_refusal(&error, Code::StillRunning) => {}
                resumed => {
                    let run = resumed?.run;
                    self.adopt_choices(&run);
                    return Ok(run.status.invocation);
                }
            }
            match self.client.call::<SteerRun>(&steer).await {
                Err(error) if is_refusal(&error, Code::NotRunning) => {}
                steered => {
                    let invocation = steered?.run.status.invocation;
                    self.steers.push(steer.message);
                    return Ok(invocation);
                }
            }
        }
    }

    async fn merge(&self) -> Result<()> {
        let run = self.client.call::<GetRun>(&self.run().context("the session has changed nothing yet")?).await?;
        let merged =
            Merge::default().carry_out(&Found { run, client: self.client.clone() }, self.folder.as_ref()).await?;
        self.window.say(&merged.line);
        merged.warnings.iter().for_each(|warning| self.window.warn(warning));
        Ok(())
    }

    async fn take(&mut self, event: Event) {
        let Some(watch) = &mut self.watch else { return };
        match watch.take(event, &self.options).await {
            None => {}
            // The user can type an answer only once the turn is over.
            Some(News::Asked) => self.turns.drain(..).for_each(|turn| turn.end(Ok(StopReason::EndTurn))),
            Some(News::Steered(message)) => match self.steers.iter().position(|own| *own == message) {
                Some(at) => drop(self.steers.remove(at)),
                None => watch.view.quote_user(&message),
            },
            Some(News::Ended(run)) => self.conclude(&run).await,
        }
    }

    async fn conclude(&mut self, run: &Run) {
        if can_merge(run) && run.status.worktree.as_ref().is_some_and(|it| it.has_changes && !it.merged) {
            let advice = format!("The changes are in the run's own worktree. Send /{MERGE} to bring them into yours");
            self.window.notify(NoticeSeverity::Info, &advice);
        }
        let turns: Vec<_> = self.turns.extract_if(.., |turn| turn.invocation <= run.status.invocation).collect();
        if turns.is_empty() {
            return stop_reason(run).err().into_iter().for_each(|error| self.window.warn(&error.to_string()));
        }
        // To the server this caller has left, so it keeps a notification. That is not worth losing the answer over.
        let _ = self.client.call::<ConsumeRun>(&RunRef { run: run.head.id.to_string() }).await;
        turns.into_iter().for_each(|turn| turn.end(stop_reason(run)));
    }

    fn fail_turns(&mut self, error: &anyhow::Error) {
        if self.turns.is_empty() {
            self.window.warn(&format!("{error:#}"));
        }
        self.turns.drain(..).for_each(|turn| turn.reply.fail(error));
    }

    fn run(&self) -> Option<RunRef> {
        self.watch.as_ref().map(|watch| RunRef { run: watch.view.root().head.id.to_string() })
    }

    fn adopt_choices(&mut self, run: &Run) {
        let before = self.options.listed();
        self.options.follow(&run.head);
        if self.options.listed() != before {
            self.window.update(SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(self.options.listed())));
        }
    }

    fn offer_commands(&self) {
        if self.watch.as_ref().is_some_and(|watch| can_merge(watch.view.root())) {
            let merge = AvailableCommand::new(MERGE, "Bring the run's changes into this checkout");
            self.window.update(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(vec![merge])));
        }
    }
}

impl Turn {
    fn end(self, reason: Result<StopReason>) {
        let reason = if self.is_cancelled { Ok(StopReason::Cancelled) } else { reason };
        self.reply.settle(reason.map(PromptResponse::new));
    }
}

fn stop_reason(Run { status, .. }: &Run) -> Result<StopReason> {
    match status.outcome {
        Some(Outcome::Completed) | None => Ok(StopReason::EndTurn),
        Some(Outcome::Cancelled) => Ok(StopReason::Cancelled),
        Some(Outcome::TurnLimit) => Ok(StopReason::MaxTurnRequests),
        Some(Outcome::BudgetLimit) => Ok(StopReason::MaxTokens),
        Some(outcome) => {
            let cause = status.error.as_ref().map(|error| format!(": {}", error.message));
            Err(anyhow!("The run ended as {outcome}{}", cause.unwrap_or_default()))
        }
    }
}

/// Whether it works apart from the editor's files, on a copy of them.
fn can_merge(run: &Run) -> bool {
    run.head.repo.as_ref().map_or(run.status.worktree.is_some(), |repo| repo.sent.is_some())
}

fn joined<T: Clone>(first: &Option<Vec<T>>, second: Option<Vec<T>>) -> Option<Vec<T>> {
    first.clone().into_iter().chain(second).reduce(|first, second| [first, second].concat())
}
