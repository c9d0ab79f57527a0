//! A roster as a document with parts: reading it, and the revision that stores a change.

use api::{Code, Phase, Result, Run, RunId, TeamMessage};
use team::rules::{Effects, EndedBy, Part, Roster};
use uuid::Uuid;

use super::{KIND, Teams};
use crate::store::{Revision, Version, purged};

/// A team as it was read. Its recent messages may lack their texts.
pub(super) struct Snapshot {
    pub run: Run,
    pub version: Version,
    pub roster: Roster,
}

impl Snapshot {
    /// The revision that stores the roster as it is now.
    pub fn into_revision(self, Effects { events, notice, wakes }: Effects) -> Result<Revision> {
        let Self { run, version, mut roster } = self;
        let (head, (parts, texts)) = (&run.head, roster.take_parts());
        let mut revision = Revision::put(KIND, head.id.0, &version, &head.owner, &head.scope, &roster)?
            .with_parts(&version, parts.iter().map(|part| (part.name(), part)), &texts)
            .logging(&run, events);
        if let Some(message) = notice {
            revision = revision.notifying(head, message);
        }
        Ok(if wakes { revision.nudging(head.id) } else { revision })
    }
}

impl Teams {
    pub(super) async fn snapshot_of(&self, run: Run) -> Result<Snapshot> {
        let id = run.head.id;
        let read = self.store.document_with_parts::<Roster, Part>(KIND, id.0).await;
        let (version, mut roster) = match read.transpose().ok_or_else(|| purged(id))? {
            Ok((mut document, parts)) => {
                document.body.add_parts(parts);
                (document.version, document.body)
            }
            // The team is still listed, and can be ended.
            Err(error) if error.code == Code::Unreadable => {
                (Version { unreadable: Some(error), ..Version::default() }, Roster::default())
            }
            Err(error) => return Err(error),
        };
        // A team that cannot be read ends without a change to its roster.
        if run.status.phase == Phase::Terminal {
            roster.close(EndedBy::Caller);
        }
        // If one is gone, the roster has changed meanwhile, and no revision of this version will be stored.
        self.read_texts(id, &version, roster.next_messages()).await?;
        Ok(Snapshot { run, version, roster })
    }

    /// Fills in the texts that are stored apart. Returns the messages that have left the roster since `version`.
    pub(super) async fn read_texts(
        &self,
        team: RunId,
        version: &Version,
        mut messages: Vec<&mut TeamMessage>,
    ) -> Result<Vec<Uuid>> {
        messages.retain(|message| version.has_text(message.id));
        let mut texts = self.store.texts(team.0, messages.iter().map(|message| message.id)).await?;
        let mut gone = Vec::new();
        for message in messages {
            match texts.remove(&message.id) {
                Some(text) => message.text = text,
                None => gone.push(message.id),
            }
        }
        Ok(gone)
    }
}
