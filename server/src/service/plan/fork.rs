//! Plans a run that starts from a copy of another's history.

use api::{Code, Fork, Result, RunHead, RunId};
use journal::{Invocation, Setup, Source, State};
use models::Model;
use workspace::worktree::Plan;

use super::Planner;
use super::limits::{Asked, choose_limits, require_price};
use super::repository::require_fetched;
use super::resolution::describe;
use super::resume::require_resumable;
use crate::service::caller::Principal;
use crate::service::credentials::require_usable;
use crate::store::NewInvocation;

impl Planner {
    /// It blocks.
    pub(in crate::service) fn plan_fork(
        &self,
        principal: &Principal,
        source: &State,
        fork: Fork,
        background: bool,
    ) -> Result<NewInvocation> {
        let definition = &source.setup.definition;
        require_fetched(&source.setup)?;
        require_resumable(definition)?;
        require_usable(&self.config, principal, &source.setup)?;
        let limits = choose_limits(&self.config.limits, definition, &Asked::from(source.status.limits), None)?;
        let model = match (&source.head.runner, fork.model.as_deref()) {
            (Some(runner), asked) => {
                self.next_runners_model((principal, runner), (&source.head, &source.setup), (asked, &limits))?
            }
            (None, asked) => Some(self.catalog.resolve(asked.unwrap_or(&source.head.model))?),
        };
        let model = model.as_ref();
        model.map_or(Ok(()), |model| {
            require_price(&self.config.limits, principal, limits.max_cost_usd.is_some(), model)
        })?;

        let id = RunId::generate();
        let mut setup = Setup {
            context_window: model.map_or(source.context_window, Model::context_window),
            unpriced: !model.is_some_and(Model::has_price),
            under_cost_limit: false,
            ..self.setup_of_fork(source, id)?
        };
        let RunHead { owner, scope, repo, metadata, site, cwd, thinking, service_tier, .. } =
            RunHead::clone(&source.head);
        let head = RunHead {
            owner,
            scope,
            repo,
            metadata,
            site,
            description: describe(&fork.prompt),
            model: model.map_or(source.head.model.as_str(), Model::id).into(),
            thinking: thinking.and_then(|level| model?.thinking(level)),
            service_tier: service_tier.and_then(|tier| model?.service_tier(tier)),
            ..self.new_head(principal, id, definition, cwd.as_ref())
        };
        let gate = source.progress.gate.terms.clone();
        let payer = (principal, limits.max_cost_usd.is_some());
        let fallback_models = self.usable_fallbacks(&source.progress.fallback_models, payer, &mut setup.warnings);
        let invocation = Invocation { gate, fallback_models, ..principal.invocation(fork.prompt, limits, background) };
        let (state, records) = State::begin(head, setup, source.conversation(), invocation);
        Ok(NewInvocation { state, records, token_id: principal.token_id() })
    }

    /// A fork of a run with a worktree gets one of its own, with the files as they were.
    fn setup_of_fork(&self, source: &State, id: RunId) -> Result<Setup> {
        let mut setup = Setup::clone(&source.setup);
        (setup.seen, setup.publish) = (source.seen.clone(), None);
        setup.written = source.checkpoints.written.clone();
        setup.with_markers = source.checkpoints.with_markers.clone();
        setup.sandbox = setup.sandbox.max(self.config.sandbox.mode);
        match &source.setup.source {
            Source::Isolated { plan: old, .. } => {
                self.site.require_files_of(&source.head)?;
                let shown = source.status.worktree.as_ref();
                let new = Plan::from(old).as_of(shown).fork(&self.git, id, shown.and_then(|it| it.head_sha.as_deref()));
                let has_saved_files = !setup.written.is_empty() && shown.is_some_and(|it| it.branch.is_some());
                let new = if has_saved_files { new.with_ignored_of(source.head.id) } else { new };
                let new = source.checkpoints.latest.clone().into_iter().fold(new, Plan::starting_at);
                let system = setup.system.replace(&*old.path.to_string_lossy(), &new.path.to_string_lossy());
                setup.definition = setup.definition.in_folders(new.workspace(), self.user_home.as_deref());
                (setup.system, setup.source) =
                    (system.replace(&old.branch, &new.branch), Source::new(Some(new.0), None));
            }
            Source::Parent(_) => {
                return Err(
                    Code::NotResumable.because("it worked in the worktree of a run above it; fork that run instead")
                );
            }
            Source::Folder | Source::Unfetched(_) => {}
        }
        Ok(setup)
    }
}
