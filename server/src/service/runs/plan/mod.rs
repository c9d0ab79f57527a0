//! Turns a spawn's parameters into a run: its agent, model, limits, sandbox and prompt. It blocks, and stores nothing.

mod check;
mod choices;
mod container;
mod toolbox;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent::definition::{Definition, PromptMode};
use agent::journal::{Invocation, Setup, State, now};
use agent::message::Message;
use agent::prompt::{self, Surroundings};
use agent::tools::Tool;
use agent::worktree::Plan;
use api::text::one_line;
use api::{Isolation, Requested, Result, RunHead, RunId, RunKind, Spawn, Speaker};
use tokio::runtime::Handle;

use self::check::handle_from;
pub(in crate::service) use self::container::Container;
use super::limits::asked;
use crate::service::{App, Caller, invalid, teams};
use crate::store::Opening;

pub(in crate::service) const DEFAULT_AGENT: &str = "general-purpose";
const DESCRIPTION_CHARS: usize = 80;

/// Who a run is for.
pub(in crate::service) enum Origin {
    Client {
        background: bool,
    },
    /// A call of another run: an agent's `Agent` tool, or a team or a workflow. `background` is what the call asked for.
    Parent {
        parent: Box<State>,
        call_id: String,
        background: Option<bool>,
    },
    /// A team's hosted leader or teammate. A `persona` replaces the agent's system prompt.
    Team {
        team: Box<State>,
        leads: bool,
        persona: Option<String>,
    },
}

impl Origin {
    fn parent(&self) -> Option<&State> {
        match self {
            Self::Client { .. } => None,
            Self::Parent { parent, .. } | Self::Team { team: parent, .. } => Some(parent),
        }
    }
}

impl App {
    pub(in crate::service) fn plan(&self, caller: &Caller, mut spawn: Spawn, origin: &Origin) -> Result<Opening> {
        check::spawn(&spawn)?;
        let (id, parent) = (RunId::generate(), origin.parent());
        // A team or a workflow has no prompt, tools or variables to hand down.
        let elder = parent.filter(|parent| parent.head.kind == RunKind::Agent);
        parent.map_or(Ok(()), |parent| self.require_site(&parent.head))?;
        let cwd = match parent.filter(|_| spawn.cwd.is_none()) {
            Some(parent) => PathBuf::from(&parent.head.cwd),
            None => self.workspace(caller, spawn.cwd.as_deref())?,
        };
        let mut definition = self.definition(&spawn, &cwd, elder)?;
        if let Origin::Team { persona: Some(persona), .. } = origin {
            let definition = Arc::make_mut(&mut definition);
            (definition.body, definition.prompt_mode) = (persona.clone(), PromptMode::Replace);
        }
        let mut notes = Notes { warnings: definition.warnings.clone(), requested: Requested::default() };
        let (model, thinking, service_tier) = self.choose_model(&definition, &spawn, parent, &mut notes)?;
        let limits = limits_under(self.limits(&definition, &asked!(spawn), None)?, parent);
        self.require_price(caller, &limits, &model)?;

        let mut setup = Setup {
            worktree: self.plan_worktree(&definition, &spawn, (id, &cwd), elder, &mut notes)?,
            within: elder.and_then(|elder| elder.setup.working_copy().cloned()),
            prepare: definition.setup.iter().cloned().chain(spawn.setup.take()).collect(),
            env: elder.map_or_else(|| spawn.env.take().unwrap_or_default(), |elder| elder.setup.env.clone()),
            secrets: elder
                .map_or_else(|| spawn.secrets.take().unwrap_or_default(), |elder| elder.setup.secrets.clone()),
            context_window: model.context_window(),
            unpriced: !model.has_price(),
            ..Setup::new(definition.clone(), self.choose_sandbox(&definition, spawn.sandbox, parent)?)
        };
        self.allow_credentials(caller, &setup)?;
        let depth = elder.map_or(1, |elder| elder.head.depth + 1);
        self.offer_tools(&mut setup, caller, &spawn, (&cwd, depth), &mut notes.warnings)?;
        if let Origin::Team { leads, .. } = origin {
            teams::offer_team_tools(&mut setup, *leads)?;
        }
        let inherited = inherited(&definition, &spawn, elder, &mut notes);

        let mut head = RunHead {
            alias: spawn.name.as_deref().and_then(handle_from),
            description: spawn
                .description
                .filter(|it| !it.trim().is_empty())
                .unwrap_or_else(|| describe(&spawn.prompt)),
            metadata: spawn.metadata,
            notify: self.webhook(spawn.notify.as_deref())?,
            model: model.id().into(),
            thinking,
            service_tier,
            requested: notes.requested,
            depth,
            ..self.new_head(caller, id, &definition, &cwd)
        };
        if let Some(parent) = parent {
            (head.owner, head.scope) = (parent.head.owner.clone(), parent.head.scope.clone());
            (head.root_id, head.parent_id) = (parent.head.root_id, Some(parent.head.id));
            (head.handle, head.alias) = (None, None);
        }
        let background = match origin {
            Origin::Team { .. } => true,
            Origin::Client { background } => *background,
            Origin::Parent { call_id, background, .. } => {
                head.parent_call_id = Some(call_id.clone());
                let granted = definition.run_in_background.or(*background).unwrap_or_default();
                head.requested.run_in_background = background.filter(|asked| *asked != granted);
                granted
            }
        };
        setup.warnings = notes.warnings;
        self.write_prompt(
            &mut setup,
            &head,
            elder.map(|it| it.setup.system.as_str()).or(spawn.parent_prompt.as_deref()),
        );

        let invocation =
            Invocation { prompt: spawn.prompt, images: spawn.images.unwrap_or_default(), limits, background };
        let (state, records) = State::begin(head, setup, inherited, invocation);
        Ok(Opening { state, records, token_id: caller.token_id() })
    }

    /// The head of a top-level agent, as far as its definition settles it.
    fn new_head(&self, caller: &Caller, id: RunId, definition: &Definition, cwd: &Path) -> RunHead {
        RunHead {
            id,
            kind: RunKind::Agent,
            owner: caller.owner.clone(),
            scope: caller.scope.clone(),
            agent: definition.name.clone(),
            display_name: definition.display_name.as_ref().unwrap_or(&definition.name).clone(),
            color: definition.color.clone(),
            handle: Some(handle_of(definition)),
            alias: None,
            description: String::new(),
            cwd: cwd.to_string_lossy().into_owned(),
            metadata: None,
            model: String::new(),
            thinking: None,
            service_tier: None,
            requested: Requested::default(),
            root_id: id,
            parent_id: None,
            parent_call_id: None,
            depth: 1,
            schedule_id: None,
            notify: None,
            site: self.site.clone(),
            created_at: now(),
        }
    }

    /// The agent, with the restrictions of the call and of the parent added to its own.
    fn definition(&self, spawn: &Spawn, cwd: &Path, parent: Option<&State>) -> Result<Arc<Definition>> {
        let mut definition = match (&spawn.definition, spawn.agent.as_deref()) {
            (Some(_), Some(_)) => return Err(invalid("`definition` takes the place of `agent`; pass one of them")),
            (Some(text), None) => Arc::new(self.library.parse_inline(text)?),
            (None, name) => self.library.find(cwd, name.unwrap_or(DEFAULT_AGENT))?,
        };
        let above = parent.map(|parent| &parent.setup.definition);
        if above.is_some_and(|above| !above.may_spawn(&definition.name)) {
            let detail =
                format!("you may not start {}; the description of the Agent tool lists those you may", definition.name);
            return Err(api::Code::Forbidden.because(detail));
        }
        let asked = spawn.ask_tools.iter().flatten().map(String::as_str);
        for tool in asked.chain(above.iter().flat_map(|above| above.handed_down_asks())) {
            Arc::make_mut(&mut definition).ask_tools.push(tool.into());
        }
        if spawn.isolated == Some(true) || above.is_some_and(|above| above.isolated) {
            Arc::make_mut(&mut definition).isolated = true;
        }
        Ok(definition)
    }

    fn plan_worktree(
        &self,
        definition: &Definition,
        spawn: &Spawn,
        (run, cwd): (RunId, &Path),
        parent: Option<&State>,
        notes: &mut Notes,
    ) -> Result<Option<Plan>> {
        let isolation = definition.isolation.or(spawn.isolation).unwrap_or(Isolation::Off);
        notes.requested.isolation = spawn.isolation.filter(|asked| *asked != isolation);
        if isolation == Isolation::Off {
            if notes.requested.isolation.is_some() {
                notes.warnings.push("the agent has `isolation: off`, so it works in the shared checkout".into());
            }
            if spawn.setup.is_some() {
                notes.warnings.push("`setup` was not run, since it is for worktrees and this run has none".into());
            }
            return Ok(None);
        }
        let from = parent.map_or_else(|| cwd.into(), |parent| parent.setup.workspace(&parent.head));
        let (plan, warnings) = Handle::current().block_on(Plan::new(&self.git, &from, run))?;
        notes.warnings.extend(warnings);
        Ok(Some(plan))
    }

    fn write_prompt(&self, setup: &mut Setup, head: &RunHead, parent_prompt: Option<&str>) {
        let (cwd, workspace) = (Path::new(&head.cwd), setup.workspace(head));
        let policy = self.policy(setup, head);
        let surroundings = Surroundings {
            cwd,
            worktree: setup.working_copy().map(|plan| (workspace.as_path(), plan.branch.as_str())),
            parent_prompt,
            policy: &policy,
            server_home: self.home.path(),
            user_home: self.user_home.as_deref(),
            owner: &head.owner,
        };
        let system = prompt::system_prompt(&setup.definition, &surroundings);
        setup.system = system.text;
        setup.warnings.extend(system.warnings);
        if setup.definition.tools.contains(&Tool::Bash) {
            setup.warnings.extend(policy.warnings());
        }
    }
}

/// Where a run differs from what was asked for.
struct Notes {
    warnings: Vec<String>,
    requested: Requested,
}

/// A run under a limit on cost has that limit too, so that it is refused a model with no price.
fn limits_under(limits: api::Limits, parent: Option<&State>) -> api::Limits {
    let above = parent.and_then(|parent| parent.status.limits.max_cost_usd);
    api::Limits { max_cost_usd: super::limits::least(limits.max_cost_usd, above), ..limits }
}

/// The conversation that the run starts from.
fn inherited(definition: &Definition, spawn: &Spawn, parent: Option<&State>, notes: &mut Notes) -> Vec<Message> {
    let inherits = definition.inherit_context.or(spawn.inherit_context).unwrap_or_default();
    notes.requested.inherit_context = spawn.inherit_context.filter(|asked| *asked != inherits);
    let context = spawn.context.as_deref().unwrap_or_default();
    if !inherits {
        // With an outright `false`, the caller brought it only in case the agent's file asks for it.
        if !context.is_empty() && spawn.inherit_context != Some(false) {
            notes.warnings.push("`context` was left out, since `inherit_context` is not true".into());
        }
        return Vec::new();
    }
    let message = |said: &api::ContextMessage| match said.role {
        Speaker::Assistant => Message::assistant(&said.text),
        Speaker::User => Message::user(&said.text),
        Speaker::Tool | Speaker::Summary => Message::user(format!("[{}]\n{}", said.role, said.text)),
    };
    let mut messages = parent.map_or_else(|| context.iter().map(message).collect(), State::conversation_so_far);
    // Some providers refuse a conversation that the assistant opens.
    if matches!(messages.first(), Some(Message::Assistant(_))) {
        messages.insert(0, Message::user("[The conversation so far follows.]"));
    }
    messages
}

/// The description of a run that was given none.
pub(in crate::service) fn describe(prompt: &str) -> String {
    one_line(api::text::head(prompt.trim_start(), 1024), DESCRIPTION_CHARS)
}

pub(in crate::service) fn handle_of(definition: &Definition) -> String {
    handle_from(&definition.name).unwrap_or_else(|| "agent".into())
}
