//! What may go with a prompt or a steer.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Image {
    /// `image/png`, `image/jpeg`, `image/gif` or `image/webp`.
    #[serde(alias = "mime_type", alias = "mimeType")]
    pub media_type: String,
    /// The file, in base64.
    pub data: String,
}

impl Image {
    /// With one message.
    pub const MAX_COUNT: usize = 100;
}

/// A file, or a selection of its lines, that the model is shown with a message.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    /// Without `text`, the server reads this text file or image, provided that the run may read it and that it is under
    /// the caller's roots. A relative path starts at the run's folder.
    pub path: String,
    /// The content, from the caller. `path` is then only its name, and the lines only say where it is from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// The first line of a selection, from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_line: Option<u32>,
    /// Its last line. Default: that of the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end_line: Option<u32>,
}

impl Attachment {
    /// With one message.
    pub const MAX_COUNT: usize = 32;
    pub const MAX_TEXT_BYTES: usize = 256 << 10;
    /// The text of all those of one message.
    pub const MAX_TOTAL_BYTES: usize = 1 << 20;
}
