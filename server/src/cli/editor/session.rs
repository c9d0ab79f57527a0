//! One session: it takes the editor's orders one at a time, and between them the events of its run.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use acp::v1::{
    AvailableCommand, AvailableCommandsUpdate, ConfigOptionUpdate, ContentBlock, CurrentModeUpdate, PromptResponse,
    SessionInfoUpdate, SessionUpdate, SetSessionConfigOptionResponse, SetSessionModeResponse, StopReason,
};
use anyhow::{Context, Result, anyhow};
use api::operations::{ConsumeRun, EvictRun, GetRun, ResumeRun, SpawnRun, SteerRun, StopRun};
use api::{Code, Evict, Resume, Run, RunHead, RunRef, Spawn, Steer};
use serde_json::json;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::options::{AGENT, Options, agents_for};
use super::prompt::Prompt;
use super::turns::{Turns, stop_reason};
use super::view::View;
use super::watch::{News, Stream, Watch};
use super::window::{Voice, Window};
use super::wire::Reply;
use super::{Settings, calls, catalog};
use crate::cli::client::{Client, is_refusal};
use crate::cli::commands::worktree::Merge;
use crate::cli::find::Found;
use crate::cli::follow::Update;
use crate::cli::foreground::FOREGROUND;
use crate::cli::input;

const MERGE: &str = "merge";
/// How long a cancel waits for a server that is away.
const STOP_PATIENCE: Duration = Duration::from_secs(120);

pub struct Opening {
    pub start: Start,
    pub folder: PathBuf,
    /// Their names.
    pub mcp_servers: Vec<String>,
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
    turns: Turns,
    /// The messages that the editor has sent to the live run, and so has shown already.
    steers: Vec<String>,
    /// The editor's, until the user has been told that they are not used.
    mcp_servers: Vec<String>,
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
    if start != Start::New && session.watch.is_none() {
        session.window.inform("This server has no run for this session, so the next prompt starts one");
    }
    session.show_standing().await;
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
        Opening { start, folder, mcp_servers }: Opening,
        run: Option<Run>,
    ) -> Result<Self> {
        let folder = input::folder(&folder)?;
        let agents = if run.is_some() { Vec::new() } else { agents_for(settings, client, &folder).await? };
        let mut session = Self {
            settings,
            client,
            window,
            folder,
            options: Options::new(client, agents, &settings.spawn).await?,
            watch: None,
            has_lost_sight: false,
            turns: Turns::default(),
            steers: Vec::new(),
            mcp_servers,
        };
        if let Some(run) = run {
            session.options.follow(&run.head);
            session.join(run, start == Start::Load).await?;
        }
        Ok(session)
    }

    async fn join(&mut self, run: Run, replays: bool) -> Result<()> {
        self.watch = Some(Watch::join(self.client, &self.window, self.folder.clone().into(), run, replays).await?);
        Ok(())
    }

    async fn show_standing(&mut self) {
        self.offer_commands();
        if let Some(watch) = &mut self.watch {
            watch.show_standing(&self.options).await;
        }
    }

    async fn attend(&mut self, mut orders: UnboundedReceiver<(Order, Reply)>) {
        loop {
            let update = async {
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
                update = update => self.take(update).await,
            }
        }
    }

    async fn obey(&mut self, order: Order, reply: Reply) {
        match order {
            Order::Prompt(blocks) => match self.prompt(blocks).await {
                Ok(Some(invocation)) => self.turns.add(invocation, reply),
                Ok(None) => reply.send(PromptResponse::new(StopReason::EndTurn)),
                Err(error) => reply.fail(&error),
            },
            Order::Cancel => {
                self.cancel().await;
                reply.send(());
            }
            Order::SetMode(agent) => {
                reply.settle(self.options.set(AGENT, &agent).map(|()| SetSessionModeResponse::new()));
                self.show_options();
            }
            Order::SetOption { option, value } => {
                let set = self.options.set(&option, &value);
                if set.is_ok() && option == AGENT {
                    self.window.update(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(value)));
                }
                reply.settle(set.map(|()| SetSessionConfigOptionResponse::new(self.options.listed())));
            }
        }
    }

    async fn cancel(&mut self) {
        self.turns.cancel();
        let Some(run) = self.root().map(reference) else { return };
        let stopped = timeout(STOP_PATIENCE, self.client.insist::<StopRun>(&run)).await;
        if let Err(error) = stopped.unwrap_or_else(|_| Err(anyhow!("the server does not answer"))) {
            self.window.warn(&format!("The run was not stopped ({error:#}). `subagentd stop {}` stops it", run.run));
            self.turns.end(&Ok(StopReason::Cancelled));
        }
    }

    /// Returns the invocation that answers the prompt, unless that has been dealt with here.
    async fn prompt(&mut self, blocks: Vec<ContentBlock>) -> Result<Option<u32>> {
        self.window.end_message();
        self.settings.start_server_if_gone().await?;
        self.has_lost_sight = false;
        // Another window of this session may have started its run.
        if self.watch.is_none()
            && let Some(run) = catalog::find(self.client, &self.window.session).await?
        {
            self.adopt_choices(&run.head);
            self.join(run, true).await?;
            self.show_standing().await;
        }
        let folder = Path::new(&self.folder);
        let prompt = Prompt::read(blocks, self.root().map_or(folder, |run| calls::folder_of(run, folder)))?;
        if prompt.text.trim().strip_prefix('/') == Some(MERGE) {
            return self.merge().await.map(|()| None);
        }
        if !self.mcp_servers.is_empty() {
            let names = std::mem::take(&mut self.mcp_servers).join(", ");
            self.window.warn(&format!(
                "The editor's MCP servers ({names}) are not used. Add each as `[mcp.NAME]` to the server's config.toml"
            ));
        }
        self.forget_unstarted_run().await?;
        let invocation = match self.root().cloned() {
            Some(run) if self.answer(&prompt).await? => run.status.invocation,
            Some(run) => self.go_on(&run.head, prompt).await?,
            None => self.spawn(prompt).await?,
        };
        Ok(Some(invocation))
    }

    /// One that ended before it had its repository cannot be resumed. It holds only its prompt, and the session's name.
    async fn forget_unstarted_run(&mut self) -> Result<()> {
        let is_unstarted = |run: &&Run| {
            let Run { head, status } = run;
            let is_own = head.alias.as_deref() == Some(&*self.window.session.0);
            is_own
                && head.repo.is_some()
                && status.outcome.is_some()
                && status.worktree.is_none()
                && status.lifetime_turns == 0
        };
        if let Some(RunRef { run }) = self.root().filter(is_unstarted).map(reference) {
            self.client.call::<EvictRun>(&Evict { run, purge: Some(true) }).await?;
            self.watch = None;
        }
        Ok(())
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
        self.adopt_choices(&run.head);
        let view = View::new(self.window.clone(), self.folder.clone().into(), run);
        self.watch = Some(Watch::new(client, &self.window, stream, view));
        self.offer_commands();
        Ok(1)
    }

    /// Says whether the prompt has served as the answer to a question.
    async fn answer(&mut self, Prompt { text, files, images }: &Prompt) -> Result<bool> {
        let Some((asker, question)) = self.watch.as_ref().and_then(Watch::question) else { return Ok(false) };
        // An answer is only text. The model gets this message right after it.
        if files.is_some() || images.is_some() {
            let (message, files, images) = ("This goes with my answer.".to_owned(), files.clone(), images.clone());
            let steer = Steer { run: asker.to_string(), message, files, images, ..Steer::default() };
            self.client.call::<SteerRun>(&steer).await?;
            self.steers.push(steer.message);
        }
        match question.answer(self.client, text).await {
            Err(error) if is_refusal(&error, Code::NotPending) => Ok(false),
            answered => answered.map(|_| true),
        }
    }

    /// Resumes a run that has ended, and steers one that is live.
    async fn go_on(&mut self, head: &RunHead, Prompt { text, files, images }: Prompt) -> Result<u32> {
        let run = head.id.to_string();
        let resume = Resume {
            run: run.clone(),
            prompt: text.clone(),
            files: files.clone(),
            images: images.clone(),
            model: self.options.model.clone().filter(|model| head.model != *model),
            thinking: self.options.thinking.filter(|level| head.thinking != Some(*level)),
            wait_s: FOREGROUND,
            ..Resume::default()
        };
        let steer = Steer { run, message: text, files, images, ..Steer::default() };
        loop {
            match self.client.call::<ResumeRun>(&resume).await {
                Err(error) if is_refusal(&error, Code::StillRunning) => {}
                resumed => {
                    let run = resumed?.run;
                    self.adopt_choices(&run.head);
                    return Ok(run.status.invocation);
                }
            }
            match self.client.call::<SteerRun>(&steer).await {
                Err(error) if is_refusal(&error, Code::NotRunning) => {}
                steered => {
                    let invocation = steered?.run.status.invocation;
                    self.steers.push(steer.message);
                    if let Some(watch) = &mut self.watch {
                        watch.ask_again();
                    }
                    return Ok(invocation);
                }
            }
        }
    }

    async fn merge(&self) -> Result<()> {
        let run =
            self.client.call::<GetRun>(&reference(self.root().context("the session has changed nothing yet")?)).await?;
        let merged =
            Merge::default().carry_out(&Found { run, client: self.client.clone() }, self.folder.as_ref()).await?;
        self.window.say(Voice::Note, &merged.line);
        merged.warnings.iter().for_each(|warning| self.window.warn(warning));
        Ok(())
    }

    async fn take(&mut self, update: Result<Update>) {
        let news = match (update, &mut self.watch) {
            (Ok(Update::Event(event)), Some(watch)) => watch.take(*event, &self.options).await,
            (Ok(Update::Interrupted), _) if !self.turns.is_empty() => {
                return self.window.warn("The connection to the server was lost: reconnecting");
            }
            (Ok(_), _) => None,
            (Err(error), _) => {
                self.has_lost_sight = true;
                return self
                    .turns
                    .end(&Err(error.context("lost sight of the run, which goes on when the server does")));
            }
        };
        match news {
            None => {}
            // The user can type an answer only once the turn is over.
            Some(News::Asked) => self.turns.end(&Ok(StopReason::EndTurn)),
            Some(News::Switched) => {
                if let Some(head) = self.root().map(|run| run.head.clone()) {
                    self.adopt_choices(&head);
                }
            }
            Some(News::Steered(message)) => match self.steers.iter().position(|own| *own == message) {
                Some(at) => drop(self.steers.remove(at)),
                None => self.window.say(Voice::User, &message),
            },
            Some(News::Ended(run)) => self.conclude(&run).await,
        }
    }

    async fn conclude(&mut self, run: &Run) {
        if can_merge(run) && run.status.worktree.as_ref().is_some_and(|it| it.has_changes && !it.merged) {
            self.window
                .inform(&format!("The changes are in the run's own worktree. Send /{MERGE} to bring them into yours"));
        }
        let (mut turns, reason) = (self.turns.up_to(run.status.invocation), stop_reason(&run.status));
        if !turns.is_empty() {
            // To the server this caller has left, so it keeps a notification. That is not worth losing the answer over.
            let _ = self.client.call::<ConsumeRun>(&reference(run)).await;
            turns.end(&reason);
        } else if let Err(error) = reason {
            self.window.warn(&error.to_string());
        }
    }

    fn root(&self) -> Option<&Run> {
        self.watch.as_ref().map(|watch| watch.view.root())
    }

    fn adopt_choices(&mut self, run: &RunHead) {
        let before = self.options.listed();
        self.options.follow(run);
        if self.options.listed() != before {
            self.show_options();
        }
    }

    fn show_options(&self) {
        self.window.update(SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(self.options.listed())));
    }

    fn offer_commands(&self) {
        if self.root().is_some_and(can_merge) {
            let merge = AvailableCommand::new(MERGE, "Bring the run's changes into this checkout");
            self.window.update(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(vec![merge])));
        }
    }
}

fn reference(run: &Run) -> RunRef {
    RunRef { run: run.head.id.to_string() }
}

/// Whether it works apart from the editor's files, on a copy of them.
fn can_merge(run: &Run) -> bool {
    run.head.repo.as_ref().map_or(run.status.worktree.is_some(), |repo| repo.sent.is_some())
}

fn joined<T: Clone>(first: &Option<Vec<T>>, second: Option<Vec<T>>) -> Option<Vec<T>> {
    first.clone().into_iter().chain(second).reduce(|first, second| [first, second].concat())
}
