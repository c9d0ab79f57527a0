//! Which run a session is.
//!
//! An editor needs a session's id before there is a prompt, and so before there is a run. So the id is a new name, which
//! the first prompt's spawn takes as its alias. Any other run is a session under its own id.

use std::path::{Path, PathBuf};

use acp::v1::{ListSessionsRequest, ListSessionsResponse, SessionId, SessionInfo};
use anyhow::{Result, ensure};
use api::operations::{GetRun, ListRuns};
use api::{Code, Object, Run, RunKind, RunQuery, RunRef};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::Settings;
use super::wire::invalid;
use crate::cli::client::{Client, is_refusal};
use crate::cli::input;

const PREFIX: &str = "editor-";
/// The key of a run's metadata that holds the editor's folder, which a server on another machine knows nothing of.
const FOLDER: &str = "editor_folder";
/// In a query, a comma parts two pairs of metadata.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b',');

pub fn new_id() -> SessionId {
    SessionId::new(format!("{PREFIX}{:012x}", rand::random::<u64>() >> 16))
}

/// `None` for a session that has had no prompt, or whose run is not on this server.
pub async fn find(client: &Client, id: &SessionId) -> Result<Option<Run>> {
    let run = match client.everywhere_by_default().call::<GetRun>(&RunRef { run: id.to_string() }).await {
        Err(error) if is_refusal(&error, Code::NotFound) && id.0.starts_with(PREFIX) => return Ok(None),
        found => found?,
    };
    ensure!(run.head.kind == RunKind::Agent, invalid(format!("a {} cannot be a session", run.head.kind)));
    Ok(Some(run))
}

/// For the spawn of a run that works on `folder` from afar.
pub fn metadata(folder: &str) -> Object {
    Object::from_iter([(FOLDER.to_owned(), escaped(folder).into())])
}

pub async fn list(settings: &Settings, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
    let client = settings.client().await?;
    let mut query = RunQuery {
        kind: Some(RunKind::Agent),
        include_evicted: Some(true),
        cursor: request.cursor,
        ..RunQuery::default()
    };
    let mut wanted = None;
    if let Some(asked) = &request.cwd {
        let folder = input::folder(asked)?;
        match settings.place.clone().at(&folder).server_folder(&client, &settings.home).await? {
            Some(cwd) => (wanted, query.cwd) = (Path::new(&cwd).canonicalize().ok(), Some(cwd)),
            None => query.metadata = Some(vec![format!("{FOLDER}={}", escaped(&folder))]),
        }
    }
    let session = |run: &Run| {
        // The server's list also has the runs of the folders below.
        let folder = folder_of(run).filter(|folder| wanted.as_ref().is_none_or(|wanted| wanted == folder))?;
        let changed_at = run.status.ended_at.or(run.status.started_at).unwrap_or(run.head.created_at);
        let session = SessionInfo::new(id_of(run), request.cwd.clone().unwrap_or(folder));
        Some(session.title(run.head.description.clone()).updated_at(changed_at.to_rfc3339()))
    };
    loop {
        let page = client.call::<ListRuns>(&query).await?;
        let sessions: Vec<_> = page.items.iter().filter_map(&session).collect();
        if !sessions.is_empty() || page.next_cursor.is_none() {
            return Ok(ListSessionsResponse::new(sessions).next_cursor(page.next_cursor));
        }
        query.cursor = page.next_cursor;
    }
}

fn id_of(run: &Run) -> SessionId {
    let alias = run.head.alias.clone().filter(|alias| alias.starts_with(PREFIX));
    SessionId::new(alias.unwrap_or_else(|| run.head.id.to_string()))
}

/// `None` for a run from a URL that no editor has started.
fn folder_of(run: &Run) -> Option<PathBuf> {
    if run.head.repo.is_none() {
        return Some(run.head.cwd.clone().into());
    }
    let folder = run.head.metadata.as_ref()?.get(FOLDER)?.as_str()?;
    Some(percent_decode_str(folder).decode_utf8_lossy().into_owned().into())
}

fn escaped(folder: &str) -> String {
    utf8_percent_encode(folder, ESCAPED).to_string()
}
