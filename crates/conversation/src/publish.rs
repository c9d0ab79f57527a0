//! Publishing a run that is about to complete, as its spawn asked.

use api::Outcome;
use futures_util::TryStreamExt;
use journal::{End, Gate, State, Step};
use runtime::{Driver, Halt, Next, Order};
use workspace::tools::Workspace;
use workspace::worktree::GracePeriod;

use super::lease::unless_lapsed;
use super::{Host, worktree};

const FAILED: &str = "publish_failed";

/// Knows the turn whose files it has published.
#[derive(Default)]
pub struct Publisher(Option<u32>);

impl Publisher {
    /// What comes `next`, or else the work that publishes the run, if it is about to complete without that.
    pub fn ahead_of<W>(&self, next: Next<W>, state: &State, publish: W) -> Next<W> {
        let is_due = state.setup.publish.is_some() && self.0 != Some(state.status.lifetime_turns);
        match next {
            Next::End(End { outcome: Outcome::Completed, .. }) if is_due => Next::Work(publish),
            next => next,
        }
    }

    /// Returns the end that a failure calls for. Whatever cuts it short, it is simply begun again.
    pub async fn publish<H: Host>(
        &mut self,
        driver: &mut Driver<'_, H>,
        workspace: &Workspace,
    ) -> Result<Option<End>, Halt> {
        let lease = workspace.watch_lease();
        workspace.close().await;
        if driver.state.may_have_children {
            driver.stop_descendants().await?;
        }
        if !worktree::save(driver, &GracePeriod::default()).await? {
            let end = End::error(FAILED, "not all of its changes could be saved; its incidents say why");
            return unless_lapsed(driver, &lease, end).await;
        }
        let status = &driver.state.status;
        let head = status.worktree.as_ref().and_then(|worktree| worktree.head_sha.as_ref());
        if status.gate.as_ref().is_some_and(|gate| gate.commit.as_ref() != head) {
            driver.record(Step::Gate(Gate::Outdated));
            return Ok(None);
        }
        let mut steps = std::pin::pin!(driver.host.publish());
        loop {
            driver.commit().await?;
            match driver.unless_stopped(Some(Order::Leave), steps.try_next()).await? {
                Some(Ok(Some(step))) => driver.record(step),
                Some(Ok(None)) => break,
                Some(Err(error)) => return unless_lapsed(driver, &lease, End::error(FAILED, error.detail)).await,
                None => return Ok(None),
            }
        }
        self.0 = Some(driver.state.status.lifetime_turns);
        Ok(None)
    }
}
