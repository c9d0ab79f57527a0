//! Plans a run that starts from a URL. It is stored as it was admitted, and the node that claims it fetches the
//! repository and resolves it there.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use api::text::one_line;
use api::{Code, MAX_UPLOADS, Repo, Result, Role, RunHead, RunId, RunKind, Sent};
use journal::definition::{DEFAULT_AGENT, Definition};
use journal::{
    Invocation, Origin, Program, PublishTerms, Resolution, Setup, Source, State, Step, Unfetched, WorkflowChange,
};
use workspace::process::Lease;
use workspace::remote::{Ref, Url};
use workspace::worktree::{Git, Plan, Worktree, publishing_url};

use super::Planner;
use super::admission::Admitted;
use super::attachments::require_texts;
use super::limits::choose_limits;
use super::parameters::handle_from;
use super::resolution::description_of;
use crate::blocking::blocking_with;
use crate::config::Config;
use crate::service::caller::Principal;
use crate::service::publish::destination::require_reachable;
use crate::service::webhooks::webhook_named;
use crate::service::{invalid, names_a_model, quoted, remotes};
use crate::store::NewInvocation;

const MAX_CWD_BYTES: usize = 1024;
const AGENT_NAME_CHARS: usize = 128;

/// Checks a `repo`, and that the caller may fetch it.
pub(super) fn admit(config: &Config, principal: &Principal, repo: &Repo) -> Result<Origin> {
    let Repo { url, reference, sent } = repo.clone();
    let parsed = url.as_deref().map(Url::parse).transpose().map_err(|fault| invalid(format!("`repo.url`: {fault}")))?;
    reference.as_deref().map(Ref::parse).transpose().map_err(|fault| invalid(format!("`repo.ref`: {fault}")))?;
    sent.as_deref().map_or(Ok(()), check_sent)?;
    match parsed {
        Some(url) => drop(remotes::find(config, principal, &url)?),
        None if reference.is_none() && sent.as_ref().is_some_and(|sent| !sent.uploads.is_empty()) => {}
        None => return Err(invalid("`repo` needs a `url`, unless it has no `ref` and `sent.uploads` hold all of it")),
    }
    Ok(Origin { url, reference, sent, owner: principal.owner.clone(), by_admin: principal.role == Role::Admin })
}

fn check_sent(Sent { head, branch, uncommitted, uploads }: &Sent) -> Result<()> {
    let is_id = |id: &str| id.len() == 40 && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    if !is_id(head) || !uncommitted.as_deref().is_none_or(is_id) {
        return Err(invalid("`repo.sent.head` and `uncommitted` must be whole SHA-1 ids, in lower case"));
    }
    branch.as_deref().map(Ref::parse).transpose().map_err(|fault| invalid(format!("`repo.sent.branch`: {fault}")))?;
    match uploads.len() > MAX_UPLOADS {
        true => Err(Code::TooLarge.because(format!("`repo.sent.uploads` may list at most {MAX_UPLOADS} uploads"))),
        false => Ok(()),
    }
}

/// A `cwd` beside a `repo`. The top of the repository is the empty path.
pub(super) fn subfolder(cwd: Option<&str>) -> Result<PathBuf> {
    let cwd = cwd.unwrap_or_default();
    let parts = || Path::new(cwd).components().filter(|part| *part != Component::CurDir);
    let is_inside = parts().all(|part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git")));
    match is_inside && cwd.len() <= MAX_CWD_BYTES && !cwd.contains(char::is_control) {
        true => Ok(parts().collect()),
        false => Err(Code::InvalidCwd.because(format!(
            "with `repo`, `cwd` is a folder of the repository such as \"packages/api\", not {}",
            quoted(cwd)
        ))),
    }
}

/// The head of a run that works in `subfolder` of `repo`, wherever that is fetched.
pub(super) fn placed_in(repo: Repo, subfolder: &Path, head: RunHead) -> RunHead {
    let cwd = subfolder.to_str().filter(|it| !it.is_empty()).unwrap_or(".").to_owned();
    RunHead { repo: Some(repo), cwd, site: String::new(), ..head }
}

/// What `parent` hands down while it is yet to fetch its repository.
fn unfetched_above(parent: Option<&State>) -> Option<(&RunHead, &Unfetched)> {
    parent.and_then(|parent| Some((&*parent.head, parent.setup.source.unfetched()?)))
}

impl Planner {
    /// Resolves a spawn now if its files are here. It blocks.
    pub(super) fn resolve_or_defer(&self, admitted: Admitted, parent: Option<&State>) -> Result<NewInvocation> {
        let (principal, spawn) = (&admitted.principal, &admitted.spawn);
        let (repo, cwd, origin, clone) = match (&spawn.repo, unfetched_above(parent)) {
            (Some(repo), _) => (repo, spawn.cwd.as_deref(), admit(&self.config, principal, repo)?, admitted.id),
            (None, Some((RunHead { repo: Some(repo), cwd, .. }, above))) => {
                (repo, Some(cwd.as_str()), above.origin.clone(), above.clone)
            }
            _ => return self.resolve(admitted, parent, None),
        };
        require_texts(spawn.files.as_deref().unwrap_or_default())?;
        spawn.runner.iter().try_for_each(|name| self.installed_runner(name).map(drop))?;
        for name in spawn.fallback_models.iter().flatten() {
            self.catalog.resolve(name)?;
        }
        let terms = |options| publishing_url(&origin).map(|url| PublishTerms { url, options }.into());
        let publish = spawn.publish.clone().map(terms).transpose()?;
        publish.as_deref().map_or(Ok(()), |terms| require_reachable(&self.config, principal, terms))?;
        let name = match &spawn.definition {
            Some(text) => self.library.parse_inline(text)?.name,
            None => one_line(spawn.agent.as_deref().unwrap_or(DEFAULT_AGENT), AGENT_NAME_CHARS),
        };
        let definition = Arc::new(Definition::without_tools(&name));
        let model = match spawn.model.as_deref().filter(|name| names_a_model(name)) {
            Some(name) => Some(self.catalog.resolve(name)?),
            None => self.catalog.default_model().ok(),
        };
        let head = RunHead {
            alias: spawn.name.as_deref().and_then(handle_from),
            description: description_of(spawn),
            metadata: spawn.metadata.clone(),
            runner: spawn.runner.clone(),
            notify: webhook_named(&self.config, spawn.notify.as_deref())?,
            model: model.map(|model| model.id().into()).unwrap_or_default(),
            ..self.new_head(principal, admitted.id, &definition, Path::new(""))
        };
        let mut head = placed_in(repo.clone(), &subfolder(cwd)?, head);
        let background = admitted.origin.place(&mut head, parent, &definition);
        let limits = choose_limits(&self.config.limits, &definition, &admitted.limits, None)?;
        let encoded = serde_json::to_string(&admitted).map_err(|error| Code::Internal.because(error.to_string()))?;

        let Admitted { principal, spawn, .. } = admitted;
        let setup = Setup {
            source: Source::Unfetched(Unfetched { origin, clone, admitted: Some(encoded) }),
            secrets: spawn.secrets.unwrap_or_default(),
            publish,
            ..Setup::new(definition, self.config.sandbox.mode)
        };
        let (files, images) = (spawn.files.unwrap_or_default(), spawn.images.unwrap_or_default());
        let invocation = Invocation { files, images, ..principal.invocation(spawn.prompt, limits, background) };
        let (state, records) = State::begin(head, setup, Vec::new(), invocation);
        Ok(NewInvocation { state, records, token_id: principal.token_id() })
    }

    /// The steps that resolve a claimed run. `git` is that of its claim, and `parent` has been resolved.
    pub(in crate::service) async fn resolve_claimed(
        &self,
        state: &State,
        parent: Option<State>,
        (git, lease): (&Git, Lease),
    ) -> Result<Vec<Step>> {
        let Some(Unfetched { origin, clone, admitted }) = state.setup.source.unfetched().cloned() else {
            return Ok(Vec::new());
        };
        let (mut fetched, mut above) = (None, None);
        if clone == state.head.id {
            let plan = Plan::fetch(git, clone, origin, subfolder(Some(&state.head.cwd))?).await?;
            Worktree::open(git, &plan, state.status.invocation, None, lease).await.map_err(unusable)?;
            fetched = Some(plan);
        }
        if let Some(parent) = parent {
            above = Some(self.with_files_here(parent).await?);
        }
        let state = state.clone();
        blocking_with(self, move |planner| match admitted {
            Some(admitted) => {
                let unreadable = |error| Code::Unreadable.because(format!("its spawn cannot be read: {error}"));
                let admitted = serde_json::from_str(&admitted).map_err(unreadable)?;
                Ok(resolution_of(planner.resolve(admitted, above.as_ref(), fetched)?, &state.head))
            }
            None => planner.resolve_container(state, fetched),
        })
        .await
    }

    /// It blocks.
    fn resolve_container(&self, mut state: State, fetched: Option<Plan>) -> Result<Vec<Step>> {
        let setup = Setup { source: Source::new(fetched.map(|plan| plan.0), None), ..Setup::clone(&state.setup) };
        let invocation = Invocation::new(String::new(), state.status.limits, state.status.background);
        let resolution = Resolution { head: state.head.clone(), setup: Arc::new(setup), invocation };
        let mut steps = vec![state.record(Step::Resolved(Box::new(resolution))).step];
        if let Program { name: Some(name), args, .. } = &*state.workflow_state().program {
            let program =
                Program { name: Some(name.clone()), source: self.saved_script(&state, name)?, args: args.clone() };
            steps.push(Step::Workflow(WorkflowChange::Given(program.into()).into()));
        }
        Ok(steps)
    }

    /// A team or a workflow with its files on this node's disk, if it started from a URL. Any node may plan its runs.
    pub(in crate::service) async fn with_files_here(&self, mut state: State) -> Result<State> {
        let plan = state.setup.source.worktree().filter(|it| it.remote.is_some() && state.head.kind != RunKind::Agent);
        if let Some(plan) = plan.map(Plan::from) {
            Box::pin(Worktree::borrow(&self.git, &plan.here(&self.git), Lease::forever())).await.map_err(unusable)?;
            plan.move_here(&self.git).map(|step| state.record(step));
        }
        Ok(state)
    }
}

/// The steps of `planned`, for a run that is already stored with `head`.
fn resolution_of(NewInvocation { state, records, .. }: NewInvocation, head: &RunHead) -> Vec<Step> {
    let RunHead { handle, alias, schedule_id, notify, created_at, .. } = head.clone();
    let head = Arc::new(RunHead { handle, alias, schedule_id, notify, created_at, ..RunHead::clone(&state.head) });
    let step = |step| match step {
        Step::Created(_) => None,
        Step::Invoked(invocation) => {
            let invocation = Invocation { prompt: String::new(), files: Vec::new(), images: Vec::new(), ..*invocation };
            Some(Step::Resolved(Box::new(Resolution { head: head.clone(), setup: state.setup.clone(), invocation })))
        }
        other => Some(other),
    };
    records.into_iter().filter_map(|record| step(record.step)).collect()
}

/// Refuses what needs to know a run's agent.
pub(super) fn require_fetched(setup: &Setup) -> Result<()> {
    match setup.source.unfetched() {
        Some(_) => Err(Code::NotResumable.because("it never got to start in its repository; spawn a new run")),
        None => Ok(()),
    }
}

/// The source of a team or a workflow that is to fetch `repo`.
pub(super) fn of_container(config: &Config, principal: &Principal, id: RunId, repo: &Repo) -> Result<Source> {
    Ok(Source::Unfetched(Unfetched { origin: admit(config, principal, repo)?, clone: id, admitted: None }))
}

fn unusable(fault: String) -> api::Error {
    Code::RemoteFailed.because(format!("the repository cannot be checked out: {fault}"))
}
