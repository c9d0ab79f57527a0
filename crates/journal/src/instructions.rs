//! Tracks which messages of the history are the user's current instructions, so that a compaction keeps them whole.

use api::Outcome;
use serde::{Deserialize, Serialize};

use super::{Sender, Step};

/// Indexes into the history.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Instructions {
    /// The current invocation's prompt, unless it has been summarised.
    pub prompt: Option<usize>,
    /// In order: its steers, and the prompts and steers of the unfinished invocations that it goes on from.
    pub others: Vec<usize>,
    /// The run's first prompt, which is what a compaction by release 0.1.0 keeps.
    pub(super) first_prompt: Option<usize>,
    is_finished: bool,
}

impl Instructions {
    /// `at` is where the step's message goes, if it has one.
    pub(super) fn apply(&mut self, step: &Step, at: usize) {
        match step {
            Step::Invoked(_) => {
                self.first_prompt.get_or_insert(at);
                self.others.extend(self.prompt.replace(at));
                self.others.sort_unstable();
                if self.is_finished {
                    self.others.clear();
                }
            }
            Step::Told { source: Sender::Steer, .. } => self.others.push(at),
            Step::Ended(end) => self.is_finished = end.outcome == Outcome::Completed,
            _ => {}
        }
    }

    /// Where a message goes that is to come before the run's first prompt, if that is there already.
    pub(super) fn make_room_before_prompt(&mut self) -> Option<usize> {
        let at = self.first_prompt?;
        self.first_prompt.iter_mut().chain(&mut self.prompt).for_each(|index| *index += 1);
        Some(at)
    }

    /// What a compaction keeps that names nothing to keep.
    pub(super) fn kept_by_default(&self, kept_from: usize) -> Vec<usize> {
        Vec::from_iter(self.first_prompt.filter(|at| *at < kept_from))
    }

    /// Updates the indexes when the messages before `kept_from` are replaced by the `kept` ones and a summary.
    pub(super) fn follow_compaction(&mut self, kept: &[usize], kept_from: usize) {
        let moved = |at: usize| match at.checked_sub(kept_from) {
            Some(offset) => Some(kept.len() + 1 + offset),
            None => kept.binary_search(&at).ok(),
        };
        self.prompt = self.prompt.and_then(moved);
        self.first_prompt = self.first_prompt.and_then(moved);
        self.others = self.others.iter().copied().filter_map(moved).collect();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use api::{CompactionReason, Limits, SandboxMode, Usage};
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::definition::Definition;
    use crate::fixture::head;
    use crate::message::Message;
    use crate::{Compaction, End, Invocation, Setup, State};

    const SUMMARY: &str = "[User] The earlier part of this conversation, in summary:\n\n";

    fn invocation(prompt: String) -> Invocation {
        Invocation::new(prompt, Limits::default(), true)
    }

    fn texts(state: &State) -> Vec<String> {
        state.history.iter().map(Message::to_text).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_compaction_that_names_nothing_to_keep_keeps_the_first_prompt(
            inherited in 0..4_usize,
            events in prop::collection::vec((0..3, any::<Index>()), 0..20),
        ) {
            let setup = Setup::new(Arc::new(Definition::without_tools("a")), SandboxMode::Off);
            let start = (0..inherited).map(|number| Message::user(format!("inherited {number}"))).collect();
            let mut state = State::begin(head(), setup, start, invocation("first".into())).0;
            for (number, (kind, cut)) in events.into_iter().enumerate() {
                let text = number.to_string();
                if kind == 0 {
                    state.record(Step::Ended(Box::new(End::plain(Outcome::Completed))));
                    state.record(Step::Invoked(Box::new(invocation(text))));
                } else if kind == 1 {
                    state.record(Step::Told { source: Sender::Steer, text });
                } else {
                    let mut expected = texts(&state);
                    let kept_from = 1 + cut.index(expected.len());
                    let first = expected[..kept_from].iter().find(|text| *text == "[User] first").cloned();
                    expected.splice(..kept_from, first.into_iter().chain([format!("{SUMMARY}{text}")]));
                    let (reason, usage) = (CompactionReason::Manual, Usage::default());
                    let compaction = Compaction { reason, tokens_before: 0, summary: text, kept_from, kept: None, usage };
                    state.record(Step::Compacted(Box::new(compaction)));
                    prop_assert_eq!(texts(&state), expected);
                }
                let Instructions { prompt, others, .. } = &state.instructions;
                prop_assert!(others.iter().chain(prompt).all(|at| !texts(&state)[*at].starts_with(SUMMARY)));
            }
        }
    }
}
