//! The server's examination of its own set-up.

use std::sync::Arc;

use api::operations::{ListChecks, ListRunners, TryModel};
use api::{Check, CheckQuery, CheckTopic, ModelTrial, Page, Paging, Result, Runner};
use models::Catalog;

use super::agents::Agents;
use super::paging::page_of;
use super::{Caller, Handle};
use crate::blocking::blocking_with;
use crate::checkup;
use crate::config::Config;
use crate::store::Store;

/// What `subagentd doctor` asks a server.
#[derive(Clone)]
pub struct Checks {
    pub(super) config: Arc<Config>,
    pub(super) store: Store,
    pub(super) catalog: Arc<Catalog>,
    pub(super) agents: Agents,
}

impl Handle<ListChecks> for Checks {
    async fn handle(&self, caller: &Caller, CheckQuery { cwd }: CheckQuery) -> Result<Page<Check>> {
        let agents = async {
            match self.agents.agents_in(caller, cwd).await {
                Ok(listing) => checkup::agents(&listing),
                Err(error) => vec![
                    CheckTopic::Agents.failed(error.detail, "Work in a folder that the server has, under its `roots`"),
                ],
            }
        };
        let (database, providers, agents, git) =
            tokio::join!(self.store.check(), self.catalog.examine(), agents, checkup::git());
        let database = match database {
            _ if self.store.is_disk_full() => checkup::full_disk(),
            Ok(()) => CheckTopic::Database.ok("Postgres takes reads and writes"),
            Err(error) => CheckTopic::Database.failed(
                error.detail,
                "Start Postgres, or check DATABASE_URL and that its disk has room; the server's log has the cause",
            ),
        };
        let runners = checkup::runners(&self.runners().await).await;
        Ok(Page::whole(
            [vec![database, checkup::sandbox(&self.config.sandbox)], providers, agents, runners, vec![git]].concat(),
        ))
    }
}

impl Handle<TryModel> for Checks {
    async fn handle(&self, _: &Caller, ModelTrial { model }: ModelTrial) -> Result<Page<Check>> {
        Ok(Page::whole(self.catalog.try_model(&model).await))
    }
}

impl Handle<ListRunners> for Checks {
    async fn handle(&self, _: &Caller, paging: Paging) -> Result<Page<Runner>> {
        page_of(self.runners().await, paging, |runner| runner.name.clone())
    }
}

impl Checks {
    async fn runners(&self) -> Vec<Runner> {
        blocking_with(self, |checks| checks.config.find_runners(Some(&checks.catalog))).await
    }
}
