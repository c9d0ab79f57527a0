//! How long to pause between the attempts at a model call, and when to give up.

use std::time::Duration;

use api::Seconds;

use super::failure::Failure;

/// So that a provider's recovery is noticed soon. A provider may still ask for longer.
const MAX_PAUSE: Duration = Duration::from_secs(20);
const ATTEMPTS_BEFORE_FALLBACK: u32 = 3;
const PATIENCE_BEFORE_FALLBACK: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    /// The most attempts at one call, whatever makes them fail.
    pub attempts: Option<u32>,
    /// The first pause, which doubles with each failure.
    pub base: Duration,
    /// How long a busy provider is waited for.
    pub patience: Duration,
    /// Another model can take the call, so this one is given up on soon.
    pub has_fallback: bool,
}

impl RetryPolicy {
    /// Returns `failure` as final if a call has used up its attempts or its time.
    pub(super) fn check(self, failure: &Failure, attempts: u32, waited: Duration) -> Result<(), Failure> {
        if self.has_fallback && (attempts >= ATTEMPTS_BEFORE_FALLBACK || waited > PATIENCE_BEFORE_FALLBACK) {
            return Err(failure.clone());
        }
        let why = if self.attempts.is_some_and(|most| attempts >= most) {
            format!("gave up after {attempts} attempts")
        } else if waited > self.patience {
            format!("gave up on a wait of {} s, as retry.patience_s is {}", waited.as_secs(), Seconds(self.patience))
        } else {
            return Ok(());
        };
        Err(Failure { kind: failure.kind, message: format!("{failure} ({why})") })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Pauses {
    /// The provider's `Retry-After`, or zero.
    pub asked: Duration,
    /// The first pause when the provider asks for none.
    pub base: Duration,
}

impl Pauses {
    /// Doubles with each failure in a row, less up to a quarter, so that nodes which failed together do not retry
    /// together.
    pub fn after(self, failures: u32) -> Duration {
        let first = if self.asked.is_zero() { self.base } else { self.asked };
        let full = first.saturating_mul(2_u32.saturating_pow(failures - 1)).min(MAX_PAUSE.max(first));
        full.mul_f64(rand::random_range(0.75..=1.0)).max(self.asked)
    }
}
