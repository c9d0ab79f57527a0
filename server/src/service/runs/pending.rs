//! Answering the calls that wait for the client.

use api::operations::{AnswerCall, ApproveCall, Operation};
use api::{Approve, ClientResult, Code, PendingCall, PendingKind, Result, Run};
use journal::definition::access::command::{MAX_PREFIX_BYTES, has_prefix};
use journal::definition::access::command_of;
use journal::message::ToolOutput;
use journal::{Mail, Verdict};

use super::control::Control;
use crate::service::{Caller, Handle, invalid, quoted};
use crate::store::Stored;

impl Handle<ApproveCall> for Control {
    async fn handle(&self, caller: &Caller, approve: Approve) -> Result<Run> {
        let Approve { run, call_id, allow, reason, remember, remember_prefix: prefix, idempotency_key } = approve;
        let remember = remember.unwrap_or_default();
        if prefix.as_ref().is_some_and(|prefix| remember || prefix.len() > MAX_PREFIX_BYTES) {
            return Err(invalid(format!(
                "`remember_prefix` takes the place of `remember`, and at most {MAX_PREFIX_BYTES} bytes"
            )));
        }
        let verdict = match (allow, reason) {
            (true, _) => Verdict::Allow { remember, prefix },
            (false, None) => result("This call was not run: the user denied it.".into(), true),
            (false, Some(reason)) => {
                result(format!("This call was not run: the user denied it. Reason: {reason}"), true)
            }
        };
        let answer = Answer { kind: PendingKind::Approval, call_id, verdict };
        self.answer(caller, &run, answer, (ApproveCall::SPEC.method, idempotency_key)).await
    }
}

impl Handle<AnswerCall> for Control {
    async fn handle(&self, caller: &Caller, answer: ClientResult) -> Result<Run> {
        let ClientResult { run, call_id, text, is_error, idempotency_key } = answer;
        let answer = Answer { kind: PendingKind::Client, call_id, verdict: result(text, is_error.unwrap_or_default()) };
        self.answer(caller, &run, answer, (AnswerCall::SPEC.method, idempotency_key)).await
    }
}

struct Answer {
    kind: PendingKind,
    call_id: String,
    verdict: Verdict,
}

fn result(mut text: String, is_error: bool) -> Verdict {
    if text.len() > ToolOutput::MAX_BYTES {
        let (kept, whole) = (api::text::head(&text, ToolOutput::MAX_BYTES), text.len());
        text = format!("{kept}\n\n[Cut here: the whole was {whole} bytes. Ask for less at a time.]");
    }
    Verdict::Result(ToolOutput { is_error, ..ToolOutput::ok(text) })
}

/// A prefix that would not let this very call through is a mistake.
fn require_prefix(call: &PendingCall, prefix: &str) -> Result<()> {
    match command_of(&call.tool, &call.args).is_some_and(|command| has_prefix(command, prefix)) {
        true => Ok(()),
        false => Err(invalid(
            "`remember_prefix` must be the first words of the call's command, and that must have no list, pipe, \
             redirection, substitution or variable",
        )),
    }
}

impl Control {
    async fn answer(
        &self,
        caller: &Caller,
        run: &str,
        answer: Answer,
        (method, key): (&str, Option<String>),
    ) -> Result<Run> {
        let Answer { kind, call_id, verdict } = answer;
        let mut stored = self.access.find_run(caller, run).await?;
        let mail = Mail::Answer { call_id: call_id.clone(), verdict };
        let once = caller.once(method, key, &(stored.run.head.id, &mail))?;
        // A question is answered as a client's tool is.
        let takes = |pending| pending == kind || (pending, kind) == (PendingKind::Question, PendingKind::Client);
        loop {
            if let Some(()) = self.store.recall(once.as_ref()).await? {
                return Ok(stored.run);
            }
            let pending = &stored.run.status.pending_calls;
            let Some(at) = pending.iter().position(|call| call.call_id == call_id && takes(call.kind)) else {
                let detail = format!(
                    "the run's `pending_calls` has no {kind} call {}; it may have been answered",
                    quoted(&call_id)
                );
                return Err(Code::NotPending.because(detail));
            };
            if let Mail::Answer { verdict: Verdict::Allow { prefix: Some(prefix), .. }, .. } = &mail {
                require_prefix(&pending[at], prefix)?;
            }
            match self.store.post(&stored, &mail, once.into(), &()).await? {
                Stored::Done(()) => {
                    stored.run.status.pending_calls.remove(at);
                    return Ok(stored.run);
                }
                Stored::Stale => stored = self.store.reread(stored.run.head.id).await?,
            }
        }
    }
}
