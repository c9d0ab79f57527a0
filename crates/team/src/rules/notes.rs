//! The shared board, and the pads that only their owners see.

use api::text::quoted;
use api::{Code, EventBody, Note, NoteSummary, Result};
use unicode_normalization::char::is_combining_mark;

use super::{Change, Roster, Seat};

impl Roster {
    /// The board, or the pad of `seat`. The latest to be written is last.
    pub fn area(&self, seat: Seat, private: bool) -> &[Note] {
        match seat {
            _ if !private => &self.board,
            Seat::Leader => &self.leader_pad,
            Seat::Member(at) => &self.members[at].pad,
        }
    }

    pub fn note(&self, seat: Seat, private: bool, key: &str) -> Result<&Note> {
        self.area(seat, private).iter().find(|note| note.summary.key == key.trim()).ok_or_else(|| {
            let area = if private { "your pad" } else { "the board" };
            Code::UnknownNote
                .because(format!("there is no note {} on {area}; list its notes for their keys", quoted(key)))
        })
    }

    pub(super) fn area_mut(&mut self, seat: Seat, private: bool) -> &mut Vec<Note> {
        match seat {
            _ if !private => &mut self.board,
            Seat::Leader => &mut self.leader_pad,
            Seat::Member(at) => &mut self.members[at].pad,
        }
    }
}

impl Change<'_> {
    pub fn put_note(&mut self, key: &str, text: &str, private: bool) -> Result<Note> {
        let (seat, key, limits) = (self.actor()?, self.checked_key(key)?, self.limits);
        if text.chars().nth(limits.max_note_chars).is_some() {
            let max = limits.max_note_chars;
            return Err(Code::NoteTooLong.because(format!("a note has at most {max} characters; shorten or split it")));
        }
        let first_line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
        let summary = NoteSummary {
            key: key.into(),
            author: self.team.name_of(seat).into(),
            updated_at: journal::now(),
            preview: first_line.chars().take(limits.preview_chars).collect(),
        };
        let (note, area) = (Note { summary, text: text.into() }, self.team.area_mut(seat, private));
        let replaced = area.extract_if(.., |note| note.summary.key == key).count();
        if replaced == 0 && area.len() >= limits.max_notes {
            let max = limits.max_notes;
            return Err(
                Code::WorkspaceFull.because(format!("a board or a pad has at most {max} notes; delete one first"))
            );
        }
        area.push(note.clone());
        if !private {
            self.log(EventBody::TeamNoteWritten { note: note.clone() });
        }
        Ok(note)
    }

    pub fn delete_note(&mut self, key: &str, private: bool) -> Result<Note> {
        let (seat, key) = (self.actor()?, self.checked_key(key)?);
        let note = self.team.note(seat, private, key)?.clone();
        self.team.area_mut(seat, private).retain(|note| note.summary.key != key);
        if !private {
            self.log(EventBody::TeamNoteDeleted { note: note.summary.clone() });
        }
        Ok(note)
    }

    fn checked_key<'k>(&self, key: &'k str) -> Result<&'k str> {
        let (key, max) = (key.trim(), self.limits.max_key_chars);
        // Many scripts cannot be spelled without marks.
        let is_allowed = |c: char| c.is_alphanumeric() || is_combining_mark(c) || " .-_".contains(c);
        match (1..=max).contains(&key.chars().count()) && key.chars().all(is_allowed) {
            true => Ok(key),
            false => Err(Code::InvalidNoteKey.because(format!(
                "a key is 1 to {max} letters, digits, spaces, dots, dashes and underscores, which {} is not",
                quoted(key)
            ))),
        }
    }
}
