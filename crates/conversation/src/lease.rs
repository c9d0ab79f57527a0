//! A lapse of the node's lease ends its commands and its git, which then fail through no fault of the run's.

use runtime::{Driver, Halt, Host};
use workspace::process::LeaseWatch;

/// The `failure` of some work, or `None` if it counts as interrupted because the lease has lapsed meanwhile.
pub async fn unless_lapsed<H: Host, T>(
    driver: &mut Driver<'_, H>,
    lease: &LeaseWatch,
    failure: T,
) -> Result<Option<T>, Halt> {
    if !lease.has_lapsed() {
        return Ok(Some(failure));
    }
    // The commit waits for a new lease, or finds that the run is another's.
    driver.commit().await.map(|()| None)
}
