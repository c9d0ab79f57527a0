//! What is stored of a run that starts from a repository's URL.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use api::{RunHead, RunId};
use serde::{Deserialize, Serialize};

use crate::{Invocation, Setup};

/// A repository elsewhere, and with whose rights it is fetched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Origin {
    /// `None` for a checkout that has no remote, and was sent whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent: Option<Box<api::Sent>>,
    pub owner: String,
    pub by_admin: bool,
}

impl Origin {
    /// The parts of the pack that was sent, if one was.
    pub fn uploads(&self) -> &[uuid::Uuid] {
        self.sent.as_ref().map_or(&[], |sent| &sent.uploads)
    }
}

/// A run that has been admitted, and that the node which claims it is yet to resolve.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unfetched {
    pub origin: Origin,
    /// The run that is to fetch it: this one, or its team.
    pub clone: RunId,
    /// An agent's spawn, as the planner has encoded it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub admitted: Option<String>,
}

/// What such a run was resolved to. It replaces what its first steps said.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Resolution {
    pub head: Arc<RunHead>,
    pub setup: Arc<Setup>,
    /// Without its prompt, which stays as it was.
    pub invocation: Invocation,
}

/// The clone that a worktree has in place of a user's repository. Any node can make it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cloned {
    /// The run that it was made for. The runs under that share it.
    pub id: RunId,
    pub origin: Origin,
    /// What the ref stood for when it was fetched, or what a checkout that was sent started from.
    pub commit: String,
    /// For a fork, the clones that may hold what it starts with.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub forked_from: Vec<RunId>,
}

impl Cloned {
    /// Where a node that keeps its worktrees in `worktrees` has the clone `id`.
    pub fn path_in(worktrees: &Path, id: RunId) -> PathBuf {
        worktrees.join(format!("{id}.annex/clone"))
    }
}
