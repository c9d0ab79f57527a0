//! Writes and removes agent files for the API.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use api::text::one_line;
use api::{AgentSource, Code, SandboxMode};
use journal::definition::Definition;
use rustix::fs::{AtFlags, Mode, OFlags};
use workspace::repository::Location;
use workspace::sandbox::Policy;

use super::{Library, Place, key};
use crate::definition::parse;
use crate::definition::places::AGENTS;

/// Leaves room for `.md` within the 255 bytes of a file name.
const MAX_NAME_BYTES: usize = 250;

/// A project whose agents are to be changed.
#[derive(Clone, Copy)]
pub struct Project<'a> {
    pub cwd: &'a Path,
    /// Whether the caller may change a folder above `cwd`, in the same repository.
    pub may_change: &'a dyn Fn(&Path) -> bool,
}

/// The part of the file system that one call may change.
struct Target {
    /// A real path.
    root: PathBuf,
    policy: Policy,
    source: AgentSource,
    /// Where a new file goes.
    folder: PathBuf,
    /// The file that holds the name now.
    existing: Option<PathBuf>,
}

impl Library {
    /// Makes `markdown` the definition of `name` in `project`, or else in the server's home.
    pub fn put(&self, project: Option<Project>, name: &str, markdown: &str) -> api::Result<Arc<Definition>> {
        let name =
            parse::name(name.trim()).map_err(|reason| Code::InvalidRequest.because(format!("name: {reason}")))?;
        let read_as = |stem: &str| parse::sent(markdown, stem, Some(&self.mcp_servers));
        let definition = read_as(name)?;
        if key(&definition.name) != key(name) {
            let detail = format!("the header names the agent `{}`, not `{name}`; make them agree", definition.name);
            return Err(Code::InvalidRequest.because(detail));
        }
        let target = self.target(project, name)?;
        // Without a `name` in its header, the text would take the old file's stem as its name.
        let keeps_name = |path: &&PathBuf| {
            read_as(&path.file_stem().unwrap_or_default().to_string_lossy()).is_ok_and(|it| key(&it.name) == key(name))
        };
        let path = match target.existing.as_ref().filter(keeps_name) {
            Some(path) => path.clone(),
            None => target.new_file(name)?,
        };
        let replaced = target.existing.as_ref().filter(|old| **old != path);
        let replaced = replaced.map(|old| target.confine_link(old)).transpose()?;
        target.policy.write(&target.confine(&path)?, markdown.as_bytes()).map_err(|error| failed(&path, &error))?;
        replaced.map_or(Ok(()), |old| unlink(&old))?;
        let written = self.levels_of(project).find_map(|level| level.claim(&key(name))?.outcome.clone().ok());
        Ok(written.unwrap_or_else(|| Arc::new(Definition { path: Some(path), source: target.source, ..definition })))
    }

    /// Removes the file that defines `name` in `project`, or else in the server's home, and returns its path.
    pub fn delete(&self, project: Option<Project>, name: &str) -> api::Result<PathBuf> {
        let target = self.target(project, name)?;
        let Some(path) = &target.existing else {
            let (root, name) = (target.root.display(), one_line(name, 128));
            return Err(Code::NotFound.because(format!("no agent file in {root} defines `{name}`")));
        };
        unlink(&target.confine_link(path)?).map(|()| path.clone())
    }

    fn levels_of(&self, project: Option<Project>) -> impl Iterator<Item = Arc<super::Level>> {
        let places = match project {
            Some(project) => Place::of_project(&Location::of(project.cwd)).collect(),
            None => vec![Place::User],
        };
        places.into_iter().map(|place| self.level(place))
    }

    fn target(&self, project: Option<Project>, name: &str) -> api::Result<Target> {
        let (top, folder, source) = match project {
            Some(Project { cwd, may_change }) => {
                let location = Location::of(cwd);
                let top = location.up_to_root().filter(|folder| may_change(folder)).last().unwrap_or(cwd);
                (top.to_owned(), AGENTS.in_project(cwd).swap_remove(0), AgentSource::Project)
            }
            None => (AGENTS.of_server(&self.server_home), AGENTS.of_server(&self.server_home), AgentSource::User),
        };
        let policy = self.policy(if project.is_some() { SandboxMode::Workspace } else { SandboxMode::Off }, &top);
        let root = policy.resolve_read(&top).map_err(|error| failed(&top, &error))?;
        let existing = self.levels_of(project).find_map(|level| Some(level.claim(&key(name))?.path.clone()));
        Ok(Target { root, policy, source, folder, existing: existing.filter(|path| path.starts_with(&top)) })
    }
}

impl Target {
    fn new_file(&self, name: &str) -> api::Result<PathBuf> {
        if name.starts_with('.') || name.contains(['/', '\\']) || name.len() > MAX_NAME_BYTES {
            let detail = format!("`{name}` cannot name a file; keep it short, with no slash and no dot in front");
            return Err(Code::InvalidRequest.because(detail));
        }
        let path = self.folder.join(format!("{name}.md"));
        if self.confine_link(&path)?.symlink_metadata().is_ok() {
            let detail =
                format!("{} exists and does not define `{name}`; move it, or use another name", path.display());
            return Err(Code::InvalidRequest.because(detail));
        }
        Ok(path)
    }

    /// The real path of `path`, unless a symlink takes it outside.
    fn confine(&self, path: &Path) -> api::Result<PathBuf> {
        let real = self.policy.resolve_read(path).map_err(|error| failed(path, &error))?;
        if real.starts_with(&self.root) {
            return Ok(real);
        }
        let (path, root) = (path.display(), self.root.display());
        Err(Code::Forbidden.because(format!("{path} leads out of {root} through a symlink; edit the file directly")))
    }

    /// Like [`Self::confine`], but a symlink at the end of `path` is not followed.
    fn confine_link(&self, path: &Path) -> api::Result<PathBuf> {
        Ok(self.confine(path.parent().unwrap_or(path))?.join(path.file_name().unwrap_or_default()))
    }
}

/// Goes down one folder at a time, so that a symlink that was planted after the check is not followed.
fn unlink(real: &Path) -> api::Result<()> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut folders = real.parent().unwrap_or(real).iter();
    let top = rustix::fs::open(folders.next().unwrap_or_default(), flags, Mode::empty());
    top.and_then(|top| folders.try_fold(top, |above, name| rustix::fs::openat(above, name, flags, Mode::empty())))
        .and_then(|folder| rustix::fs::unlinkat(folder, real.file_name().unwrap_or_default(), AtFlags::empty()))
        .map_err(|error| failed(real, &error.into()))
}

fn failed(path: &Path, error: &io::Error) -> api::Error {
    let code = match error.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => Code::Forbidden,
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Code::Unavailable,
        _ => Code::InvalidRequest,
    };
    code.because(format!("cannot change {}: {error}", path.display()))
}
