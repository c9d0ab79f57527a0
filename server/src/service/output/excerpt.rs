//! As much of a view's content as one page could need.

use super::cursor::Place;

/// Content from some place on. A reader adds parts until it [is full](Self::is_full) or there are no more, so a page
/// that takes all of it is the last.
#[derive(Debug)]
pub(super) struct Excerpt {
    text: String,
    /// Where each part starts: in `text`, and in the content.
    starts: Vec<(usize, Place)>,
    wanted: usize,
}

impl Excerpt {
    pub fn new(budget: usize) -> Self {
        // A character that is split at the end then lies beyond any page.
        Self { text: String::new(), starts: Vec::new(), wanted: budget + char::MAX.len_utf8() }
    }

    /// How many more bytes it takes.
    pub fn room(&self) -> usize {
        self.wanted.saturating_sub(self.text.len())
    }

    pub fn is_full(&self) -> bool {
        self.room() == 0
    }

    /// Adds the rest of a part, which starts at `from`.
    pub fn push_rest(&mut self, from: Place, rest: &[u8]) {
        let rest = &rest[..rest.len().min(self.room())];
        if !rest.is_empty() {
            self.starts.push((self.text.len(), from));
            self.text.push_str(&String::from_utf8_lossy(rest));
        }
    }

    /// Adds a part, without what earlier pages have shown of it if it is the one that `start` is in.
    pub fn push(&mut self, part: i64, text: &str, start: Place) {
        let from = start.within(part);
        self.push_rest(from, text.as_bytes().get(from.offset as usize..).unwrap_or_default());
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where the content goes on after the first `shown` bytes of the excerpt, if it does.
    pub fn after(&self, shown: usize) -> Option<Place> {
        let (start, place) = self.starts.iter().rfind(|(start, _)| *start <= shown && shown < self.text.len())?;
        Some(Place { offset: place.offset.saturating_add((shown - start) as u32), ..*place })
    }
}
