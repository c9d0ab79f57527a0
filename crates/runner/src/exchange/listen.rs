//! Waiting until a program or its gateway brings something that the journal must take.

use std::time::Duration;

use acp::v1::ToolCallStatus;
use runtime::Driver;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::{Exchange, all_calls_wait};
use crate::connection::{Fault, Message, Received};
use crate::inflow::Call;
use crate::{Event, Host};

/// The silence after which a call has its arguments, which may follow its announcement and even its request.
const SETTLING: Duration = Duration::from_millis(50);
/// How long a program whose calls all wait is given to make more of them.
const LINGER: Duration = Duration::from_millis(100);
const CANCEL_GRACE: Duration = Duration::from_secs(5);

/// A program that runs a call may be silent for so many times `limits.model_idle_s`.
const PATIENCE_WITH_CALLS: u32 = 6;

/// When what is known of a call is to be recorded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    Now,
    OnceSettled,
}

pub enum News {
    /// A call or the plan is to be recorded, or a request to be answered.
    Due(Due),
    Gateway(Event),
    Answered(Result<Value, String>),
    Faulted(Fault),
    Unheeded,
    /// All its calls wait for letters, and it has nothing more to say.
    Quiet,
}

/// What the program's silence means.
#[derive(Clone, Copy, Default)]
pub enum Patience {
    /// The model is at work, or a call waits.
    #[default]
    Endless,
    QuietAt(Instant),
    UnheededAt(Instant),
    HungAfter(Duration),
}

impl Exchange {
    pub(super) fn patience<H: Host>(&self, driver: &Driver<'_, H>) -> Patience {
        let idle = driver.host.settings().model_idle;
        match (self.cancelled_at, &driver.state.open_calls[..]) {
            (Some(at), _) => Patience::UnheededAt(at + CANCEL_GRACE),
            _ if self.program.model_calls.any_in_flight() => Patience::Endless,
            _ if all_calls_wait(driver) => Patience::QuietAt(Instant::now() + LINGER),
            (_, []) if !self.has_background_call => Patience::HungAfter(idle),
            (_, calls) if calls.iter().any(|open| open.waits.is_some()) => Patience::Endless,
            _ => Patience::HungAfter(idle.saturating_mul(PATIENCE_WITH_CALLS)),
        }
    }

    /// Cancel-safe.
    pub(super) async fn listen(&mut self, patience: Patience) -> News {
        loop {
            let (now, due) = (Instant::now(), self.inflow.calls.iter().filter_map(|call| self.due(call)).min());
            if self.inflow.plan.is_some() || due == Some(Due::Now) {
                return News::Due(Due::Now);
            }
            let gives_up_at = match patience {
                Patience::Endless => None,
                Patience::QuietAt(at) | Patience::UnheededAt(at) => Some(at),
                Patience::HungAfter(silence) => self.inflow.heard_at.checked_add(silence),
            };
            match patience {
                _ if gives_up_at.is_none_or(|at| at > now) => {}
                Patience::HungAfter(silence) => {
                    let seconds = silence.as_secs_f64();
                    return News::Faulted(Fault::Hung(format!(
                        "did nothing for {seconds} s (see limits.model_idle_s)"
                    )));
                }
                Patience::UnheededAt(_) => return News::Unheeded,
                Patience::QuietAt(_) | Patience::Endless => return News::Quiet,
            }
            let program = &mut *self.program;
            // The end of a call comes before the model call that follows it, so that the checkpoint is between them.
            let received = tokio::select! {
                biased;
                received = program.connection.receive() => received,
                event = program.model_calls.next_event() => return News::Gateway(event),
                () = sleep_until(now + SETTLING), if due.is_some() => return News::Due(Due::OnceSettled),
                () = sleep_until(gives_up_at.unwrap_or(now)), if gives_up_at.is_some() => continue,
            };
            match self.take_in(received) {
                Ok(None) => {}
                Ok(Some(news)) => return news,
                Err(fault) => return News::Faulted(Fault::Failed(fault)),
            }
        }
    }

    pub(super) fn due(&self, call: &Call) -> Option<Due> {
        let report = &call.report;
        let has_begun = !call.requests.is_empty() || report.status == ToolCallStatus::InProgress;
        match has_begun {
            _ if report.has_ended() => Some(Due::Now),
            _ if call.recorded_as.is_some() || report.is_for_server(&self.setup) => None,
            true if report.has_subject() => Some(Due::Now),
            // A program may leave a call pending while it runs.
            false if self.program.is_known || self.program.model_calls.any_in_flight() => None,
            _ => Some(Due::OnceSettled),
        }
    }

    fn take_in(&mut self, received: Received) -> Result<Option<News>, String> {
        let (message, bytes) = received?;
        match &message {
            Message::Notification { params, .. } => self.inflow.count(bytes, params)?,
            Message::Request { .. } | Message::Answer { .. } => self.inflow.count(bytes, &Value::Null)?,
        }
        match message {
            Message::Notification { method, mut params } if method == "session/update" => {
                self.inflow.update(params.get_mut("update").map(Value::take).unwrap_or_default())?;
            }
            Message::Request { id, method, params } if method == "session/request_permission" => {
                return self.inflow.request(id, params).map(|()| Some(News::Due(Due::Now)));
            }
            Message::Request { id, .. } => self.program.connection.decline(id),
            Message::Answer { id, result } if id == self.prompt => return Ok(Some(News::Answered(result))),
            Message::Notification { .. } | Message::Answer { .. } => {}
        }
        Ok(None)
    }
}
