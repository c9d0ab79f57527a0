//! Reads the unified diff of one file as the pairs of texts that an editor compares.

#[derive(Debug, Default, PartialEq)]
pub struct Patch<'a> {
    pub creates: bool,
    pub hunks: Vec<Hunk>,
    /// What ends a patch that was cut.
    pub note: Option<&'a str>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Hunk {
    pub old: String,
    pub new: String,
    /// The first line that it changes, in the new file and from 1.
    pub line: u32,
}

impl<'a> Patch<'a> {
    pub fn read(text: &'a str) -> Self {
        let mut patch = Self { creates: text.starts_with("--- /dev/null"), ..Self::default() };
        let (mut lines, mut has_changed) = (text.split_inclusive('\n').peekable(), false);
        while let Some(line) = lines.next() {
            let Some((sign, mut rest)) = line.split_at_checked(1) else { continue };
            if lines.next_if(|next| next.starts_with('\\')).is_some() {
                rest = rest.strip_suffix('\n').unwrap_or(rest);
            }
            match (sign, patch.hunks.last_mut()) {
                ("@", _) => {
                    patch.hunks.push(Hunk { line: first_line(rest).unwrap_or(1), ..Hunk::default() });
                    has_changed = false;
                }
                ("[", _) => patch.note = Some(line.trim_end()),
                (" ", Some(hunk)) => {
                    hunk.old.push_str(rest);
                    hunk.new.push_str(rest);
                    hunk.line = hunk.line.saturating_add((!has_changed).into());
                }
                ("-" | "+", Some(hunk)) => {
                    let side = if sign == "-" { &mut hunk.old } else { &mut hunk.new };
                    side.push_str(rest);
                    has_changed = true;
                }
                _ => {}
            }
        }
        patch
    }
}

/// The 7 of `@@ -5,2 +7,3 @@`.
fn first_line(header: &str) -> Option<u32> {
    header.split_once('+')?.1.split([',', ' ']).next()?.parse().ok().filter(|line| *line > 0)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_hunk_gives_both_texts_whatever_its_lines_hold(
            lines in prop::collection::vec(("[-+ ]", "[-+@\\[\\\\ aé]{0,4}\r?\n"), 1..8),
            start in 1..1000_u32,
        ) {
            let body: String = lines.iter().map(|(sign, text)| format!("{sign}{text}")).collect();
            let without = |other: &str| lines.iter().filter(|it| it.0 != other).map(|it| it.1.as_str()).collect::<String>();
            let line = start + lines.iter().take_while(|it| it.0 == " ").count() as u32;
            let text = format!("--- a/f\n+++ b/f\n@@ -1,2 +{start},2 @@\n{body}");
            prop_assert_eq!(Patch::read(&text).hunks, vec![Hunk { old: without("+"), new: without("-"), line }]);
        }
    }

    #[test]
    fn a_new_file_a_missing_newline_and_a_cut_are_understood() {
        let patch = Patch::read("--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+a\n\\ No newline at end of file\n\n[Cut.]");
        let hunks = vec![Hunk { old: String::new(), new: "a".into(), line: 1 }];
        assert_eq!(patch, Patch { creates: true, hunks, note: Some("[Cut.]") });
    }
}
