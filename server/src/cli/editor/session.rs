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
use api::{Code, Evict, Outcome, Resume, Run, RunRef, Spawn, Steer};
use serde_json::json;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::timeout;

use super::options::{AGENT, Options, agents_for};
use super::prompt::{Prompt, joined};
use super::stage::Stage;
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
    Reopen(Opening),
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
    /// What the editor has sent to a run that is yet to fetch its repository, in case it never does.
    undelivered: Option<Prompt>,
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
    session.introduce(start, reply).await;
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
        let has_begun = run.as_ref().is_some_and(|run| Stage::of(run) == Stage::Begun);
        let agents = if has_begun { Vec::new() } else { agents_for(settings, client, &folder).await? };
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
            undelivered: None,
            mcp_servers,
        };
        if let Some(run) = run {
            session.options.follow(&run);
            session.join(run, start == Start::Load).await?;
        }
        Ok(session)
    }

    /// Starts afresh, but for the prompts that wait for an answer. If it fails, the session is as it was.
    async fn reopen(&mut self, opening: Opening) -> Result<()> {
        self.settings.start_server_if_gone().await?;
        let run = catalog::find(self.client, &self.window.session).await?;
        self.window.end_message();
        let fresh = Self::open(self.settings, self.client, self.window.clone(), opening, run).await?;
        *self = Self { turns: std::mem::take(&mut self.turns), ..fresh };
        Ok(())
    }

    /// Answers the request that has opened it.
    async fn introduce(&mut self, start: Start, reply: Reply) {
        let mut opened = json!({ "modes": self.options.modes(), "configOptions": self.options.listed() });
        if start == Start::New {
            opened["sessionId"] = json!(self.window.session);
        }
        reply.send(opened);
        if start != Start::New && self.watch.is_none() {
            self.window.inform("This server has no run for this session, so the next prompt starts one");
        }
        self.show_standing().await;
    }

    async fn join(&mut self, run: Run, replays: bool) -> Result<()> {
        self.watch = Some(Watch::join(self.client, &self.window, self.folder.clone().into(), run, replays).await?);
        Ok(())
    }

    async fn show_standing(&mut self) {
        self.offer_commands();
        let Some(watch) = &mut self.watch else {
            return self.turns.end(&Err(anyhow!("the server no longer has the run")));
        };
        watch.show_standing().await;
        // What ends a turn may have come before the join.
        let (has_asked, run) = (watch.question().is_some(), watch.view.root().clone());
        if has_asked {
            self.turns.end(&Ok(StopReason::EndTurn));
        } else if run.status.outcome.is_some() && (!self.turns.is_empty() || Stage::of(&run) == Stage::Unstarted) {
            self.conclude(&run).await;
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
            Order::Reopen(opening) => {
                let start = opening.start;
                match self.reopen(opening).await {
                    Ok(()) => self.introduce(start, reply).await,
                    Err(error) => reply.fail(&error),
                }
            }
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
        if self.root().is_none_or(|run| Stage::of(run) == Stage::Unstarted)
            && let Some(run) = catalog::find(self.client, &self.window.session).await?
            && self.root().is_none_or(|known| known.head.id != run.head.id)
        {
            self.adopt_choices(&run);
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
        let so_far = match self.undelivered.clone() {
            Some(earlier) => earlier.followed_by(prompt.clone()),
            None => prompt.clone(),
        };
        let invocation = match self.root().cloned() {
            Some(run) if self.answer(&prompt).await? => run.status.invocation,
            Some(run) => self.go_on(&run, prompt).await?,
            None => self.spawn(so_far.clone()).await?,
        };
        self.undelivered = self.root().is_some_and(|run| Stage::of(run) != Stage::Begun).then_some(so_far);
        Ok(Some(invocation))
    }

    /// Frees the session's name for another spawn.
    async fn forget_unstarted_run(&mut self) -> Result<()> {
        let is_own = |run: &Run| run.head.alias.as_deref() == Some(&*self.window.session.0);
        let unstarted = self.root().filter(|run| is_own(run) && Stage::of(run) == Stage::Unstarted);
        if let Some(RunRef { run }) = unstarted.map(reference) {
            match self.client.call::<EvictRun>(&Evict { run, purge: Some(true) }).await {
                Err(error) if !is_refusal(&error, Code::NotFound) => return Err(error),
                _ => self.watch = None,
            }
        }
        Ok(())
    }

    async fn spawn(&mut self, Prompt { text, files, images }: Prompt) -> Result<u32> {
        let (client, Settings { home, place, spawn: flags, .. }) = (self.client, self.settings);
        let (repo, cwd) = place.clone().at(&self.folder).for_run(client, home).await?;
        let mut spawn = Spawn {
            prompt: text,
            files: joined(flags.files.clone(), files),
            images: joined(flags.images.clone(), images),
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
    async fn go_on(&mut self, Run { head, status }: &Run, Prompt { text, files, images }: Prompt) -> Result<u32> {
        let (run, flags) = (head.id.to_string(), &self.settings.spawn);
        // A resume's budget outranks that of the agent's file, so it is sent only once the run has stopped for that.
        let is_spent = status.outcome == Some(Outcome::BudgetLimit);
        let resume = Resume {
            run: run.clone(),
            prompt: text.clone(),
            files: files.clone(),
            images: images.clone(),
            model: self.options.model.clone().filter(|model| head.model != *model),
            thinking: self.options.thinking.filter(|level| head.thinking != Some(*level)),
            max_tokens: flags.max_tokens.filter(|_| is_spent),
            max_cost_usd: flags.max_cost_usd.filter(|_| is_spent),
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
            (Ok(Update::Event(event)), Some(watch)) => watch.take(*event).await,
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
                if let Some(run) = self.root().cloned() {
                    self.adopt_choices(&run);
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
        if let Some(error) = run.status.error.as_ref().filter(|_| run.status.outcome == Some(Outcome::BudgetLimit)) {
            self.window.warn(&format!(
                "The run has stopped: {}. To raise its budget, give `subagentd acp` a higher --max-cost or --max-tokens, \
                 and load the session again",
                error.message
            ));
        }
        if Stage::of(run) == Stage::Unstarted {
            self.adopt_choices(run);
            // A prompt that the user has cancelled, or that was itself refused, must not come back with the next.
            let has_code = |code: Code| run.status.error.as_ref().is_some_and(|error| error.code == code.as_str());
            let is_refused = has_code(Code::TooLarge) || has_code(Code::InvalidRequest);
            self.undelivered.take_if(|_| is_refused || run.status.outcome == Some(Outcome::Cancelled));
            if self.undelivered.is_none() {
                self.window.warn(
                    "The run ended before it had its repository, so the agent has not seen your prompt. \
                     Check the approvals and other options, and send it again",
                );
            }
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

    fn adopt_choices(&mut self, run: &Run) {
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
