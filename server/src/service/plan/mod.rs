//! Turns a request for work into the first steps of an invocation. Nothing here stores anything.
//!
//! A spawn is planned in two halves: [`admission`] touches no disk, and [`resolution`] needs nothing of the request.

mod admission;
pub(super) mod attachments;
mod choices;
mod container;
mod fallbacks;
mod fork;
mod gate;
mod limits;
mod origin;
mod parameters;
mod publish;
mod repository;
mod resolution;
mod resume;
mod runners;
mod spawn_tools;
mod toolbox;
mod workflow;

use std::path::Path;
use std::sync::Arc;

use agent::definition::Library;
use agent::mcp;
use api::{Error, Result, Spawn};
use journal::State;
use models::Catalog;
use workspace::worktree::Git;

use self::admission::admit;
pub(super) use self::container::Container;
pub(super) use self::origin::{Leader, Origin};
pub(super) use self::resolution::{describe, handle_of};
use super::Caller;
use super::equipment::Provisioner;
use super::site::Site;
use crate::blocking::blocking_with;
use crate::config::Config;
use crate::home::Home;
use crate::store::NewInvocation;

/// It has no store, and so cannot change a run.
#[derive(Clone)]
pub struct Planner {
    pub(super) config: Arc<Config>,
    pub(super) site: Site,
    pub(super) home: Home,
    pub(super) user_home: Option<Arc<Path>>,
    pub(super) library: Arc<Library>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) git: Git,
    pub(super) mcp: mcp::Servers,
    pub(super) provisioner: Provisioner,
}

impl Planner {
    /// Admits a spawn and resolves it at once, so that its caller hears of any fault.
    pub(super) async fn plan(
        &self,
        caller: &Caller,
        spawn: Spawn,
        origin: Origin,
        parent: Option<&State>,
    ) -> Result<NewInvocation> {
        let (principal, parent) = match parent {
            Some(parent) => (caller.principal(), Some(Box::new(Box::pin(self.with_files_here(parent.clone())).await?))),
            None => (caller.principal(), None),
        };
        blocking_with(self, move |planner| {
            let parent = parent.as_deref();
            planner.resolve_or_defer(admit(&planner.config, principal, spawn, origin, parent)?, parent)
        })
        .await
    }

    /// Likewise for several background runs.
    pub(super) async fn plan_batch(&self, caller: &Caller, spawns: Vec<Spawn>) -> Result<Vec<NewInvocation>> {
        let principal = caller.principal();
        blocking_with(self, move |planner| {
            let plan = |(at, spawn)| {
                admit(&planner.config, principal.clone(), spawn, Origin::Client { background: true }, None)
                    .and_then(|admitted| planner.resolve_or_defer(admitted, None))
                    .map_err(|error| Error { detail: format!("`runs[{at}]`: {}", error.detail), ..error })
            };
            spawns.into_iter().enumerate().map(plan).collect()
        })
        .await
    }
}
