//! The server's examination of its own set-up.

use api::CheckTopic::{Agents, Database};
use api::operations::ListChecks;
use api::{Check, CheckQuery, Page, Result};

use super::{App, Caller, Handle};
use crate::checkup;

impl Handle<ListChecks> for App {
    async fn handle(&self, caller: &Caller, CheckQuery { cwd }: CheckQuery) -> Result<Page<Check>> {
        let caller = caller.clone();
        let agents = self.blocking(move |app| match app.project(&caller, cwd.as_deref()) {
            Ok(project) => checkup::agents(&app.library.list(&project)),
            Err(error) => vec![Agents.failed(error.detail, "Work in a folder that the server has, under its `roots`")],
        });
        let (database, providers, agents, git) =
            tokio::join!(self.store.check(), self.catalog.examine(), agents, checkup::git());
        let database = match database {
            Ok(()) => Database.ok("Postgres takes reads and writes"),
            Err(error) => {
                Database.failed(error.detail, "Start Postgres, or check DATABASE_URL; the server's log has the cause")
            }
        };
        Ok(Page::whole(
            [vec![database, checkup::sandbox(self.config.sandbox.mode)], providers, agents, vec![git]].concat(),
        ))
    }
}
