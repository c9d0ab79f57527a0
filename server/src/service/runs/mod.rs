//! Runs: finding and listing them here, and each thing that is done to them in a file of its own.

mod control;
mod limits;
mod plan;
mod result;
mod resume;
mod spawn;
mod transcript;

use api::operations::{GetRun, ListRuns};
use api::{Code, LivePage, Result, Run, RunId, RunQuery, RunRef};
use serde::Serialize;

use super::paging::{Limit, cursor};
use super::{App, Caller, Handle, invalid, quoted};
use crate::feed::Cursor;
use crate::store::{Once, Position, RunFilter, StoredRun};

const MAX_KEY_BYTES: usize = 1024;

impl Handle<GetRun> for App {
    async fn handle(&self, caller: &Caller, RunRef { run }: RunRef) -> Result<Run> {
        Ok(self.find_run(caller, &run).await?.run)
    }
}

impl Handle<ListRuns> for App {
    async fn handle(&self, caller: &Caller, query: RunQuery) -> Result<LivePage<Run>> {
        let limit = Limit::new(query.limit)?;
        let filter = RunFilter {
            scopes: caller.scopes(),
            kind: query.kind,
            phase: query.phase,
            outcome: query.outcome,
            agent: query.agent,
            background: query.background,
            cwd: self.folder_filter(query.cwd).await.map(|folder| folder.to_string_lossy().into_owned()),
            words: query.q,
            before: cursor(query.cursor.as_deref())?.map(Position),
        };
        let (mut runs, position) = self.store.list_runs(&filter, limit.to_fetch()).await?;
        Ok(LivePage {
            next_cursor: limit.cut(&mut runs, |run| run.position.0),
            items: runs.into_iter().map(|stored| stored.run).collect(),
            event_cursor: Cursor::after(position).to_string(),
        })
    }
}

impl App {
    /// The run that an id, a handle or an alias stands for, if the caller may reach it.
    pub(super) async fn find_run(&self, caller: &Caller, reference: &str) -> Result<StoredRun> {
        let name = reference.trim().trim_start_matches('@').to_lowercase();
        let mut found = match name.parse() {
            Ok(id) => self.store.run(RunId(id)).await?.filter(|stored| caller.sees(&stored.run.head)),
            Err(_) => None,
        };
        if found.is_none() {
            found = self.store.run_named(caller.scope_id(), &name).await?;
        }
        let (reference, scope) = (quoted(reference), &caller.scope);
        match found {
            Some(stored) if caller.all || stored.run.head.scope == *scope => Ok(stored),
            Some(stored) => Err(Code::ForeignScope.because(format!(
                "run {reference} is in the scope {:?}, not {scope:?}; pass that `scope`, or `all=true`",
                stored.run.head.scope
            ))),
            None => Err(Code::NotFound.because(format!("there is no run {reference} in the scope {scope:?}"))),
        }
    }

    /// A run that is known to have existed, as it is now.
    async fn reread(&self, id: RunId) -> Result<StoredRun> {
        self.store.run(id).await?.ok_or_else(|| Code::NotFound.because(format!("run {id} has been purged")))
    }
}

/// What makes a call idempotent, if it has a key. `parameters` are those that a repeat must share.
fn once(caller: &Caller, method: &str, key: Option<String>, parameters: &impl Serialize) -> Result<Option<Once>> {
    match key {
        Some(key) if key.is_empty() || key.len() > MAX_KEY_BYTES => {
            Err(invalid(format!("`idempotency_key` must be 1 to {MAX_KEY_BYTES} bytes long")))
        }
        key => Ok(key.map(|key| Once::new(caller.scope_id(), method, &key, parameters))),
    }
}

fn require_text(parameter: &str, text: &str) -> Result<()> {
    if text.trim().is_empty() { Err(invalid(format!("`{parameter}` must not be blank"))) } else { Ok(()) }
}
