//! Checks the files and images of a spawn, a steer or a resume, and reads the files that are given by path.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use api::{Attachment, Code, Error, Image, MAX_BODY_BYTES, Result, RunHead};
use base64::prelude::*;
use journal::estimate::tokens_in;
use journal::{Attachments, Setup, Source};
use models::Model;
use workspace::sandbox::Policy;
use workspace::tools::output::{MAX_IMAGE_BYTES, image_type, is_binary};

use super::Planner;
use crate::service::caller::Principal;
use crate::service::credentials::mask_of;
use crate::service::{invalid, quoted};

const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const MAX_PATH_BYTES: usize = 4096;
/// How far into a file a selection is looked for.
const MAX_SCANNED_BYTES: u64 = 64 << 20;

/// What can be refused without looking at a disk.
pub(in crate::service) fn check(files: &[Attachment], images: &[Image]) -> Result<()> {
    for (name, count, most) in
        [("files", files.len(), Attachment::MAX_COUNT), ("images", images.len(), Image::MAX_COUNT)]
    {
        if count > most {
            return Err(Code::TooLarge.because(format!("`{name}` may list at most {most}")));
        }
    }
    for (at, file) in files.iter().enumerate() {
        check_file(file).map_err(|error| about(at, file, error))?;
    }
    if text_bytes(files) > Attachment::MAX_TOTAL_BYTES {
        let most = Attachment::MAX_TOTAL_BYTES >> 20;
        return Err(Code::TooLarge.because(format!("`files` may hold at most {most} MiB of text together")));
    }
    images.iter().enumerate().try_for_each(check_image)
}

/// No node has the files of a run with a `repo` at hand whenever it is spoken to.
pub(super) fn require_texts(files: &[Attachment]) -> Result<()> {
    match files.iter().position(|file| file.text.is_none()) {
        Some(at) => Err(about(at, &files[at], invalid("a run with a `repo` needs its `text`"))),
        None => Ok(()),
    }
}

impl Planner {
    /// What the model of a run is shown for the `asked` files and images, which have been checked. It blocks.
    pub(in crate::service) fn attach(
        &self,
        principal: &Principal,
        (head, setup): (&RunHead, &Setup),
        asked: Attachments,
    ) -> Result<Attachments> {
        let attachments = match asked.files.iter().all(|file| file.text.is_some()) {
            true => asked,
            false => self.read_files(principal, head, setup, asked)?,
        };
        if !attachments.files.is_empty()
            && let Ok(model) = self.catalog.resolve(&head.model)
        {
            require_room(&model, &attachments.files)?;
        }
        Ok(attachments)
    }

    /// Likewise at a spawn, when a worktree of the run's own is yet to be made from its checkout.
    pub(super) fn attach_at_spawn(
        &self,
        principal: &Principal,
        (head, setup): (&RunHead, &Setup),
        asked: Attachments,
    ) -> Result<Attachments> {
        let Source::Isolated { parent, .. } = &setup.source else {
            return self.attach(principal, (head, setup), asked);
        };
        let source = Source::new(None, parent.clone());
        let definition = Arc::clone(&setup.definition).in_folders(source.folder(head), self.user_home.as_deref());
        self.attach(principal, (head, &Setup { source, definition, ..setup.clone() }), asked)
    }

    fn read_files(
        &self,
        principal: &Principal,
        head: &RunHead,
        setup: &Setup,
        asked: Attachments,
    ) -> Result<Attachments> {
        if head.repo.is_some() {
            require_texts(&asked.files)?;
        }
        self.site.require_files_of(head)?;
        let reach = Reach { principal, setup, policy: self.provisioner.policy_of_tools(setup, head) };
        let mask = mask_of(&self.config, &setup.secrets);
        let (mut files, mut images) = (Vec::new(), asked.images);
        for (at, file) in asked.files.into_iter().enumerate() {
            if file.text.is_some() {
                files.push(file);
                continue;
            }
            let content = reach.open(&setup.source.folder(head), &file.path).and_then(|opened| read(opened, &file));
            files.push(match content.map_err(|error| about(at, &file, error))? {
                Content::Text { text, last_line } => {
                    Attachment { text: Some(mask.text(text)), end_line: file.end_line.and(Some(last_line)), ..file }
                }
                Content::Image(image) => {
                    images.push(image);
                    Attachment { text: Some(format!("[Image {} of this message.]", images.len())), ..file }
                }
            });
            if images.iter().map(|image| image.data.len()).sum::<usize>() > MAX_BODY_BYTES {
                let most = MAX_BODY_BYTES >> 20;
                return Err(
                    Code::TooLarge.because(format!("the images may take at most {most} MiB together, in base64"))
                );
            }
        }
        check(&files, &images)?;
        Ok(Attachments { files, images })
    }
}

/// What says that a model will not see the images.
pub(super) fn unseen_images(model: &Model, images: &[Image]) -> Option<String> {
    (!images.is_empty() && !model.takes_images())
        .then(|| format!("{} takes no images, so it is not shown the prompt's", model.id()))
}

/// What a caller may have read for a run: no more than either of them could read.
struct Reach<'a> {
    principal: &'a Principal,
    setup: &'a Setup,
    policy: Policy,
}

impl Reach<'_> {
    fn open(&self, folder: &Path, written: &str) -> Result<File> {
        let worktree = self.setup.source.worktree().map(|plan| &plan.path);
        let is_callers =
            |path: &Path| self.principal.may_work_in(path) || worktree.is_some_and(|it| path.starts_with(it));
        let path = folder.join(written);
        let (spelled, real) = (journal::path::without_dots(&path), self.policy.resolve_read(&path));
        // Outside its roots, a caller does not learn what exists.
        if !is_callers(&spelled) || real.as_deref().is_ok_and(|real| !is_callers(real)) {
            return Err(Code::Forbidden.because("it is not under this token's roots"));
        }
        let real = real.map_err(unreadable)?;
        if ![&spelled, &real].iter().all(|path| self.setup.definition.may_be_shown(path)) {
            return Err(Code::Forbidden.because("the agent's definition does not let it read that"));
        }
        if worktree.is_some_and(|it| real.starts_with(it) && !it.is_dir()) {
            return Err(invalid("the run's worktree has no folder at the moment; pass the file's `text`"));
        }
        self.policy.open_read(&real).map_err(unreadable)
    }
}

enum Content {
    Text { text: String, last_line: u32 },
    Image(Image),
}

fn read(file: File, asked: &Attachment) -> Result<Content> {
    let mut reader = BufReader::new(file.take(MAX_SCANNED_BYTES));
    let start = reader.fill_buf().map_err(unreadable)?;
    match image_type(start) {
        Some(_) if asked.start_line.or(asked.end_line).is_some() => Err(invalid("it is an image, which has no lines")),
        Some(media_type) => read_image(reader, media_type),
        None if is_binary(start) => Err(invalid("it is neither text nor a PNG, JPEG, GIF or WebP image")),
        None => {
            let content = read_lines(&mut reader, asked.start_line.unwrap_or(1), asked.end_line.unwrap_or(u32::MAX));
            match reader.get_ref().limit() {
                0 => {
                    Err(Code::TooLarge
                        .because(format!("a selection must be in the first {} MiB", MAX_SCANNED_BYTES >> 20)))
                }
                _ => content,
            }
        }
    }
}

fn read_image(reader: impl Read, media_type: &str) -> Result<Content> {
    let mut bytes = Vec::new();
    if reader.take(MAX_IMAGE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > MAX_IMAGE_BYTES {
        return Err(Code::TooLarge.because(format!("an image may take at most {MAX_IMAGE_BYTES} bytes")));
    }
    Ok(Content::Image(Image { media_type: media_type.into(), data: BASE64_STANDARD.encode(bytes) }))
}

fn read_lines(mut reader: impl BufRead, first: u32, last: u32) -> Result<Content> {
    for line in 1..first {
        reader.skip_until(b'\n').map_err(unreadable)?;
        if reader.fill_buf().map_err(unreadable)?.is_empty() {
            return Err(invalid(format!("`start_line` {first} is past its last line, {line}")));
        }
    }
    let (mut bounded, mut bytes) = (reader.take(Attachment::MAX_TEXT_BYTES as u64 + 1), Vec::new());
    let mut last_line = first - 1;
    while last_line < last && bounded.read_until(b'\n', &mut bytes).map_err(unreadable)? > 0 {
        last_line += 1;
    }
    check_size(bytes.len())?;
    Ok(Content::Text { text: String::from_utf8_lossy(&bytes).into_owned(), last_line: last_line.max(first) })
}

/// A message that the window cannot hold would fail this invocation and every later one, since it is never summarised
/// before it has been answered.
fn require_room(model: &Model, files: &[Attachment]) -> Result<()> {
    let tokens = tokens_in(text_bytes(files));
    match model.known_input_limit() {
        Some(limit) if tokens > limit / 4 * 3 => Err(Code::TooLarge.because(format!(
            "`files` hold about {tokens} tokens, which is over three quarters of the {limit} that {} takes; select some \
             lines, or name the files in the message for the agent to read",
            model.id()
        ))),
        _ => Ok(()),
    }
}

fn check_file(Attachment { path, text, start_line, end_line }: &Attachment) -> Result<()> {
    if path.trim().is_empty() || path.len() > MAX_PATH_BYTES || path.contains('\0') {
        return Err(invalid(format!("`path` must be 1 to {MAX_PATH_BYTES} bytes long, with no NUL")));
    }
    if !(1..=end_line.unwrap_or(u32::MAX)).contains(&start_line.unwrap_or(1)) {
        return Err(invalid("lines count from 1, and `end_line` must not be before `start_line`"));
    }
    check_size(text.as_ref().map_or(0, String::len))
}

fn check_size(bytes: usize) -> Result<()> {
    let most = Attachment::MAX_TEXT_BYTES;
    match bytes > most {
        true => Err(Code::TooLarge.because(format!("its text is over {} KiB; select fewer lines", most >> 10))),
        false => Ok(()),
    }
}

fn check_image((index, image): (usize, &Image)) -> Result<()> {
    if !IMAGE_TYPES.contains(&image.media_type.as_str()) {
        return Err(invalid(format!("`images[{index}].media_type` must be one of {}", IMAGE_TYPES.join(", "))));
    }
    match BASE64_STANDARD.decode(&image.data) {
        Ok(bytes) if !bytes.is_empty() => Ok(()),
        _ => Err(invalid(format!("`images[{index}].data` must be the file in base64, on one line, with no prefix"))),
    }
}

fn text_bytes(files: &[Attachment]) -> usize {
    files.iter().flat_map(|file| &file.text).map(String::len).sum()
}

fn unreadable(error: io::Error) -> Error {
    let code = if error.kind() == io::ErrorKind::PermissionDenied { Code::Forbidden } else { Code::InvalidRequest };
    code.because(format!("it cannot be read: {error}"))
}

fn about(at: usize, file: &Attachment, error: Error) -> Error {
    Error { detail: format!("`files[{at}]` {}: {}", quoted(&file.path), error.detail), ..error }
}
