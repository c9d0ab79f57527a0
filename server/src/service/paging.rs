//! Keyset paging, as every list does it.

use std::str::FromStr;

use api::{Code, DEFAULT_PAGE, MAX_PAGE, Result};

use super::{invalid, quoted};

/// A page's size. More than the most is lowered to that.
#[derive(Clone, Copy)]
pub(super) struct Limit(u32);

impl Limit {
    pub fn new(asked: Option<u32>) -> Result<Self> {
        match asked.unwrap_or(DEFAULT_PAGE) {
            0 => Err(invalid(format!("`limit` must be from 1 to {MAX_PAGE}"))),
            limit => Ok(Self(limit.min(MAX_PAGE))),
        }
    }

    pub fn at_most(self, items: usize) -> Self {
        Self(self.0.min(items as u32))
    }

    /// One more than fits, which tells whether there is a next page.
    pub fn to_fetch(self) -> u32 {
        self.0 + 1
    }

    /// Cuts `items` down to a page, and returns the cursor of the next, if there is one.
    pub fn cut<T, K: ToString>(self, items: &mut Vec<T>, key: impl Fn(&T) -> K) -> Option<String> {
        let has_more = items.len() > self.0 as usize;
        items.truncate(self.0 as usize);
        items.last().filter(|_| has_more).map(|last| key(last).to_string())
    }
}

pub(super) fn cursor<K: FromStr>(cursor: Option<&str>) -> Result<Option<K>> {
    let refuse = |text| Code::InvalidCursor.because(format!("{} is not a `next_cursor` of this list", quoted(text)));
    cursor.map(|text| text.trim().parse().map_err(|_| refuse(text))).transpose()
}
