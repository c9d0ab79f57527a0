//! A program's tool calls as steps of the journal, and the answers to its requests for permission.

use acp::v1::ToolCallStatus;
use api::{Object, PendingKind, Usage};
use conversation::calls::asked;
use conversation::checkpoints;
use conversation::results::{FORBIDDEN, finished, not_run, refused};
use journal::definition::access::command_of;
use journal::definition::access::rules::Verdict;
use journal::estimate::tokens_in;
use journal::message::{Finish, Reply, ToolCall, ToolOutput};
use journal::seen::Proposal;
use journal::tool::Tool;
use journal::{End, OpenCall, State, Step};
use runtime::{Driver, Halt, Order};
use serde_json::Value;
use tokio::sync::oneshot;
use workspace::tools::Workspace;

use super::listen::Due;
use super::{Break, Exchange, keep_checkpoint_open};
use crate::inflow::Call;
use crate::report::Report;
use crate::{Host, rules};

impl Exchange {
    /// Records the plan and the calls that are due.
    pub(super) async fn record_due<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        due: Due,
    ) -> Result<(), Break> {
        if let Some(mut plan) = self.inflow.plan.take() {
            plan.iter_mut().for_each(|item| item.content = workspace.mask(std::mem::take(&mut item.content)));
            if plan != driver.state.status.plan {
                driver.record(Step::Planned(plan));
            }
        }
        let is_due = |call: &Call| self.due(call).is_some_and(|its| its <= due);
        let Some(at) = self.inflow.calls.iter().position(is_due) else { return Ok(()) };
        let mut call = self.inflow.calls.remove(at);
        if call.recorded_as.is_none() && !call.report.is_for_server(&self.setup) {
            keep_checkpoint_open(driver, workspace).await?;
            let made = call_of(&driver.state, &call.report, self.next_id(&driver.state));
            // The start of a call that needs permission is recorded when it gets that.
            let has_started = call.requests.is_empty() && !rules::must_ask(&driver.state, &call.report, &made);
            let made = masked(workspace, made);
            self.may_have_written |= !matches!(call.report.tools(), [tool, ..] if tool.is_read_only());
            call.recorded_as = Some(made.id.clone());
            self.record_reply(driver, workspace, Some(made.clone()));
            if has_started {
                driver.record(Step::ToolStarted((&made).into()));
                driver.commit().await?;
            }
        }
        if !call.report.has_ended() {
            self.inflow.calls.insert(at, call);
            return Ok(());
        }
        for request in &call.requests {
            self.program.connection.answer(request.id.clone(), request.answer(None));
        }
        record_result(driver, workspace, &call, self.program.is_known)
    }

    /// Records a call of one of the server's tools, which [`crate::routed`] then carries out.
    pub(super) fn record_served<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        (name, args): (String, Object),
        answer: oneshot::Sender<ToolOutput>,
    ) {
        if self.cancelled_at.is_some() {
            return;
        }
        let call = ToolCall { id: self.next_id(&driver.state), provider_id: None, name, args, malformed: None };
        self.served.push((call.id.clone(), answer));
        self.may_have_written = true;
        self.record_reply(driver, workspace, Some(masked(workspace, call)));
    }

    /// Records what the program has said, as a new turn unless the latest one still has open calls.
    pub(super) fn record_reply<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        call: Option<ToolCall>,
    ) {
        let text = workspace.mask(std::mem::take(&mut self.inflow.text));
        self.inflow.is_calling = true;
        let call = match call {
            Some(call) if !driver.state.open_calls.is_empty() => return driver.record(Step::Called { text, call }),
            call => call,
        };
        let mut usage = Usage::default();
        if driver.state.setup.own_sign_in {
            let (used, size) = self.inflow.context.unzip();
            if let Some(size) = size.filter(|size| *size != driver.state.context_window) {
                driver.record(Step::WindowLearned(size));
            }
            let args_bytes = call.as_ref().map_or(0, |call| Value::from(call.args.clone()).to_string().len());
            usage = self.estimate(&driver.state, used, text.len() + args_bytes);
        }
        let (model, calls) = (driver.state.head.model.clone(), Vec::from_iter(call));
        driver.record(Step::Replied(Reply { model, text, calls, finish: Finish::Done, usage, replay: None }));
    }

    /// Once all of a turn's calls have their results, gives that turn its changes.
    pub(super) async fn close_turn<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
    ) -> Result<(), Halt> {
        if self.inflow.is_calling && driver.state.open_calls.is_empty() {
            if std::mem::take(&mut self.may_have_written) {
                checkpoints::renew(driver, workspace).await?;
            }
            self.inflow.begin_turn(driver.state.status.lifetime_turns + 1);
        }
        Ok(())
    }

    /// Takes each request for permission as far as it can go. Returns whether that has closed a call or made one wait.
    pub(super) async fn answer_requests<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        approved: &mut Vec<ToolCall>,
    ) -> Result<bool, Halt> {
        let mut has_changed = false;
        for call in self.inflow.calls.iter_mut().filter(|call| !call.requests.is_empty()) {
            let answer = match open_call(&driver.state, call).cloned() {
                _ if self.cancelled_at.is_some() => None,
                // It is judged when it reaches the gateway.
                None if call.recorded_as.is_none() && call.report.is_for_server(&self.setup) => Some(true),
                None if call.recorded_as.is_none() => continue,
                None => Some(false),
                Some(open) if open.waits.is_some() || driver.order() != Order::Work => continue,
                Some(open) => match judge(driver, workspace, &open, &call.report, approved).await? {
                    true => Some(true),
                    false => {
                        has_changed = true;
                        continue;
                    }
                },
            };
            call.is_allowed = answer == Some(true);
            self.inflow.heard_at = tokio::time::Instant::now();
            for request in call.requests.drain(..) {
                self.program.connection.answer(request.id.clone(), request.answer(answer));
            }
        }
        Ok(has_changed)
    }

    /// For a reply of a program that has its own sign-in. What the reply before it was sent is taken to be cached.
    fn estimate(&mut self, state: &State, reported_context: Option<u64>, output_bytes: usize) -> Usage {
        let context = state.context_tokens().max(reported_context.unwrap_or_default());
        let (cached, output) = (self.estimated_context.min(context), tokens_in(output_bytes).max(1));
        self.estimated_context = context + output;
        Usage { estimated: true, ..Usage::tokens(context - cached, output, cached, 0) }
    }

    fn next_id(&mut self, state: &State) -> String {
        let is_new_turn = state.open_calls.is_empty();
        self.calls_in_turn = if is_new_turn { 1 } else { self.calls_in_turn + 1 };
        format!("call_{}_{}", state.status.lifetime_turns + u32::from(is_new_turn), self.calls_in_turn)
    }
}

/// Returns whether the call may run. If not, it has been refused or waits for approval.
async fn judge<H: Host>(
    driver: &mut Driver<'_, H>,
    workspace: &Workspace,
    open: &OpenCall,
    report: &Report,
    approved: &mut Vec<ToolCall>,
) -> Result<bool, Halt> {
    // The request may have said more than was known when the call was recorded.
    let call = call_of(&driver.state, report, open.call.id.clone());
    let (verdict, call) = (rules::verdict(&driver.state, report, &call), masked(workspace, call));
    let mut was_approved = || approved.iter().position(|it| is_same(it, &call)).map(|at| approved.remove(at)).is_some();
    let steps = match verdict {
        Verdict::Deny => refused(open, not_run(FORBIDDEN)),
        Verdict::Ask if !open.approved && !was_approved() => {
            let patch = report.patch(workspace.root()).map(|patch| workspace.mask(patch));
            let (proposal, patience) = (Proposal { patch, replaces: None }, driver.host.settings().approval_timeout);
            vec![asked(&call, PendingKind::Approval, proposal, &[], patience)]
        }
        Verdict::Ask | Verdict::Allow if open.started => return Ok(true),
        Verdict::Ask | Verdict::Allow => {
            driver.record(Step::ToolStarted((&call).into()));
            // The start is durable first, so that a successor knows that the tool may have acted.
            if !matches!(report.tools(), [tool, ..] if tool.is_read_only()) {
                driver.commit().await?;
            }
            return Ok(true);
        }
    };
    driver.record_all(steps);
    Ok(false)
}

fn record_result<H: Host>(
    driver: &mut Driver<'_, H>,
    workspace: &Workspace,
    call: &Call,
    is_known_to_ask: bool,
) -> Result<(), Break> {
    let Some(open) = open_call(&driver.state, call).cloned() else { return Ok(()) };
    let (report, made) = (&call.report, call_of(&driver.state, &call.report, String::new()));
    // A call that has failed may never have got as far as asking, but a command can fail after it has done its work.
    let has_run = report.status == ToolCallStatus::Completed || (!is_known_to_ask && report.tools() == [Tool::Bash]);
    let is_unasked = match call.is_allowed {
        // It may have turned out to be another call than was asked for.
        true => has_run && report.has_subject() && rules::verdict(&driver.state, report, &made) == Verdict::Deny,
        false => has_run && rules::must_ask(&driver.state, report, &made),
    };
    if open.waits.is_some() {
        driver.record(Step::Answered { call_id: open.call.id.clone(), remember: false, prefix: None });
    }
    conversation::calls::record_start(driver, &open);
    let (output, patch) = (report.output(), report.patch(workspace.root()).filter(|_| has_run));
    let (text, patch) = (workspace.mask(output.text), patch.map(|patch| workspace.mask(patch).into()));
    driver.record(finished(&open, ToolOutput { text, patch, ..output }));
    if is_unasked {
        let message =
            format!("its runner used {} without the permission that the run's rules call for", open.call.name);
        return Err(Break::Ends(End::error("runner_unasked", message)));
    }
    Ok(())
}

fn open_call<'a>(state: &'a State, call: &Call) -> Option<&'a OpenCall> {
    state.open_calls.iter().find(|open| Some(&open.call.id) == call.recorded_as.as_ref())
}

/// It has the name of the built-in tool that it amounts to, and never that of a tool which the server carries out.
fn call_of(state: &State, report: &Report, id: String) -> ToolCall {
    let name = match report.tools().first().map_or(report.name(), |tool| tool.name()) {
        taken if state.setup.routes.contains_key(taken) => {
            format!("{}:{taken}", state.head.runner.as_deref().unwrap_or_default())
        }
        name => name.to_owned(),
    };
    ToolCall { id, provider_id: None, name, args: report.args(), malformed: None }
}

/// A model words the description of a command anew each time.
fn is_same(one: &ToolCall, other: &ToolCall) -> bool {
    let command = command_of(&one.name, &one.args);
    one.name == other.name
        && (one.args == other.args || (command.is_some() && command == command_of(&other.name, &other.args)))
}

/// The program's model sees the values of secrets, and so may repeat them.
fn masked(workspace: &Workspace, mut call: ToolCall) -> ToolCall {
    fn mask(workspace: &Workspace, value: &mut Value) {
        match value {
            Value::String(text) => *text = workspace.mask(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| mask(workspace, item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| mask(workspace, field)),
            _ => {}
        }
    }
    call.args.values_mut().for_each(|value| mask(workspace, value));
    call
}
