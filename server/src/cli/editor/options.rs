//! What the user can choose in a session: the agent, the model, its thinking, what needs approval, and the runner.

use acp::v1::{
    SessionConfigOption, SessionConfigOptionCategory as Category, SessionConfigSelectOption, SessionMode,
    SessionModeState,
};
use agent::definition::Library;
use anyhow::{Result, bail, ensure};
use api::operations::{ListAgents, ListModels, ListRunners};
use api::{Agent, AgentQuery, AgentSource, Model, Paging, Run, RunHead, Spawn, Thinking};
use workspace::repository::Location;
use workspace::sandbox::Sandbox;

use super::Settings;
use super::stage::Stage;
use super::wire::invalid;
use crate::cli::client::Client;

pub const AGENT: &str = "agent";
const MODEL: &str = "model";
const THINKING: &str = "thinking";
const APPROVALS: &str = "approvals";
const RUNNER: &str = "runner";

const DEFAULT: &str = "default";
const DEFAULT_AGENT: &str = "general-purpose";
/// Each choice, its name, and the tools that it asks about besides those of `--ask`.
const ASKED: [(&str, &str, &[&str]); 3] = [
    (DEFAULT, "Ask as the agent says", &[]),
    ("commands", "Ask before commands", &["bash"]),
    ("changes", "Ask before commands and edits", &["bash", "edit", "write"]),
];

pub struct Options {
    agents: Vec<Agent>,
    models: Vec<Model>,
    /// The names of those that are ready.
    runners: Vec<String>,
    agent: Option<String>,
    runner: Option<String>,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    /// An index of [`ASKED`].
    approvals: usize,
    /// The session has a run, whose agent, approvals and runner are settled.
    has_begun: bool,
    /// That run's, once it is known what its agent has made of the choices.
    head: Option<RunHead>,
}

impl Options {
    /// `flags` has the first choices.
    pub async fn new(client: &Client, agents: Vec<Agent>, flags: &Spawn) -> Result<Self> {
        let models = client.all::<ListModels>(&Paging::default()).await?.items;
        let runners = client.all::<ListRunners>(&Paging::default()).await?.items;
        let runners = runners.into_iter().filter(|runner| runner.ready).map(|runner| runner.name).collect();
        let Spawn { agent, runner, model, thinking, .. } = flags.clone();
        Ok(Self { agents, models, runners, agent, runner, model, thinking, approvals: 0, has_begun: false, head: None })
    }

    /// Takes on what the run has got, since an agent's file outranks a choice.
    pub fn follow(&mut self, run: &Run) {
        let stage = Stage::of(run);
        self.has_begun = stage != Stage::Unstarted;
        self.head = (stage == Stage::Begun).then(|| run.head.clone());
        if let Some(head) = &self.head {
            (self.agent, self.runner) = (Some(head.agent.clone()), head.runner.clone());
            (self.model, self.thinking) = (Some(head.model.clone()), head.thinking);
        }
    }

    pub fn applied_to(&self, mut spawn: Spawn) -> Spawn {
        for tool in ASKED[self.approvals].2 {
            spawn.ask_tools.get_or_insert_default().push((*tool).into());
        }
        let (agent, runner, model) = (self.agent.clone(), self.runner.clone(), self.model.clone());
        Spawn { agent, runner, model, thinking: self.thinking, ..spawn }
    }

    /// The server judges a model or a runner at the next prompt.
    pub fn set(&mut self, option: &str, value: &str) -> Result<()> {
        let unknown = || invalid(format!("the option `{option}` has no value {value:?}"));
        let settled = || invalid(format!("`{option}` is settled by the first prompt; start a new session"));
        match option {
            AGENT if value == self.agent() => {}
            AGENT | APPROVALS | RUNNER if self.has_begun => bail!(settled()),
            MODEL | THINKING if self.is_left_to_runner(option) => {
                bail!(invalid(format!("the session's runner chooses its own `{option}`")))
            }
            AGENT => {
                ensure!(self.agents.iter().any(|agent| agent.name == value), unknown());
                self.agent = Some(value.into());
            }
            APPROVALS => self.approvals = ASKED.iter().position(|it| it.0 == value).ok_or_else(unknown)?,
            RUNNER => self.runner = Some(value.to_owned()).filter(|runner| runner != DEFAULT),
            // Naming it would keep a runner from using its own sign-in.
            MODEL if !self.has_begun && value == self.default_model() => self.model = None,
            MODEL => self.model = Some(value.to_owned()).filter(|model| model != DEFAULT),
            THINKING if value == DEFAULT => self.thinking = None,
            THINKING => {
                self.thinking = Some(*Thinking::ALL.iter().find(|it| it.as_str() == value).ok_or_else(unknown)?)
            }
            _ => bail!(invalid(format!("there is no option {option:?}"))),
        }
        Ok(())
    }

    /// The run's own model and thinking are always among the choices, so that a choice can be taken back.
    pub fn listed(&self) -> Vec<SessionConfigOption> {
        let (head, model) = (self.head.as_ref(), self.model.as_deref().unwrap_or(self.default_model()));
        let unlisted = head.map(|head| &*head.model).filter(|own| self.models.iter().all(|it| it.id != *own));
        let models = unlisted.into_iter().chain(self.models.iter().map(|it| &*it.id));
        let thinking = self.thinking.map_or(DEFAULT, Thinking::as_str);
        let unset = head.is_none_or(|head| head.thinking.is_none()).then_some(DEFAULT);
        let levels = unset.into_iter().chain(Thinking::ALL.iter().map(|it| it.as_str()));
        let approvals = ASKED.iter().map(|(value, name, _)| SessionConfigSelectOption::new(*value, *name));
        let mut options = vec![
            select(AGENT, "Agent", self.agent(), self.agents()).category(Category::Mode),
            select(MODEL, "Model", model, plain(model, models)).category(Category::Model),
            select(THINKING, "Thinking", thinking, plain(thinking, levels)).category(Category::ThoughtLevel),
        ];
        options.retain(|option| !self.is_left_to_runner(&option.id.0));
        if !self.has_begun {
            options.push(select(APPROVALS, "Approvals", ASKED[self.approvals].0, approvals.collect()));
        }
        if !self.has_begun && !self.runners.is_empty() {
            let runner = self.runner.as_deref().unwrap_or(DEFAULT);
            let runners = [DEFAULT].into_iter().chain(self.runners.iter().map(String::as_str));
            options.push(select(RUNNER, "Runner", runner, plain(runner, runners)));
        }
        options
    }

    /// The agents again, for an editor that knows only modes.
    pub fn modes(&self) -> SessionModeState {
        let mode = |it: SessionConfigSelectOption| SessionMode::new(it.value.0, it.name).description(it.description);
        SessionModeState::new(self.agent().to_owned(), self.agents().into_iter().map(mode).collect())
    }

    /// Whether the server would refuse every resume that sets it.
    fn is_left_to_runner(&self, option: &str) -> bool {
        self.head.as_ref().is_some_and(|head| match option {
            THINKING => head.runner.is_some(),
            MODEL => head.runner.as_deref().is_some_and(|runner| head.model == RunHead::own_model(runner)),
            _ => false,
        })
    }

    fn default_model(&self) -> &str {
        self.models.iter().find(|model| model.default).map_or(DEFAULT, |model| &model.id)
    }

    fn agent(&self) -> &str {
        self.agent.as_deref().unwrap_or(DEFAULT_AGENT)
    }

    fn agents(&self) -> Vec<SessionConfigSelectOption> {
        let open = self.agents.iter().filter(|_| !self.has_begun).map(|agent| &*agent.name);
        let described = |choice: SessionConfigSelectOption| {
            let agent = self.agents.iter().find(|agent| agent.name == choice.name);
            choice.description(agent.and_then(|agent| agent.description.clone()))
        };
        plain(self.agent(), open).into_iter().map(described).collect()
    }
}

/// Those that a run in `folder` can have.
pub async fn agents_for(settings: &Settings, client: &Client, folder: &str) -> Result<Vec<Agent>> {
    let cwd = settings.place.clone().at(folder).server_folder(client, &settings.home).await?;
    let is_afar = cwd.is_none();
    let mut agents = client.call::<ListAgents>(&AgentQuery { cwd }).await?.items;
    if is_afar {
        // The server will find the project's agents in the checkout, which it does not have yet.
        let home = settings.home.path();
        let library = Library::new(home, None, Sandbox::new(Default::default(), home), Vec::new());
        let found = library.list(&Location::of(folder)).agents.into_iter().map(|agent| agent.to_api());
        let own: Vec<_> = found.filter(|agent| agent.source == AgentSource::Project).collect();
        agents.retain(|agent| agent.source != AgentSource::Project && own.iter().all(|it| it.name != agent.name));
        agents.splice(..0, own);
    }
    Ok(agents)
}

fn select(id: &'static str, name: &str, current: &str, choices: Vec<SessionConfigSelectOption>) -> SessionConfigOption {
    SessionConfigOption::select(id, name, current.to_owned(), choices)
}

/// Choices that are named by their values. The `current` one is always among them.
fn plain<'a>(current: &'a str, values: impl Iterator<Item = &'a str>) -> Vec<SessionConfigSelectOption> {
    let mut values: Vec<_> = values.collect();
    if !values.contains(&current) {
        values.insert(0, current);
    }
    values.into_iter().map(|value| SessionConfigSelectOption::new(value.to_owned(), value)).collect()
}
