//! Listing agents and models.

use std::path::PathBuf;

use api::operations::{GetAgent, ListAgents, ListModels};
use api::{AgentDetail, AgentList, AgentQuery, AgentRef, Model, NoParams, Page, Result};

use super::{App, Caller, Handle};

impl Handle<ListAgents> for App {
    async fn handle(&self, caller: &Caller, AgentQuery { cwd }: AgentQuery) -> Result<AgentList> {
        let caller = caller.clone();
        self.blocking(move |app| {
            let listing = app.library.list(&app.project(&caller, cwd.as_deref())?);
            Ok(AgentList {
                items: listing.agents.iter().map(|agent| agent.to_api()).collect(),
                problems: listing.problems,
            })
        })
        .await
    }
}

impl Handle<GetAgent> for App {
    async fn handle(&self, caller: &Caller, AgentRef { name, cwd }: AgentRef) -> Result<AgentDetail> {
        let caller = caller.clone();
        let agent = self.blocking(move |app| app.library.find(&app.project(&caller, cwd.as_deref())?, &name)).await?;
        Ok(AgentDetail { agent: agent.to_api(), system_prompt: agent.body.clone() })
    }
}

impl Handle<ListModels> for App {
    async fn handle(&self, _: &Caller, _: NoParams) -> Result<Page<Model>> {
        Ok(Page::whole(self.blocking(|app| app.catalog.list()).await))
    }
}

impl App {
    /// The folder whose agents a caller is shown. One who may not work in the server's still gets the others.
    fn project(&self, caller: &Caller, cwd: Option<&str>) -> Result<PathBuf> {
        self.workspace(caller, cwd).or_else(|error| if cwd.is_none() { Ok("/".into()) } else { Err(error) })
    }
}
