//! Starting runs.

use std::sync::Arc;

use api::operations::{Operation, SpawnBatch, SpawnRun};
use api::{Batch, Code, Join, MAX_BATCH, Phase, Result, Run, RunId, RunResult, Spawn, Spawned};
use futures_util::TryFutureExt;
use journal::{State, Unfetched};
use tokio_util::sync::CancellationToken;
use workspace::worktree::Plan;

use super::result::{Results, Wait};
use crate::config::Config;
use crate::feed::{Feed, Filter, Subscription};
use crate::service::access::Access;
use crate::service::plan::{Origin, Planner};
use crate::service::webhooks::webhook_named;
use crate::service::{Caller, Handle, invalid, refuse_new_work};
use crate::store::{Grouping, NewInvocation, Once, Selection, Store, Stored};

/// Starts invocations: of new runs, of forks, and of runs that have ended.
#[derive(Clone)]
pub struct Launcher {
    pub(in crate::service) config: Arc<Config>,
    pub(in crate::service) store: Store,
    pub(in crate::service) feed: Feed,
    pub(in crate::service) access: Access,
    pub(in crate::service) planner: Planner,
    pub(in crate::service) results: Results,
    pub(in crate::service) draining: CancellationToken,
}

pub(super) enum Created<W> {
    /// With what was set up to watch the first run before its first step.
    New(Vec<Run>, W),
    /// The idempotency key had been used for these.
    Earlier(Vec<RunId>),
}

impl Handle<SpawnRun> for Launcher {
    async fn handle(&self, caller: &Caller, mut spawn: Spawn) -> Result<RunResult> {
        let wait = Wait::new(spawn.wait_s.take())?;
        self.spawn(caller, spawn, Origin::Client { background: wait.is_none() }, None, wait).await
    }
}

impl Handle<SpawnBatch> for Launcher {
    async fn handle(&self, caller: &Caller, mut batch: Batch) -> Result<Spawned> {
        if !(1..=MAX_BATCH).contains(&batch.runs.len()) {
            let code = if batch.runs.is_empty() { Code::InvalidRequest } else { Code::TooLarge };
            return Err(code.because(format!("`runs` must list from 1 to {MAX_BATCH} spawns")));
        }
        if let Some(at) = batch.runs.iter().position(|run| run.wait_s.is_some() || run.idempotency_key.is_some()) {
            return Err(invalid(format!(
                "`runs[{at}]`: a run of a batch takes no `wait_s` or `idempotency_key` of its own"
            )));
        }
        let once = caller.once(SpawnBatch::SPEC.method, batch.idempotency_key.take(), &batch)?;
        let grouped = batch.runs.len() > 1 && batch.join != Some(Join::Async);
        let grouping = Grouping { grouped, webhook: webhook_named(&self.config, batch.notify.as_deref())? };
        let plan = self.planner.plan_batch(caller, batch.runs);
        match self.create(once, grouping, plan, |_| ()).await? {
            Created::New(items, ()) => Ok(Spawned { items }),
            Created::Earlier(ids) => {
                let mut items = Vec::new();
                for id in ids {
                    items.push(self.store.reread(id).await?.run);
                }
                Ok(Spawned { items })
            }
        }
    }
}

impl Launcher {
    pub(in crate::service) async fn spawn(
        &self,
        caller: &Caller,
        mut spawn: Spawn,
        origin: Origin,
        parent: Option<&State>,
        wait: Option<Wait>,
    ) -> Result<RunResult> {
        let once = caller.once(SpawnRun::SPEC.method, spawn.idempotency_key.take(), &spawn)?;
        self.create_and_wait(caller, once, self.planner.plan(caller, spawn, origin, parent), wait).await
    }

    /// Starts a foreground run, and returns its stream.
    pub async fn spawn_streaming(&self, caller: &Caller, mut spawn: Spawn) -> Result<Subscription> {
        caller.require(SpawnRun::SPEC)?;
        Wait::new(spawn.wait_s.take())?;
        let once = caller.once(SpawnRun::SPEC.method, spawn.idempotency_key.take(), &spawn)?;
        let plan = self
            .planner
            .plan(caller, spawn, Origin::Client { background: false }, None)
            .map_ok(|planned| vec![planned]);
        let subscription =
            match self.create(once, Grouping::default(), plan, |run| self.feed.subscribe_ahead(run)).await? {
                Created::New(runs, subscription) => {
                    if runs[0].status.node.is_none() && self.store.has_peers() {
                        // Another node may start it, and must know that its deltas are wanted.
                        self.store.look();
                    }
                    subscription
                }
                Created::Earlier(runs) => self.feed.subscribe(Selection::Run(runs[0]), Filter::default(), None).await?,
            };
        Ok(subscription.until(caller.revoked.clone()))
    }

    /// Creates the one run that `plan` gives, and waits for its end.
    pub(in crate::service) async fn create_and_wait(
        &self,
        caller: &Caller,
        once: Option<Once>,
        plan: impl Future<Output = Result<NewInvocation>>,
        wait: Option<Wait>,
    ) -> Result<RunResult> {
        let plan = plan.map_ok(|planned| vec![planned]);
        match self
            .create(once, Grouping::default(), plan, |run| wait.map(|wait| self.results.start_waiting(run, 1, wait)))
            .await?
        {
            Created::New(mut runs, waiter) => self.results.await_end(caller, runs.remove(0), waiter).await,
            Created::Earlier(runs) => self.results.result(caller, runs[0], Some(1), wait).await,
        }
    }

    /// A repeat is not planned again, since it must succeed even if the agent or the folder is gone by now.
    async fn create<W>(
        &self,
        once: Option<Once>,
        grouping: Grouping,
        plan: impl Future<Output = Result<Vec<NewInvocation>>>,
        watch: impl FnOnce(RunId) -> W,
    ) -> Result<Created<W>> {
        if let Some(runs) = self.store.recall(once.as_ref()).await? {
            return Ok(Created::Earlier(runs));
        }
        refuse_new_work(&self.draining, once.as_ref())?;
        let invocations = plan.await?;
        for unfetched in invocations.iter().filter_map(|invocation| invocation.state.setup.source.unfetched()) {
            let Unfetched { origin, clone, .. } = unfetched;
            if !origin.uploads().is_empty() {
                self.store.keep_uploads(&origin.owner, origin.uploads(), *clone).await?;
            }
        }
        let watcher = watch(invocations[0].state.head.id);
        let setups: Vec<_> = invocations.iter().map(|invocation| invocation.state.setup.clone()).collect();
        match self.store.create_runs(invocations, grouping, once.into()).await? {
            Stored::Done(runs) => {
                for (Run { head, status }, setup) in runs.iter().zip(setups) {
                    tracing::info!(run_id = %head.id, agent = head.agent, model = head.model, "spawned");
                    if let Some(plan) = setup.source.own_worktree().filter(|_| status.phase == Phase::Queued)
                        && let Err(fault) = Box::pin(Plan::from(plan).reserve(&self.planner.git)).await
                    {
                        tracing::warn!(run_id = %head.id, fault, "what a queued run starts from could not be kept");
                    }
                }
                Ok(Created::New(runs, watcher))
            }
            Stored::Stale => self.store.recall_used(once.as_ref()).await.map(Created::Earlier),
        }
    }
}
