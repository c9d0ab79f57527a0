//! Steering and stopping a live run.

use std::sync::Arc;
use std::time::Duration;

use api::operations::{Operation, SteerRun, StopRun};
use api::{Code, Delivery, Outcome, Phase, Result, Run, RunHead, RunRef, Steer, Steered};
use journal::{Attachments, End, Mail};
use tokio::time::Instant;

use super::result::{Results, Wait};
use crate::blocking::blocking_with;
use crate::config::Config;
use crate::service::access::Access;
use crate::service::plan::{Planner, attachments};
use crate::service::{Caller, Handle, require_agent, require_text};
use crate::store::{Store, Stored};

/// How long a stop is waited for beyond the lease, which a dead owner's must first run out.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// Posts letters to a live run's inbox.
#[derive(Clone)]
pub struct Control {
    pub(in crate::service) config: Arc<Config>,
    pub(in crate::service) store: Store,
    pub(in crate::service) access: Access,
    pub(in crate::service) planner: Planner,
    pub(in crate::service) results: Results,
}

impl Handle<SteerRun> for Control {
    async fn handle(&self, caller: &Caller, steer: Steer) -> Result<Steered> {
        require_text("message", &steer.message)?;
        let mut stored = self.access.find_run(caller, &steer.run).await?;
        require_agent(&stored.run.head)?;
        let asked = Attachments { files: steer.files.unwrap_or_default(), images: steer.images.unwrap_or_default() };
        attachments::check(&asked.files, &asked.images)?;
        let (interrupt, attachments) = (steer.interrupt.unwrap_or_default(), (!asked.is_empty()).then(|| asked.into()));
        let asked = Mail::Steer { message: steer.message, interrupt, attachments };
        let once = caller.once(SteerRun::SPEC.method, steer.idempotency_key, &(stored.run.head.id, &asked))?;
        loop {
            if let Some(delivery) = self.store.recall(once.as_ref()).await? {
                return Ok(Steered { delivery, run: stored.run });
            }
            let delivery = match stored.run.status.phase {
                Phase::Queued => Delivery::Buffered,
                Phase::Running | Phase::Waiting => Delivery::Delivered,
                Phase::Terminal => return Err(Code::NotRunning.because("the run has ended; resume it to say more")),
            };
            let mail = self.with_files_read(caller, &stored.run.head, asked.clone()).await?;
            match self.store.post(&stored, &mail, once.into(), &delivery).await? {
                Stored::Done(()) => return Ok(Steered { delivery, run: stored.run }),
                Stored::Stale => stored = self.store.reread(stored.run.head.id).await?,
            }
        }
    }
}

impl Control {
    async fn with_files_read(&self, caller: &Caller, run: &RunHead, mail: Mail) -> Result<Mail> {
        let Mail::Steer { message, interrupt, attachments: Some(asked) } = mail else { return Ok(mail) };
        let (principal, head, setup) = (caller.principal(), run.clone(), self.store.setup(run.id).await?);
        let read =
            blocking_with(&self.planner, move |planner| planner.attach(&principal, (&head, &setup), *asked)).await?;
        Ok(Mail::Steer { message, interrupt, attachments: Some(Box::new(read)) })
    }
}

impl Handle<StopRun> for Control {
    async fn handle(&self, caller: &Caller, RunRef { run }: RunRef) -> Result<Run> {
        let stored = self.access.find_run(caller, &run).await?;
        if stored.run.status.phase == Phase::Terminal {
            return Ok(stored.run);
        }
        // Stale means that it has just ended by itself, which is as good.
        let _ = self.store.post(&stored, &Mail::Stop(End::plain(Outcome::Cancelled)), None.into(), &()).await?;
        let run = stored.run;
        let wait = Wait(Instant::now() + self.config.cluster.lease_s.0 + STOP_TIMEOUT);
        match self.results.result(caller, run.head.id, Some(run.status.invocation), Some(wait)).await?.run {
            run if run.status.phase == Phase::Terminal => Ok(run),
            _ => {
                Err(Code::Unavailable.because("the stop is stored and will take effect, but the run has not ended yet"))
            }
        }
    }
}
