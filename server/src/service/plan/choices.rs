//! Settles between what the agent file, the call, the parent and the server each say of a run.

use std::path::Path;
use std::sync::Arc;

use api::{Code, Isolation, Repo, Requested, Result, RunId, SandboxMode, ServiceTier, Spawn, Speaker, Thinking};
use journal::definition::{DEFAULT_AGENT, Definition};
use journal::message::Message;
use journal::tool::Tool;
use journal::{Setup, State, WorktreePlan};
use models::Model;
use tokio::runtime::Handle;
use workspace::network::{Remotes, host_of_remote, remotes_of};
use workspace::repository::Location;
use workspace::worktree::Plan;

use super::Planner;
use super::origin::Origin;
use super::parameters::narrowing_of;
use crate::service::caller::Principal;
use crate::service::{invalid, names_a_model, quoted};

/// Where a run differs from what was asked for.
pub(super) struct Notes {
    pub warnings: Vec<String>,
    pub requested: Requested,
}

impl Planner {
    /// The agent, with the restrictions of the call and of its parent or leader added to its own.
    pub(super) fn choose_definition(
        &self,
        principal: &Principal,
        spawn: &Spawn,
        cwd: &Location,
        (origin, parent): (&Origin, Option<&State>),
    ) -> Result<Arc<Definition>> {
        let mut definition = match &spawn.definition {
            Some(text) => Arc::new(self.library.parse_inline(text)?),
            None => self.library.find(cwd, spawn.agent.as_deref().unwrap_or(DEFAULT_AGENT))?,
        };
        let above = parent.map(|parent| &parent.setup.definition);
        if above.is_some_and(|above| !above.may_spawn(&definition.name)) {
            let detail =
                format!("you may not start {}; the description of the Agent tool lists those you may", definition.name);
            return Err(Code::Forbidden.because(detail));
        }
        let is_asked_by_run = matches!(origin, Origin::Team { leads: false, .. }) && principal.run.is_some();
        if is_asked_by_run && origin.leader().is_some_and(|leader| !leader.may_add_teammate(&definition.name)) {
            return Err(
                Code::Forbidden.because(format!("your agent's definition forbids starting {}", definition.name))
            );
        }
        let is_asked_by_model = above.is_some() || is_asked_by_run || matches!(origin, Origin::ClientTool { .. });
        if definition.hidden_from_models && is_asked_by_model {
            let detail = format!("{} has `disable-model-invocation`, so no model may start it", definition.name);
            return Err(Code::Forbidden.because(detail));
        }
        for tool in spawn.ask_tools.iter().flatten() {
            Arc::make_mut(&mut definition).ask_tools.push(tool.clone());
        }
        if definition.runner.is_none() && spawn.runner.is_some() {
            Arc::make_mut(&mut definition).runner.clone_from(&spawn.runner);
        }
        if spawn.isolated == Some(true) {
            Arc::make_mut(&mut definition).isolated = true;
        }
        let narrowing = narrowing_of(spawn)?;
        if !narrowing.is_empty() {
            Arc::make_mut(&mut definition).network.add(&narrowing);
        }
        if let Some(above) = above {
            Arc::make_mut(&mut definition).take_restrictions_of(above);
        }
        if let Some(leader) = origin.leader() {
            Arc::make_mut(&mut definition).take_restrictions_of_leader(leader);
        }
        if matches!(origin, Origin::Team { leads: true, .. }) && definition.asks_before_delegating() {
            Arc::make_mut(&mut definition).ask_tools.push("team_spawn".into());
        }
        Ok(definition)
    }

    pub(super) fn choose_worktree(
        &self,
        definition: &Definition,
        spawn: &Spawn,
        (run, cwd): (RunId, &Path),
        (origin, parent): (&Origin, Option<&State>),
        notes: &mut Notes,
    ) -> Result<Option<WorktreePlan>> {
        let isolation = definition.isolation.or(spawn.isolation).unwrap_or(Isolation::Off);
        notes.requested.isolation = spawn.isolation.filter(|asked| *asked != isolation);
        if let Origin::StepFrom { files, .. } = origin {
            return match isolation {
                Isolation::Worktree => {
                    Ok(Some(Plan::from(&**files).here(&self.git).branch_off(&self.git, run, None).0))
                }
                Isolation::Off => Err(invalid("`from` needs a worktree, and the step's agent has `isolation: off`")),
            };
        }
        if isolation == Isolation::Off {
            if notes.requested.isolation.is_some() {
                notes.warnings.push("the agent has `isolation: off`, so it works in the shared checkout".into());
            }
            if spawn.setup.is_some() {
                notes.warnings.push("`setup` was not run, since it is for worktrees and this run has none".into());
            }
            return Ok(None);
        }
        let from = parent.map_or_else(|| cwd.into(), |parent| parent.setup.source.folder(&parent.head));
        let (plan, warnings) = Handle::current().block_on(Plan::new(&self.git, &from, run))?;
        notes.warnings.extend(warnings);
        Ok(Some(plan.0))
    }

    /// The file outranks the call, which outranks the parent.
    pub(super) fn choose_model(
        &self,
        file: &Definition,
        spawn: &Spawn,
        inherited: Option<&str>,
        Notes { warnings, requested }: &mut Notes,
    ) -> Result<(Model, Option<Thinking>, Option<ServiceTier>)> {
        let names_one = |name: &&str| names_a_model(name);
        let asked =
            spawn.model.as_deref().filter(names_one).map(|name| self.catalog.resolve_for_spawn(name)).transpose()?;
        let pinned =
            file.model.as_deref().filter(names_one).map(|name| self.catalog.resolve_for_spawn(name).map_err(|_| name));
        let spare = || file.fallback_models.iter().flatten().find_map(|name| self.catalog.resolve(name).ok());
        let model = match (&pinned, &asked, inherited) {
            (Some(Err(_)), ..) if let Some(model) = spare() => model,
            (Some(Ok(model)), ..) | (_, Some(model), _) => model.clone(),
            (.., Some(name)) => self.catalog.resolve(name)?,
            _ => self.catalog.default_for_spawn()?,
        };
        if let Some(Err(name)) = pinned {
            warnings.push(format!(
                "the agent's model {} is not available here, so {} is used",
                quoted(name),
                model.id()
            ));
        }
        let thinking = file.thinking.or(spawn.thinking).and_then(|level| model.thinking(level));
        let service_tier = file.service_tier.or(spawn.service_tier).and_then(|tier| model.service_tier(tier));
        requested.model = spawn.model.clone().filter(|_| asked.is_some_and(|asked| asked.id() != model.id()));
        requested.thinking = spawn.thinking.filter(|asked| Some(*asked) != thinking);
        requested.service_tier = spawn.service_tier.filter(|asked| Some(*asked) != service_tier);
        Ok((model, thinking, service_tier))
    }

    /// The strictest wins.
    pub(super) fn choose_sandbox(
        &self,
        file: &Definition,
        asked: Option<SandboxMode>,
        parent: Option<&State>,
    ) -> Result<SandboxMode> {
        // Only a sandbox can narrow the network.
        let for_network = (!file.network.is_empty()).then_some(SandboxMode::Workspace);
        let modes = [file.sandbox, for_network, asked, parent.map(|parent| parent.setup.sandbox)];
        let mode = modes.into_iter().flatten().fold(self.config.sandbox.mode, Ord::max);
        if mode != SandboxMode::Off
            && file.runner.is_none()
            && file.tools.contains(&Tool::Bash)
            && !file.always_asks("bash")
        {
            workspace::sandbox::available().map_err(|cause| {
                Code::SandboxUnavailable.because(format!(
                    "{cause}; pass `ask_tools: [\"bash\"]` to approve each command, or set `sandbox.mode = \"off\"`"
                ))
            })?;
        }
        Ok(mode)
    }
}

/// A run could add a remote to a repository of its own making, so those under it do not read them anew.
pub(super) fn choose_remotes(
    principal: &Principal,
    cwd: &Location,
    repo: Option<&Repo>,
    parent: Option<&State>,
) -> Remotes {
    match (parent, repo) {
        (Some(parent), _) => {
            Remotes { hosts: parent.setup.remotes.clone(), folders: parent.setup.remote_folders.clone() }
        }
        (None, Some(repo)) => {
            Remotes { hosts: repo.url.as_deref().and_then(host_of_remote).into_iter().collect(), folders: Vec::new() }
        }
        (None, None) => {
            let mut remotes = cwd.repository.as_ref().map(remotes_of).unwrap_or_default();
            remotes.folders.retain(|folder| principal.may_work_in(folder));
            remotes
        }
    }
}

/// The conversation that the run starts from.
pub(super) fn inherited(setup: &Setup, spawn: &Spawn, parent: Option<&State>, notes: &mut Notes) -> Vec<Message> {
    let inherits = setup.definition.inherit_context.or(spawn.inherit_context).unwrap_or_default();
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
    // Gateways refuse calls in a request that declares no tools.
    for message in messages.iter_mut().filter(|message| setup.tools.is_empty() && message.is_about_tools()) {
        *message = Message::user(message.to_text());
    }
    // Some providers refuse a conversation that the assistant opens.
    if matches!(messages.first(), Some(Message::Assistant(_))) {
        messages.insert(0, Message::user("[The conversation so far follows.]"));
    }
    messages
}
