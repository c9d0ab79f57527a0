//! The files and images that go with a prompt or a message. They are read here, since the server may be elsewhere.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use api::{Attachment, Image};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use workspace::tools::output::{MAX_IMAGE_BYTES, image_type, is_binary};

/// How much of a file is read, to select lines from.
const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Attachments {
    /// A text file to show the model, or some of its lines, such as src/main.rs:10-40
    #[arg(long, value_name = "FILE[:FROM[-TO]]", value_parser = file)]
    file: Vec<Attachment>,
    /// A PNG, JPEG, GIF or WebP image to show the model
    #[arg(long, value_name = "FILE", value_parser = image)]
    image: Vec<Image>,
}

impl Attachments {
    /// The `files` and the `images` of a call.
    pub fn parameters(self) -> (Option<Vec<Attachment>>, Option<Vec<Image>>) {
        (Some(self.file).filter(|it| !it.is_empty()), Some(self.image).filter(|it| !it.is_empty()))
    }
}

fn file(argument: &str) -> Result<Attachment> {
    let selection = selection(argument).filter(|_| !Path::new(argument).exists());
    selection.map_or_else(|| lines_of(argument, None), |(path, first, last)| lines_of(path, Some((first, last))))
}

/// A text file, or its lines from the first to the last of a `selection`.
pub fn lines_of(path: &str, selection: Option<(u32, u32)>) -> Result<Attachment> {
    let bytes = read(path, MAX_FILE_BYTES)?;
    ensure!(image_type(&bytes).is_none(), "it is an image; pass it with --image");
    let mut text = workspace::encoding::exact(bytes).map_err(|fault| anyhow!("it is {fault}: save it as UTF-8"))?;
    ensure!(!is_binary(text.as_bytes()), "it is not text");
    let (mut start_line, mut end_line) = (None, None);
    if let Some((first, last)) = selection {
        ensure!((1..=last).contains(&first), "lines count from 1, and the last must not be before the first");
        let lines = text.split_inclusive('\n').take(last as usize).skip(first as usize - 1).collect::<Vec<_>>();
        ensure!(!lines.is_empty(), "it has no line {first}");
        (start_line, end_line) = (Some(first), Some(first - 1 + lines.len() as u32));
        text = lines.concat();
    }
    let most = Attachment::MAX_TEXT_BYTES;
    ensure!(text.len() <= most, "it is over {} KiB; select fewer lines, as in {path}:1-200", most >> 10);
    Ok(Attachment { path: path.into(), text: Some(text), start_line, end_line })
}

/// The path, the first line and the last of `a.rs:10-40` or `a.rs:10`.
fn selection(argument: &str) -> Option<(&str, u32, u32)> {
    let (path, lines) = argument.rsplit_once(':')?;
    let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
    Some((path, first.parse().ok()?, last.parse().ok()?))
}

pub fn image(path: &str) -> Result<Image> {
    let bytes = read(path, MAX_IMAGE_BYTES)?;
    let media_type = image_type(&bytes).context("it is not a PNG, JPEG, GIF or WebP image")?.into();
    Ok(Image { media_type, data: BASE64_STANDARD.encode(bytes) })
}

fn read(path: &str, max_bytes: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes));
    read.map_err(|error| anyhow!("it cannot be read: {error}"))?;
    ensure!(bytes.len() as u64 <= max_bytes, "it is over {max_bytes} bytes");
    Ok(bytes)
}
