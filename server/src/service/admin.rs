//! Reports on usage and on the cluster.

use api::operations::{GetUsage, ListNodes};
use api::{NoParams, Node, Page, Result, UsageGroup, UsageQuery, UsageRow};

use super::{App, Caller, Handle};

impl Handle<GetUsage> for App {
    async fn handle(&self, caller: &Caller, query: UsageQuery) -> Result<Page<UsageRow>> {
        // Grouping one scope by scope would say nothing.
        let all = caller.all || (query.group_by == Some(UsageGroup::Scope) && caller.scope == api::DEFAULT_SCOPE);
        let scopes = Caller { all, ..caller.clone() }.scopes();
        self.store.usage(&scopes, &query).await.map(Page::whole)
    }
}

impl Handle<ListNodes> for App {
    async fn handle(&self, _: &Caller, _: NoParams) -> Result<Page<Node>> {
        self.store.nodes().await.map(Page::whole)
    }
}
