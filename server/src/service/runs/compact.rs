//! Compacting a run's history on request.

use std::sync::Arc;

use agent::compaction::Job;
use api::operations::CompactRun;
use api::{Code, CompactionReason, Phase, Result, Run, RunId, RunRef, Usage};
use journal::{Compaction, Mail, Step};
use models::{Catalog, Failure, Model, Ticket};

use crate::config::Config;
use crate::service::access::Access;
use crate::service::{Caller, Handle, require_agent};
use crate::store::{Store, Stored, StoredRun};

/// A live run is told to compact itself. For one that has ended, this calls the model.
#[derive(Clone)]
pub struct Compactor {
    pub(in crate::service) config: Arc<Config>,
    pub(in crate::service) store: Store,
    pub(in crate::service) access: Access,
    pub(in crate::service) catalog: Arc<Catalog>,
}

impl Handle<CompactRun> for Compactor {
    async fn handle(&self, caller: &Caller, RunRef { run }: RunRef) -> Result<Run> {
        let mut stored = self.access.find_run(caller, &run).await?;
        require_agent(&stored.run.head)?;
        if let Some(runner) = &stored.run.head.runner {
            return Err(
                Code::UnsupportedByRunner.because(format!("the runner {runner} compacts its history by itself"))
            );
        }
        loop {
            let done = match stored.run.status.phase {
                Phase::Terminal => {
                    // What the model call costs must be stored even if the caller leaves.
                    let (compactor, stored) = (self.clone(), stored.clone());
                    let compacting = tokio::spawn(async move { compactor.compact_ended(&stored).await });
                    compacting
                        .await
                        .map_err(|_| Code::Internal.because("the compaction failed; the log has the cause"))??
                }
                _ => self.store.post(&stored, &Mail::Compact, None.into(), &()).await?.map(|()| stored.run.clone()),
            };
            match done {
                Stored::Done(run) => return Ok(run),
                Stored::Stale => stored = self.store.reread(stored.run.head.id).await?,
            }
        }
    }
}

impl Compactor {
    async fn compact_ended(&self, stored: &StoredRun) -> Result<Stored<Run>> {
        let mut state = self.store.state_of(stored).await?;
        let Some(mut job) = Job::plan(&state, CompactionReason::Manual) else {
            return Ok(Stored::Done(stored.run.clone()));
        };
        self.store.require_budget(stored).await?;
        let model = self.catalog.resolve(&state.head.model)?;
        let (step, failure) = match self.summarise(&mut job, model).await {
            Ok(compaction) => (Step::Compacted(Box::new(compaction)), None),
            Err(failure) => {
                (Step::Wasted { usage: job.take_wasted(), error: None, retry: None }, Some(failure.message))
            }
        };
        let usage = step.usage().unwrap_or_default();
        let record = state.record(step);
        let run = match self.store.annotate(&state.to_run(), stored.epoch, vec![record]).await? {
            Stored::Done(()) => state.to_run(),
            Stored::Stale => self.charge(stored.run.head.id, usage).await?,
        };
        match failure {
            Some(failure) => Err(Code::Unavailable.because(format!("the model gave no summary: {failure}"))),
            None => Ok(Stored::Done(run)),
        }
    }

    /// Makes as many attempts as a live run would.
    async fn summarise(&self, job: &mut Job, model: Model) -> std::result::Result<Compaction, Failure> {
        let idle = self.config.limits.model_idle_s.0;
        let (mut ticket, mut attempt) = (Ticket::new(model.clone(), self.config.retry.policy()), 1);
        loop {
            ticket.wait().await?;
            model.learn_window(idle).await;
            match job.run(&model, &ticket, idle).await {
                Ok(compaction) => return Ok(compaction),
                Err(failure) => ticket.fail(failure, attempt)?,
            };
            attempt += 1;
        }
    }

    /// Counts the cost of a summary that came too late, because the run was compacted or resumed meanwhile.
    async fn charge(&self, run: RunId, usage: Usage) -> Result<Run> {
        loop {
            let stored = self.store.reread(run).await?;
            if stored.run.status.phase != Phase::Terminal {
                return self.store.charge(run, usage).await.map(|()| stored.run);
            }
            if let Stored::Done(run) =
                self.store.add_step(&stored, Step::Wasted { usage, error: None, retry: None }).await?
            {
                return Ok(run);
            }
        }
    }
}
