//! Hiding the values of secrets in output.

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, MatchKind};

const STARS: &[u8] = b"***";
/// A shorter line of a secret, such as a brace, would be found everywhere and tells nothing.
const MIN_LINE_BYTES: usize = 8;

pub struct Mask {
    secrets: Vec<String>,
    finder: Option<AhoCorasick>,
}

impl Mask {
    pub fn new<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        // `grep`, `read` and `head` can show one line of a key without the others.
        let with_lines = |value: &'a str| {
            value.lines().map(str::trim).filter(|line| line.len() >= MIN_LINE_BYTES).chain([value.trim()])
        };
        let mut secrets: Vec<_> =
            values.into_iter().flat_map(with_lines).filter(|secret| !secret.is_empty()).map(str::to_owned).collect();
        secrets.dedup();
        let build = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&secrets);
        let finder =
            (!secrets.is_empty()).then(|| build().expect("secrets are far below the automaton's limit of 2 GiB"));
        Self { secrets, finder }
    }

    pub fn hides_anything(&self) -> bool {
        self.finder.is_some()
    }

    pub fn text(&self, text: String) -> String {
        match self.bytes(text.as_bytes()) {
            Cow::Borrowed(_) => text,
            Cow::Owned(masked) => String::from_utf8_lossy(&masked).into_owned(),
        }
    }

    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match self.finder.as_ref().filter(|finder| finder.is_match(bytes)) {
            Some(finder) => finder.replace_all_bytes(bytes, &vec![STARS; self.secrets.len()]).into(),
            None => bytes.into(),
        }
    }

    /// Whether `new` has the mask and lacks a secret that `old` holds, as a copy of masked output would.
    pub fn replaces_a_secret(&self, old: &[u8], new: &str) -> bool {
        let has = |text: &[u8], part: &[u8]| memchr::memmem::find(text, part).is_some();
        let is_lost = |secret: &String| has(old, secret.as_bytes()) && !new.contains(secret);
        self.secrets.iter().any(is_lost) && has(new.as_bytes(), STARS)
    }

    /// How much of `bytes`, which more may follow, can be masked now. The rest may be the start of a secret.
    pub fn settled(&self, bytes: &[u8]) -> usize {
        let Some(finder) = &self.finder else { return bytes.len() };
        let longest = finder.max_pattern_len();
        let may_go_on = |&at: &usize| self.secrets.iter().any(|secret| secret.as_bytes().starts_with(&bytes[at..]));
        let first_open = |from: usize| (from..bytes.len()).find(may_go_on).unwrap_or(bytes.len());
        let mut settled = first_open(bytes.len().saturating_sub(longest));
        for found in finder.find_iter(bytes) {
            if found.range().contains(&settled) && found.start() != settled {
                settled = first_open(found.end());
            }
        }
        settled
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
        fn masking_in_pieces_hides_as_much_as_masking_the_whole(
            secrets in prop::collection::vec("[ab]{1,5}", 1..4),
            pieces in prop::collection::vec("[abc]{0,6}", 0..12),
        ) {
            let mask = Mask::new(secrets.iter().map(String::as_str));
            let (mut shown, mut held) = (Vec::new(), Vec::new());
            for piece in &pieces {
                held.extend(piece.bytes());
                let settled: Vec<_> = held.drain(..mask.settled(&held)).collect();
                shown.extend(mask.bytes(&settled).iter());
            }
            shown.extend(mask.bytes(&held).iter());
            let shown = String::from_utf8(shown).unwrap();
            prop_assert!(secrets.iter().all(|secret| !shown.contains(secret)));
            prop_assert_eq!(shown, mask.text(pieces.concat()));
        }
    }

    #[test]
    fn each_line_of_a_secret_is_hidden_on_its_own() {
        let mask = Mask::new(["{\n  first-line\n  second-line\n}\n", ""]);
        assert_eq!(mask.text("{ second-line }".into()), "{ *** }");
    }
}
