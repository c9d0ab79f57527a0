//! Cursors that are good for one view of one run, and short enough for a model to copy.

use api::RunHead;
use sha2::{Digest, Sha256};

const SEAL_BYTES: usize = 5;

/// A byte of some content that is made of numbered parts, none of which ever changes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Place {
    pub part: i64,
    pub offset: u32,
}

impl Place {
    /// Where a reader that starts here enters `part`.
    pub fn within(self, part: i64) -> Self {
        if part == self.part { self } else { Self { part, offset: 0 } }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cursor {
    /// Where the next page starts. `alarms` saves later pages the work of finding the incidents that need action.
    Page { from: Place, alarms: u8 },
    /// How things stood. `failures` is for readers that cannot look up what happened after `mark`.
    Status { mark: i64, failures: u16 },
}

impl Cursor {
    /// The length of the longest that can be written.
    pub const MAX_BYTES: usize = "p.ffffffffffffffff.ffffffff.ff.".len() + 2 * SEAL_BYTES;
}

/// What a cursor is good for. The seal catches mix-ups and typing mistakes; it guards nothing, since a cursor gives
/// no access.
#[derive(Clone)]
pub(super) struct Binding(Sha256);

impl Binding {
    pub fn new(run: &RunHead, view: &str) -> Self {
        Self::of(&[&run.owner, &run.scope, &run.id.to_string(), view])
    }

    pub fn of(names: &[&str]) -> Self {
        Self(names.iter().fold(Sha256::new(), |hash, name| hash.chain_update(name).chain_update([0])))
    }

    pub fn write(&self, cursor: Cursor) -> String {
        let body = match cursor {
            Cursor::Page { from: Place { part, offset }, alarms } => format!("p.{part:x}.{offset:x}.{alarms:x}"),
            Cursor::Status { mark, failures } => format!("s.{mark:x}.{failures:x}"),
        };
        format!("{body}.{}", self.seal(&body))
    }

    /// `None` for any text but one that this binding wrote.
    pub fn read(&self, text: &str) -> Option<Cursor> {
        let (body, _) = text.trim().rsplit_once('.').filter(|(body, seal)| *seal == self.seal(body))?;
        let (kind, numbers) = body.split_once('.')?;
        let numbers: Option<Vec<_>> = numbers.split('.').map(|hex| u64::from_str_radix(hex, 16).ok()).collect();
        match (kind, numbers?.as_slice()) {
            ("p", &[part, offset, alarms]) => Some(Cursor::Page {
                from: Place { part: part.cast_signed(), offset: offset.try_into().ok()? },
                alarms: alarms.try_into().ok()?,
            }),
            ("s", &[mark, failures]) => {
                Some(Cursor::Status { mark: mark.cast_signed(), failures: failures.try_into().ok()? })
            }
            _ => None,
        }
    }

    fn seal(&self, body: &str) -> String {
        self.0.clone().chain_update(body).finalize()[..SEAL_BYTES].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}
