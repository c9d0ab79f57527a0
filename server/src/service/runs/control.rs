//! Steering and stopping a live run.

use std::time::Duration;

use agent::journal::End;
use api::operations::{Operation, SteerRun, StopRun};
use api::{Code, Delivery, Outcome, Phase, Result, Run, RunRef, Steer, Steered};
use tokio::time::Instant;

use super::result::Wait;
use super::{once, require_text};
use crate::service::{App, Caller, Handle};
use crate::store::Stored;

/// How long a stop is waited for beyond the lease, which a dead owner's must first run out.
const STOP_PATIENCE: Duration = Duration::from_secs(30);

impl Handle<SteerRun> for App {
    async fn handle(&self, caller: &Caller, steer: Steer) -> Result<Steered> {
        require_text("message", &steer.message)?;
        let mut run = self.find_run(caller, &steer.run).await?.run;
        caller.require_root(&run.head)?;
        let message = (steer.message.as_str(), steer.interrupt.unwrap_or_default());
        let once = once(caller, SteerRun::SPEC.method, steer.idempotency_key, &(run.head.id, message))?;
        loop {
            if let Some(delivery) = self.store.recall(once.as_ref()).await? {
                return Ok(Steered { delivery, run });
            }
            let delivery = match run.status.phase {
                Phase::Queued => Delivery::Buffered,
                Phase::Running | Phase::Waiting => Delivery::Delivered,
                Phase::Terminal => return Err(Code::NotRunning.because("the run has ended; resume it to say more")),
            };
            match self.store.post_steer(&run, message, once.as_ref(), &delivery).await? {
                Stored::Done(()) => return Ok(Steered { delivery, run }),
                Stored::Stale => run = self.reread(run.head.id).await?.run,
            }
        }
    }
}

impl Handle<StopRun> for App {
    async fn handle(&self, caller: &Caller, RunRef { run }: RunRef) -> Result<Run> {
        let run = self.find_run(caller, &run).await?.run;
        if run.status.phase == Phase::Terminal {
            return Ok(run);
        }
        // Stale means that it has just ended by itself, which is as good.
        let _ = self.store.post_stop(run.head.id, End::plain(Outcome::Cancelled)).await?;
        let wait = Wait(Instant::now() + self.config.cluster.lease_s.0 + STOP_PATIENCE);
        match self.result(caller, run.head.id, Some(run.status.invocation), Some(wait)).await?.run {
            run if run.status.phase == Phase::Terminal => Ok(run),
            _ => {
                Err(Code::Unavailable.because("the stop is stored and will take effect, but the run has not ended yet"))
            }
        }
    }
}
