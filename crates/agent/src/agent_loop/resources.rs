//! The model, workspace and MCP connections that an agent holds while it works.

use std::collections::BTreeSet;
use std::path::PathBuf;

use conversation::worktree;
use journal::End;
use models::{Model, Session, Ticket};
use runtime::{Driver, Halt, LiveOutput};
use workspace::tools::Workspace;

use super::{Equipment, Host};
use crate::mcp;

pub(super) struct Resources {
    pub model: Model,
    /// Opened for the first model call, and again whenever the history is rewritten.
    pub session: Option<Session>,
    /// The model call that is to be made or made again.
    pub ticket: Option<Box<Ticket>>,
    pub workspace: Workspace,
    pub mcp: mcp::Session,
    /// Children may have changed its files since its latest checkpoint.
    pub children_wrote: bool,
    /// The output of the current turn's tools.
    pub tool_output: LiveOutput,
    /// The latest turn whose files it has looked up instructions for.
    pub instructed_turn: u32,
    /// The subfolders that were found to have no instructions.
    pub plain_folders: BTreeSet<PathBuf>,
}

impl Resources {
    /// `None` when something interrupted it.
    pub async fn get<H: Host>(driver: &mut Driver<'_, H>) -> Result<Result<Option<Self>, End>, Halt> {
        let (host, state) = (driver.host, driver.state.clone());
        let Equipment { model, workspace, mcp } = match driver.unless_stopped(None, host.equip(&state)).await? {
            Some(Ok(equipment)) => equipment,
            Some(Err(end)) => return Ok(Err(end)),
            None => return Ok(Ok(None)),
        };
        workspace.jobs().number_after(driver.state.jobs.latest_id);
        let children_wrote = driver.state.may_have_children && driver.state.status.turns > 0;
        let prepared = Box::pin(worktree::prepare(driver, workspace)).await?;
        let with_workspace = |workspace| Self {
            model,
            session: None,
            ticket: None,
            workspace,
            mcp,
            children_wrote,
            tool_output: LiveOutput::new(0),
            instructed_turn: 0,
            plain_folders: BTreeSet::new(),
        };
        Ok(prepared.map(|workspace| workspace.map(with_workspace)))
    }

    /// Ends every process that the run has started.
    pub async fn close(&self) {
        self.workspace.close().await;
        Box::pin(self.mcp.close()).await;
    }
}
