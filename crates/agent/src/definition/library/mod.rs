//! Finds agents by name: in the project, then among the user's, then among the built-in ones.

mod cache;
mod edit;
mod level;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use api::text::one_line;
use api::{AgentProblem, AgentSource, Code, SandboxMode};

use self::cache::Cache;
pub use self::edit::Project;
use journal::definition::Definition;
use workspace::repository::Location;
use workspace::sandbox::{Grants, Policy, Sandbox};

use self::level::{Level, Scan};
use super::places::AGENTS;
use super::{builtin, parse};

const MAX_NAMES_IN_ERROR: usize = 100;

/// Every method blocks on the file system, and sees each edit that was finished before the call.
pub struct Library {
    server_home: PathBuf,
    user_home: Option<PathBuf>,
    mcp_servers: Vec<String>,
    sandbox: Sandbox,
    cache: Cache<Place, Level>,
}

#[derive(Debug, Default)]
pub struct Listing {
    /// In the order of precedence.
    pub agents: Vec<Arc<Definition>>,
    pub problems: Vec<AgentProblem>,
}

/// Whose agent folders make up one level of the search.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Place {
    Project(PathBuf),
    User,
}

impl Place {
    fn of_project(cwd: &Location) -> impl Iterator<Item = Self> {
        cwd.up_to_root().map(|folder| Self::Project(folder.to_owned()))
    }
}

impl Library {
    pub fn new(server_home: &Path, user_home: Option<&Path>, sandbox: Sandbox, mcp_servers: Vec<String>) -> Self {
        let (server_home, user_home) = (server_home.to_owned(), user_home.map(Path::to_owned));
        Self { server_home, user_home, mcp_servers, sandbox, cache: Cache::default() }
    }

    /// The first definition of `name`, in any letter case. One that is broken or disabled still hides the later ones.
    pub fn find(&self, cwd: &Location, name: &str) -> api::Result<Arc<Definition>> {
        let key = key(name);
        let claimed = self.levels(cwd).find_map(|level| Some(level.claim(&key)?.definition()));
        match claimed.or_else(|| builtin::named(&key).cloned().map(Ok)).transpose()? {
            Some(definition) if definition.enabled => Ok(definition),
            Some(disabled) => {
                let path = disabled.path.clone().unwrap_or_default();
                Err(self.unknown(cwd, name, &format!(" ({} disables it)", path.display())))
            }
            None => Err(self.explain_absence(cwd, name)),
        }
    }

    pub fn list(&self, cwd: &Location) -> Listing {
        let (mut listing, mut taken, mut reported) = (Listing::default(), HashSet::new(), HashSet::new());
        for level in self.levels(cwd) {
            let winners = level.claims.iter().filter(|claim| taken.insert(claim.key.clone()));
            listing.agents.extend(winners.filter_map(|claim| claim.outcome.clone().ok()).filter(|agent| agent.enabled));
            // When the project is the user's home, two levels share a folder.
            listing.problems.extend(level.problems.iter().filter(|found| reported.insert(found.path.clone())).cloned());
        }
        listing.agents.extend(builtin::ALL.iter().filter(|agent| !taken.contains(&key(&agent.name))).cloned());
        listing
    }

    /// Like [`super::parse_inline`], with warnings about MCP servers that are not configured.
    pub fn parse_inline(&self, text: &str) -> api::Result<Definition> {
        parse::sent(text, parse::INLINE_NAME, Some(&self.mcp_servers))
    }

    /// A level is checked only when it is reached.
    fn levels(&self, cwd: &Location) -> impl Iterator<Item = Arc<Level>> {
        Place::of_project(cwd).chain([Place::User]).map(|place| self.level(place))
    }

    fn level(&self, place: Place) -> Arc<Level> {
        self.cache.get(place, |place| {
            let (source, policy, folders) = match place {
                Place::Project(base) => {
                    (AgentSource::Project, self.policy(SandboxMode::ReadOnly, base), AGENTS.in_project(base))
                }
                Place::User => (
                    AgentSource::User,
                    self.policy(SandboxMode::Off, &self.server_home),
                    AGENTS.of_user(&self.server_home, self.user_home.as_deref()),
                ),
            };
            Scan::new(source, &policy, &self.mcp_servers).run(&folders)
        })
    }

    /// A repository chooses where its symlinks lead, so its agent files are read as a run would read them.
    fn policy(&self, mode: SandboxMode, base: &Path) -> Policy {
        let grants = Grants { readable: vec![AGENTS.of_server(&self.server_home)], writable: Vec::new() };
        self.sandbox.policy(mode, &base.canonicalize().unwrap_or_else(|_| base.to_owned()), grants)
    }

    /// The error for a name that nothing claims. A file of that name is probably what the caller meant.
    fn explain_absence(&self, cwd: &Location, name: &str) -> api::Error {
        let is_namesake = |path: &Path| {
            key(&path.file_stem().unwrap_or_default().to_string_lossy()).trim_end_matches(".md") == key(name)
        };
        for level in self.levels(cwd) {
            if let Some(problem) = level.problems.iter().find(|problem| is_namesake(problem.path.as_ref())) {
                return Code::InvalidAgent.because(format!("{}: {}", problem.path, problem.message));
            }
            if let Some((path, why)) = level.passed_over.iter().find(|(path, _)| is_namesake(path)) {
                return self.unknown(cwd, name, &format!(" ({} {why})", path.display()));
            }
        }
        self.unknown(cwd, name, "")
    }

    fn unknown(&self, cwd: &Location, name: &str, hint: &str) -> api::Error {
        let agents = self.list(cwd).agents;
        let names: Vec<_> = agents.iter().take(MAX_NAMES_IN_ERROR).map(|agent| agent.name.as_str()).collect();
        let others = match agents.len() - names.len() {
            _ if names.is_empty() => "none".to_owned(),
            0 => names.join(", "),
            more => format!("{} and {more} more", names.join(", ")),
        };
        Code::UnknownAgent.because(format!("there is no agent `{}`{hint}; available: {others}", one_line(name, 128)))
    }
}

/// What all the spellings of a name have in common.
fn key(name: &str) -> String {
    name.trim().to_lowercase()
}
