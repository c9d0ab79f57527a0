//! The second half of planning, which reads the disk: it settles the folder, the agent, the worktree's base, the tools
//! and the prompt. The result is what the journal's first step stores.

use std::path::Path;
use std::sync::Arc;

use agent::prompt::{self, ParentPrompt, Surroundings};
use api::text::one_line;
use api::{Requested, Result, RunHead, RunId, RunKind, Spawn};
use journal::definition::{Definition, PromptMode};
use journal::tool::Tool;
use journal::{Attachments, Invocation, Setup, Source, State, now};
use models::Model;
use tokio::runtime::Handle;
use workspace::repository::Location;
use workspace::status::git_status;
use workspace::tools::Wording;
use workspace::worktree::Plan;

use super::Planner;
use super::admission::{Admitted, is_agent};
use super::attachments::unseen_images;
use super::choices::{Notes, choose_remotes, inherited};
use super::limits::{choose_limits, require_price};
use super::origin::Origin;
use super::parameters::handle_from;
use super::repository::placed_in;
use super::runners::ASSUMED_WINDOW;
use crate::service::caller::Principal;
use crate::service::credentials::require_values;
use crate::service::toolkit::team::offer_team_tools;
use crate::service::webhooks::webhook_named;
use crate::store::NewInvocation;

const DESCRIPTION_CHARS: usize = 80;

impl Planner {
    /// `parent` is the run that the spawn was admitted under, and `fetched` the worktree of its `repo`. It blocks.
    pub(super) fn resolve(
        &self,
        admitted: Admitted,
        parent: Option<&State>,
        fetched: Option<Plan>,
    ) -> Result<NewInvocation> {
        let Admitted { id, principal, mut spawn, origin, limits, under_cost_limit, tools } = admitted;
        let (principal, origin) = (&principal, &origin);
        let parent_agent = parent.filter(|parent| is_agent(parent));
        parent.map_or(Ok(()), |parent| self.site.require_files_of(&parent.head))?;
        let cwd = Location::of(match (&fetched, parent.filter(|_| spawn.cwd.is_none())) {
            (Some(plan), _) => plan.workspace(),
            (_, Some(parent)) => parent.setup.source.project(&parent.head),
            _ => self.site.folder(principal, spawn.cwd.as_deref())?,
        });
        let mut definition = self.choose_definition(principal, &spawn, &cwd, (origin, parent_agent))?;
        if let Origin::Team { persona: Some(persona), .. } = origin {
            let definition = Arc::make_mut(&mut definition);
            (definition.body, definition.prompt_mode) = (persona.clone(), PromptMode::Replace);
        }
        let mut notes = Notes { warnings: definition.warnings.clone(), requested: Requested::default() };
        let (model, thinking, service_tier) = match &definition.runner {
            Some(runner) => {
                let (payer, asked) = ((principal, runner), (&*definition, &spawn));
                (self.choose_runners_model(payer, asked, origin.model(parent), &mut notes)?, None, None)
            }
            None => {
                let (model, thinking, tier) =
                    self.choose_model(&definition, &spawn, origin.model(parent), &mut notes)?;
                (Some(model), thinking, tier)
            }
        };
        if let Some(runner) =
            definition.runner.as_ref().filter(|it| spawn.runner.as_ref().is_some_and(|asked| asked != *it))
        {
            notes.warnings.push(format!("the agent has `runner: {runner}`, which outranks the call's"));
        }
        let limits = choose_limits(&self.config.limits, &definition, &limits, None)?;

        let limits_cost = under_cost_limit || limits.max_cost_usd.is_some();
        model.iter().try_for_each(|model| require_price(&self.config.limits, principal, limits_cost, model))?;
        let lists = (&*definition, spawn.fallback_models.as_deref(), parent_agent);
        let fallback_models = match definition.runner {
            Some(_) => Vec::new(),
            None => self.choose_fallbacks(lists, (principal, limits_cost), &mut notes.warnings)?,
        };

        let own_worktree = match fetched {
            Some(plan) => Some(plan.0),
            None => self.choose_worktree(&definition, &spawn, (id, &cwd.folder), (origin, parent_agent), &mut notes)?,
        };
        let source = Source::new(own_worktree, parent.and_then(|parent| parent.setup.source.worktree().cloned()));
        let remotes = choose_remotes(principal, &cwd, spawn.repo.as_ref(), parent);
        let mut setup = Setup {
            prepare: match (&source, parent) {
                // After a move to another node, this run may be the first to need the folder.
                (Source::Parent(plan), Some(parent)) if plan.remote.is_some() => parent.setup.prepare.clone(),
                _ => definition.setup.iter().cloned().chain(spawn.setup.take()).collect(),
            },
            source,
            remotes: remotes.hosts,
            remote_folders: remotes.folders,
            env: spawn.env.take().unwrap_or_default(),
            secrets: spawn.secrets.take().unwrap_or_default(),
            context_window: model.as_ref().map_or(ASSUMED_WINDOW, Model::context_window),
            unpriced: !model.as_ref().is_some_and(Model::has_price),
            own_sign_in: model.is_none(),
            under_cost_limit,
            is_kept_to_cwd: principal.is_kept_to(&cwd.folder),
            ..Setup::new(definition.clone(), self.choose_sandbox(&definition, spawn.sandbox, parent)?)
        };
        if let Some(runner) = &definition.runner {
            self.require_able((principal, runner), (&setup, &spawn), &limits, &mut notes.warnings)?;
        }
        setup.set_author(principal.token.as_ref().and_then(|token| token.author.as_ref()));
        require_values(&self.config, &setup.secrets)?;
        setup.publish = self.choose_publishing(principal, &spawn, &setup.source)?;
        let depth = parent_agent.map_or(1, |parent| parent.head.depth + 1);
        self.offer_tools(&mut setup, principal, (&spawn, tools), (&cwd, depth), &mut notes.warnings)?;
        if let Origin::Team { leads, .. } = origin {
            offer_team_tools(&mut setup, *leads)?;
        }
        let inherited = inherited(&setup, &spawn, parent_agent, &mut notes);
        if let Some(parent) = parent_agent.filter(|_| !inherited.is_empty()) {
            setup.seen = parent.seen.clone();
        }
        let gate = super::gate::of_spawn(&setup, &spawn)?;

        let mut head = RunHead {
            alias: spawn.name.as_deref().and_then(handle_from),
            description: description_of(&spawn),
            metadata: spawn.metadata,
            notify: webhook_named(&self.config, spawn.notify.as_deref())?,
            model: model.as_ref().map_or_else(
                || RunHead::own_model(definition.runner.as_deref().unwrap_or_default()),
                |it| it.id().into(),
            ),
            thinking,
            service_tier,
            requested: notes.requested,
            depth,
            ..self.new_head(principal, id, &definition, &cwd.folder)
        };
        if let Some((repo, plan)) = spawn.repo.or_else(|| parent?.head.repo.clone()).zip(setup.source.worktree()) {
            head = placed_in(repo, &plan.subfolder, head);
        }
        let background = origin.place(&mut head, parent, &definition);
        setup.warnings = notes.warnings;
        setup.definition = setup.definition.clone().in_folders(setup.source.folder(&head), self.user_home.as_deref());
        let of_client = spawn.parent_prompt.as_deref().map(ParentPrompt::OfClient);
        let of_parent =
            parent_agent.filter(|it| it.head.runner.is_none()).map(|it| ParentPrompt::OfRun(&it.setup.system));
        // In a tree of runs from a URL, each worktree is its own project.
        let project = setup.source.project(&head);
        let project = if project == cwd.folder { cwd } else { Location::of(project) };
        self.write_prompt(&mut setup, &head, &project, of_parent.or(of_client));

        let mut attached =
            Attachments { files: spawn.files.unwrap_or_default(), images: spawn.images.unwrap_or_default() };
        if !attached.is_empty() {
            attached = self.attach_at_spawn(principal, (&head, &setup), attached)?;
            setup.warnings.extend(model.and_then(|model| unseen_images(&model, &attached.images)));
        }
        let Attachments { files, images } = attached;
        let invocation = Invocation {
            files,
            images,
            fallback_models,
            gate,
            ..principal.invocation(spawn.prompt, limits, background)
        };
        let (state, records) = State::begin(head, setup, inherited, invocation);
        Ok(NewInvocation { state, records, token_id: principal.token_id() })
    }

    /// The head of a top-level agent, as far as its definition settles it.
    pub(super) fn new_head(&self, principal: &Principal, id: RunId, definition: &Definition, cwd: &Path) -> RunHead {
        RunHead {
            id,
            kind: RunKind::Agent,
            owner: principal.owner.clone(),
            scope: principal.scope.clone(),
            agent: definition.name.clone(),
            runner: definition.runner.clone(),
            display_name: definition.display_name.as_ref().unwrap_or(&definition.name).clone(),
            color: definition.color.clone(),
            handle: Some(handle_of(definition)),
            alias: None,
            description: String::new(),
            cwd: cwd.to_string_lossy().into_owned(),
            repo: None,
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
            site: self.site.name.to_string(),
            created_at: now(),
        }
    }

    fn write_prompt(&self, setup: &mut Setup, head: &RunHead, cwd: &Location, parent_prompt: Option<ParentPrompt>) {
        let workspace = setup.source.folder(head);
        let policy = self.provisioner.policy(setup, head);
        let surroundings = Surroundings {
            cwd,
            worktree: setup.source.worktree().map(|plan| (workspace.as_path(), plan.branch.as_str())),
            parent_prompt,
            policy: &policy,
            server_home: self.home.path(),
            user_home: self.user_home.as_deref(),
            owner: &head.owner,
            wording: Wording::for_window(setup.context_window),
            git_status: &|policy| Handle::current().block_on(git_status(policy)),
        };
        // The prompt's files are read from the checkout, even for a run that has a worktree.
        let in_checkout = setup.definition.clone().in_folders(cwd.folder.clone(), self.user_home.as_deref());
        let write = if head.runner.is_some() { prompt::for_runner } else { prompt::system_prompt };
        let system = write(&in_checkout, &surroundings);
        setup.system = system.text;
        setup.warnings.extend(system.warnings);
        if setup.definition.tools.contains(&Tool::Bash) {
            setup.warnings.extend(policy.warnings());
        }
    }
}

pub(super) fn description_of(spawn: &Spawn) -> String {
    spawn.description.clone().filter(|it| !it.trim().is_empty()).unwrap_or_else(|| describe(&spawn.prompt))
}

/// The description of a run that was given none.
pub(in crate::service) fn describe(prompt: &str) -> String {
    one_line(api::text::head(prompt.trim_start(), 1024), DESCRIPTION_CHARS)
}

pub(in crate::service) fn handle_of(definition: &Definition) -> String {
    handle_from(&definition.name).unwrap_or_else(|| "agent".into())
}
