//! Waiting until a program or its gateway brings something that the journal must take.

use std::time::Duration;

use acp::v1::ToolCallStatus;
use runtime::Driver;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};

use super::{Exchange, all_calls_wait};
use crate::connection::{Message, Received};
use crate::inflow::Call;
use crate::program::Fault;
use crate::{Event, Host};

/// How long a call is given to get its arguments, which may follow its announcement and even its request.
const SETTLING: Duration = Duration::from_millis(50);
/// How long a program whose calls all wait is given to make more of them.
const LINGER: Duration = Duration::from_millis(100);
const CANCEL_GRACE: Duration = Duration::from_secs(5);

pub enum News {
    /// A call or the plan is to be recorded, or a request to be answered.
    Due,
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
    /// A call or the model is at work.
    #[default]
    Endless,
    QuietAt(Instant),
    UnheededAt(Instant),
    HungAfter(Duration),
}

impl Exchange {
    pub(super) fn patience<H: Host>(&self, driver: &Driver<'_, H>) -> Patience {
        match self.cancelled_at {
            Some(at) => Patience::UnheededAt(at + CANCEL_GRACE),
            None if self.program.calls_in_flight > 0 => Patience::Endless,
            None if all_calls_wait(driver) => Patience::QuietAt(Instant::now() + LINGER),
            None if driver.state.open_calls.is_empty() => Patience::HungAfter(driver.host.settings().model_idle),
            None => Patience::Endless,
        }
    }

    /// Cancel-safe.
    pub(super) async fn listen(&mut self, patience: Patience) -> News {
        loop {
            let (now, due_at) = (Instant::now(), self.inflow.calls.iter().filter_map(|call| self.due_at(call)).min());
            if self.inflow.plan.is_some() || due_at.is_some_and(|at| at <= now) {
                return News::Due;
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
                    return News::Faulted(Fault::Hung(format!("did nothing for {seconds} s (limits.model_idle_s)")));
                }
                Patience::UnheededAt(_) => return News::Unheeded,
                Patience::QuietAt(_) | Patience::Endless => return News::Quiet,
            }
            let wake_at = due_at.into_iter().chain(gives_up_at).min();
            let program = &mut *self.program;
            // The end of a call comes before the model call that follows it, so that the checkpoint is between them.
            let received = tokio::select! {
                biased;
                received = program.connection.receive() => received,
                Some(event) = program.events.1.recv() => return News::Gateway(event),
                () = sleep_until(wake_at.unwrap_or(now)), if wake_at.is_some() => continue,
            };
            match self.take_in(received) {
                Ok(None) => {}
                Ok(Some(news)) => return news,
                Err(fault) => return News::Faulted(Fault::Failed(fault)),
            }
        }
    }

    /// When what is known of a call is to be recorded, if it is.
    pub(super) fn due_at(&self, call: &Call) -> Option<Instant> {
        let report = &call.report;
        let has_begun = !call.requests.is_empty() || report.status == ToolCallStatus::InProgress;
        match has_begun {
            _ if report.has_ended() => Some(call.changed_at),
            _ if call.recorded_as.is_some() || report.is_for_server() => None,
            true if report.has_subject() => Some(call.changed_at),
            // A program may leave a call pending while it runs.
            false if self.program.is_known || self.program.calls_in_flight > 0 => None,
            _ => Some(call.changed_at + SETTLING),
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
                return self.inflow.request(id, params).map(|()| Some(News::Due));
            }
            Message::Request { id, .. } => self.program.connection.decline(id),
            Message::Answer { id, result } if id == self.prompt => return Ok(Some(News::Answered(result))),
            Message::Notification { .. } | Message::Answer { .. } => {}
        }
        Ok(None)
    }
}
