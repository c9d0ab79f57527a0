//! Working out the rules of one policy.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use api::{RunId, SandboxMode};

use super::files::Destination;
use super::git::{self, GitFolders};
use super::places::{Places, real};
use super::rules::Rules;
use super::survey::Survey;
use crate::repository::Repository;

/// As many as git follows in a chain.
const MAX_ALTERNATES: usize = 6;

/// What a run may reach besides its workspace, even inside the server's home. In `read-only` mode all is only readable.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grants {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
}

/// The run that a policy is for.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    /// Whose caches it gets.
    pub owner: String,
    /// The folder that it was started in, which is not its workspace if it has a worktree.
    pub cwd: PathBuf,
    /// Its caller may not work in the rest of the checkout around `cwd`.
    pub is_kept_to_cwd: bool,
    /// The git folders on this machine from which it may fetch.
    pub remotes: Vec<PathBuf>,
    /// The user's files with which its runner signs in, each from `~`. They are open although they are credentials.
    pub sign_in_files: Vec<PathBuf>,
}

/// A policy's rules, and the survey that they rest on.
pub struct Reach {
    pub rules: Rules,
    pub survey: Arc<Survey>,
}

impl Reach {
    /// The server's `PATH` without the folders that are closed. A shell would find a program there, and fail to run it.
    pub fn search_path(&self, places: &Places) -> Option<OsString> {
        let is_open =
            |real: &Path| self.rules.may_read(real) || self.rules.readable.iter().any(|it| it.parent() == Some(real));
        let folders = std::env::split_paths(places.variable("PATH")?);
        std::env::join_paths(
            folders.filter(|it| it.is_relative() || it.canonicalize().ok().is_none_or(|it| is_open(&it))),
        )
        .ok()
    }
}

/// All that the rules follow from.
pub struct Request<'a> {
    pub places: &'a Places,
    pub mode: SandboxMode,
    pub workspace: &'a Path,
    pub grants: Grants,
    pub private: Vec<PathBuf>,
    pub run: Option<&'a Run>,
    /// The folders in which any run may work.
    pub roots: &'a [PathBuf],
}

impl Request<'_> {
    pub fn reach(self, survey: Arc<Survey>) -> Reach {
        let places = self.places;
        let mut rules = Rules { private: self.private.clone(), ..Rules::default() };
        rules.readable.extend(self.grants.readable.iter().cloned());
        rules.writable.extend(self.grants.writable.iter().cloned().chain([self.workspace.to_owned()]));
        self.open_checkout(&mut rules);
        self.open_remotes(&mut rules);
        let closed = self.closed(&rules, &survey);

        rules.writable.extend(places.writable.iter().cloned());
        if self.mode == SandboxMode::ReadOnly {
            rules.readable.append(&mut rules.writable);
        }
        let toolchains = survey.readable.iter().filter(|path| !self.is_anothers(path));
        rules.readable.extend(survey.system.iter().chain(toolchains).chain(&places.readable).cloned());
        rules.readable.push(survey.tool_settings.folder.clone());

        let is_exposed = |path: &&PathBuf| rules.may_read(path) && **path != places.server_home;
        let hidden: Vec<_> = places.hidden.iter().chain(&survey.hidden).chain(&closed).filter(is_exposed).collect();
        rules.hidden.extend(hidden.into_iter().chain([&places.server_home]).cloned());
        self.open_sign_in(&mut rules);
        for paths in [&mut rules.hidden, &mut rules.readable, &mut rules.writable] {
            paths.sort();
            paths.dedup();
        }
        Reach { rules, survey }
    }

    fn cwd(&self) -> &Path {
        self.run.map_or(self.workspace, |run| &run.cwd)
    }

    /// The checkout around the working folder is readable, also for a run that works in a worktree made from it.
    fn open_checkout(&self, rules: &mut Rules) {
        let (places, cwd) = (self.places, self.cwd());
        // The server's own worktrees come with narrower grants.
        if cwd.starts_with(&places.server_home) {
            return;
        }
        let may_widen = |root: &Path| !places.holds_home(root) && !self.run.is_some_and(|run| run.is_kept_to_cwd);
        let Some(repository) = Repository::containing(cwd).filter(|it| it.root() == cwd || may_widen(it.root())) else {
            rules.readable.push(cwd.to_owned());
            // The server's git also works in git folders themselves. A run could write this list.
            rules.readable.extend(self.run.is_none().then(|| self.alternates(cwd)).into_iter().flatten());
            return;
        };
        rules.readable.push(repository.root().to_owned());
        let Some(folders) = GitFolders::of(repository.root()).filter(|it| !places.is_hidden(&it.common)) else {
            return;
        };
        if cwd == self.workspace {
            rules.writable.extend(git::folders(cwd));
            rules.readable.extend(self.alternates(&folders.common).into_iter().chain([folders.common]));
        } else {
            // The run's own repository has a copy without the credentials.
            rules.hidden.push(folders.common.join("config"));
        }
    }

    /// A fetch does without their settings, which may hold a token.
    fn open_remotes(&self, rules: &mut Rules) {
        for remote in self.run.iter().flat_map(|run| &run.remotes) {
            if !self.places.is_hidden(remote) && !rules.may_read(remote) {
                rules.readable.push(remote.clone());
                rules.hidden.push(remote.join("config"));
            }
        }
    }

    /// A program renews its sign-in, so it may write these in any mode.
    fn open_sign_in(&self, rules: &mut Rules) {
        let files = self.run.iter().flat_map(|run| &run.sign_in_files).filter_map(|file| self.places.at_home(file));
        for file in files.map(|file| real(&file)).filter(|file| file.is_file()) {
            rules.hidden.retain(|hidden| *hidden != file);
            rules.writable.push(file);
        }
    }

    /// The folders from which a repository borrows objects.
    fn alternates(&self, git_folder: &Path) -> Vec<PathBuf> {
        let mut stores = vec![git_folder.join("objects")];
        for index in 0..MAX_ALTERNATES {
            let (Some(store), mut list) = (stores.get(index).cloned(), String::new()) else { break };
            let file = Destination::exactly(store.join("info/alternates")).open_read();
            file.and_then(|file| file.take(1 << 16).read_to_string(&mut list)).ok();
            let named = list.lines().map(|line| real(&store.join(line)));
            stores.extend(
                named.filter(|it| it.ends_with("objects") && !self.places.is_hidden(it) && !self.is_anothers(it)),
            );
        }
        stores.split_off(1)
    }

    /// The folders that a wider rule must not open: those where others work, and the user's home. They matter where
    /// they lie in the system's folders, as `/opt/projects` does.
    fn closed(&self, own: &Rules, survey: &Survey) -> Vec<PathBuf> {
        let places = self.places;
        let configured = || places.readable.iter().chain(&places.writable);
        let home = places.user_home.iter().filter(|home| !configured().any(|open| home.starts_with(open)));
        let roots =
            self.roots.iter().filter(|root| !places.holds_home(root) && !configured().any(|open| open == *root));
        let holds_system = |folder: &Path| survey.system.iter().any(|system| system.starts_with(folder));
        home.chain(roots).filter(|folder| !own.may_read(folder) && !holds_system(folder)).cloned().collect()
    }

    /// Whether `real` lies where others work and this run does not. A root around the whole home holds every toolchain.
    fn is_anothers(&self, real: &Path) -> bool {
        let is_foreign = |root: &PathBuf| !self.cwd().starts_with(root) && !self.places.holds_home(root);
        self.roots.iter().any(|root| real.starts_with(root) && is_foreign(root))
    }
}
