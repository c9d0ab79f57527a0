//! Finding the lines of a file that are most like a text which is not in it.

use std::cmp::Reverse;
use std::ops::Range;

const SLOTS: usize = 1 << 16;

/// How well a run of lines fits. Of two that share as much, the smaller is better, and then the earlier.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    shared: usize,
    size: Reverse<usize>,
    first: Reverse<usize>,
}

/// The run of `lines`, as many as `sought` has, that shares the most with it. `None` when that is less than half.
///
/// Texts are compared by their triples of bytes, without white space, in a window that slides over the file once.
pub fn nearest(lines: &[&str], sought: &str) -> Option<Range<usize>> {
    let height = sought.lines().count().min(lines.len());
    // How many of each triple the window lacks. It is negative when the window has more than is sought.
    let mut lacking = vec![0_i32; SLOTS];
    let wanted = sought.lines().flat_map(triples).inspect(|&slot| lacking[slot] += 1).count();
    let (mut shared, mut size, mut best) = (0, 0, Fit::default());
    for (at, line) in lines.iter().enumerate() {
        for slot in triples(line) {
            shared += usize::from(lacking[slot] > 0);
            lacking[slot] -= 1;
            size += 1;
        }
        let Some(first) = (at + 1).checked_sub(height).filter(|&first| first <= at) else { continue };
        best = best.max(Fit { shared, size: Reverse(size), first: Reverse(first) });
        for slot in triples(lines[first]) {
            lacking[slot] += 1;
            size -= 1;
            shared -= usize::from(lacking[slot] > 0);
        }
    }
    let Fit { shared, first: Reverse(first), .. } = best;
    (shared > 0 && shared * 2 >= wanted).then_some(first..first + height)
}

fn triples(line: &str) -> impl Iterator<Item = usize> {
    line.bytes().filter(|byte| !byte.is_ascii_whitespace()).scan(0_u32, |triple, byte| {
        *triple = (*triple << 8 | u32::from(byte)) & 0xff_ffff;
        Some((triple.wrapping_mul(0x9e37_79b1) >> 16) as usize)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn lines_are_found_with_other_indentation_and_a_slip(
            lines in prop::collection::vec("[a-z]{12,20}", 1..30), first: Index, height in 1..5_usize,
        ) {
            let (lines, first): (Vec<_>, _) = (lines.iter().map(String::as_str).collect(), first.index(lines.len()));
            let meant = first..lines.len().min(first + height);
            let sought = format!("\t{}", lines[meant.clone()].join(" \n  ")).replacen(char::is_alphabetic, "?", 1);
            prop_assert_eq!(nearest(&lines, &sought), Some(meant));
            prop_assert_eq!(nearest(&lines, "0123 456789"), None);
        }
    }
}
