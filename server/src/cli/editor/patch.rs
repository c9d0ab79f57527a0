//! Reads a unified diff as the pairs of texts that an editor compares.

use similar::DiffableStr;

#[derive(Debug, Default, PartialEq)]
pub struct Patch<'a> {
    pub files: Vec<File<'a>>,
    /// What ends a patch that was cut.
    pub note: Option<&'a str>,
}

#[derive(Debug, PartialEq)]
pub struct File<'a> {
    /// A relative path.
    pub name: &'a str,
    pub is_new: bool,
    pub hunks: Vec<Hunk>,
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
        let (mut patch, mut has_changed) = (Self::default(), false);
        let lines = text.tokenize_lines();
        let mut unread = &lines[..];
        while let [line, later @ ..] = unread {
            if let Some(file) = File::starting(unread) {
                patch.files.push(file);
                unread = &later[1..];
                continue;
            }
            unread = later;
            let Some((sign, mut rest)) = line.split_at_checked(1) else { continue };
            if later.first().is_some_and(|next| next.starts_with('\\')) {
                rest = rest.strip_suffix('\n').unwrap_or(rest);
            }
            let Some(File { hunks, .. }) = patch.files.last_mut() else { continue };
            match (sign, hunks.last_mut()) {
                ("@", _) => {
                    hunks.push(Hunk { line: first_line(rest).unwrap_or(1), ..Hunk::default() });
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

impl<'a> File<'a> {
    /// Changed lines can look like a header, but no hunk follows them, since unchanged lines part two hunks. The hunks'
    /// counts of lines are of no use here: they are from before secrets were masked.
    fn starting(lines: &[&'a str]) -> Option<Self> {
        let [old, new, hunk, ..] = *lines else { return None };
        let (old, name) = (old.strip_prefix("--- ")?, new.strip_prefix("+++ b/")?.strip_suffix('\n')?);
        hunk.starts_with("@@").then(|| Self { name, is_new: old == "/dev/null\n", hunks: Vec::new() })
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
        fn each_file_gives_both_texts_whatever_its_lines_hold(
            lines in prop::collection::vec(("[-+ ]", "(-- a/x|\\+\\+ b/x|[-+@\\[\\\\ aé]{0,4})(\r\n|\n|\r)"), 1..8),
            start in 1..1000_u32,
        ) {
            let body: String = lines.iter().map(|(sign, text)| format!("{sign}{text}")).collect();
            let without = |other: &str| lines.iter().filter(|it| it.0 != other).map(|it| it.1.as_str()).collect::<String>();
            let line = start + lines.iter().take_while(|it| it.0 == " ").count() as u32;
            let text = ["f", "g"].map(|name| format!("--- a/{name}\n+++ b/{name}\n@@ -1,2 +{start},2 @@\n{body}")).concat();
            let file = |name| File { name, is_new: false, hunks: vec![Hunk { old: without("+"), new: without("-"), line }] };
            prop_assert_eq!(Patch::read(&text).files, vec![file("f"), file("g")]);
        }
    }

    #[test]
    fn a_new_file_a_missing_newline_and_a_cut_are_understood() {
        let patch = Patch::read("--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+a\n\\ No newline at end of file\n\n[Cut.]");
        let hunks = vec![Hunk { old: String::new(), new: "a".into(), line: 1 }];
        assert_eq!(patch, Patch { files: vec![File { name: "f", is_new: true, hunks }], note: Some("[Cut.]") });
    }
}
