//! Sending a checkout that is on the client's machine, and taking a run's changes back to it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use uuid::Uuid;

/// In base64, this fits a request.
pub const MAX_UPLOAD_BYTES: usize = 4 << 20;
/// For the pack of one checkout.
pub const MAX_UPLOADS: usize = 16;
/// For a pack, in either direction.
pub const MAX_PACK_BYTES: usize = MAX_UPLOADS * MAX_UPLOAD_BYTES;

/// A client's checkout, as it stood. Each commit is given by its whole id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Sent {
    /// The commit that was checked out.
    pub head: String,
    /// The branch that was checked out, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub branch: Option<String>,
    /// A commit whose only parent is `head`, and which has the files as they were. It is never published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub uncommitted: Option<String>,
    /// Up to 16 uploads. Joined in this order, they are a git pack of all that the remote lacks of these commits.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uploads: Vec<Uuid>,
}

impl Sent {
    /// The commit that a run starts from.
    pub fn start(&self) -> &str {
        self.uncommitted.as_ref().unwrap_or(&self.head)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUpload {
    /// Up to 4 MiB, in base64.
    pub data: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Upload {
    pub id: Uuid,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckoutQuery {
    /// A folder's absolute path on the client's machine.
    pub cwd: Option<String>,
    /// The URL of its remote, with no credential.
    pub url: Option<String>,
}

/// How the server could get at a client's checkout.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Located {
    /// That of the node which answered.
    pub site: String,
    /// The server's folder at the path `cwd`, if it has one in which the token may work.
    pub folder: Option<ServerFolder>,
    /// What to give as `repo.url`, unless the token may not use the remote. Where `[remotes]` has the same repository
    /// by HTTP in place of SSH, or the reverse, it is that URL.
    pub url: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ServerFolder {
    /// Its `ctime`, in milliseconds since 1970. A copy of a folder has another.
    pub changed_at_ms: i64,
    /// The token or the server has `roots`, and they hold it.
    pub is_under_roots: bool,
}

/// A run's changes, as git objects.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Pack {
    /// The last commit of its branch. Its changes are those from `worktree.base_sha` to this.
    pub tip: String,
    /// The last of its commits as they follow on from `repo.sent.head`, without the uncommitted work that was sent.
    /// `null` if they cannot be separated from that.
    pub history: Option<String>,
    /// A tree of the files that it wrote to ignored paths.
    pub ignored: Option<String>,
    /// A git pack, in base64, of all that these and the base have beyond `repo.sent.head`.
    pub data: String,
}
