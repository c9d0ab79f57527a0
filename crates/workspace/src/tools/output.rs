//! The bounds on what a tool gives the model.

use api::text;
use journal::message::ToolOutput;

pub const MAX_LINES: usize = 2000;
pub const MAX_BYTES: usize = ToolOutput::MAX_BYTES;
/// In base64 this is 5 MB, the most that every provider takes.
pub const MAX_IMAGE_BYTES: u64 = 3_750_000;
/// How much of a file's start tells whether it is binary.
pub const SNIFFED_BYTES: usize = 8 << 10;
/// It starts the colours in a log.
const ESCAPE: u8 = 0x1b;

/// The longest start of `text` within the bounds.
pub fn head(text: &str) -> &str {
    &text[..text::head(text, MAX_BYTES).split_inclusive('\n').take(MAX_LINES).map(str::len).sum()]
}

/// The longest end of `text` within the bounds. It starts on a new line, unless that would lose most of it.
pub fn tail(text: &str) -> &str {
    let mut kept = text::tail(text, MAX_BYTES);
    let starts_mid_line = text[..text.len() - kept.len()].bytes().last().is_some_and(|before| before != b'\n');
    if starts_mid_line && let Some(end) = kept.find('\n').filter(|&end| end < MAX_BYTES / 2) {
        kept = &kept[end + 1..];
    }
    let mut line_ends = memchr::memrchr_iter(b'\n', kept.strip_suffix('\n').unwrap_or(kept).as_bytes());
    line_ends.nth(MAX_LINES - 1).map_or(kept, |end| &kept[end + 1..])
}

/// `text`, then `note` in brackets as a paragraph of its own.
pub fn with_note(mut text: String, note: &str) -> String {
    while !text.is_empty() && !text.ends_with("\n\n") {
        text.push('\n');
    }
    text + "[" + note + "]"
}

/// The media type of a file that begins with `start`, if it is an image that providers take.
pub fn image_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

/// Whether a file that begins with `start` is no text. A NUL alone does not make it so: source files hold them too.
pub fn is_binary(start: &[u8]) -> bool {
    let start = &start[..start.len().min(SNIFFED_BYTES)];
    let is_control = |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace() && **byte != ESCAPE;
    let odd =
        start.utf8_chunks().map(|it| it.valid().as_bytes().iter().filter(is_control).count() + it.invalid().len());
    start.contains(&0) && odd.sum::<usize>() * 10 > start.len()
}

/// Lines that are collected until the bounds are reached.
#[derive(Default)]
pub struct Lines {
    text: String,
    count: usize,
    full: bool,
}

impl Lines {
    /// False when there was no room for `line`.
    pub fn push(&mut self, line: &str) -> bool {
        self.full |= self.count == MAX_LINES || self.text.len() + line.len() >= MAX_BYTES;
        if !self.full {
            self.text.extend([line, "\n"]);
            self.count += 1;
        }
        !self.full
    }

    /// `limit` is the call's own limit, if there were more results than that.
    pub fn finish(self, if_empty: &str, limit: Option<usize>) -> String {
        match limit {
            _ if self.full => with_note(self.text, "Output truncated. Narrow the search to see the rest."),
            Some(limit) => with_note(self.text, &format!("Truncated at the limit of {limit}. Raise `limit` for more.")),
            None if self.text.is_empty() => if_empty.to_owned(),
            None => self.text,
        }
    }
}
