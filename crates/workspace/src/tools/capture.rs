//! A command's output: masked, decoded, and kept in bounded memory.

use api::text;

use super::mask::Mask;
use super::output;

/// More than is shown, so that the shell's last words can be found behind a background child's flood.
const KEPT_BYTES: usize = 2 << 20;
const START_BYTES: usize = 256;

/// Turns reads of any size into masked text.
#[derive(Default)]
pub struct Decoder {
    /// What may be the start of a secret or of a character.
    held: Vec<u8>,
}

impl Decoder {
    pub fn push(&mut self, mask: &Mask, bytes: &[u8]) -> String {
        self.held.extend_from_slice(bytes);
        self.release(mask, mask.settled(whole_characters(&self.held)))
    }

    /// What was held back, now that nothing follows it.
    pub fn flush(&mut self, mask: &Mask) -> String {
        self.release(mask, self.held.len())
    }

    fn release(&mut self, mask: &Mask, length: usize) -> String {
        let masked = mask.bytes(&self.held[..length]).into_owned();
        self.held.drain(..length);
        String::from_utf8(masked).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }
}

/// `bytes` without a last character that is not yet complete.
fn whole_characters(bytes: &[u8]) -> &[u8] {
    let is_incomplete = |&at: &usize| {
        str::from_utf8(&bytes[at..]).is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    &bytes[..(bytes.len().saturating_sub(3)..bytes.len()).find(is_incomplete).unwrap_or(bytes.len())]
}

#[derive(Default)]
pub struct Capture {
    start: String,
    /// All of it, until that is far more than can be shown.
    pub end: String,
    pub total_bytes: usize,
}

impl Capture {
    pub fn push(&mut self, text: &str) {
        self.start += text::head(text, START_BYTES.saturating_sub(self.total_bytes));
        self.total_bytes += text.len();
        self.shorten(KEPT_BYTES);
        self.end += text;
    }

    /// Keeps the last `bytes`, once there are twice as many.
    pub fn shorten(&mut self, bytes: usize) {
        if self.end.len() > 2 * bytes {
            self.end.drain(..self.end.ceil_char_boundary(self.end.len() - bytes));
        }
    }

    pub fn fits(&self) -> bool {
        output::tail(&self.end).len() == self.total_bytes
    }

    /// The part that fits. `crowded` says that a background child was still writing, whose lines may have pushed out
    /// the shell's own.
    pub fn excerpt(&self, crowded: bool) -> String {
        if !crowded {
            return output::tail(&self.end).to_owned();
        }
        let mut lines: Vec<_> = self.end.split_inclusive('\n').collect();
        lines.dedup();
        format!("{}\n[The end follows, with repeated lines shown once.]\n{}", self.start, output::tail(&lines.concat()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::tools::output::{MAX_BYTES, MAX_LINES};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn reads_of_any_size_split_no_character_and_no_secret(text in "(a|é|日|🙂|\n|é日a){0,30}", size in 1..9_usize) {
            let (mask, mut decoder) = (Mask::new(["é日a"]), Decoder::default());
            let decoded: String = text.as_bytes().chunks(size).map(|read| decoder.push(&mask, read)).collect();
            prop_assert_eq!(decoded + &decoder.flush(&mask), text.replace("é日a", "***"));
        }

        #[test]
        fn the_tail_is_within_bounds_and_is_whole_when_it_fits(unit in "[a🙂\n]{1,40}", times in 0..3000_usize) {
            let text = unit.repeat(times);
            let fits = |text: &str| text.len() <= MAX_BYTES && text.lines().count() <= MAX_LINES;
            let tail = output::tail(&text);
            prop_assert!(fits(tail) && text.ends_with(tail));
            prop_assert_eq!(tail == text, fits(&text));
        }
    }

    #[test]
    fn memory_stays_bounded_and_the_shells_words_survive_a_flood() {
        let (mut capture, flood) = (Capture::default(), "y\n".repeat(32 << 10));
        (0..200).for_each(|_| capture.push(&flood));
        capture.push("ok\n");
        capture.push(&flood);
        assert!(capture.end.capacity() < 10 << 20);
        assert!(capture.excerpt(true).contains("y\nok\ny\n"));
    }
}
