//! Listing agents and models, and writing agent files.

use std::path::Path;
use std::sync::Arc;

use agent::definition::{Library, Listing, MAX_FILE_BYTES, Project};
use api::operations::{DeleteAgent, GetAgent, ListAgents, ListModels, PutAgent};
use api::{
    AgentDetail, AgentFile, AgentList, AgentQuery, AgentRef, Code, DeletedAgent, Model, Page, Paging, Result, Role,
};
use journal::definition::Definition;
use models::Catalog;
use workspace::repository::Location;

use super::caller::Principal;
use super::paging::page_of;
use super::site::Site;
use super::{Caller, Handle};
use crate::blocking::blocking_with;

/// The agents and models that a caller can choose from.
#[derive(Clone)]
pub struct Agents {
    pub(super) site: Site,
    pub(super) library: Arc<Library>,
    pub(super) catalog: Arc<Catalog>,
}

impl Handle<ListAgents> for Agents {
    async fn handle(&self, caller: &Caller, AgentQuery { cwd }: AgentQuery) -> Result<AgentList> {
        let Listing { agents, problems } = self.agents_in(caller, cwd).await?;
        Ok(AgentList { items: agents.iter().map(|agent| agent.to_api()).collect(), problems })
    }
}

impl Handle<GetAgent> for Agents {
    async fn handle(&self, caller: &Caller, AgentRef { name, cwd }: AgentRef) -> Result<AgentDetail> {
        self.find(caller, cwd, name).await.map(|agent| detail(&agent))
    }
}

impl Handle<PutAgent> for Agents {
    async fn handle(&self, caller: &Caller, AgentFile { name, cwd, markdown }: AgentFile) -> Result<AgentDetail> {
        if markdown.len() > MAX_FILE_BYTES {
            return Err(Code::TooLarge.because("`markdown` is larger than 1 MiB; move some of it into a skill"));
        }
        let principal = caller.principal();
        blocking_with(self, move |agents| {
            let agent =
                agents.change_agents(&principal, cwd, |project| agents.library.put(project, &name, &markdown))?;
            Ok(detail(&agent))
        })
        .await
    }
}

impl Handle<DeleteAgent> for Agents {
    async fn handle(&self, caller: &Caller, AgentRef { name, cwd }: AgentRef) -> Result<DeletedAgent> {
        let principal = caller.principal();
        blocking_with(self, move |agents| {
            let path = agents.change_agents(&principal, cwd, |project| agents.library.delete(project, &name))?;
            Ok(DeletedAgent { name, path: path.to_string_lossy().into_owned() })
        })
        .await
    }
}

impl Handle<ListModels> for Agents {
    async fn handle(&self, _: &Caller, paging: Paging) -> Result<Page<Model>> {
        page_of(blocking_with(&self.catalog, |catalog| catalog.list()).await, paging, |model| model.id.clone())
    }
}

impl Agents {
    fn locate(&self, principal: &Principal, cwd: Option<&str>) -> Result<Location> {
        self.site.project(principal, cwd).map(Location::of)
    }

    pub(super) async fn agents_in(&self, caller: &Caller, cwd: Option<String>) -> Result<Listing> {
        let principal = caller.principal();
        blocking_with(self, move |agents| Ok(agents.library.list(&agents.locate(&principal, cwd.as_deref())?))).await
    }

    pub(super) async fn find(&self, caller: &Caller, cwd: Option<String>, name: String) -> Result<Arc<Definition>> {
        let principal = caller.principal();
        blocking_with(self, move |agents| agents.library.find(&agents.locate(&principal, cwd.as_deref())?, &name)).await
    }

    /// Makes a change to the agents of the project at `cwd`, or else to the server's own, which every owner shares.
    fn change_agents<T>(
        &self,
        principal: &Principal,
        cwd: Option<String>,
        change: impl FnOnce(Option<Project>) -> Result<T>,
    ) -> Result<T> {
        let may_change = &|folder: &Path| self.site.folder(principal, Some(&folder.to_string_lossy())).is_ok();
        match cwd {
            Some(cwd) => change(Some(Project { cwd: &self.site.folder(principal, Some(&cwd))?, may_change })),
            None if principal.role == Role::Admin => change(None),
            None => Err(Code::Forbidden.because("only an admin may change the server's own agents; pass `cwd`")),
        }
    }
}

fn detail(agent: &Definition) -> AgentDetail {
    AgentDetail { agent: agent.to_api(), system_prompt: agent.body.clone() }
}
