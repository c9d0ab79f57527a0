//! A place in the order of all events.

use std::fmt;
use std::str::FromStr;

use api::{Code, Error};

use crate::store::Position;

/// An event's id is its entry's position and its index in that entry. A position alone stands for the entry's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor {
    pub position: Position,
    index: u32,
}

impl Cursor {
    pub const START: Self = Self::after(Position(0));

    pub const fn after(position: Position) -> Self {
        Self { position, index: u32::MAX }
    }

    pub const fn at(position: Position, index: usize) -> Self {
        Self { position, index: index as u32 }
    }

    /// The latest entry of which nothing comes after this cursor.
    pub fn passed(self) -> Position {
        if self.index == u32::MAX { self.position } else { Position(self.position.0 - 1) }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.index {
            u32::MAX => write!(f, "{}", self.position.0),
            index => write!(f, "{}-{index}", self.position.0),
        }
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (position, index) = match text.trim().split_once('-') {
                Some((position, index)) => (position, index.parse().ok()?),
                None => (text.trim(), u32::MAX),
            };
            Some(Self { position: Position(position.parse().ok()?), index })
        };
        parse().ok_or_else(|| {
            let text = api::text::preview(text, 40);
            Code::InvalidCursor.because(format!("{text:?} is not a cursor or an event id; pass one as it was given"))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_cursor_survives_being_written(position in 0..i64::MAX, index in 0..1000_usize) {
            for cursor in [Cursor::at(Position(position), index), Cursor::after(Position(position))] {
                prop_assert_eq!(cursor.to_string().parse(), Ok(cursor));
            }
        }

        #[test]
        fn other_text_is_refused_or_stands_after_the_start(text in "[-+0-9 a.]{0,24}") {
            match text.parse::<Cursor>() {
                Ok(cursor) => prop_assert!(cursor.position >= Position(0)),
                Err(error) => prop_assert_eq!(error.code, Code::InvalidCursor),
            }
        }
    }
}
