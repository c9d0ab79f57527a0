//! Continuing an ended run as a new invocation.

use std::sync::Arc;

use agent::journal::{Invocation, Step};
use api::operations::{Operation, ResumeRun};
use api::{Code, Phase, Result, Resume, RunResult};

use super::limits::asked;
use super::result::Wait;
use super::{once, require_text};
use crate::service::{App, Caller, Handle};
use crate::store::{Opening, Stored, StoredRun};

impl Handle<ResumeRun> for App {
    async fn handle(&self, caller: &Caller, mut resume: Resume) -> Result<RunResult> {
        require_text("prompt", &resume.prompt)?;
        let wait = Wait::new(resume.wait_s.take())?;
        let mut stored = self.find_run(caller, &resume.run).await?;
        let id = stored.run.head.id;
        resume.run = id.to_string();
        let once = once(caller, ResumeRun::SPEC.method, resume.idempotency_key.take(), &resume)?;
        loop {
            if let Some(invocation) = self.store.recall(once.as_ref()).await? {
                return self.result(caller, id, Some(invocation), wait).await;
            }
            let opening = self.plan_resume(caller, &stored, &resume, wait.is_none()).await?;
            let (ending, invocation) = (wait.map(|_| self.feed.ending(id)), opening.state.status.invocation);
            match self.store.reopen_run(opening, stored.epoch, once.as_ref(), &invocation).await? {
                Stored::Done(run) => return self.await_end(caller, run, ending.zip(wait)).await,
                Stored::Stale => stored = self.reread(id).await?,
            }
        }
    }
}

impl App {
    async fn plan_resume(
        &self,
        caller: &Caller,
        stored: &StoredRun,
        resume: &Resume,
        background: bool,
    ) -> Result<Opening> {
        let run = &stored.run;
        caller.require_root(&run.head)?;
        if run.status.phase != Phase::Terminal {
            return Err(Code::StillRunning.because("the run has not ended; steer it, or stop it first"));
        }
        self.refuse_while_draining()?;
        let mut state = self.store.replay(Arc::new(run.head.clone())).await?;
        let setup = state.setup.clone();
        if !setup.definition.persist_session {
            return Err(Code::NotResumable.because("its agent has `persist_session: false`; spawn a new run"));
        }
        let limits = self.limits(&setup.definition, &asked!(resume), Some(&run.status.limits))?;
        let (checked, model) = (caller.clone(), run.head.model.clone());
        self.blocking(move |app| {
            app.allow_secrets(&checked, &setup.secrets)?;
            app.require_price(&checked, &limits, &app.catalog.resolve(&model)?)
        })
        .await?;

        let invocation =
            Invocation { setup: None, prompt: resume.prompt.clone(), images: Vec::new(), limits, background };
        let invoked = state.record(Step::Invoked(Box::new(invocation)));
        match state.spent_budget() {
            Some(spent) => Err(Code::BudgetExhausted.because(format!("{spent}; resume it with a larger budget"))),
            None => Ok(Opening { state, invoked, token_id: caller.token_id() }),
        }
    }
}
