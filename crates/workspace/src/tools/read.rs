//! The `read` tool.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use api::{Image, text};
use base64::prelude::*;
use journal::Digest;
use journal::args::Args;
use journal::message::ToolOutput;
use journal::seen::{Shown, Sight};
use tokio_util::sync::CancellationToken;

use super::Result;
use super::context::{Cancellable, Context, cannot};
use super::output::{MAX_BYTES, MAX_IMAGE_BYTES, MAX_LINES, image_type, is_binary, with_note};
use crate::sandbox::Opened;

/// This much of a file's start is hashed at each call. A longer file never counts as read whole.
const MAX_HASHED_BYTES: u64 = 1 << 20;

/// An opened file, and the lines that are wanted of it.
pub struct Reading {
    path: String,
    /// As [`Sight::path`].
    real_path: String,
    file: File,
    size: u64,
    first_line: usize,
    max_lines: usize,
    is_numbered: bool,
    shows_images: bool,
}

impl Reading {
    pub fn open(context: &Context, args: Args, shows_images: bool) -> Result<Self, ToolOutput> {
        let path = args.text("path").map_err(ToolOutput::error)?;
        let first_line = args.count("offset").map_err(ToolOutput::error)?.unwrap_or(1);
        let limit = args.count("limit").map_err(ToolOutput::error)?;
        let max_lines = limit.map_or(MAX_LINES, |limit| limit.min(MAX_LINES));
        let is_numbered = args.flag("lineNumbers").map_err(ToolOutput::error)?;
        let Opened { file, real, size } =
            context.policy.open(&context.locate(path)).map_err(|error| unopened(context, path, error))?;
        Ok(Self {
            path: path.to_owned(),
            real_path: context.shown(&real),
            file,
            size,
            first_line,
            max_lines,
            is_numbered,
            shows_images,
        })
    }

    /// Whether reading it costs less than handing it to another thread. Files that the kernel makes up have no size.
    pub fn is_small(&self) -> bool {
        (1..=MAX_BYTES as u64).contains(&self.size)
    }

    pub fn finish(self, context: &Context, cancel: &CancellationToken) -> Result<ToolOutput> {
        self.read(context, cancel).map_err(cannot("read", &self.path))
    }

    fn read(&self, context: &Context, cancel: &CancellationToken) -> io::Result<ToolOutput> {
        let mut rest = Cancellable(&self.file, cancel);
        let mut start = Vec::with_capacity(self.size.min(MAX_HASHED_BYTES) as usize + 1);
        rest.by_ref().take(MAX_HASHED_BYTES).read_to_end(&mut start)?;
        let size = if (start.len() as u64) < MAX_HASHED_BYTES { start.len() as u64 } else { u64::MAX };
        let (reader, whole) = (start.chain(BufReader::new(rest)), Shown::Bytes { range: 0..size, size });

        let name = |what: &str| ToolOutput::ok(format!("[{} is {what}, {} bytes.]", self.path, self.size));
        let (output, shown) = match image_type(&start) {
            Some(_) if !self.shows_images => (name("an image, which this model cannot see"), Shown::Altered),
            Some(_) if self.size > MAX_IMAGE_BYTES => (name("an image that is too large to show"), Shown::Altered),
            Some(media_type) => {
                let mut bytes = Vec::new();
                reader.take(MAX_IMAGE_BYTES).read_to_end(&mut bytes)?;
                let image = Image { media_type: media_type.to_owned(), data: BASE64_STANDARD.encode(bytes) };
                (ToolOutput { images: vec![image], ..name("an image") }, whole)
            }
            None if start.is_empty() => (name("empty"), whole),
            None if is_binary(&start) => (name("a binary file"), Shown::Altered),
            None => self.page(context, reader, size)?,
        };
        let sight = Sight { path: self.real_path.clone(), digest: Digest::of(&start), shown };
        Ok(ToolOutput { saw: Some(Box::new(sight)), ..output })
    }

    fn page(&self, context: &Context, mut reader: impl BufRead, size: u64) -> io::Result<(ToolOutput, Shown)> {
        let mut skipped = 0;
        for lines in 1..self.first_line {
            skipped += reader.skip_until(b'\n')? as u64;
            if reader.fill_buf()?.is_empty() {
                return Err(io::Error::other(format!("offset {} is past its last line, {lines}", self.first_line)));
            }
        }
        let mut bytes = Vec::with_capacity(MAX_BYTES.min(self.size as usize));
        // A little more than fits, so that a character at the edge is whole when the text is cut.
        let mut bounded = reader.by_ref().take(MAX_BYTES as u64 + 4);
        for _ in 0..self.max_lines {
            if bounded.read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
        }
        let more = !reader.fill_buf()?.is_empty();
        if more && !bytes.ends_with(b"\n") {
            bytes.truncate(context.mask.settled(&bytes));
        }
        let mut text = context.mask.text(String::from_utf8_lossy(&bytes).into_owned());
        let room = if self.is_numbered { MAX_BYTES - self.width_of_numbers(&text) } else { MAX_BYTES };
        let note = (more || text.len() > room).then(|| self.cut(&mut text, room));
        let shown = match bytes.starts_with(text.as_bytes()) {
            true => Shown::Bytes { range: skipped..skipped + text.len() as u64, size },
            false => Shown::Altered,
        };
        let text = if self.is_numbered { self.numbered(&text) } else { text };
        let text = if let Some(note) = note { with_note(text, &note) } else { text };
        Ok((ToolOutput::ok(text), shown))
    }

    fn numbered(&self, text: &str) -> String {
        text.split_inclusive('\n').zip(self.first_line..).map(|(line, number)| format!("{number}\t{line}")).collect()
    }

    /// The most bytes that [`Self::numbered`] adds.
    fn width_of_numbers(&self, text: &str) -> usize {
        let lines = text.lines().count().min(self.max_lines);
        lines * format!("{}\t", self.first_line + lines).len()
    }

    /// Shortens `text` to the lines that fit in `room`, and returns the note that says how to go on.
    fn cut(&self, text: &mut String, room: usize) -> String {
        text.truncate(text::head(text, room).len());
        let first = self.first_line;
        let Some(end) = text.rfind('\n') else {
            let next = first + 1;
            return format!("Truncated: line {first} is too long. Use bash for its rest, or go on with offset={next}.");
        };
        text.truncate(end + 1);
        let next = first + text.matches('\n').count();
        format!("Truncated: lines {first}-{} shown. Go on with offset={next}.", next - 1)
    }
}

/// A model that is told of no file at `path` must not replace one that somebody makes there afterwards.
fn unopened(context: &Context, path: &str, error: io::Error) -> ToolOutput {
    let shown = Shown::Bytes { range: 0..0, size: 0 };
    let nothing = || Box::new(Sight { path: context.name_of(path), digest: Digest::of(b""), shown });
    let saw = (error.kind() == io::ErrorKind::NotFound).then(nothing);
    ToolOutput { saw, ..ToolOutput::error(cannot("read", path)(error)) }
}
