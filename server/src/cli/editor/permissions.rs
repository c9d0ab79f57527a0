//! Puts a call that waits for approval to the user, and passes on the answer.

use acp::v1::{
    PermissionOption, PermissionOptionKind as Kind, RequestPermissionOutcome, RequestPermissionRequest,
    RequestPermissionResponse, ToolCall,
};
use anyhow::{Context, Result};
use api::operations::ApproveCall;
use api::{Approve, Code, PendingCall, Run};

use super::calls::{add_patch, verbatim};
use super::window::Window;
use crate::cli::approvals::command;
use crate::cli::client::{Client, is_refusal};
use crate::cli::input::fresh_key;
use crate::cli::review;

/// `shown`, with all that the call would do. A title is shortened, and the user answers for the whole.
pub fn in_full(mut shown: ToolCall, run: &Run, call: &PendingCall) -> ToolCall {
    if !call.patch.as_deref().is_some_and(|patch| add_patch(&mut shown, patch)) {
        let lines: Vec<_> = review::request(run, call).into_iter().map(|(_, line)| line).collect();
        shown.content = vec![verbatim(&lines.join("\n"))];
    }
    shown
}

/// Dropping the future withdraws the request, as when somebody has answered elsewhere.
pub async fn ask(window: Window, client: Client, run: Run, call: PendingCall, shown: ToolCall) {
    match decide(&window, &client, &run, &call, shown).await {
        Err(error) if !is_refusal(&error, Code::NotPending) => {
            window.warn(&format!("The call was not answered ({error:#}). It waits for `{}`", command(&run, &call)));
        }
        _ => {}
    }
}

async fn decide(window: &Window, client: &Client, run: &Run, call: &PendingCall, shown: ToolCall) -> Result<()> {
    let choices = choices(call);
    let options = choices.iter().map(|(option, _)| option.clone()).collect();
    let request = RequestPermissionRequest::new(window.session.clone(), shown.into(), options);
    let answer: RequestPermissionResponse = window.editor.ask("session/request_permission", request).await?;
    // A dismissal is no refusal. The call waits until the run is stopped, or the next prompt has it asked again.
    let RequestPermissionOutcome::Selected(selected) = answer.outcome else { return Ok(()) };
    let chosen = choices.into_iter().find(|(option, _)| option.option_id == selected.option_id);
    let (_, verdict) = chosen.context("the editor chose an option that was not offered")?;
    let (run, call_id) = (run.head.id.to_string(), call.call_id.clone());
    client.insist::<ApproveCall>(&Approve { run, call_id, idempotency_key: fresh_key(), ..verdict }).await.map(drop)
}

fn choices(call: &PendingCall) -> Vec<(PermissionOption, Approve)> {
    let allow = Approve { allow: true, ..Approve::default() };
    let prefix = call.prefix.as_ref().map(|prefix| {
        let name = format!("Always allow `{} …`", review::spelled_out(prefix));
        let verdict = Approve { remember_prefix: Some(prefix.clone()), ..allow.clone() };
        (PermissionOption::new("allow_prefix", name, Kind::AllowAlways), verdict)
    });
    let always = PermissionOption::new("allow_always", format!("Always allow {}", call.subject()), Kind::AllowAlways);
    let choices = [
        Some((PermissionOption::new("allow", "Allow", Kind::AllowOnce), allow.clone())),
        prefix,
        Some((always, Approve { remember: Some(true), ..allow })),
        Some((PermissionOption::new("reject", "Reject", Kind::RejectOnce), Approve::default())),
    ];
    choices.into_iter().flatten().collect()
}
