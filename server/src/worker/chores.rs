//! What every node does now and then, besides driving runs.

use std::time::Duration;

use crate::service::App;

const HOUR: Duration = Duration::from_secs(3600);

/// Never returns.
pub async fn do_chores(app: App, has_traces: bool) {
    let retention = &app.config.retention;
    let shortest = retention.purge_after_s.unwrap_or(retention.evict_after_s).min(retention.evict_after_s);
    tokio::join!(
        every((shortest.0 / 4).clamp(Duration::from_millis(250), Duration::from_secs(60)), || app
            .retention
            .apply_retention()),
        every(Duration::from_secs(1), || app.access.enforce_revocations()),
        every(Duration::from_secs(5), || app.tokens.revoke_expired()),
        every(Duration::from_secs(5), || app.store.declare_traces(has_traces)),
        every(HOUR, || app.store.forget_old_keys()),
        every(HOUR, || app.store.forget_old_nodes()),
        every(HOUR, || app.store.forget_old_uptimes()),
        every(HOUR, || app.store.forget_unclaimed_deliveries()),
        every(HOUR, || app.store.forget_unused_uploads()),
        super::schedules::fire_schedules(&app),
        super::webhooks::post_ends(&app),
        every(HOUR, || app.changes.collect()),
        every(Duration::from_secs(1), || app.changes.collect_if_grown()),
        every(HOUR, || app.worktrees.sweep_worktrees()),
        every(Duration::from_secs(10), || app.tokens.refresh_roots()),
        every(HOUR, || app.retention.sweep_sandboxes()),
    );
}

/// A chore that fails has been logged, or met an outage that the writer reports. The next round makes up for it.
async fn every<F: Future<Output = api::Result<()>>>(pause: Duration, chore: impl Fn() -> F) {
    loop {
        let _ = chore().await;
        tokio::time::sleep(pause).await;
    }
}
