//! Replacing text in a file's bytes, whatever its line endings.

use std::ops::Range;

use api::text::preview;
use journal::args::{Args, wrong};
use memchr::memmem;
use serde_json::{Value, json};

use super::Result;
use super::mask::Mask;
use super::nearest::nearest;

/// An edit cannot be interrupted, so these keep it short. Each edit of a call searches the whole file.
const MAX_SEARCHED_BYTES: usize = 512 << 20;
const MAX_MATCHES: usize = 1_000_000;
/// A larger file is not searched for what is only like an `oldText`.
const MAX_COMPARED_BYTES: usize = 4 << 20;
const MAX_SHOWN_LINES: usize = 40;
const MAX_SHOWN_CHARS: usize = 300;
const MAX_NAMED_LINES: usize = 10;

pub struct Edit {
    /// Like `new`, with LF for each line ending.
    old: String,
    new: String,
    everywhere: bool,
}

impl Edit {
    /// The call's `edits`, and the pair at its top level.
    pub fn all_in(args: Args) -> Result<Vec<Self>> {
        let everywhere = args.flag("replaceAll")?;
        let mut edits = args.get("edits").map_or(Ok(Vec::new()), |edits| Self::list(edits, everywhere))?;
        // Models that must fill every parameter send empty ones beside `edits`.
        if args.get("oldText").is_some_and(|old| *old != "" || edits.is_empty()) {
            edits.push(Self::parse(args, everywhere)?);
        }
        if edits.is_empty() {
            return Err("The argument `edits` needs at least one {oldText, newText}.".to_owned());
        }
        Ok(edits)
    }

    fn list(value: &Value, everywhere: bool) -> Result<Vec<Self>> {
        let malformed = || wrong("edits", "a list of {oldText, newText}", value);
        let one = |value: &Value| Self::parse(Args(value.as_object().ok_or_else(malformed)?), everywhere);
        match value {
            Value::Array(items) => items.iter().map(one).collect(),
            Value::String(json) => {
                api::check_json_size(json).map_err(|error| error.detail)?;
                Self::list(&serde_json::from_str(json).map_err(|_| malformed())?, everywhere)
            }
            _ => Ok(vec![one(value)?]),
        }
    }

    fn parse(args: Args, everywhere: bool) -> Result<Self> {
        let (old, new) = (args.text("oldText")?, args.text("newText")?);
        // The file's byte-order mark stays, whether or not the model copied it.
        let (old, new) = match old.strip_prefix('\u{feff}') {
            Some(old) => (old, new.trim_start_matches('\u{feff}')),
            None => (old, new),
        };
        if old.is_empty() {
            return Err("`oldText` is empty. To make a new file, use write.".to_owned());
        }
        let everywhere = everywhere || args.flag("replaceAll")?;
        Ok(Self { old: old.replace("\r\n", "\n"), new: new.replace("\r\n", "\n"), everywhere })
    }

    pub fn to_json(&self) -> Value {
        json!({ "oldText": self.old, "newText": self.new, "replaceAll": self.everywhere })
    }

    fn find(&self, text: &[u8]) -> Result<Vec<Range<usize>>> {
        let starts = memmem::find_iter(text, &self.old).take(MAX_MATCHES + 1);
        let found: Vec<_> = starts.map(|at| at..at + self.old.len()).collect();
        let Some(first) = found.first() else {
            return Err("was not found. It must match the file exactly, white space included".to_owned());
        };
        // A second match may overlap the first.
        if !self.everywhere && memmem::find(&text[first.start + 1..], self.old.as_bytes()).is_some() {
            let times = found.len().max(2);
            let line_of = |found: &Range<usize>| memchr::memchr_iter(b'\n', &text[..found.start]).count() + 1;
            let mut lines: Vec<_> =
                found.iter().take(MAX_NAMED_LINES).map(|found| line_of(found).to_string()).collect();
            lines.dedup();
            lines.extend((found.len() > MAX_NAMED_LINES).then(|| "…".to_owned()));
            let lines = lines.join(", ");
            return Err(format!(
                "occurs {times} times (line {lines}). Add nearby lines to make it unique, or set replace_all"
            ));
        }
        Ok(found)
    }
}

pub struct Edited {
    pub content: Vec<u8>,
    /// The matches, one after another.
    pub replaced: Vec<u8>,
    pub count: usize,
}

/// Matches every edit against `content` as it is now.
pub fn apply(content: &[u8], edits: &[Edit]) -> Result<Edited> {
    if edits.len().saturating_mul(content.len()) > MAX_SEARCHED_BYTES {
        return Err(format!("a file of this size takes {} edits in one call", MAX_SEARCHED_BYTES / content.len()));
    }
    let view = LfView::of(content);
    let mut matches = Vec::new();
    for (index, edit) in edits.iter().enumerate() {
        let found = edit.find(&view.text).map_err(|problem| format!("the oldText of edit {} {problem}", index + 1))?;
        matches.extend(found.into_iter().map(|range| (range, index)));
        if matches.len() > MAX_MATCHES {
            return Err(format!("the edits match over {MAX_MATCHES} times. Use bash"));
        }
    }
    matches.sort_by_key(|(range, _)| range.start);
    if let Some([(_, one), (_, other)]) = matches.array_windows().find(|[(one, _), (next, _)]| one.end > next.start) {
        return Err(format!("edits {} and {} overlap. Make them one edit", one + 1, other + 1));
    }
    let (mut edited, mut copied) = (Vec::with_capacity(content.len()), 0);
    let mut ends_in_crlf = view.endings();
    for (range, index) in &matches {
        edited.extend_from_slice(&content[copied..view.original(range.start)]);
        let new = &edits[*index].new;
        if new.contains('\n') && ends_in_crlf(range.start) {
            edited.extend_from_slice(new.replace('\n', "\r\n").as_bytes());
        } else {
            edited.extend_from_slice(new.as_bytes());
        }
        if edited.len() > MAX_FILE_BYTES {
            return Err(too_large());
        }
        copied = view.original(range.end);
    }
    edited.extend_from_slice(&content[copied..]);
    let replaced = matches.iter().flat_map(|(range, _)| &view.text[range.clone()]).copied().collect();
    Ok(Edited { content: edited, replaced, count: matches.len() })
}

/// The lines of `content` that the first edit without a match may have meant, as a paragraph for the model.
pub fn nearest_match(content: &[u8], edits: &[Edit], mask: &Mask) -> Option<String> {
    if content.len() > MAX_COMPARED_BYTES || edits.len().saturating_mul(content.len()) > MAX_SEARCHED_BYTES {
        return None;
    }
    let text = String::from_utf8_lossy(&LfView::of(content).text).into_owned();
    let (edit, number) = edits.iter().zip(1..).find(|(edit, _)| !text.contains(&edit.old))?;
    let lines: Vec<_> = text.lines().collect();
    let found = nearest(&lines, &edit.old)?;
    // In a long match, the part that is shown must hold the first difference.
    let same = lines[found.clone()].iter().zip(edit.old.lines()).take_while(|(line, sought)| *line == sought).count();
    let first = found.start + same.saturating_sub(MAX_SHOWN_LINES / 2).min(found.len().saturating_sub(MAX_SHOWN_LINES));
    // Masked before it is cut, or the cut could leave half of a secret.
    let shown = mask.text(lines[first..found.end.min(first + MAX_SHOWN_LINES)].join("\n"));
    let shown: Vec<_> = shown.split('\n').map(|line| preview(line, MAX_SHOWN_CHARS)).collect();
    Some(format!("The nearest match for edit {number}, from line {}:\n{}", first + 1, shown.join("\n")))
}

pub const MAX_FILE_BYTES: usize = 64 << 20;

pub fn too_large() -> String {
    format!("edit handles at most {} MiB. Use bash", MAX_FILE_BYTES >> 20)
}

/// A file with LF for each CRLF, and the way back.
struct LfView {
    text: Vec<u8>,
    /// Where in `text` each LF is that had a CR before it.
    crlfs: Vec<usize>,
}

impl LfView {
    fn of(content: &[u8]) -> Self {
        let (mut view, mut copied) = (Self { text: Vec::with_capacity(content.len()), crlfs: Vec::new() }, 0);
        for cr in memmem::find_iter(content, "\r\n") {
            view.text.extend_from_slice(&content[copied..cr]);
            view.crlfs.push(view.text.len());
            copied = cr + 1;
        }
        view.text.extend_from_slice(&content[copied..]);
        view
    }

    fn original(&self, at: usize) -> usize {
        at + self.crlfs.partition_point(|&lf| lf < at)
    }

    /// Tells whether the line at a place ends in CRLF, for places that only go forward. A last line without an ending
    /// follows the one before it.
    fn endings(&self) -> impl FnMut(usize) -> bool {
        let last = memchr::memrchr(b'\n', &self.text);
        let mut ahead = memchr::memchr_iter(b'\n', &self.text).peekable();
        move |at| {
            while ahead.next_if(|&lf| lf < at).is_some() {}
            ahead.peek().copied().or(last).is_some_and(|lf| self.crlfs.binary_search(&lf).is_ok())
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn edited(content: &[u8], args: Value) -> Result<Vec<u8>> {
        Ok(apply(content, &Edit::all_in(Args(args.as_object().unwrap()))?)?.content)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_edit_with_lf_changes_a_crlf_file_as_it_would_an_lf_file(
            text in "[ab\n]{0,20}\n", old in "[ab\n]{1,3}", new in "[c\n]{0,3}", all: bool,
        ) {
            let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
            let times = (0..text.len()).filter(|&at| text[at..].starts_with(&old)).count();
            let expected = (times == 1 || (times > 1 && all)).then(|| text.replace(&old, &new));
            let args = json!({ "old_string": old, "new_string": new, "replace_all": all });
            prop_assert_eq!(edited(&windows(&text), args.clone()).ok(), expected.as_deref().map(windows));
            prop_assert_eq!(edited(text.as_bytes(), args).ok(), expected.map(String::into_bytes));
        }

        #[test]
        fn every_byte_outside_the_match_stays(before: Vec<u8>, after: Vec<u8>) {
            let around = |middle: &str| [&before, middle.as_bytes(), &after].concat();
            prop_assert_eq!(edited(&around("needle"), json!({ "oldText": "needle", "newText": "pin" })), Ok(around("pin")));
        }
    }

    #[test]
    fn new_text_takes_the_ending_of_the_line_that_it_joins() {
        let edits =
            json!({ "edits": [{ "oldText": "b", "newText": "b\nb" }, { "oldText": "a", "newText": "a\r\na" }] });
        assert_eq!(edited(b"a\nb\r\n", edits).unwrap(), b"a\na\nb\r\nb\r\n");
    }

    #[test]
    fn edits_may_be_a_json_string_or_one_object() {
        let edit = json!({ "oldText": "a", "newText": "b" });
        for edits in [json!(json!([edit]).to_string()), edit] {
            assert_eq!(edited(b"a", json!({ "edits": edits, "oldText": "" })).unwrap(), b"b");
        }
    }

    #[test]
    fn a_call_is_refused_before_it_can_take_long() {
        let content = vec![b'a'; 1 << 20];
        let many = json!({ "edits": vec![json!({ "oldText": "b", "newText": "" }); 513] });
        assert!(edited(&content, many).unwrap_err().contains("takes 512 edits"));
        let everywhere = json!({ "oldText": "a", "newText": "", "replaceAll": true });
        assert!(edited(&content, everywhere).unwrap_err().contains("match over"));
    }

    #[test]
    fn overlapping_edits_are_refused() {
        let edits = json!({ "edits": [{ "oldText": "ab", "newText": "" }, { "oldText": "bc", "newText": "" }] });
        assert!(edited(b"abc", edits).unwrap_err().contains("edits 1 and 2 overlap"));
    }
}
