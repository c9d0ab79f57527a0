//! Publishing a run: pushing its branch to a remote, and opening or updating its pull request.

pub(super) mod destination;
mod job;
mod receipt;

use std::sync::Arc;

use api::operations::PublishRun;
use api::{Code, Publication, Publish, PublishOptions, PullRequest, Result, RunHead};
use futures_util::{Stream, TryFutureExt, TryStreamExt, stream};
use journal::{State, Step};
use workspace::remote::Url;
use workspace::worktree::{Git, Plan, Pusher, not_pushed};

use self::job::Job;
use super::access::Access;
use super::caller::Principal;
use super::credentials::mask_of;
use super::runs::{Worktrees, to_the_end};
use super::{Caller, Handle, remotes};
use crate::blocking::blocking_with;
use crate::config::Config;
use crate::store::{Store, Stored, StoredRun, retry_while_database_is_down};

#[derive(Clone)]
pub struct Publisher {
    pub(super) config: Arc<Config>,
    pub(super) store: Store,
    pub(super) access: Access,
    pub(super) git: Git,
    pub(super) worktrees: Worktrees,
}

impl Handle<PublishRun> for Publisher {
    async fn handle(&self, caller: &Caller, Publish { run, branch, pull_request }: Publish) -> Result<Publication> {
        let asked = PublishOptions { branch, pull_request };
        destination::check(&asked)?;
        let (publisher, caller) = (self.clone(), caller.clone());
        to_the_end(async move { publisher.publish_ended(&caller, &run, asked).await }).await
    }
}

impl Publisher {
    /// Publishes a live run as its spawn asked. Its driver stores each step before it takes the next. A run with no
    /// changes gives none.
    pub fn publish_live<'a>(&'a self, run: &'a RunHead) -> impl Stream<Item = Result<Step>> + Send + 'a {
        let prepare = move || async move {
            let (caller, stored) = (self.access.caller_for(run, None).await?, self.store.reread(run.id).await?);
            self.prepare(caller.principal(), &stored, PublishOptions::default()).await
        };
        let jobs = retry_while_database_is_down(prepare).map_ok(|job| stream::iter(job.map(Ok::<_, api::Error>)));
        jobs.try_flatten_stream().map_ok(Job::steps).try_flatten()
    }

    async fn publish_ended(&self, caller: &Caller, run: &str, asked: PublishOptions) -> Result<Publication> {
        let _turn = self.worktrees.take_turn(caller, run).await?;
        let mut stored = self.worktrees.with_saved_branch(caller, run).await?;
        let invocation = stored.run.status.invocation;
        let nothing = || Code::NoWorktree.because("the run's branch has no commit that its target lacks");
        let job = self.prepare(caller.principal(), &stored, asked).await?.ok_or_else(nothing)?;
        let (mut steps, mut publication) = (Box::pin(job.steps()), None);
        while let Some(step) = steps.try_next().await? {
            if let Step::Published(published) = &step {
                publication = Some(Publication::clone(published));
            }
            loop {
                stored = self.store.reread(stored.run.head.id).await?;
                if stored.run.status.invocation != invocation {
                    return Err(
                        Code::StillRunning.because("the run has just been resumed; publish it when it has ended")
                    );
                }
                if matches!(&step, Step::Published(it) if stored.run.status.published.as_ref() == Some(it)) {
                    break;
                }
                if let Stored::Done(_) = self.store.add_step(&stored, step.clone()).await? {
                    break;
                }
            }
        }
        publication.ok_or_else(nothing)
    }

    /// `None` when the run has nothing to publish.
    async fn prepare(&self, principal: Principal, stored: &StoredRun, asked: PublishOptions) -> Result<Option<Job>> {
        let (store, git) = (self.store.clone(), self.git.clone());
        let (state, journal) = (store.state_of(stored).await?, store.journal(stored.run.head.id).await?);
        let Some(plan) = state.setup.source.own_worktree() else { return Ok(None) };
        let plan = Plan::from(plan).here(&git).as_of(state.status.worktree.as_ref());
        let url = match &state.setup.publish {
            Some(terms) => Url::parse(&terms.url).map_err(not_pushed)?,
            None => plan.push_url(&git).await?,
        };
        let (branch, pull_request) = with_defaults(&state, &plan, asked);
        let proposed_it =
            |step: &Step| matches!(step, Step::Published(it) if it.branch == branch && it.pull_request_url.is_some());
        let proposes = pull_request.is_some() || journal.iter().any(|record| proposed_it(&record.step));
        let (at, secrets) = (url.clone(), state.setup.secrets.clone());
        let (remote, pull_requests, mask) = blocking_with(&self.config, move |config| -> Result<_> {
            let remote = remotes::connect(config, &principal, &at)?;
            let pull_requests = proposes.then(|| destination::pull_requests(config, &principal, &at)).transpose()?;
            Ok((remote, pull_requests, mask_of(config, &secrets)))
        })
        .await?;
        let Some(outgoing) = plan.outgoing(&git).await? else { return Ok(None) };
        let pusher = Pusher::new(&git, &plan, remote).await?;
        Ok(Some(Job {
            store,
            git,
            state,
            position: stored.position,
            journal,
            mask,
            plan,
            outgoing,
            url,
            branch,
            pull_request,
            pusher,
            pull_requests,
        }))
    }
}

/// The branch, and the pull request to open. A call that names no branch goes on from the latest publication, and from the spawn.
fn with_defaults(state: &State, plan: &Plan, asked: PublishOptions) -> (String, Option<PullRequest>) {
    let spawned = state.setup.publish.as_ref().map(|terms| terms.options.clone()).unwrap_or_default();
    let earlier = state.status.published.as_ref().map(|earlier| earlier.branch.clone());
    let pull_request = asked.pull_request.or(spawned.pull_request.filter(|_| asked.branch.is_none()));
    let branch = asked.branch.or(earlier).or(spawned.branch).unwrap_or_else(|| plan.branch.clone());
    (branch, pull_request)
}
