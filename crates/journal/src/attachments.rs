//! The files and images that go with a user's message, and how the model is shown them.

use std::fmt::Write;

use api::{Attachment, Image};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attachments {
    /// Each has its `text`, as it was when the message was accepted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

impl Attachments {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.images.is_empty()
    }
}

/// `message`, and then each file as a paragraph of its own.
pub(crate) fn with_files(message: &str, files: &[Attachment]) -> String {
    let mut all = message.to_owned();
    for Attachment { path, text, start_line, end_line } in files {
        let text = text.as_deref().unwrap_or_default();
        let lines = match (start_line, end_line) {
            (None, None) => String::new(),
            (start, Some(end)) => format!(" lines=\"{}-{end}\"", start.unwrap_or(1)),
            (Some(start), None) => format!(" lines=\"{start}-{}\"", *start as usize + text.lines().count().max(1) - 1),
        };
        let (gap, end) = (if all.is_empty() { "" } else { "\n\n" }, if text.ends_with('\n') { "" } else { "\n" });
        let _ = write!(all, "{gap}<attached_file path={path:?}{lines}>\n{text}{end}</attached_file>");
    }
    all
}
