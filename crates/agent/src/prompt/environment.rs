//! Where and when a run works: its folder, its sandbox, the date and what is uncommitted.

use api::SandboxMode;
use api::text::{one_line, preview};
use journal::definition::Definition;
use journal::tool::Tool;
use workspace::network::Network;
use workspace::repository::{Head, Repository};
use workspace::sandbox::Policy;
use workspace::tools::Wording;

use super::Surroundings;

const IN_WORKTREE: &str = "\nThis is a git repository of its own. Its changes are saved to that branch when the run ends, \
    so end on it, with no conflict or rebase unfinished.";
const MAX_STATUS_LINES: usize = 40;
const MAX_NAMED_HOSTS: usize = 20;

/// What is the same for each run of an agent in one folder.
pub fn place(definition: &Definition, surroundings: &Surroundings) -> String {
    let (folder, git, afterword) = match surroundings.worktree {
        Some((folder, branch)) => (folder, on_branch(branch), IN_WORKTREE),
        None => (&*surroundings.cwd.folder, git_line(surroundings.cwd.repository.as_ref()), ""),
    };
    let mut lines =
        vec![format!("Working folder: {}", folder.display()), format!("Platform: {}", std::env::consts::OS), git];
    if surroundings.wording == Wording::Full && !definition.tools.is_empty() {
        lines.push(format!("Sandbox: {}", files_line(surroundings.policy)));
        if has_any(definition, &[Tool::Bash, Tool::WebFetch]) {
            lines.push(format!("Network: {}", network_line(definition, surroundings.policy)));
        }
    }
    format!("<environment>\n{}\n</environment>{afterword}", lines.join("\n"))
}

pub fn date() -> String {
    format!("This run began on {} (UTC).", journal::now().date_naive())
}

/// It costs a process, so it is only for a run that could harm somebody's uncommitted work.
pub fn uncommitted(definition: &Definition, surroundings: &Surroundings) -> Option<String> {
    let may_change_files = has_any(definition, &[Tool::Write, Tool::Edit, Tool::Bash])
        && surroundings.policy.mode() != SandboxMode::ReadOnly;
    if !may_change_files || surroundings.worktree.is_some() || surroundings.wording == Wording::Brief {
        return None;
    }
    let status = (surroundings.git_status)(surroundings.policy)?;
    let mut lines = status.lines();
    let mut shown: Vec<_> = lines.by_ref().take(MAX_STATUS_LINES).map(|line| preview(line, 200)).collect();
    shown.extend(Some(lines.count()).filter(|&more| more > 0).map(|more| format!("[and {more} more]")));
    Some(match shown.is_empty() {
        true => "`git status` was clean then.".to_owned(),
        false => format!(
            "`git status --short` showed this uncommitted work then. It is not yours, so keep it.\n\
             <git_status>\n{}\n</git_status>",
            shown.join("\n")
        ),
    })
}

fn has_any(definition: &Definition, tools: &[Tool]) -> bool {
    tools.iter().any(|tool| definition.tools.contains(tool))
}

fn git_line(repository: Option<&Repository>) -> String {
    let Some(repository) = repository else { return "Not a git repository.".to_owned() };
    match repository.head() {
        Some(Head::Branch(branch)) => on_branch(&branch),
        Some(Head::Detached(commit)) => format!("Git branch: none, detached at {commit}"),
        None => on_branch("unknown"),
    }
}

fn on_branch(branch: &str) -> String {
    format!("Git branch: {}", one_line(branch, 250))
}

fn files_line(policy: &Policy) -> &'static str {
    match policy.mode() {
        SandboxMode::Off => "none. What you do acts on the user's real machine.",
        _ if policy.needs_commands_approved() => "none for commands, so the user approves each one.",
        SandboxMode::ReadOnly => {
            "read-only. You can read the project, the system and its toolchains, and write only in $TMPDIR and ~, \
             which are private to this run."
        }
        SandboxMode::Workspace => {
            "you can read the project, the system and its toolchains. You can write in the working folder, and in \
             $TMPDIR and ~, which are private to this run."
        }
    }
}

fn network_line(definition: &Definition, policy: &Policy) -> String {
    let proxy = match policy.network() {
        Network::Open => return "open.".to_owned(),
        Network::Closed => return "off.".to_owned(),
        Network::Proxied(_) if !definition.network.is_empty() => {
            return "limited to some hosts for this run.".to_owned();
        }
        Network::Proxied(proxy) => proxy,
    };
    let listed: String = proxy.allow_hosts().iter().take(MAX_NAMED_HOSTS).map(|host| format!(", {host}")).collect();
    let others = if definition.never_asks { "are closed" } else { "need the user's approval" };
    format!("open to package registries, the repository's remotes{listed}. Other hosts {others}.")
}
