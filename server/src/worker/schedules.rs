//! Watches the clock for the schedules of this node's site. Every node does, and the first commit wins.

use std::collections::HashSet;
use std::time::Duration;

use agent::journal::now;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::service::App;
use crate::store::Alarm;

/// Each look sets a timer for what is due before the next, so a schedule fires on time however seldom this is.
const LOOK_EVERY: Duration = Duration::from_secs(1);
const MAX_TIMERS: usize = 64;

/// Returns when the node drains.
pub async fn fire_schedules(app: &App) {
    let (mut timers, mut timed) = (JoinSet::new(), HashSet::new());
    while !app.draining.is_cancelled() {
        let (except, room) = (timed.iter().copied().collect(), MAX_TIMERS - timed.len());
        for alarm in app.store.alarms(&app.site, now() + LOOK_EVERY, except, room).await.unwrap_or_default() {
            timed.insert(alarm.id);
            timers.spawn(ring(app.clone(), alarm));
        }
        for id in super::chores::finished(&mut timers, LOOK_EVERY).await {
            timed.remove(&id);
        }
    }
}

async fn ring(app: App, alarm: Alarm) -> uuid::Uuid {
    sleep((alarm.wake_at - now()).to_std().unwrap_or_default()).await;
    if app.tend_schedule(&alarm).await.is_err() {
        // It is still due, and would be found again at once.
        sleep(LOOK_EVERY).await;
    }
    alarm.id
}
