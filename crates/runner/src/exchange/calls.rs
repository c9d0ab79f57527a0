//! A program's tool calls as steps of the journal, and the answers to its requests for permission.

use acp::v1::ToolCallStatus;
use api::text::one_line;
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
use super::{Break, Exchange, is_programs_and_running, keep_checkpoint_open};
use crate::inflow::{Call, Leave};
use crate::report::{NAME_CHARS, Report};
use crate::{Host, rules};

/// With no other sign of it, a program has gone on from a call once so many others of its turn have ended.
const MAX_OVERTAKING_CALLS: usize = 32;
const STILL_RUNNING: &str = "This call is still running in the background.";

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
            self.prepare_for_call(driver, workspace).await?;
            let made = call_of(&driver.state, workspace, &call.report, self.next_id(&driver.state));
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
            self.inflow.calls.insert(at.min(self.inflow.calls.len()), call);
            return Ok(());
        }
        for request in &call.requests {
            self.program.connection.answer(request.id.clone(), request.answer(None));
        }
        self.record_result(driver, workspace, &call)
    }

    fn record_result<H: Host>(
        &self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        call: &Call,
    ) -> Result<(), Break> {
        let report = &call.report;
        // A call that has failed may never have got as far as asking, but a command can fail after it has done its work.
        let may_have_worked = !self.program.is_known && self.cancelled_at.is_none() && report.tools() == [Tool::Bash];
        let has_run = report.status == ToolCallStatus::Completed || (may_have_worked && call.leave != Leave::Asked);
        if has_run && matches!(report.tools(), [Tool::Write | Tool::Edit, ..]) {
            let args = report.args();
            let named = args.get("path").and_then(Value::as_str);
            let paths = workspace.checkpointed_files(report.paths().iter().map(String::as_str).chain(named));
            if !paths.is_empty() {
                let with_markers = workspace.checkpointed_files(report.files_given_markers().into_iter());
                driver.record(Step::FilesWritten { paths, with_markers });
            }
        }
        if let Some(open) = open_call(&driver.state, call).cloned() {
            if open.waits.is_some() {
                driver.record(Step::Answered { call_id: open.call.id.clone(), remember: false, prefix: None });
            }
            conversation::calls::record_start(driver, &open);
            let (output, patch) = (report.output(), report.patch(workspace.root()).filter(|_| has_run));
            let (text, patch) = (workspace.mask(output.text), patch.map(|patch| workspace.mask(patch).into()));
            driver.record(finished(&open, ToolOutput { text, patch, ..output }));
        }
        if has_run { require_leave(&driver.state, workspace, call) } else { Ok(()) }
    }

    /// For when they are about to be closed without their ends.
    pub(super) fn require_leave_for_running_calls(&self, state: &State, workspace: &Workspace) -> Result<(), Break> {
        let mut running = self.inflow.calls.iter().filter(|call| call.is_running());
        running.try_for_each(|call| require_leave(state, workspace, call))
    }

    /// Ends the turn first if the program has left its calls running and gone on, as it does with a development server.
    /// Otherwise all that follows would join that turn, and so escape the limits, steers and checkpoints between turns.
    async fn prepare_for_call<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
    ) -> Result<(), Break> {
        let (state, open) = (&driver.state, &driver.state.open_calls);
        let ended = self.calls_in_turn.saturating_sub(open.len());
        // The first answer may be the one that made these calls, if they were reported while it streamed.
        let has_gone_on = self.program.model_calls.answers > 1
            || (ended > 0 && !self.inflow.text.trim().is_empty())
            || ended >= MAX_OVERTAKING_CALLS;
        if has_gone_on && !open.is_empty() && open.iter().all(|open| is_programs_and_running(state, open)) {
            let results = open.iter().map(|open| finished(open, ToolOutput::ok(STILL_RUNNING))).collect();
            self.require_leave_for_running_calls(state, workspace)?;
            driver.record_all(results);
            self.has_background_call = true;
            self.close_turn(driver, workspace).await?;
        }
        Ok(keep_checkpoint_open(driver, workspace).await?)
    }

    /// Records a call of one of the server's tools, which [`crate::routed`] then carries out.
    pub(super) async fn record_served<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        (name, args): (String, Object),
        answer: oneshot::Sender<ToolOutput>,
    ) -> Result<(), Break> {
        if self.cancelled_at.is_some() {
            return Ok(());
        }
        self.prepare_for_call(driver, workspace).await?;
        let call = ToolCall { id: self.next_id(&driver.state), provider_id: None, name, args, malformed: None };
        self.served.push((call.id.clone(), answer));
        self.may_have_written = true;
        self.record_reply(driver, workspace, Some(masked(workspace, call)));
        Ok(())
    }

    /// Records what the program has said, as a new turn unless the latest one still has open calls.
    pub(super) fn record_reply<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
        call: Option<ToolCall>,
    ) {
        let text = workspace.mask(std::mem::take(&mut self.inflow.text));
        let args = call.as_ref().and_then(|call| serde_json::to_vec(&call.args).ok());
        let bytes = text.len() + args.map_or(0, |args| args.len());
        self.recorded_bytes += bytes;
        self.inflow.is_calling = true;
        let call = match call {
            Some(call) if !driver.state.open_calls.is_empty() => return driver.record(Step::Called { text, call }),
            call => call,
        };
        self.program.model_calls.answers = 0;
        let mut usage = Usage::default();
        if driver.state.setup.own_sign_in {
            let (used, size) = self.inflow.context.unzip();
            if let Some(size) = size.filter(|size| *size != driver.state.context_window) {
                driver.record(Step::WindowLearned(size));
            }
            usage = self.estimate(&driver.state, used, bytes);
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
            self.inflow.live.flush(driver.host);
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
            if answer == Some(true) {
                call.leave = Leave::Allowed;
            }
            self.inflow.heard_at = tokio::time::Instant::now();
            for request in call.requests.drain(..) {
                self.program.connection.answer(request.id.clone(), request.answer(answer));
            }
        }
        Ok(has_changed)
    }

    /// For a reply of a program that has its own sign-in. What the reply before it was sent is taken to be cached.
    fn estimate(&mut self, state: &State, reported_context: Option<u64>, output_bytes: usize) -> Usage {
        // The program compacts its context, which our transcript does not show.
        let context = reported_context.unwrap_or_else(|| state.context_tokens().min(state.context_window));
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
    let call = call_of(&driver.state, workspace, report, open.call.id.clone());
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

/// Ends the run if the rules did not let a call of the program's own run as it has.
fn require_leave(state: &State, workspace: &Workspace, call: &Call) -> Result<(), Break> {
    let (report, made) = (&call.report, call_of(state, workspace, &call.report, String::new()));
    let is_unasked = match call.leave {
        _ if call.recorded_as.is_none() => false,
        // It may have turned out to be another call than was asked for.
        Leave::Allowed => report.has_subject() && rules::verdict(state, report, &made) == Verdict::Deny,
        Leave::Unasked | Leave::Asked => rules::must_ask(state, report, &made),
    };
    let message = || format!("its runner used {} without the permission that the run's rules call for", made.name);
    if is_unasked { Err(Break::Ends(End::error("runner_unasked", message()))) } else { Ok(()) }
}

fn open_call<'a>(state: &'a State, call: &Call) -> Option<&'a OpenCall> {
    state.open_calls.iter().find(|open| Some(&open.call.id) == call.recorded_as.as_ref())
}

/// It has the name of the built-in tool that it amounts to, and never that of a tool which the server carries out.
fn call_of(state: &State, workspace: &Workspace, report: &Report, id: String) -> ToolCall {
    let mut name = match report.tools() {
        [tool, ..] => tool.name().to_owned(),
        // It may be a title, with arguments in it.
        [] => one_line(&workspace.mask(report.name().into()), NAME_CHARS),
    };
    if state.setup.routes.contains_key(&name) {
        name = format!("{}:{name}", state.head.runner.as_deref().unwrap_or_default());
    }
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
