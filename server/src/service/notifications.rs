//! A scope's inbox of notifications.

use api::operations::{AckNotifications, ConsumeRun, ListNotifications};
use api::{Acknowledge, Acknowledged, Notification, NotificationQuery, Page, Result, Run, RunRef};
use tokio::time::timeout_at;

use super::access::Access;
use super::paging::{FEW, Limit, SizedPage, cursor};
use super::runs::Wait;
use super::{Caller, Handle};
use crate::feed::{Feed, Filter};
use crate::store::{Position, Selection, Store};

/// Lists and acknowledges the ends that nobody waited for.
#[derive(Clone)]
pub struct Notifications {
    pub(super) store: Store,
    pub(super) feed: Feed,
    pub(super) access: Access,
}

impl Handle<ListNotifications> for Notifications {
    async fn handle(&self, caller: &Caller, query: NotificationQuery) -> Result<Page<Notification>> {
        let (limit, scopes) = (Limit::new(query.limit)?, caller.scopes());
        let mut after = Position(cursor(query.cursor.as_deref())?.unwrap_or_default());
        // Subscribe before reading, so that a notification between the two is not missed.
        let mut waiting = match Wait::new(query.wait_s)? {
            Some(Wait(until)) => {
                let filter = Filter { types: vec!["notification".into()], cwd: None };
                let news = self.feed.subscribe(Selection::Scopes(scopes.clone()), filter, None).await?;
                Some((news.until(caller.revoked.clone()), until))
            }
            None => None,
        };
        let mut page = SizedPage::new(limit);
        while page.wants_more() {
            let found = self.store.notifications(&scopes, after, FEW).await?;
            if let Some(&(last, _)) = found.last() {
                (after, waiting) = (last, None);
                page.extend(found.into_iter().map(|(position, notification)| (position.0, notification)));
                continue;
            }
            let Some((news, until)) = &mut waiting else { break };
            let Ok(Some(frame)) = timeout_at(*until, news.peek()).await else { break };
            news.pass(&frame);
        }
        Ok(page.finish())
    }
}

impl Handle<AckNotifications> for Notifications {
    async fn handle(&self, caller: &Caller, Acknowledge { ids }: Acknowledge) -> Result<Acknowledged> {
        if !caller.all
            && let Some(scope) = self.store.other_scope_of_notifications(&caller.owner, &caller.scope, &ids).await?
        {
            return Err(caller.foreign_scope("a notification", &scope));
        }
        Ok(Acknowledged { acknowledged: self.store.acknowledge(&caller.scopes(), ids).await? })
    }
}

impl Handle<ConsumeRun> for Notifications {
    async fn handle(&self, caller: &Caller, RunRef { run }: RunRef) -> Result<Run> {
        let mut run = self.access.find_run(caller, &run).await?.run;
        self.store.consume_run(run.head.id).await?;
        run.status.consumed = true;
        Ok(run)
    }
}
