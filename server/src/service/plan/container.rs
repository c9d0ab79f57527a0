//! Plans a run that calls no model itself, and holds others: a team or a workflow.

use std::sync::Arc;

use api::{Repo, Result, RunHead, RunId, RunKind};
use journal::definition::Definition;
use journal::{Setup, Source, State};
use workspace::network::Remotes;
use workspace::repository::Location;

use super::Planner;
use super::choices::choose_remotes;
use super::limits::{Asked, choose_limits};
use super::repository::{of_container, placed_in, subfolder};
use crate::service::caller::Principal;
use crate::store::NewInvocation;

pub(in crate::service) struct Container {
    pub kind: RunKind,
    pub description: String,
    pub cwd: Option<String>,
    pub repo: Option<Repo>,
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
    pub background: bool,
}

impl Planner {
    /// It blocks.
    pub(in crate::service) fn plan_container(
        &self,
        principal: &Principal,
        container: Container,
    ) -> Result<NewInvocation> {
        let Container { kind, description, cwd, repo, max_tokens, max_cost_usd, background } = container;
        let id = RunId::generate();
        let (cwd, source) = match &repo {
            Some(repo) => (subfolder(cwd.as_deref())?, of_container(&self.config, principal, id, repo)?),
            None => (self.site.folder(principal, cwd.as_deref())?, Source::Folder),
        };
        let definition = Arc::new(Definition::without_tools(kind.as_str()));
        let limits = choose_limits(
            &self.config.limits,
            &definition,
            &Asked { max_tokens, max_cost_usd, ..Asked::default() }.checked()?,
            None,
        )?;
        let head = RunHead {
            kind,
            handle: None,
            // What its children use unless they say otherwise.
            model: self.catalog.default_model().map(|model| model.id().into()).unwrap_or_default(),
            description: description.clone(),
            ..self.new_head(principal, id, &definition, &cwd)
        };
        let Remotes { hosts: remotes, folders: remote_folders } =
            choose_remotes(principal, &Location::of(&cwd), repo.as_ref(), None);
        let head = repo.into_iter().fold(head, |head, repo| placed_in(repo, &cwd, head));
        let is_kept_to_cwd = head.repo.is_none() && principal.is_kept_to(&cwd);
        let setup = Setup {
            source,
            remotes,
            remote_folders,
            is_kept_to_cwd,
            ..Setup::new(definition, self.config.sandbox.mode)
        };
        let invocation = principal.invocation(description, limits, background);
        let (state, records) = State::begin(head, setup, Vec::new(), invocation);
        Ok(NewInvocation { state, records, token_id: principal.token_id() })
    }
}
