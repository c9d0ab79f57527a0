//! A reply as it streams. A retry or a crash starts it again, but an editor can only add to what it shows.

#[derive(Default)]
pub struct Draft {
    turn: u32,
    /// The text of the latest attempt.
    heard: String,
    /// The editor's latest paragraph.
    shown: String,
}

impl Draft {
    /// Whether text at `offset` of `turn` would follow some that was missed.
    pub fn lacks(&self, turn: u32, offset: u64) -> bool {
        offset > if self.turn == turn { self.heard.chars().count() as u64 } else { 0 }
    }

    /// Takes a delta, and returns what the editor is to add.
    pub fn add(&mut self, turn: u32, offset: u64, text: &str) -> String {
        if self.lacks(turn, offset) {
            return String::new();
        }
        let start: String = self.heard.chars().take(offset as usize).chain(text.chars()).collect();
        self.replace(turn, &start)
    }

    /// Likewise for all of a turn's text so far. Other words than those that are shown begin a new paragraph.
    pub fn replace(&mut self, turn: u32, start: &str) -> String {
        if self.turn != turn {
            *self = Self { turn, ..Self::default() };
        }
        self.heard = start.into();
        if self.shown.starts_with(start) {
            return String::new();
        }
        let shown = std::mem::replace(&mut self.shown, start.into());
        start.strip_prefix(&shown).map_or_else(|| format!("\n\n{start}"), Into::into)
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
        fn a_reply_is_shown_once_whichever_deltas_are_missed_and_however_often_it_starts_again(
            deltas in prop::collection::vec(("[abé]{1,3}", any::<bool>()), 0..8),
            attempts in prop::collection::vec(0..8_usize, 0..3),
        ) {
            let (mut draft, mut shown) = (Draft::default(), String::new());
            for length in attempts {
                let mut offset = 0;
                for (text, is_heard) in deltas.iter().take(length) {
                    if *is_heard {
                        shown += &draft.add(1, offset, text);
                    }
                    offset += text.chars().count() as u64;
                }
            }
            let whole: String = deltas.iter().map(|(text, _)| text.as_str()).collect();
            prop_assert_eq!(shown + &draft.replace(1, &whole), whole);
        }
    }
}
