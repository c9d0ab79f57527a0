//! Getting and listing runs.

use api::operations::{GetRun, ListRuns};
use api::{LivePage, Result, Run, RunHead, RunQuery, RunRef};

use super::access::Access;
use super::paging::{Limit, cursor};
use super::schedules::Schedules;
use super::site::folder_filter;
use super::{Caller, Handle, invalid, quoted};
use crate::feed::Cursor;
use crate::store::{Eviction, Lineage, Position, RunFilter, Scopes, Store};

/// Each costs a search of the index.
const MAX_METADATA_PAIRS: usize = 8;

/// It stands above the schedules, since a list can be narrowed to the runs of one.
#[derive(Clone)]
pub struct RunList {
    pub(super) store: Store,
    pub(super) access: Access,
    pub(super) schedules: Schedules,
}

impl Handle<GetRun> for RunList {
    async fn handle(&self, caller: &Caller, RunRef { run }: RunRef) -> Result<Run> {
        Ok(self.access.find_run(caller, &run).await?.run)
    }
}

impl Handle<ListRuns> for RunList {
    async fn handle(&self, caller: &Caller, query: RunQuery) -> Result<LivePage<Run>> {
        let limit = Limit::new(query.limit)?;
        let nested = query.nested.unwrap_or_default();
        let (scopes, lineage) = match &query.parent {
            Some(parent) => {
                let RunHead { id: run, root_id: root, .. } = self.access.find_run(caller, parent).await?.run.head;
                (Scopes::All, if nested { Lineage::DescendantsOf { run, root } } else { Lineage::ChildrenOf(run) })
            }
            None => (caller.scopes(), if nested { Lineage::Any } else { Lineage::TopLevel }),
        };
        let filter = RunFilter {
            scopes,
            lineage,
            eviction: if query.include_evicted.unwrap_or_default() { Eviction::Either } else { Eviction::Kept },
            kind: query.kind,
            phase: query.phase,
            outcome: query.outcome,
            agent: query.agent,
            background: query.background,
            schedule: self.schedules.schedule_filter(caller, query.schedule.as_deref()).await?,
            cwd: folder_filter(query.cwd).await.map(|folder| folder.to_string_lossy().into_owned()),
            words: query.q,
            metadata: checked_pairs(query.metadata.unwrap_or_default())?,
            id_part: query.id_part.map(|part| part.trim().to_lowercase()),
            name: query.handle.map(|name| name.trim().to_lowercase()),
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

fn checked_pairs(pairs: Vec<String>) -> Result<Vec<String>> {
    match pairs.iter().find(|pair| !pair.contains('=')) {
        Some(pair) => {
            Err(invalid(format!("`metadata`: {} is not `key=value`; in a query, a comma parts two", quoted(pair))))
        }
        None if pairs.len() > MAX_METADATA_PAIRS => {
            Err(invalid(format!("`metadata` takes at most {MAX_METADATA_PAIRS} pairs")))
        }
        None => Ok(pairs),
    }
}
