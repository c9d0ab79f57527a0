//! One attempt at a model call, and the pause before the next.

use std::time::Duration;

use api::{Seconds, Usage};
use serde_json::Value;

use super::live::Live;
use super::{Driver, Equipment, Halt, Host, Order};
use crate::journal::{End, Retry, State, Step};
use crate::model::{Failure, FailureKind, Session, SessionOptions};

/// Backoff stops doubling here. A provider may still ask for longer.
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// JSON readers stop at 128 levels, and a record or an event that holds arguments adds some of its own.
const MAX_ARGUMENT_DEPTH: u32 = 100;

pub(super) fn open_session(state: &State, equipment: &Equipment) -> Session {
    let options = SessionOptions {
        system: &state.setup.system,
        tools: &state.setup.tools,
        thinking: state.head.thinking,
        service_tier: state.head.service_tier,
        cache_key: &state.head.id.to_string(),
        idle: equipment.model_idle,
    };
    Session::new(equipment.model.clone(), options)
}

impl<H: Host> Driver<'_, H> {
    /// Returns the end that a failure calls for, if it does.
    pub(super) async fn ask_model(&mut self) -> Result<Option<End>, Halt> {
        let turn = self.ledger.state.status.lifetime_turns + 1;
        let answer = {
            let (live, history) = (Live::new(turn), self.ledger.state.history.clone());
            let on_delta = |kind, text: &str| live.push(kind, text);
            self.ledger.attend(&live, Order::Leave, self.session.ask(&history, true, &on_delta)).await?
        };
        match answer {
            Ok(Ok(mut reply)) => {
                for (call, number) in reply.calls.iter_mut().zip(1..) {
                    call.id = format!("call_{turn}_{number}");
                    if call.args.values().any(|value| nests_beyond(value, MAX_ARGUMENT_DEPTH)) {
                        call.args.clear();
                        call.malformed = Some(format!("They nest more than {MAX_ARGUMENT_DEPTH} levels deep."));
                    }
                }
                self.ledger.record(Step::Replied(reply));
                Ok(None)
            }
            Ok(Err(failure)) => self.handle_failure(failure).await,
            Err(_interrupted) => {
                self.record_waste(None);
                Ok(None)
            }
        }
    }

    async fn handle_failure(&mut self, Failure { kind, message }: Failure) -> Result<Option<End>, Halt> {
        let attempt = self.ledger.state.progress.failures + 1;
        let end = match kind {
            FailureKind::Transient { retry_after } if attempt < self.equipment.attempts => {
                let delay = retry_after.unwrap_or_else(|| backoff(self.equipment.first_delay, attempt));
                self.retry(Retry { attempt, delay: Seconds(delay), error: message }).await?;
                return Ok(None);
            }
            FailureKind::Transient { .. } => {
                End::error("provider_error", format!("{message} (gave up after {attempt} attempts)"))
            }
            FailureKind::Permanent => End::error("provider_error", message),
            FailureKind::Refused => End::error("refused", message),
            FailureKind::Overflow => End::error("context_overflow", message),
        };
        self.record_waste(None);
        Ok(Some(end))
    }

    async fn retry(&mut self, retry: Retry) -> Result<(), Halt> {
        tracing::warn!(attempt = retry.attempt, error = retry.error, "a model call failed, and will be retried");
        let pause = tokio::time::sleep(retry.delay.0);
        self.record_waste(Some(retry));
        // Whatever cuts the pause short is seen again when the next step is chosen.
        let _ = self.ledger.attend(&Live::new(0), Order::Yield, pause).await?;
        // Other runs may have spent a shared budget meanwhile.
        self.ledger.commit().await
    }

    fn record_waste(&mut self, retry: Option<Retry>) {
        let usage = self.session.take_wasted();
        if retry.is_some() || usage != Usage::default() {
            self.ledger.record(Step::Wasted { usage, retry });
        }
    }
}

fn nests_beyond(value: &Value, levels: u32) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|item| nests_beyond(item, levels - 1)),
        Value::Object(fields) => levels == 0 || fields.values().any(|field| nests_beyond(field, levels - 1)),
        _ => false,
    }
}

/// Doubles with each attempt, less up to a quarter, so that runs which failed together do not return together.
fn backoff(first: Duration, attempt: u32) -> Duration {
    let full = first.saturating_mul(2_u32.saturating_pow(attempt - 1)).min(MAX_BACKOFF.max(first));
    Duration::from_millis((full.as_millis() as f64 * rand::random_range(0.75..=1.0)) as u64)
}
