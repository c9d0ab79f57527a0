//! Opening an event stream.

use api::{Result, Subscribe};

use super::{App, Caller};
use crate::feed::{Filter, Subscription};
use crate::store::Selection;

impl App {
    pub async fn subscribe(
        &self,
        caller: &Caller,
        Subscribe { run, after, types, cwd }: Subscribe,
    ) -> Result<Subscription> {
        let after = after.as_deref().map(str::parse).transpose()?;
        let selection = match run {
            Some(run) => Selection::Run(self.find_run(caller, &run).await?.run.head.id),
            None => Selection::Scopes(caller.scopes()),
        };
        let types = types.iter().flatten().map(|prefix| prefix.trim().trim_end_matches('*').to_owned()).collect();
        let filter = Filter { types, cwd: self.folder_filter(cwd).await };
        Ok(self.feed.subscribe(selection, filter, after).await?.until(caller.revoked.clone()))
    }
}
