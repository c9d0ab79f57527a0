//! Waiting for a model call or a tool in a way that a stop, a steer, the deadline or a shutdown can interrupt.

use std::future::Future;
use std::time::Duration;

use api::Health;
use journal::{Mail, Step, now};
use tokio::time::{Instant, sleep_until};
use workspace::worktree::GracePeriod;

use super::driver::Driver;
use super::host::{Halt, Host, Order};
use super::live::LiveOutput;

/// Steps that need not be stored first, such as the start of a `read`, wait this long to share a commit with what
/// follows them.
const COMMIT_DELAY: Duration = Duration::from_millis(50);
/// A run is stale after this many times the silence that made it quiet.
const STALE_FACTOR: u32 = 5;
/// How often a silent run is checked for new output.
const RECHECK: Duration = Duration::from_secs(1);

/// Why the step in flight must be given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    Stop,
    Steer,
    Timeout,
    Shutdown,
}

impl Interruption {
    /// For the model.
    pub fn cause(self) -> &'static str {
        match self {
            Self::Stop => "the run was stopped",
            Self::Steer => "the user sent an urgent message",
            Self::Timeout => "the run ran out of time",
            Self::Shutdown => "the server shut down",
        }
    }
}

impl<H: Host> Driver<'_, H> {
    /// Waits for `work`, unless something interrupts it. `yields_to` is the mildest order that does.
    pub async fn interruptible<T>(
        &mut self,
        live: &LiveOutput,
        yields_to: Order,
        work: impl Future<Output = T>,
    ) -> Result<Result<T, Interruption>, Halt> {
        let host = self.host;
        let outcome = tokio::select! {
            biased;
            done = work => Ok(done),
            interruption = self.watch(live, |driver| driver.interruption(yields_to)) => Err(interruption?),
            never = live.pump(host) => match never {},
        };
        live.flush(host);
        Ok(outcome)
    }

    /// Waits for work that must be done before the model could hear a steer anyway. `None` when a stop, the deadline
    /// or an order from `yields_to` up comes first.
    pub async fn unless_stopped<T>(
        &mut self,
        yields_to: Option<Order>,
        work: impl Future<Output = T>,
    ) -> Result<Option<T>, Halt> {
        let is_over = |driver: &Self| {
            driver.is_stopped() || driver.is_out_of_time || yields_to.is_some_and(|order| driver.order() >= order)
        };
        let silence = LiveOutput::new(0);
        tokio::select! {
            biased;
            done = work => Ok(Some(done)),
            over = self.watch(&silence, |driver| is_over(driver).then_some(())) => over.map(|()| None),
        }
    }

    /// Waits for work that is worth finishing even after a stop or the deadline. Either begins `grace`, which the work
    /// must heed.
    pub async fn with_grace<T>(&mut self, grace: &GracePeriod, work: impl Future<Output = T>) -> Result<T, Halt> {
        let mut work = std::pin::pin!(work);
        if let Some(done) = self.unless_stopped(None, &mut work).await? {
            return Ok(done);
        }
        grace.begin();
        Ok(work.await)
    }

    fn is_stopped(&self) -> bool {
        self.inbox.iter().any(|letter| matches!(letter.mail, Mail::Stop(_)))
    }

    pub fn interruption(&self, yields_to: Order) -> Option<Interruption> {
        if self.is_stopped() {
            Some(Interruption::Stop)
        } else if self.inbox.iter().any(|letter| matches!(letter.mail, Mail::Steer { interrupt: true, .. })) {
            Some(Interruption::Steer)
        } else if self.is_out_of_time {
            Some(Interruption::Timeout)
        } else {
            (self.order() >= yields_to).then_some(Interruption::Shutdown)
        }
    }

    /// Treats the steers that have come as if they did not interrupt.
    pub fn defer_steers(&mut self) {
        for letter in &mut self.inbox {
            if let Mail::Steer { interrupt, .. } = &mut letter.mail {
                *interrupt = false;
            }
        }
    }

    /// Keeps the run's mail, health and steps up to date until `cause` finds one to return.
    async fn watch<C>(&mut self, live: &LiveOutput, cause: impl Fn(&Self) -> Option<C>) -> Result<C, Halt> {
        let commit_at = Instant::now() + COMMIT_DELAY;
        loop {
            self.read_mail().await?;
            if let Some(cause) = cause(self) {
                return Ok(cause);
            }
            let mut wake_at = self.check_health(live);
            if !self.is_stored() && !self.holds_steps_back {
                if Instant::now() >= commit_at {
                    Box::pin(self.commit()).await?;
                    continue;
                }
                wake_at = wake_at.min(commit_at);
            }
            if let Some(deadline) = self.deadline() {
                wake_at = wake_at.min(Instant::now() + (deadline - now()).to_std().unwrap_or_default());
            }
            tokio::select! {
                changed = self.signals.changed() => changed.map_err(|_| Halt::Fenced)?,
                () = sleep_until(wake_at) => {}
            }
        }
    }

    /// Records a change of health, and returns when to check again.
    fn check_health(&mut self, live: &LiveOutput) -> Instant {
        let (latest_output, quiet_after) = (live.latest_output(), self.host.quiet_after());
        let health = match latest_output.elapsed() {
            silence if silence >= quiet_after * STALE_FACTOR => Health::Stale,
            silence if silence >= quiet_after => Health::Quiet,
            _ => Health::Ok,
        };
        if health != self.state.status.health {
            self.record(Step::Health(health));
        }
        if health == Health::Ok { latest_output + quiet_after } else { Instant::now() + RECHECK }
    }
}
