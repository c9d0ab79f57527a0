//! The sandbox of one run.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock, PoisonError};

use api::{SandboxMechanism, SandboxMode};
use journal::path::without_dots;
use rustix::fs::{Mode, OFlags};

use super::folders::Scratch;
use super::home::{Home, KeptHome};
use super::places::real;
use super::reach::{Grants, Reach, Request, Run};
use super::rules::{Access, Confinement, NetworkMode};
use super::temporary::TemporaryMount;
use super::{Common, git, kernel, paths, system};
use crate::network::{Network, Proxy, RunHosts};

#[derive(Clone)]
pub struct Policy {
    inner: Arc<Inner>,
    commands: Commands,
    symlinks: Symlinks,
    network: Network,
}

#[derive(Clone, Copy, PartialEq)]
enum Commands {
    Confined,
    /// A person approves each one instead.
    Approved,
}

#[derive(Clone, Copy, PartialEq)]
enum Symlinks {
    Followed,
    /// Only where they lead into the workspace.
    Confined,
}

struct Inner {
    common: Arc<Common>,
    mode: SandboxMode,
    workspace: PathBuf,
    grants: Grants,
    run: Option<Run>,
    /// These are made on first use: reading an ordinary file does not need them.
    is_plain: OnceLock<bool>,
    reach: OnceLock<Reach>,
    own: OnceLock<Own>,
}

/// The folders that commands have to themselves.
enum Own {
    OfRun(Home),
    OfServer(Scratch),
}

impl Policy {
    pub(super) fn new(
        common: Arc<Common>,
        run: Option<Run>,
        mode: SandboxMode,
        workspace: &Path,
        grants: Grants,
    ) -> Self {
        let workspace = common.places.settle(workspace).components().collect();
        let (is_plain, reach, own) = Default::default();
        let inner = Arc::new(Inner { common, mode, workspace, grants, run, is_plain, reach, own });
        Self { inner, commands: Commands::Confined, symlinks: Symlinks::Followed, network: Network::Open }
            .with_hosts(RunHosts::default())
    }

    /// Gives it a proxy of its own, with what its run adds to the server's rules and takes from them.
    pub fn with_hosts(self, hosts: RunHosts) -> Self {
        let network = if self.inner.mode == SandboxMode::Off {
            Network::Open
        } else {
            Network::new(&self.inner.common.network, hosts)
        };
        Self { network, ..self }
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The way out for what the server fetches for the run. `None` when the network is off.
    pub(crate) fn proxy_of_server(&self) -> Option<Proxy> {
        match self.network() {
            Network::Open => Some(Proxy::open(self.inner.common.network.clone())),
            network => network.proxy().cloned(),
        }
    }

    /// What confines its commands, if anything does.
    pub fn mechanism(&self) -> Option<SandboxMechanism> {
        // Where there is none, the first command says why.
        self.confines_commands()
            .then(|| kernel::mechanism(self.inner.common.namespaces).unwrap_or(SandboxMechanism::Landlock))
    }

    /// For a machine that has no sandbox, where every command needs approval. The other tools stay confined.
    pub fn with_approved_commands(self) -> Self {
        Self { commands: Commands::Approved, ..self }
    }

    pub fn needs_commands_approved(&self) -> bool {
        self.inner.mode != SandboxMode::Off && self.commands == Commands::Approved
    }

    /// For an agent whose rules on paths outside the workspace see only how a path is spelled.
    pub fn with_confined_symlinks(self) -> Self {
        Self { symlinks: Symlinks::Confined, ..self }
    }

    /// For files that the server's user chose, such as their own instructions. It reads all that is not hidden.
    pub fn for_users_files(&self) -> Self {
        let Inner { common, mode, grants, .. } = &*self.inner;
        let mode = if *mode == SandboxMode::Off { *mode } else { SandboxMode::ReadOnly };
        Self::new(common.clone(), None, mode, "/".as_ref(), grants.clone())
    }

    /// For a command with which the server looks at the run's checkout. It writes nothing, has no network, and needs no
    /// home to be made. `None` when it would see more than the run may, or could not be confined.
    pub(crate) fn for_a_look(&self) -> Option<Self> {
        let Inner { common, mode, workspace, run, .. } = &*self.inner;
        if self.needs_commands_approved() || run.as_ref().is_some_and(|run| run.is_kept_to_cwd) {
            return None;
        }
        let mode = if *mode == SandboxMode::Off { *mode } else { SandboxMode::ReadOnly };
        let policy = Self::new(common.clone(), None, mode, workspace, Grants::default());
        Some(Self { network: Network::Closed, ..policy })
    }

    /// Whether the absolute `path` may be used to reach `real`, which is where it leads.
    pub(super) fn may_follow(&self, path: &Path, real: &Path) -> bool {
        self.symlinks == Symlinks::Followed || real.starts_with(&self.inner.workspace) || without_dots(path) == real
    }

    pub fn mode(&self) -> SandboxMode {
        self.inner.mode
    }

    /// What the user should know about this run's sandbox.
    pub fn warnings(&self) -> Vec<String> {
        if self.inner.mode != SandboxMode::Workspace {
            return Vec::new();
        }
        let mut folders: Vec<_> = self.inner.common.places.writable.iter().chain([&self.inner.workspace]).collect();
        folders.sort();
        folders.dedup();
        let warn = |folder: &PathBuf| {
            let (hidden, folder) = (self.hidden_in(folder)?.display(), folder.display());
            Some(format!(
                "{folder} holds {hidden}, which the sandbox hides, so a program that is added directly to {folder}, or \
                 to a new folder there, cannot be run until the run has next parked"
            ))
        };
        folders.into_iter().filter_map(warn).collect()
    }

    /// Whether commands can see all of the workspace.
    pub(crate) fn opens_whole_workspace(&self) -> bool {
        self.inner.mode == SandboxMode::Off || self.hidden_in(&self.inner.workspace).is_none()
    }

    /// The real one, which a run's commands do not get.
    pub fn user_home(&self) -> Option<&Path> {
        self.inner.common.places.user_home.as_deref()
    }

    /// `written` with a leading `~`, `$TMPDIR` or `/tmp` replaced by what it stands for in a command.
    pub(crate) fn expand(&self, written: &Path) -> PathBuf {
        // Permission rules go by how a path is spelled, so it must not lead anywhere else by `..`.
        let home = self.home().filter(|_| !written.components().any(|part| part == Component::ParentDir));
        if let (Some(home), Ok(rest)) = (home, written.strip_prefix("$TMPDIR")) {
            self.prepare_for(&home.folders.temporary).ok();
            return home.folders.temporary.join(rest);
        }
        if let Some(moved) = home.and_then(|_| self.in_temporary_folder(written)) {
            self.prepare_for(&moved).ok();
            return moved;
        }
        let Ok(rest) = written.strip_prefix("~") else { return written.into() };
        let users = self.user_home().map(|folder| folder.join(rest));
        let private =
            home.filter(|home| self.prepare_for(&home.folders.home).is_ok()).map(|it| it.folders.home.join(rest));
        // What only links to the user's own is named as theirs, so that it counts as reached without a symlink.
        let private = private.filter(|private| users.as_ref().is_none_or(|users| real(private) != real(users)));
        private.or(users).unwrap_or_else(|| written.into())
    }

    pub(crate) fn workspace(&self) -> &Path {
        &self.inner.workspace
    }

    /// Whether the server may read `real`, a path without symlinks, for this run.
    pub fn may_read(&self, real: &Path) -> bool {
        let Inner { mode, workspace, .. } = &*self.inner;
        match real.strip_prefix("/proc") {
            _ if *mode == SandboxMode::Off => true,
            Ok(entry) => !is_process_entry(entry),
            Err(_) => real.starts_with(workspace) && self.is_plain() || self.reach().rules.may_read(real),
        }
    }

    /// Whether [`Self::may_read`] is known to hold for each entry of `folder`, which saves asking for each.
    pub(crate) fn may_read_all_in(&self, folder: &Path) -> bool {
        let Inner { mode, workspace, .. } = &*self.inner;
        *mode == SandboxMode::Off || !folder.starts_with("/proc") && folder.starts_with(workspace) && self.is_plain()
    }

    pub(super) fn may_write(&self, real: &Path) -> bool {
        self.inner.mode == SandboxMode::Off || self.reach().rules.may_write(real)
    }

    /// The user's path for one that a command tried, if the sandbox keeps commands from it.
    pub(crate) fn hidden_from_commands(&self, path: &Path) -> Option<PathBuf> {
        let is_kernels = ["/dev", "/proc"].iter().any(|folder| path.starts_with(folder));
        if !self.confines_commands() || is_kernels || self.in_temporary_folder(path).is_some() {
            return None;
        }
        let in_home =
            self.home().and_then(|home| Some(self.user_home()?.join(path.strip_prefix(&home.folders.home).ok()?)));
        Some(real(in_home.as_deref().unwrap_or(path))).filter(|real| {
            !self.may_read(real) && !self.reach().rules.allowed().any(|allowed| allowed.starts_with(real))
        })
    }

    /// Whether the git guard applies to `real`.
    pub(super) fn is_gits(&self, real: &Path) -> bool {
        self.inner.mode != SandboxMode::Off
            && matches!(self.reach().rules.nearest(real), Some((Access::Writable, root)) if git::is_gits(root, real))
    }

    /// Where the host has what a command finds at `path`, if that is elsewhere.
    fn in_temporary_folder(&self, path: &Path) -> Option<PathBuf> {
        let could_be = TemporaryMount::could_hold(path) && !path.starts_with(&self.inner.workspace);
        if !could_be || self.mechanism() != Some(SandboxMechanism::Namespaces) {
            return None;
        }
        TemporaryMount::all(&self.reach().rules, self.temporary()).iter().find_map(|mount| mount.on_host(path))
    }

    /// Whether `real` would stay unreadable if the settings opened a folder above it.
    pub(super) fn is_hidden(&self, real: &Path) -> bool {
        let by_rule = || matches!(self.reach().rules.nearest(real), Some((Access::Hidden, _)));
        self.inner.common.places.is_hidden(real) || real.starts_with("/proc") || by_rule()
    }

    /// Makes the run's own folders if `real` is in one, since a file tool may come before any command.
    pub(super) fn prepare_for(&self, real: &Path) -> io::Result<()> {
        match self.own() {
            Own::OfRun(home) if home.private().iter().any(|folder| real.starts_with(folder)) => {
                home.prepare(&self.inner.common.places, self.reach()).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Makes the run's own folders, in any mode, and has its home kept. It blocks.
    pub fn keep_home(&self) -> io::Result<KeptHome> {
        let Own::OfRun(own) = self.own() else { return Err(io::Error::other("only a run has a home")) };
        own.prepare(&self.inner.common.places, self.reach())?;
        own.folders.keep_home()?;
        Ok(KeptHome { home: own.folders.home.clone(), temporary: own.folders.temporary.clone() })
    }

    /// Makes a new file in the temporary folder, whose path is the same for commands and for the file tools.
    pub(crate) fn create_temporary(&self, name: &str) -> io::Result<(PathBuf, File)> {
        match self.own() {
            Own::OfRun(_) if self.confines_commands() => self.prepare_for(self.temporary())?,
            Own::OfRun(home) => home.folders.make(Default::default)?,
            Own::OfServer(scratch) => scratch.make()?,
        }
        let folder = paths::open_exact(self.temporary(), OFlags::RDONLY | OFlags::DIRECTORY)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(folder, name, flags, Mode::from_raw_mode(0o600))?;
        Ok((self.temporary().join(name), file.into()))
    }

    /// The variables that a command gets. This makes the folders that it will need.
    pub(crate) fn environment(&self) -> io::Result<Vec<(String, String)>> {
        let Inner { common, mode, workspace, grants, .. } = &*self.inner;
        if *mode == SandboxMode::Workspace {
            let outside = self.granted(&grants.writable).into_iter().filter(|path| !path.starts_with(workspace));
            for folder in outside.filter(|path| !path.exists()) {
                paths::make_folder(&folder).ok();
            }
        }
        if !self.confines_commands() {
            return Ok(common.environment.unconfined.clone());
        }
        let reach = self.reach();
        reach.survey.tool_settings.write()?;
        let variable = |name: &str, path: &Path| (name.to_owned(), path.to_string_lossy().into_owned());
        let mut environment = [&common.environment.confined[..], &reach.survey.variables].concat();
        environment.extend(reach.search_path(&common.places).map(|folders| variable("PATH", folders.as_ref())));
        environment.push(variable("TMPDIR", self.temporary()));
        match self.own() {
            Own::OfRun(home) => environment.extend(home.variables(&home.prepare(&common.places, reach)?, workspace)),
            Own::OfServer(scratch) => {
                scratch.make()?;
                environment.push(variable("GIT_CONFIG_GLOBAL", &reach.survey.tool_settings.git_config));
            }
        }
        Ok(environment)
    }

    pub(crate) fn confinement(&self) -> Option<Confinement> {
        let common = &self.inner.common;
        self.confines_commands().then(|| Confinement {
            rules: self.reach().rules.clone(),
            network: match self.network() {
                Network::Open => NetworkMode::Open,
                Network::Closed => NetworkMode::Closed,
                Network::Proxied(_) => NetworkMode::Proxied,
            },
            limits: common.limits.clone(),
            temporary: self.temporary().into(),
            server_home: common.places.server_home.clone(),
            namespaces: self.mechanism() == Some(SandboxMechanism::Namespaces),
            guards_bare_repositories: self.inner.run.is_some(),
            links: self.reach().survey.links.iter().map(|(place, target)| (place.clone(), target.clone())).collect(),
        })
    }

    fn confines_commands(&self) -> bool {
        self.inner.mode != SandboxMode::Off && self.commands == Commands::Confined
    }

    /// Whether nothing can be hidden in the workspace.
    fn is_plain(&self) -> bool {
        let Inner { common, workspace, .. } = &*self.inner;
        let is_related = |hidden: &PathBuf| paths::is_within(hidden, workspace) || paths::is_within(workspace, hidden);
        *self
            .inner
            .is_plain
            .get_or_init(|| !common.places.hidden.iter().any(is_related) && !system::is_guarded(workspace))
    }

    fn reach(&self) -> &Reach {
        self.inner.reach.get_or_init(|| {
            let Inner { common, mode, workspace, grants, run, .. } = &*self.inner;
            let grants = Grants { readable: self.granted(&grants.readable), writable: self.granted(&grants.writable) };
            let private = match self.own() {
                Own::OfRun(home) => home.private().map(Path::to_owned).into(),
                Own::OfServer(Scratch(folder)) => vec![folder.clone()],
            };
            let roots = &common.roots.read().unwrap_or_else(PoisonError::into_inner).clone();
            Request { places: &common.places, mode: *mode, workspace, grants, private, run: run.as_ref(), roots }
                .reach(common.surveys.current())
        })
    }

    /// A path with `..` in it is not below what it seems to be, so it grants nothing.
    fn granted(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let settled = paths.iter().map(|path| self.inner.common.places.settle(path));
        settled.filter(|path| paths::is_plain(path)).map(|path| path.components().collect()).collect()
    }

    fn hidden_in(&self, folder: &Path) -> Option<&PathBuf> {
        self.inner.common.places.hidden.iter().find(|hidden| hidden.starts_with(folder) && hidden.exists())
    }

    fn own(&self) -> &Own {
        let Inner { common, mode, run, own, .. } = &*self.inner;
        own.get_or_init(|| match run {
            Some(run) => Own::OfRun(Home::of(run, *mode, &common.places)),
            None => Own::OfServer(Scratch::new(&common.places)),
        })
    }

    /// The private home, if commands get one.
    fn home(&self) -> Option<&Home> {
        match self.confines_commands().then(|| self.own())? {
            Own::OfRun(home) => Some(home),
            Own::OfServer(_) => None,
        }
    }

    fn temporary(&self) -> &Path {
        match self.own() {
            Own::OfRun(home) => &home.folders.temporary,
            Own::OfServer(Scratch(folder)) => folder,
        }
    }
}

impl std::fmt::Debug for Policy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Policy")
            .field("mode", &self.inner.mode)
            .field("workspace", &self.inner.workspace)
            .finish_non_exhaustive()
    }
}

/// Landlock keeps a command out of other processes' memory and variables. The server has no such bar, so it reads no
/// process's entries for a run.
fn is_process_entry(in_proc: &Path) -> bool {
    let name = in_proc.iter().next().and_then(|name| name.to_str());
    name.is_some_and(|name| name.parse::<u32>().is_ok() || ["kcore", "kmsg"].contains(&name))
}
