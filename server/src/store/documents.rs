//! Versioned documents, which are changed optimistically. See `sql/documents.sql`.

use std::collections::HashSet;

use api::{EventBody, NotificationKind, Run, RunHead, RunId};
use chrono::{DateTime, Utc};
use journal::{Mail, Record, Step, now};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::{Postgres, QueryBuilder};
use uuid::Uuid;

use super::log::{Announcement, StoredEvent};
use super::op::{Blobs, DocumentChange, ForRun, Notification, Op};
use super::runs::column_text;
use super::write::Write;
use super::{Position, ScopeId, Scopes, Store, Stored, Terms, format, with_timeout};

#[derive(Clone, Debug)]
pub struct Document<T> {
    pub id: Uuid,
    pub version: Version,
    /// Of its creation. Lists are in this order.
    pub position: Position,
    pub body: T,
}

/// What a change to a document is made from. The default is that of a new one.
#[derive(Clone, Debug, Default)]
pub struct Version {
    /// From 1.
    pub number: i64,
    /// Why the body that was read is only a part of what is stored, if it is. It cannot be stored again then.
    pub unreadable: Option<api::Error>,
    /// The names of its parts and texts, if it was read with them.
    pub parts: HashSet<String>,
}

impl Version {
    pub fn require_whole(&self) -> api::Result<()> {
        self.unreadable.clone().map_or(Ok(()), Err)
    }

    /// As much of `json` as can be read. If that is not all, the version is marked as unreadable.
    pub(super) fn read<T: Serialize + DeserializeOwned>(&mut self, kind: &str, json: &[u8]) -> api::Result<T> {
        format::read(json).or_else(|fault| {
            let error = self.unreadable.insert(fault.of(&format!("the {kind}")));
            format::skim(json).ok_or_else(|| error.clone())
        })
    }
}

/// When a document wants looking at, as of one of its versions.
#[derive(sqlx::FromRow)]
pub struct Alarm {
    pub id: Uuid,
    pub version: i64,
    pub wake_at: DateTime<Utc>,
}

/// A change to a document, with what must be stored together with it.
pub struct Revision {
    pub(super) change: DocumentChange,
    pub(super) blobs: Blobs,
}

impl Revision {
    /// Replaces the document that was read at `version`.
    pub fn put(
        kind: &str,
        id: Uuid,
        version: &Version,
        owner: &str,
        scope: &str,
        body: &impl Serialize,
    ) -> api::Result<Self> {
        version.require_whole()?;
        let mut revision = Self::delete(kind, id, version, owner, scope);
        revision.change.body = Some(revision.blobs.add_json(body));
        Ok(revision)
    }

    pub fn delete(kind: &str, id: Uuid, version: &Version, owner: &str, scope: &str) -> Self {
        let change = DocumentChange {
            id,
            kind: kind.into(),
            version: version.number,
            scope_id: ScopeId::new(owner, scope),
            owner: owner.into(),
            scope: scope.into(),
            body: None,
            added_parts: Vec::new(),
            removed_parts: Vec::new(),
            name: None,
            site: None,
            wake_at: None,
            events: None,
            log: None,
            letter: None,
            notification: None,
        };
        Self { change, blobs: Blobs::default() }
    }

    /// No other document of its kind and scope may have this name.
    pub fn named(mut self, name: &str) -> Self {
        self.change.name = Some(column_text(name));
        self
    }

    /// Sets one of the site's [`Store::alarms`].
    pub fn waking_at(mut self, site: &str, time: Option<DateTime<Utc>>) -> Self {
        (self.change.site, self.change.wake_at) = (Some(site.into()), time);
        self
    }

    /// With events of the scope, about work in `cwd`.
    pub fn announcing(mut self, cwd: &str, events: Vec<EventBody>) -> Self {
        if events.is_empty() {
            return self;
        }
        let stored = StoredEvent::Events {
            owner: self.change.owner.clone(),
            scope: self.change.scope.clone(),
            cwd: cwd.into(),
            at: now(),
            events,
        };
        self.change.events = Some(self.blobs.add_json(&stored));
        self
    }

    /// With events in a run's journal.
    pub fn logging(mut self, run: &Run, events: Vec<EventBody>) -> Self {
        if events.is_empty() {
            return self;
        }
        let records: Vec<_> =
            events.into_iter().map(|it| Record::following(&run.status, Step::Announced(it.into()))).collect();
        self.change.log = Some(ForRun { run: run.head.id, content: self.blobs.add(journal::encode(&records)) });
        self
    }

    /// Wakes a run, so that it looks at the document.
    pub fn nudging(mut self, run: RunId) -> Self {
        self.change.letter = Some(ForRun { run, content: self.blobs.add_json(&Mail::Nudge) });
        self
    }

    /// With a notification that carries a team's message.
    pub fn notifying(mut self, team: &RunHead, message: api::TeamMessage) -> Self {
        let (id, kind) = (Uuid::now_v7(), NotificationKind::TeamMessage);
        let announcement = Announcement {
            id,
            kind,
            partial: false,
            at: now(),
            entries: Vec::new(),
            message: Some(api::LeaderMessage { message, team_id: team.id }),
            cwd: Some(team.cwd.clone()),
        };
        let announcement = self.blobs.add_json(&StoredEvent::Notification(announcement));
        self.change.notification = Some(Notification { id, about: team.id, announcement });
        self
    }
}

fn select_documents(condition: &str) -> QueryBuilder<Postgres> {
    QueryBuilder::new(format!("SELECT id, kind, version, position, body FROM documents WHERE {condition}"))
}

impl Store {
    /// Stores a revision that goes with no other write.
    pub async fn revise(&self, terms: Terms, memo: &impl Serialize) -> api::Result<Stored<()>> {
        Ok(self.outbox.request(Write::under(terms, memo, |_| Op::Nothing)).await?.accepted()?.map(drop))
    }

    /// `None` also when the id is of another kind of document.
    pub async fn document<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        id: Uuid,
    ) -> api::Result<Option<Document<T>>> {
        let mut query = select_documents("id = ");
        query.push_bind(id).push(" AND kind = ").push_bind(kind.to_owned());
        self.fetch_documents(query).await?.pop().transpose()
    }

    /// Newest first, less those of which nothing can be read.
    pub async fn documents<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        scopes: &Scopes,
        before: Option<Position>,
        limit: u32,
    ) -> api::Result<Vec<Document<T>>> {
        let mut query = select_documents("kind = ");
        query.push_bind(kind.to_owned()).push(" AND position < ").push_bind(before.unwrap_or(Position(i64::MAX)));
        scopes.restrict(&mut query).push(" ORDER BY position DESC LIMIT ").push_bind(i64::from(limit));
        Ok(self.fetch_documents(query).await?.into_iter().flatten().collect())
    }

    pub async fn document_named<T: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        scope: ScopeId,
        name: &str,
    ) -> api::Result<Option<Document<T>>> {
        let mut query = select_documents("name = ");
        query.push_bind(column_text(name)).push(" AND kind = ").push_bind(kind.to_owned());
        Scopes::One(scope).restrict(&mut query);
        self.fetch_documents(query).await?.pop().transpose()
    }

    /// The earliest of a site's alarms, and of those of no site, up to `until`, for one kind of document.
    pub async fn alarms(
        &self,
        kind: &str,
        site: &str,
        until: DateTime<Utc>,
        except: Vec<Uuid>,
        limit: usize,
    ) -> api::Result<Vec<Alarm>> {
        const ALARMS: &str = "
            SELECT id, version, wake_at FROM documents WHERE kind = $1 AND site IN ($2, '') AND wake_at <= $3 AND id <> ALL ($4)
            ORDER BY wake_at LIMIT $5";
        let query = sqlx::query_as(ALARMS).bind(kind).bind(site).bind(until).bind(except).bind(limit as i64);
        with_timeout(query.fetch_all(&self.pool)).await
    }

    async fn fetch_documents<T: Serialize + DeserializeOwned>(
        &self,
        mut query: QueryBuilder<Postgres>,
    ) -> api::Result<Vec<api::Result<Document<T>>>> {
        let rows = with_timeout(query.build_query_as().fetch_all(&self.pool)).await?;
        Ok(rows.into_iter().map(DocumentRow::decode).collect())
    }
}

#[derive(sqlx::FromRow)]
pub(super) struct DocumentRow {
    id: Uuid,
    kind: String,
    version: i64,
    position: Position,
    body: Vec<u8>,
}

impl DocumentRow {
    pub fn decode<T: Serialize + DeserializeOwned>(self) -> api::Result<Document<T>> {
        let mut version = Version { number: self.version, ..Version::default() };
        let body = version.read(&self.kind, &self.body)?;
        Ok(Document { id: self.id, version, position: self.position, body })
    }
}
