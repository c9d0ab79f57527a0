//! What a run may read and write. One [`Policy`] binds its commands, through the kernel, and the server's own file access.

mod caches;
mod environment;
mod files;
mod folders;
mod git;
mod home;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod kernel;
mod links;
mod notes;
mod paths;
mod places;
mod policy;
mod reach;
mod rules;
mod survey;
mod system;
mod temporary;
#[cfg(test)]
mod tests;
mod tool_settings;
mod toolchains;

use std::io;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};

use api::{RunId, SandboxMode};
use environment::Environment;
pub use files::{Destination, Entry, Kind, Opened};
pub use folders::Removal;
use folders::{RunFolders, Scratch};
pub(crate) use git::GitFolders;
pub use home::KeptHome;
use journal::hosts::HostPattern;
#[cfg(all(test, target_os = "linux"))]
pub(crate) use kernel::forbid_calls;
pub use kernel::mechanism;
pub(crate) use kernel::probe_if_asked;
pub use notes::Note;
pub(crate) use notes::Notes;
pub(crate) use paths::{make_folder, open_exact, remove_tree};
use places::Places;
pub use policy::Policy;
pub use reach::{Grants, Run};
pub(crate) use rules::Confinement;
#[cfg(target_os = "linux")]
use rules::NetworkMode;
use serde::{Deserialize, Serialize};
use survey::Surveys;
pub(crate) use tool_settings::git as git_settings;

use crate::network;
use crate::resources::{self, Limits};

/// The `[sandbox]` table of the configuration.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub mode: SandboxMode,
    /// Unset, commands reach the network only through the proxy.
    pub network: Option<bool>,
    /// More that the proxy lets through.
    pub allow_hosts: Vec<HostPattern>,
    /// Whether to use namespaces where the system allows them.
    pub namespaces: bool,
    /// More that runs may read. `~` is the user's home.
    pub readable: Vec<PathBuf>,
    /// More that `workspace` mode may write to.
    pub writable: Vec<PathBuf>,
    /// More variables that commands get from the server. A name may end in `*`.
    pub pass_env: Vec<String>,
    /// For all of a run's commands together.
    pub max_memory_mib: NonZeroU32,
    /// Likewise. A thread counts as a process.
    pub max_processes: NonZeroU32,
    /// The size at which one set of package caches is emptied.
    pub max_cache_mib: u32,
    /// The files from which the server reads its secrets. They are named in other tables.
    #[serde(skip)]
    pub secret_files: Vec<PathBuf>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: SandboxMode::Workspace,
            network: None,
            allow_hosts: Vec::new(),
            namespaces: true,
            readable: Vec::new(),
            writable: Vec::new(),
            pass_env: Vec::new(),
            max_memory_mib: resources::default_memory_mib(),
            max_processes: resources::default_processes(),
            max_cache_mib: 10 << 10,
            secret_files: Vec::new(),
        }
    }
}

/// What the policies of all runs have in common.
#[derive(Clone)]
pub struct Sandbox(Arc<Common>);

struct Common {
    mode: SandboxMode,
    network: Arc<network::Rules>,
    limits: Limits,
    namespaces: bool,
    max_cache_bytes: u64,
    places: Arc<Places>,
    surveys: Arc<Surveys>,
    roots: RwLock<Vec<PathBuf>>,
    environment: Environment,
}

impl Sandbox {
    pub fn new(settings: Settings, server_home: &Path) -> Self {
        Self::with_variables(settings, server_home, own_variables())
    }

    /// Like [`Self::new`], for a server whose environment is `variables`.
    pub fn with_variables(settings: Settings, server_home: &Path, variables: Variables) -> Self {
        let environment = Environment::new(&variables, &settings.pass_env, settings.network == Some(true));
        let places = Arc::new(Places::find(server_home, &settings, variables.clone()));
        let surveys = Arc::new(Surveys::new(places.clone()));
        let registries = {
            let surveys = surveys.clone();
            move || surveys.current().tool_settings.registries.clone()
        };
        Self(Arc::new(Common {
            mode: settings.mode,
            network: Arc::new(network::Rules::new(settings.network, settings.allow_hosts, registries, &variables)),
            limits: Limits::new(settings.max_memory_mib, settings.max_processes),
            namespaces: settings.namespaces,
            max_cache_bytes: u64::from(settings.max_cache_mib) << 20,
            surveys,
            places,
            roots: RwLock::default(),
            environment,
        }))
    }

    /// The server's own setting.
    pub(crate) fn mode(&self) -> SandboxMode {
        self.0.mode
    }

    /// For the server's own file access and git commands, which get no home and no caches.
    ///
    /// Does no I/O. `workspace` and the grants must be real paths, or lie in the server's home: a symlink in them is not
    /// followed, because a model or a repository may have put it there.
    pub fn policy(&self, mode: SandboxMode, workspace: &Path, grants: Grants) -> Policy {
        Policy::new(self.0.clone(), None, mode, workspace, grants)
    }

    /// Like [`Self::policy`], with the folders and caches that builds need.
    pub fn policy_of_run(&self, run: Run, mode: SandboxMode, workspace: &Path, grants: Grants) -> Policy {
        Policy::new(self.0.clone(), Some(run), mode, workspace, grants)
    }

    /// Names the real folders that hold workspaces. No run reads them for being part of the system or on `PATH`.
    pub fn set_roots(&self, roots: Vec<PathBuf>) {
        *self.0.roots.write().unwrap_or_else(PoisonError::into_inner) = roots;
    }

    /// Whether `run` has a temporary folder and a home on this disk.
    pub fn has_folders(&self, run: RunId) -> bool {
        RunFolders::of(&self.0.places, run).exist()
    }

    pub fn runs_with_folders(&self) -> Vec<RunId> {
        RunFolders::all(&self.0.places)
    }

    pub fn remove_folders(&self, run: RunId, removal: Removal) -> io::Result<()> {
        RunFolders::of(&self.0.places, run).remove(removal)
    }

    /// Looks at the machine anew, and removes caches that are too large and what killed servers have left. It is slow.
    pub fn tidy(&self) -> io::Result<()> {
        if self.0.mode != SandboxMode::Off {
            self.0.surveys.renew();
        }
        Scratch::sweep(&self.0.places).and(caches::trim(&self.0.places, self.0.max_cache_bytes))
    }
}

/// Whether commands can be sandboxed here, and if not, why. The first call blocks while it tries.
pub fn available() -> Result<(), String> {
    mechanism(false).map(drop)
}

pub type Variables = std::collections::BTreeMap<String, String>;

fn own_variables() -> Variables {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

/// What any program needs of the server's variables, and none of its keys.
pub fn basic_variables() -> Vec<(String, String)> {
    Environment::new(&own_variables(), &[], true).unconfined
}
