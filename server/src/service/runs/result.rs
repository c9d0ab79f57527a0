//! Getting an invocation's result, and waiting for it.

use api::operations::GetResult;
use api::{Code, MAX_WAIT, Phase, Result, ResultQuery, Run, RunId, RunResult, Seconds};
use tokio::time::{Instant, timeout_at};

use crate::feed::{Ending, Feed};
use crate::service::access::Access;
use crate::service::{Caller, Handle, invalid};
use crate::store::{Store, WaitGuard};

/// Reads and waits for the ends of invocations.
#[derive(Clone)]
pub struct Results {
    pub(in crate::service) store: Store,
    pub(in crate::service) feed: Feed,
    pub(in crate::service) access: Access,
}

/// Until when a caller waits.
#[derive(Clone, Copy)]
pub(in crate::service) struct Wait(pub Instant);

impl Wait {
    pub fn new(wait_s: Option<Seconds>) -> Result<Option<Self>> {
        match wait_s {
            Some(wait) if wait > MAX_WAIT => {
                Err(invalid(format!("`wait_s` may be at most {MAX_WAIT}; wait again after that")))
            }
            wait => Ok(wait.map(|wait| Self(Instant::now() + wait.0))),
        }
    }
}

/// A wait that has already subscribed to the end.
pub(super) struct Waiter {
    ending: Ending,
    until: Instant,
    /// Of the caller who asked for the invocation.
    wait_guard: Option<WaitGuard>,
}

impl Waiter {
    /// The invocation that it was made for was not stored.
    pub fn dismiss(self) {
        self.wait_guard.into_iter().for_each(WaitGuard::disarm);
    }
}

impl Handle<GetResult> for Results {
    async fn handle(&self, caller: &Caller, query: ResultQuery) -> Result<RunResult> {
        let wait = Wait::new(query.wait_s)?;
        let run = self.access.find_run(caller, &query.run).await?.run;
        self.result(caller, run.head.id, query.invocation, wait).await
    }
}

impl Results {
    /// Waits for an invocation that the caller is about to ask for.
    pub(super) fn start_waiting(&self, run: RunId, invocation: u32, Wait(until): Wait) -> Waiter {
        Waiter { ending: self.feed.ending(run), until, wait_guard: Some(self.store.guard_wait(run, invocation)) }
    }

    /// The result of an invocation, by default the latest, or the run as it is when the wait is over.
    pub(in crate::service) async fn result(
        &self,
        caller: &Caller,
        run: RunId,
        invocation: Option<u32>,
        wait: Option<Wait>,
    ) -> Result<RunResult> {
        // Subscribe before reading, so that an end between the two is not missed.
        let waiter = wait.map(|Wait(until)| Waiter { ending: self.feed.ending(run), until, wait_guard: None });
        let run = self.store.reread(run).await?.run;
        let latest = run.status.invocation;
        let invocation = invocation.unwrap_or(latest);
        if invocation == latest && run.status.phase != Phase::Terminal {
            return self.await_end(caller, run, waiter).await;
        }
        let head = self.store.stored_head(&run).await?;
        let result = self.store.result(&head, invocation).await?.ok_or_else(|| {
            Code::NotFound.because(format!("the run has no invocation {invocation}; its latest is {latest}"))
        })?;
        Ok(if invocation == latest { RunResult { run, ..result } } else { result })
    }

    /// Waits for the end of the invocation that `run` is in. The waiter must have been made before `run` was read.
    pub(super) async fn await_end(&self, caller: &Caller, run: Run, waiter: Option<Waiter>) -> Result<RunResult> {
        let Some(Waiter { ending, until, wait_guard }) = waiter else { return Ok(run.into()) };
        let ended = tokio::select! {
            ended = timeout_at(until, ending.of(&run.head, run.status.invocation)) => ended.unwrap_or(Ok(None))?,
            () = caller.revoked() => return Err(caller.revocation()),
        };
        let mut result = match ended {
            Some(result) => result,
            None => Box::pin(self.result(caller, run.head.id, Some(run.status.invocation), None)).await?,
        };
        // `consumed` is not in the journal, which the result was made from.
        result.run.status.consumed |= run.status.consumed;
        if let Some(wait_guard) = wait_guard.filter(|_| result.run.status.phase == Phase::Terminal) {
            wait_guard.disarm();
        }
        Ok(result)
    }
}
