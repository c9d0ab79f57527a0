//! Posts stored ends to their webhooks, until each is accepted or a day has passed.

mod message;
mod receiver;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use self::receiver::Receiver;
use super::tasks::finished;
use crate::service::App;
use crate::store::{Delivery, retry_while_database_is_down};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Posts in flight from one node to one webhook, so that a slow receiver holds up only its own.
const MAX_POSTS: i32 = 8;
/// A claim outlasts the reading of its runs and its post, so that one node posts at a time.
const CLAIM_BEYOND_POST: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// Returns when the node drains, or at once if it has no webhook.
pub async fn post_ends(app: &App) {
    let receivers = receivers(app);
    let claim = app.config.intervals.webhook_s.0 + CLAIM_BEYOND_POST;
    let mut rooms: BTreeMap<_, _> = receivers.keys().map(|name| (name.clone(), MAX_POSTS)).collect();
    let mut posts = JoinSet::new();
    while !receivers.is_empty() && !app.draining.is_cancelled() {
        let asked = rooms.iter().map(|(name, room)| (name.as_str(), *room)).collect();
        for delivery in app.store.claim_deliveries(asked, claim).await.unwrap_or_default() {
            rooms.entry(delivery.webhook.clone()).and_modify(|room| *room -= 1);
            let (app, receiver) = (app.clone(), receivers[&delivery.webhook].clone());
            posts.spawn(async move {
                // If the store fails, the claim runs out and the delivery is tried again.
                let _ = attempt(&app, &receiver, &delivery).await;
                delivery.webhook
            });
        }
        for webhook in finished(&mut posts, LOOK_EVERY).await {
            rooms.entry(webhook).and_modify(|room| *room += 1);
        }
    }
    posts.detach_all();
}

fn receivers(app: &App) -> BTreeMap<String, Arc<Receiver>> {
    let usable = app.config.webhooks.iter().filter_map(|(name, webhook)| {
        let endpoint = webhook.endpoint().inspect_err(|fault| tracing::warn!(webhook = name, "unusable: {fault}"));
        Some((name.clone(), Arc::new(Receiver::new(endpoint.ok()?, app.config.intervals.webhook_s.0))))
    });
    usable.collect()
}

async fn attempt(app: &App, receiver: &Receiver, delivery: &Delivery) -> api::Result<()> {
    let Delivery { id, webhook, attempts, .. } = delivery;
    let runs = app.store.runs_of(delivery).await?;
    let posted = if runs.is_empty() { Ok(()) } else { receiver.post(*id, message::body(*id, &runs)).await };
    match posted {
        Ok(()) => tracing::debug!(webhook, %id, attempts, "delivered"),
        Err(failure) if delivery.is_last => {
            tracing::error!(webhook, %id, attempts, "gave up a post: {}", failure.cause)
        }
        Err(failure) => {
            tracing::warn!(webhook, %id, attempts, "a post failed, and will be repeated: {}", failure.cause);
            return app.store.postpone_delivery(delivery, pause(*attempts, failure.retry_after)).await;
        }
    }
    retry_while_database_is_down(|| app.store.finish_delivery(delivery)).await
}

/// Doubles with each attempt. The jitter spreads out the posts that failed together.
fn pause(attempts: i32, asked: Option<Duration>) -> Duration {
    let backoff = FIRST_PAUSE.mul_f64(2_f64.powi(attempts.min(20) - 1) * rand::random_range(0.75..1.25));
    backoff.max(asked.unwrap_or_default()).min(LONGEST_PAUSE)
}
