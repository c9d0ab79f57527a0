//! Counts the turns in a row that have brought nothing new.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::message::{ToolCall, ToolOutput};

/// A model may repeat a cycle of several turns, so this many turns are remembered.
const LONGEST_CYCLE: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Repeats {
    /// Hashes of the latest turns' calls and results.
    recent: [Option<u64>; LONGEST_CYCLE],
    /// The hash of the current turn so far. It is a sum, because results may come in any order.
    current: u64,
    current_waits: bool,
    turns: u32,
    pub was_told: bool,
}

impl Repeats {
    /// How many turns in a row have gone round the same calls with the same results, the first included.
    pub fn turns(&self) -> u32 {
        self.turns
    }

    /// `waits` says that the call looked at something that was still at work, which is worth repeating.
    pub(super) fn note_result(&mut self, call: &ToolCall, output: &ToolOutput, waits: bool) {
        let mut hasher = DefaultHasher::new();
        (&call.name, &call.args, &output.text).hash(&mut hasher);
        output.images.iter().for_each(|image| image.data.hash(&mut hasher));
        self.current = self.current.wrapping_add(hasher.finish());
        self.current_waits |= waits;
    }

    pub(super) fn end_turn(&mut self) {
        let (turn, waited) = (Some(std::mem::take(&mut self.current)), std::mem::take(&mut self.current_waits));
        if waited {
            *self = Self::default();
            return;
        }
        if self.recent.contains(&turn) {
            self.turns += 1;
        } else {
            (self.turns, self.was_told) = (1, false);
        }
        self.recent.rotate_right(1);
        self.recent[0] = turn;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn after(results: impl IntoIterator<Item = (usize, bool)>) -> u32 {
        let call = ToolCall {
            id: String::new(),
            provider_id: None,
            name: "ls".into(),
            args: Default::default(),
            malformed: None,
        };
        let mut repeats = Repeats::default();
        for (result, waits) in results {
            repeats.note_result(&call, &ToolOutput::ok(result.to_string()), waits);
            repeats.end_turn();
        }
        repeats.turns()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_cycle_counts_from_its_first_round_and_any_news_starts_over(cycle in 1..=LONGEST_CYCLE, turns in 5..40_usize) {
            let round = || (0..turns).map(|turn| (turn % cycle, false));
            prop_assert_eq!(after(round()) as usize, turns - cycle + 1);
            prop_assert_eq!(after(round().chain([(99, false)])), 1);
            prop_assert_eq!(after(round().chain([(0, true)])), 0);
        }
    }
}
