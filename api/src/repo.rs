//! The repository that a run starts from.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Repo {
    /// An https, http, ssh, git or file URL, or `user@host:path`. It must hold no credential. Only `sent` can do without.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub url: Option<String>,
    /// A branch, a tag, a commit's whole id, or a ref such as `refs/pull/7/head`. Default: the default branch. With `sent`,
    /// it is what that builds on, and is needed only if no branch or tag has that.
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub reference: Option<String>,
    /// Start from a client's checkout of it, with the work that is not pushed or not committed there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub sent: Option<Box<crate::Sent>>,
}

impl std::fmt::Display for Repo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let url = self.url.as_deref().unwrap_or("a repository with no remote");
        match (&self.sent, &self.reference) {
            (Some(sent), _) => write!(f, "{url}, from a checkout of {}", sent.branch.as_ref().unwrap_or(&sent.head)),
            (None, Some(reference)) => write!(f, "{url} at {reference}"),
            (None, None) => f.write_str(url),
        }
    }
}
