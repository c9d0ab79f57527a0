//! Turns the blocks of an editor's prompt into a message with files and images.

use std::path::{Path, PathBuf};

use acp::v1::{ContentBlock, EmbeddedResourceResource};
use anyhow::{Result, bail};
use api::{Attachment, Image};
use reqwest::Url;

use super::wire::invalid;
use crate::cli::attachments;

#[derive(Clone, Default)]
pub struct Prompt {
    pub text: String,
    pub files: Option<Vec<Attachment>>,
    pub images: Option<Vec<Image>>,
}

/// What a URI names.
struct Resource {
    /// A path from the session's folder where there is one, since that holds on the server too.
    name: String,
    file: Option<PathBuf>,
    lines: Option<(u32, u32)>,
}

impl Prompt {
    pub fn read(blocks: Vec<ContentBlock>, folder: &Path) -> Result<Self> {
        let mut prompt = Self::default();
        for block in blocks {
            match block {
                ContentBlock::Text(block) => prompt.write(&block.text),
                ContentBlock::Image(block) => prompt.show(Image { media_type: block.mime_type, data: block.data }),
                ContentBlock::ResourceLink(link) => prompt.link(Resource::at(&link.uri, folder)),
                ContentBlock::Resource(block) => prompt.embed(block.resource, folder)?,
                _ => bail!(invalid("a prompt can hold only text, images and files")),
            }
        }
        if prompt.text.trim().is_empty() && prompt.images.is_some() {
            prompt.text = "See the image.".into();
        }
        Ok(prompt)
    }

    pub fn followed_by(self, next: Self) -> Self {
        Self {
            text: format!("{}\n\n{}", self.text, next.text),
            files: joined(self.files, next.files),
            images: joined(self.images, next.images),
        }
    }

    fn write(&mut self, text: &str) {
        let is_word = |c: char| !c.is_whitespace();
        if self.text.ends_with(is_word) && text.starts_with(|c| is_word(c) && !".,;:?!)".contains(c)) {
            self.text.push(' ');
        }
        self.text.push_str(text);
    }

    fn mention(&mut self, Resource { name, lines, .. }: &Resource) {
        let lines = lines.map(|(first, last)| format!(":{first}-{last}")).unwrap_or_default();
        self.write(&format!("`{name}{lines}`"));
    }

    fn show(&mut self, image: Image) {
        self.images.get_or_insert_default().push(image);
    }

    /// The file is read here, since the server may be elsewhere. What cannot be attached, such as a folder or a long
    /// file, is only named, and the agent can look at it by itself.
    fn link(&mut self, resource: Resource) {
        self.mention(&resource);
        let Resource { name, file, lines } = resource;
        let Some(path) = file.as_deref().filter(|file| file.is_file()).and_then(Path::to_str) else { return };
        if let Ok(file) = attachments::lines_of(path, lines) {
            self.files.get_or_insert_default().push(Attachment { path: name, ..file });
        } else if let Ok(image) = attachments::image(path) {
            self.show(image);
        }
    }

    /// Here too, a long file that the agent can read is only named.
    fn embed(&mut self, resource: EmbeddedResourceResource, folder: &Path) -> Result<()> {
        match resource {
            EmbeddedResourceResource::TextResourceContents(contents) => {
                let resource = Resource::at(&contents.uri, folder);
                self.mention(&resource);
                if contents.text.len() <= Attachment::MAX_TEXT_BYTES || !resource.file.is_some_and(|it| it.is_file()) {
                    let (start_line, end_line) = resource.lines.unzip();
                    let file = Attachment { path: resource.name, text: Some(contents.text), start_line, end_line };
                    self.files.get_or_insert_default().push(file);
                }
            }
            EmbeddedResourceResource::BlobResourceContents(contents) => match contents.mime_type {
                Some(media_type) if media_type.starts_with("image/") => {
                    self.show(Image { media_type, data: contents.blob });
                }
                _ => bail!(invalid(format!("{} is neither text nor an image", contents.uri))),
            },
            _ => bail!(invalid("a file in a prompt must be text or an image")),
        }
        Ok(())
    }
}

impl Resource {
    fn at(uri: &str, folder: &Path) -> Self {
        let url = Url::parse(uri).ok().filter(|url| url.scheme() == "file");
        let file = url.as_ref().and_then(|url| url.to_file_path().ok());
        let name = match file.as_deref().map(|file| file.strip_prefix(folder).unwrap_or(file)) {
            Some(path) if path.as_os_str().is_empty() => ".".into(),
            Some(path) => path.to_string_lossy().into_owned(),
            None => uri.into(),
        };
        Self { name, file, lines: url.as_ref().and_then(Url::fragment).and_then(lines) }
    }
}

pub fn joined<T>(first: Option<Vec<T>>, second: Option<Vec<T>>) -> Option<Vec<T>> {
    (first.is_some() || second.is_some()).then(|| first.into_iter().chain(second).flatten().collect())
}

/// Editors write a selection as `L10:20`, `L10-L20` or `L10`.
fn lines(fragment: &str) -> Option<(u32, u32)> {
    let range = fragment.strip_prefix('L')?;
    let (first, last) = range.split_once([':', '-']).unwrap_or((range, range));
    let (first, last): (u32, u32) = (first.parse().ok()?, last.trim_start_matches('L').parse().ok()?);
    (1..=last).contains(&first).then_some((first, last))
}
