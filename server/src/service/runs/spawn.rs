//! Starting a run.

use api::operations::{Operation, SpawnRun};
use api::{Result, Run, RunId, RunResult, Spawn};

use super::once;
use super::result::Wait;
use crate::feed::{Filter, Subscription};
use crate::service::{App, Caller, Handle};
use crate::store::{Selection, Stored};

enum Spawned<W> {
    /// With what was set up to watch it before its first step.
    New(Box<Run>, W),
    /// The idempotency key had been used for this run.
    Earlier(RunId),
}

impl Handle<SpawnRun> for App {
    async fn handle(&self, caller: &Caller, mut spawn: Spawn) -> Result<RunResult> {
        let wait = Wait::new(spawn.wait_s.take())?;
        match self.spawn(caller, spawn, wait.is_none(), |run| wait.map(|_| self.feed.ending(run))).await? {
            Spawned::New(run, ending) => self.await_end(caller, *run, ending.zip(wait)).await,
            Spawned::Earlier(run) => self.result(caller, run, Some(1), wait).await,
        }
    }
}

impl App {
    /// Starts a foreground run, and returns its stream.
    pub async fn spawn_streaming(&self, caller: &Caller, mut spawn: Spawn) -> Result<Subscription> {
        caller.require(SpawnRun::SPEC)?;
        Wait::new(spawn.wait_s.take())?;
        let subscription = match self.spawn(caller, spawn, false, |run| self.feed.subscribe_ahead(run)).await? {
            Spawned::New(run, subscription) => {
                if run.status.node.is_none() && self.store.has_peers() {
                    // Another node may start it, and must know that its deltas are wanted.
                    self.store.look();
                }
                subscription
            }
            Spawned::Earlier(run) => self.feed.subscribe(Selection::Run(run), Filter::default(), None).await?,
        };
        Ok(subscription.until(caller.revoked.clone()))
    }

    async fn spawn<W>(
        &self,
        caller: &Caller,
        mut spawn: Spawn,
        background: bool,
        watch: impl Fn(RunId) -> W,
    ) -> Result<Spawned<W>> {
        let once = once(caller, SpawnRun::SPEC.method, spawn.idempotency_key.take(), &spawn)?;
        if let Some([run]) = self.store.recall::<[RunId; 1]>(once.as_ref()).await? {
            return Ok(Spawned::Earlier(run));
        }
        self.refuse_while_draining()?;
        let caller = caller.clone();
        let opening = self.blocking(move |app| app.plan(&caller, spawn, background)).await?;
        let watcher = watch(opening.state.head.id);
        match self.store.create_runs(vec![opening], once.as_ref()).await? {
            Stored::Done(mut runs) => {
                let run = runs.remove(0);
                tracing::info!(run_id = %run.head.id, agent = run.head.agent, model = run.head.model, "spawned");
                Ok(Spawned::New(Box::new(run), watcher))
            }
            Stored::Stale => self.store.recall_used(once.as_ref()).await.map(|[run]: [RunId; 1]| Spawned::Earlier(run)),
        }
    }
}
