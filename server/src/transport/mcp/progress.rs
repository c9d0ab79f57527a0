//! Sends progress for the run that a call waits for. Many clients also restart their time-out when they get it.

use std::convert::Infallible;
use std::time::Duration;

use api::text::one_line;
use api::{PendingKind, Result, Run, Seconds, ToolUse};
use rmcp::model::{ProgressNotificationParam, ProgressToken};
use rmcp::service::RequestContext;
use rmcp::{Peer, RoleServer};
use tokio::time::{sleep, timeout};

use super::Backend;

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
const MESSAGE_CHARS: usize = 200;

pub(super) struct Progress {
    peer: Peer<RoleServer>,
    token: ProgressToken,
    subject: Subject,
}

enum Subject {
    Run(String),
    /// The run of this call, which a repeat that does not wait will name.
    StartedBy(Box<ToolUse>),
}

impl Progress {
    /// `None` unless the call may wait, and the client has asked for progress.
    pub fn of(asked: &ToolUse, context: &RequestContext<RoleServer>) -> Option<Self> {
        let (token, arguments) = (context.meta.get_progress_token()?, asked.arguments.as_ref()?);
        let subject = match asked.name.as_str() {
            "Agent" => Subject::StartedBy(ToolUse { wait_s: Some(Seconds::whole(0)), ..asked.clone() }.into()),
            "get_subagent_result" if arguments.get("wait")? == true => {
                Subject::Run(arguments.get("agent_id")?.as_str()?.into())
            }
            _ => return None,
        };
        Some(Self { peer: context.peer.clone(), token, subject })
    }

    pub async fn report(mut self, backend: &impl Backend) -> Infallible {
        let (mut message, mut pause, mut count) = ("Waiting for the agent".to_owned(), FIRST_PAUSE, 0.0);
        loop {
            count += 1.0;
            let progress = ProgressNotificationParam::new(self.token.clone(), count);
            // A client that has gone has cancelled the call too.
            _ = self.peer.notify_progress(progress.with_message(one_line(&message, MESSAGE_CHARS))).await;
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
            message = match timeout(LONGEST_PAUSE, self.look(backend)).await {
                Ok(Ok(Some(run))) => describe(&run),
                Ok(Ok(None)) => message,
                Ok(Err(error)) => error.detail,
                Err(_) => "Waiting for the server".into(),
            };
        }
    }

    async fn look(&mut self, backend: &impl Backend) -> Result<Option<Run>> {
        if let Subject::StartedBy(call) = &self.subject
            && let Some(id) = backend.call(ToolUse::clone(call)).await?.run_id
        {
            self.subject = Subject::Run(id.to_string());
        }
        match &self.subject {
            Subject::Run(run) => backend.run(run.clone()).await.map(Some),
            Subject::StartedBy(_) => Ok(None),
        }
    }
}

fn describe(Run { head, status }: &Run) -> String {
    let name = head.alias.as_ref().or(head.handle.as_ref()).map_or_else(|| head.id.to_string(), String::clone);
    let doing = match status.pending_calls.iter().find(|call| call.kind.is_for_user()) {
        Some(call) if call.kind == PendingKind::Question => {
            format!("it has a question, which `subagentd answer {}` shows", head.id)
        }
        Some(call) => format!("{} needs approval, which `subagentd approve {}` gives", call.tool, head.id),
        None => status.activity.clone().unwrap_or_else(|| status.phase.to_string()),
    };
    format!("@{name}, {}/{} turns: {doing}", status.turns, status.limits.max_turns)
}
