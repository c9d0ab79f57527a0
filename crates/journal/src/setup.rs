//! What a run was resolved to when it was spawned. This is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use api::{SandboxMode, Seconds};
use serde::{Deserialize, Serialize};

use super::Source;
use crate::definition::Definition;
use crate::hosts::HostPattern;
use crate::message::ToolSpec;
use crate::seen::Seen;

/// It never changes, because provider caches and thinking signatures cover the system prompt and the tools byte for
/// byte.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    /// With the restrictions of the caller and the parent added.
    pub definition: Arc<Definition>,
    pub system: String,
    pub tools: Vec<ToolSpec>,
    /// Who carries out each tool that is not built in.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub routes: BTreeMap<String, Route>,
    pub context_window: u64,
    /// Its model has no known price, so its cost is unknown from the start.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unpriced: bool,
    /// Its runner reaches a model by itself, and not through the gateway.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub own_sign_in: bool,
    /// A run above it limits cost, so no run below it may have a model without a price.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub under_cost_limit: bool,
    pub sandbox: SandboxMode,
    /// The hosts of the repository's remotes when the topmost run was spawned, so before any run could add one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remotes: Vec<HostPattern>,
    /// Likewise, the git folders of the remotes on this machine in which its caller may work.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remote_folders: Vec<PathBuf>,
    /// The checkout around its `cwd` reaches beyond its caller's roots.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_kept_to_cwd: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Names only: the values are read when the run is driven.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
    #[serde(flatten)]
    pub source: Source,
    /// The commands that prepare each new folder of its own worktree.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prepare: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub publish: Option<Box<crate::PublishTerms>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What the conversation that it starts from has shown of files.
    #[serde(default, skip_serializing_if = "Seen::is_empty")]
    pub seen: Arc<Seen>,
    /// For a fork, these two are as in the [`Checkpoints`](crate::Checkpoints) of the run that it copies.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub written: Arc<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub with_markers: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Mcp {
        server: String,
        tool: String,
    },
    Client {
        timeout: Seconds,
    },
    /// It acts on the server, as `Agent` does.
    Server,
    /// It takes the run's answer, as the JSON text of its schema describes it.
    Output {
        schema: String,
    },
}

impl Setup {
    /// With no prompt, no tools and no worktree yet.
    pub fn new(definition: Arc<Definition>, sandbox: SandboxMode) -> Self {
        Self {
            definition,
            system: String::new(),
            tools: Vec::new(),
            routes: BTreeMap::new(),
            context_window: u64::MAX,
            unpriced: false,
            own_sign_in: false,
            under_cost_limit: false,
            sandbox,
            remotes: Vec::new(),
            remote_folders: Vec::new(),
            is_kept_to_cwd: false,
            env: BTreeMap::new(),
            secrets: Vec::new(),
            source: Source::Folder,
            prepare: Vec::new(),
            publish: None,
            warnings: Vec::new(),
            seen: Arc::default(),
            written: Arc::default(),
            with_markers: BTreeSet::new(),
        }
    }

    /// Has the commits in its own worktree made in that name: those of its commands, and the server's.
    pub fn set_author(&mut self, author: Option<&api::Author>) {
        let (Some(author), Source::Isolated { plan, .. }) = (author, &mut self.source) else { return };
        plan.author = Some(author.clone());
        self.env.extend(author.variables().map(|(name, value)| (name.into(), value.into())));
    }

    pub fn wants_structure(&self) -> bool {
        self.routes.values().any(|route| matches!(route, Route::Output { .. }))
    }
}
