//! The checks of a set-up that are the same whether or not its server runs.

use agent::definition::Listing;
use api::CheckTopic::{Agents, Database, Git, Runners, Sandbox};
use api::{Check, Runner, SandboxMechanism, SandboxMode};

const OLDEST_GIT: [u32; 2] = [2, 38];
const OLDEST_NODE: u32 = 22;
const MAX_FILES_NAMED: usize = 20;

pub fn sandbox(settings: &workspace::sandbox::Settings) -> Check {
    match (workspace::sandbox::mechanism(settings.namespaces), settings.mode) {
        (_, SandboxMode::Off) => Sandbox.warning(
            "it is off, so an agent's commands can do all that this user can",
            "Remove `sandbox.mode = \"off\"` from the settings, unless a container confines the server",
        ),
        (Ok(SandboxMechanism::Namespaces), mode) => {
            Sandbox.ok(format!("namespaces, Landlock and seccomp confine commands, in {mode} mode"))
        }
        (Ok(SandboxMechanism::Landlock), mode) => {
            Sandbox.ok(format!("Landlock and seccomp confine commands without namespaces, in {mode} mode"))
        }
        (Err(cause), _) => Sandbox.warning(
            cause,
            "Run the server where that holds, such as on Ubuntu 24.04 or in Docker 23 on it. Until then `subagentd run` asks \
             before each command, other clients pass `ask_tools: [\"bash\"]`, or you set `sandbox.mode = \"off\"`",
        ),
    }
}

pub fn full_disk() -> Check {
    Database.failed(
        "Postgres's disk is full",
        "Make room on that disk, and start Postgres again if it has stopped. Runs then go on by themselves",
    )
}

pub fn agents(Listing { agents, problems }: &Listing) -> Vec<Check> {
    let broken = problems.iter().map(|problem| {
        Agents.failed(format!("{}: {}", problem.path, problem.message), "Correct the file, or remove it")
    });
    let doubtful = agents.iter().map(|agent| agent.to_api()).filter(|agent| !agent.warnings.is_empty()).map(|agent| {
        let file = agent.path.as_ref().unwrap_or(&agent.name);
        Agents.warning(
            format!("{file}: {}", agent.warnings.join("; ")),
            "The agent runs; edit its header to be rid of this",
        )
    });
    let mut checks: Vec<_> = broken.chain(doubtful).collect();
    if let more @ 1.. = checks.len().saturating_sub(MAX_FILES_NAMED) {
        checks.truncate(MAX_FILES_NAMED);
        checks.push(Agents.warning(format!("and {more} more files"), "`subagentd agents --json` has them all"));
    }
    checks.insert(0, Agents.ok(format!("{} can be used in this folder", agents.len())));
    checks
}

/// Nobody needs them all, so one that is not ready is no cause for a warning.
pub async fn runners(runners: &[Runner]) -> Vec<Check> {
    let check = |runner: &Runner| match runner.problem.as_ref().zip(runner.fix.as_ref()) {
        None => Runners.ok(format!("{} is ready", runner.name)),
        Some((problem, fix)) => Runners.ok(format!("{} is not ready: {problem}. {fix}", runner.name)),
    };
    let presets = runner::presets();
    let is_from_npm = |it: &Runner| presets.get(&it.name).is_some_and(|preset| preset.command == it.command);
    let node = if runners.iter().any(|it| it.ready && is_from_npm(it)) { old_node().await } else { None };
    runners.iter().map(check).chain(node).collect()
}

async fn old_node() -> Option<Check> {
    let answer = tokio::process::Command::new("node").arg("--version").output().await.ok()?;
    let major: u32 = String::from_utf8_lossy(&answer.stdout).strip_prefix('v')?.split('.').next()?.parse().ok()?;
    let fix = format!("Put Node {OLDEST_NODE} or later on the server's PATH");
    (major < OLDEST_NODE).then(|| Runners.warning(format!("a runner from npm may not start on Node {major}"), fix))
}

pub async fn git() -> Check {
    let answer = tokio::process::Command::new("git").arg("--version").output().await;
    let line = answer.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned()).unwrap_or_default();
    let version: Vec<u32> = line.split([' ', '.']).filter_map(|part| part.parse().ok()).take(2).collect();
    if version[..] >= OLDEST_GIT[..] {
        return Git.ok(line);
    }
    let ([major, minor], found) = (OLDEST_GIT, if line.is_empty() { "git is not on the PATH" } else { &line });
    Git.warning(found, format!("For worktrees, install git {major}.{minor} or later"))
}
