//! The `read` tool.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use api::{Image, text};
use base64::prelude::*;
use tokio_util::sync::CancellationToken;

use super::Result;
use super::args::Args;
use super::context::{Cancellable, Context, cannot};
use super::output::{MAX_BYTES, MAX_IMAGE_BYTES, MAX_LINES, image_type, with_note};
use crate::message::ToolOutput;

/// An opened file, and the lines that are wanted of it.
pub struct Reading {
    path: String,
    file: File,
    size: u64,
    first_line: usize,
    max_lines: usize,
}

impl Reading {
    pub fn open(context: &Context, args: Args) -> Result<Self> {
        let path = args.text("path")?;
        let first_line = args.count("offset")?.unwrap_or(1);
        let max_lines = args.count("limit")?.map_or(MAX_LINES, |limit| limit.min(MAX_LINES));
        let file = context.policy.open_read(&context.locate(path)).map_err(cannot("read", path))?;
        let size = file.metadata().map_err(cannot("read", path))?.len();
        Ok(Self { path: path.to_owned(), file, size, first_line, max_lines })
    }

    /// Whether reading it costs less than handing it to another thread. Files that the kernel makes up have no size.
    pub fn is_small(&self) -> bool {
        (1..=MAX_BYTES as u64).contains(&self.size)
    }

    pub fn finish(self, context: &Context, cancel: &CancellationToken) -> Result<ToolOutput> {
        self.read(context, cancel).map_err(cannot("read", &self.path))
    }

    fn read(&self, context: &Context, cancel: &CancellationToken) -> io::Result<ToolOutput> {
        let mut reader = BufReader::new(Cancellable(&self.file, cancel));
        let start = reader.fill_buf()?;
        let name = |what: &str| ToolOutput::ok(format!("[{} is {what}, {} bytes.]", self.path, self.size));
        Ok(match image_type(start) {
            Some(_) if !context.images => name("an image, which this model cannot see"),
            Some(_) if self.size > MAX_IMAGE_BYTES => name("an image that is too large to show"),
            Some(media_type) => {
                let mut bytes = Vec::new();
                reader.take(MAX_IMAGE_BYTES).read_to_end(&mut bytes)?;
                let image = Image { media_type: media_type.to_owned(), data: BASE64_STANDARD.encode(bytes) };
                ToolOutput { images: vec![image], ..name("an image") }
            }
            None if start.is_empty() => name("empty"),
            None if memchr::memchr(0, start).is_some() => name("a binary file"),
            None => ToolOutput::ok(self.page(context, reader)?),
        })
    }

    fn page(&self, context: &Context, mut reader: impl BufRead) -> io::Result<String> {
        for lines in 1..self.first_line {
            reader.skip_until(b'\n')?;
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
        let text = String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        let text = context.mask.text(text);
        Ok(if more || text.len() > MAX_BYTES { self.cut(&text) } else { text })
    }

    fn cut(&self, text: &str) -> String {
        let (kept, first) = (text::head(text, MAX_BYTES), self.first_line);
        let Some(end) = kept.rfind('\n') else {
            let note = format!(
                "Truncated: line {first} is too long. Use bash for its rest, or go on with offset={}.",
                first + 1
            );
            return with_note(kept.to_owned(), &note);
        };
        let next = first + kept.matches('\n').count();
        with_note(
            kept[..=end].to_owned(),
            &format!("Truncated: lines {first}-{} shown. Go on with offset={next}.", next - 1),
        )
    }
}
