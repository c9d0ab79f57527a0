//! The parts of a document that can grow large. A part never changes: a revision only adds and removes them.
//!
//! A text is a part that is read only when it is asked for.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::documents::DocumentRow;
use super::op::NewPart;
use super::{Document, Revision, Store, Version, format, with_timeout};

impl Version {
    pub fn has_text(&self, id: Uuid) -> bool {
        self.parts.contains(&id.to_string())
    }
}

impl Revision {
    /// Gives the document exactly these named parts and these texts. Only those that `version` lacks are written.
    pub fn with_parts(
        mut self,
        version: &Version,
        parts: impl Iterator<Item = (String, impl Serialize)>,
        texts: &BTreeMap<Uuid, String>,
    ) -> Self {
        let mut unclaimed = version.parts.clone();
        for (name, part) in parts {
            if !unclaimed.remove(&name) {
                self.change.added_parts.push(NewPart { name, is_text: false, body: self.blobs.add_json(&part) });
            }
        }
        for (name, text) in texts.iter().map(|(id, text)| (id.to_string(), text)) {
            if !unclaimed.remove(&name) {
                self.change.added_parts.push(NewPart { name, is_text: true, body: self.blobs.add_json(text) });
            }
        }
        self.change.removed_parts = unclaimed.into_iter().collect();
        self
    }
}

impl Store {
    /// A document and its parts at one version. The parts are in the order in which they were added.
    pub async fn document_with_parts<T: Serialize + DeserializeOwned, P: Serialize + DeserializeOwned>(
        &self,
        kind: &str,
        id: Uuid,
    ) -> api::Result<Option<(Document<T>, Vec<P>)>> {
        #[derive(sqlx::FromRow)]
        struct WithParts {
            #[sqlx(flatten)]
            document: DocumentRow,
            names: Vec<String>,
            parts: Vec<Vec<u8>>,
        }
        const WITH_PARTS: &str = "
            SELECT id, kind, version, position, body,
                ARRAY(SELECT name FROM document_parts WHERE document_id = $1) AS names,
                ARRAY(
                    SELECT body FROM document_parts WHERE document_id = $1 AND NOT is_text
                    ORDER BY added_in, place) AS parts
            FROM documents WHERE id = $1 AND kind = $2";
        let row = with_timeout(sqlx::query_as(WITH_PARTS).bind(id).bind(kind).fetch_optional(&self.pool)).await?;
        let Some(WithParts { document, names, parts }) = row else { return Ok(None) };
        let mut document = document.decode()?;
        document.version.parts = names.into_iter().collect();
        let parts = parts.iter().filter_map(|json| document.version.read(kind, json).ok()).collect();
        Ok(Some((document, parts)))
    }

    /// Those of a document's texts that it still has.
    pub async fn texts(&self, document: Uuid, ids: impl Iterator<Item = Uuid>) -> api::Result<HashMap<Uuid, String>> {
        const TEXTS: &str = "SELECT name::uuid, body FROM document_parts WHERE document_id = $1 AND name = ANY ($2)";
        let names: Vec<_> = ids.map(|id| id.to_string()).collect();
        if names.is_empty() {
            return Ok(HashMap::new());
        }
        let rows: Vec<(Uuid, Vec<u8>)> =
            with_timeout(sqlx::query_as(TEXTS).bind(document).bind(names).fetch_all(&self.pool)).await?;
        let decode = |json: &[u8]| format::read(json).map_err(|fault| fault.of("a message"));
        rows.iter().map(|(id, json)| Ok((*id, decode(json)?))).collect()
    }
}
