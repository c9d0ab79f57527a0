//! The prompts that the editor waits for an answer to.

use acp::v1::{PromptResponse, StopReason};
use anyhow::{Result, anyhow};
use api::{Outcome, RunStatus};

use super::wire::Reply;

#[derive(Default)]
pub struct Turns(Vec<Turn>);

struct Turn {
    /// The one whose end answers it.
    invocation: u32,
    is_cancelled: bool,
    reply: Reply,
}

impl Turns {
    pub fn add(&mut self, invocation: u32, reply: Reply) {
        self.0.push(Turn { invocation, is_cancelled: false, reply });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The protocol has them answered as cancelled, however they end.
    pub fn cancel(&mut self) {
        self.0.iter_mut().for_each(|turn| turn.is_cancelled = true);
    }

    /// Takes those that the end of `invocation` answers.
    pub fn up_to(&mut self, invocation: u32) -> Self {
        Self(self.0.extract_if(.., |turn| turn.invocation <= invocation).collect())
    }

    pub fn end(&mut self, reason: &Result<StopReason>) {
        for Turn { is_cancelled, reply, .. } in self.0.drain(..) {
            match reason {
                _ if is_cancelled => reply.send(PromptResponse::new(StopReason::Cancelled)),
                Ok(reason) => reply.send(PromptResponse::new(*reason)),
                Err(error) => reply.fail(error),
            }
        }
    }
}

pub fn stop_reason(status: &RunStatus) -> Result<StopReason> {
    match status.outcome {
        Some(Outcome::Completed) | None => Ok(StopReason::EndTurn),
        Some(Outcome::Cancelled) => Ok(StopReason::Cancelled),
        Some(Outcome::TurnLimit) => Ok(StopReason::MaxTurnRequests),
        Some(Outcome::BudgetLimit) => Ok(StopReason::MaxTokens),
        Some(outcome) => {
            let cause = status.error.as_ref().map(|error| format!(": {}", error.message));
            Err(anyhow!("The run ended as {outcome}{}", cause.unwrap_or_default()))
        }
    }
}
