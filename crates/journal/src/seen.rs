//! What a run's model has been shown of each file, so that a write destroys nothing else.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Digest;

/// What one tool call let the model know of a file. It is stored with the call's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sight {
    /// The real path, from the workspace if it is in there, so that it holds in a fork's folder too.
    pub path: String,
    pub digest: Digest,
    pub shown: Shown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shown {
    /// These bytes, as they are, of a file of `size` bytes.
    Bytes { range: Range<u64>, size: u64 },
    /// The model saw other text than the file holds: secrets were masked, it is not UTF-8, or it was only named.
    Altered,
    /// The model itself made the content.
    Written,
}

/// Why the model may not replace a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unseen {
    Changed,
    Partly,
    Altered,
}

/// What the model, and whoever approved its call, expect the files to contain.
#[derive(Clone, Default)]
pub struct Expected {
    pub seen: Arc<Seen>,
    /// [`Proposal::replaces`], if the call was approved.
    pub approved: Option<Digest>,
    /// The agent may not simply read the file, so an error must not quote it.
    pub hides_content: bool,
}

/// What a call would do, for whoever is asked to approve it.
#[derive(Default)]
pub struct Proposal {
    /// A unified diff.
    pub patch: Option<String>,
    /// The text that would be lost: all of the file for a `write`, and the matches for an `edit`.
    pub replaces: Option<Digest>,
}

/// The fold of a run's sights. It is stored where a conversation is copied, since a summary holds none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    files: BTreeMap<String, File>,
    /// Results of the current turn. The model chose all of that turn's calls before it could see them.
    unsent: Vec<Sight>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct File {
    digest: Digest,
    /// The parts that the model has not been shown as they are.
    gaps: Vec<Range<u64>>,
    is_altered: bool,
}

impl Seen {
    pub fn note(&mut self, sight: Sight) {
        if sight.shown == Shown::Written {
            self.unsent.retain(|earlier| earlier.path != sight.path);
            self.learn(sight);
        } else {
            self.unsent.push(sight);
        }
    }

    /// The model has answered, so it has seen every result so far.
    pub fn note_reply(&mut self) {
        std::mem::take(&mut self.unsent).into_iter().for_each(|sight| self.learn(sight));
    }

    /// The latest results were summarised before the model could see them.
    pub fn note_results_dropped(&mut self) {
        self.unsent.iter_mut().for_each(|sight| sight.shown = Shown::Bytes { range: 0..0, size: u64::MAX });
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.unsent.is_empty()
    }

    /// Whether the model knows all of `content`, which is now at `path`. `None` when it has never looked there.
    pub fn check(&self, path: &str, content: &[u8]) -> Option<Result<(), Unseen>> {
        let file = self.files.get(path)?;
        Some(match file {
            _ if content.is_empty() => Ok(()),
            File { is_altered: true, gaps, .. } if !gaps.is_empty() => Err(Unseen::Altered),
            File { gaps, .. } if !gaps.is_empty() => Err(Unseen::Partly),
            File { digest, .. } if *digest != Digest::of(content) => Err(Unseen::Changed),
            _ => Ok(()),
        })
    }

    pub fn has_looked_at(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    fn learn(&mut self, Sight { path, digest, shown }: Sight) {
        let known = self.files.remove(&path).filter(|file| file.digest == digest);
        let mut file = known.unwrap_or_else(|| File { digest, gaps: Vec::from([0..u64::MAX; 1]), is_altered: false });
        match shown {
            Shown::Bytes { range, size } => {
                let around = |gap: &Range<u64>| {
                    [gap.start..gap.end.min(range.start), gap.start.max(range.end)..gap.end.min(size)]
                };
                file.gaps = file.gaps.iter().flat_map(around).filter(|gap| !gap.is_empty()).collect();
            }
            Shown::Altered => file.is_altered = true,
            Shown::Written => file.gaps.clear(),
        }
        self.files.insert(path, file);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn sight(content: &[u8], shown: Shown) -> Sight {
        Sight { path: "a".into(), digest: Digest::of(content), shown }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_file_is_known_once_its_pages_cover_it_in_any_order(pages in prop::collection::vec((0..8_u64, 0..8_u64), 1..8)) {
            let (content, mut seen) = (b"12345678", Seen::default());
            let pages: Vec<_> = pages.into_iter().map(|(start, length)| start..8.min(start + length)).collect();
            pages.iter().for_each(|page| seen.note(sight(content, Shown::Bytes { range: page.clone(), size: 8 })));
            seen.note_reply();
            let is_covered = (0..8).all(|byte| pages.iter().any(|page| page.contains(&byte)));
            prop_assert_eq!(seen.check("a", content), Some(if is_covered { Ok(()) } else { Err(Unseen::Partly) }));
        }
    }

    #[test]
    fn pages_of_two_versions_do_not_add_up() {
        let mut seen = Seen::default();
        seen.note(sight(b"ab", Shown::Bytes { range: 0..1, size: 2 }));
        seen.note(sight(b"xb", Shown::Bytes { range: 1..2, size: 2 }));
        seen.note_reply();
        assert_eq!(seen.check("a", b"xb"), Some(Err(Unseen::Partly)));
    }
}
