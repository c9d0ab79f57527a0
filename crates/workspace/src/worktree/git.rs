//! The server's own git commands.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use api::{RunId, SandboxMode};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;

use super::{Archive, GracePeriod, Result, disk};
use crate::checkpoints;
use crate::process::{Command, Lease, SharedSandbox, Signal, Stdio};
use crate::sandbox::{Grants, Policy, Sandbox};

/// A filter that a repository configures may hang, and so does git on a pipe in place of one of its files.
const PATIENCE: Duration = Duration::from_secs(600);
const TIME_TO_STOP: Duration = Duration::from_millis(500);
const MAX_OUTPUT_BYTES: usize = 128 << 20;
const MAX_COMPLAINT_BYTES: usize = 4000;
const MAX_NAMED_FILES: usize = 100;

/// No setting of the user's may run a program, hide a file or refuse one. Commits are flushed, because the files that
/// they hold are removed next. A hook that is defined in the configuration is not affected by `core.hooksPath`.
const SETTINGS: &str = "
    core.hooksPath=/dev/null hook.reference-transaction.enabled=false hook.post-index-change.enabled=false
    hook.post-merge.enabled=false core.fsmonitor=false commit.gpgSign=false gc.auto=0 maintenance.auto=false
    submodule.recurse=false core.safecrlf=false core.quotePath=false core.fsync=committed,reference
    core.fsyncMethod=batch user.useConfigOnly=true i18n.commitEncoding=UTF-8 i18n.logOutputEncoding=UTF-8
";

const FALLBACK_IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "subagentd"),
    ("GIT_AUTHOR_EMAIL", "subagentd@localhost"),
    ("GIT_COMMITTER_NAME", "subagentd"),
    ("GIT_COMMITTER_EMAIL", "subagentd@localhost"),
];

/// Runs git in the server's sandbox.
#[derive(Clone)]
pub struct Git {
    sandbox: Sandbox,
    worktrees: Arc<Path>,
    pub(super) checkpoints: checkpoints::Store,
    /// How many saved folders of ended runs stay.
    pub(super) max_saved_folders: usize,
    /// For the cache of repositories that runs have started from by URL.
    pub(super) max_cache_bytes: u64,
    archive: Option<Arc<dyn Archive>>,
    lease: Lease,
    pub(super) grace: GracePeriod,
    kept: Option<Arc<Mutex<Vec<Repo>>>>,
}

impl Git {
    pub fn new(
        sandbox: Sandbox,
        server_home: &Path,
        checkpoints: checkpoints::Store,
        max_saved_folders: usize,
    ) -> Self {
        let home = server_home.canonicalize().unwrap_or_else(|_| server_home.into());
        let worktrees = home.join("worktrees").into();
        Self {
            sandbox,
            worktrees,
            checkpoints,
            max_saved_folders,
            max_cache_bytes: 0,
            archive: None,
            lease: Lease::forever(),
            grace: GracePeriod::default(),
            kept: None,
        }
    }

    /// Git whose commands are given up when they are too slow for `grace`.
    pub fn with_grace(&self, grace: &GracePeriod) -> Self {
        Self { grace: grace.clone(), ..self.clone() }
    }

    pub fn with_cache_of(self, max_cache_bytes: u64) -> Self {
        Self { max_cache_bytes, ..self }
    }

    /// Git that can work on worktrees which started from a URL.
    pub fn with_archive(&self, archive: Arc<dyn Archive>) -> Self {
        Self { archive: Some(archive), ..self.clone() }
    }

    pub(super) fn archive(&self) -> Result<&dyn Archive> {
        self.archive.as_deref().ok_or_else(|| "its files are in a database that cannot be reached from here".into())
    }

    pub(super) fn leased(&self, lease: Lease) -> Self {
        Self { lease, ..self.clone() }
    }

    /// Git for one operation, which keeps each sandbox that it makes, since that costs as much as several commands.
    /// A sandbox goes on seeing the folders that it was granted, so the operation must not replace one.
    pub(super) fn keeping_sandboxes(&self) -> Self {
        Self { kept: Some(Arc::default()), ..self.clone() }
    }

    pub fn worktrees(&self) -> &Path {
        &self.worktrees
    }

    /// A path in the server's home.
    pub(super) fn in_home(&self, name: &str) -> PathBuf {
        self.worktrees.with_file_name(name)
    }

    pub(super) fn folder_of(&self, run: RunId) -> PathBuf {
        self.worktrees.join(run.to_string())
    }

    pub(super) fn is_sandboxed(&self) -> bool {
        self.sandbox.mode() != SandboxMode::Off
    }

    /// Git in `folder`, which may write to that and reach what `grants` name.
    pub(super) fn within(&self, folder: &Path, grants: Grants) -> Repo {
        let Some(kept) = &self.kept else { return self.in_new_sandbox(folder, grants) };
        let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
        let repo = kept.iter().find(|it| it.folder == folder && it.grants == grants).cloned().unwrap_or_else(|| {
            // With `self` in it, the list would never be dropped.
            kept.push(Self { kept: None, ..self.clone() }.in_new_sandbox(folder, grants));
            kept[kept.len() - 1].clone()
        });
        Repo { git: self.clone(), ..repo }
    }

    fn in_new_sandbox(&self, folder: &Path, grants: Grants) -> Repo {
        let mode = if self.is_sandboxed() { SandboxMode::Workspace } else { SandboxMode::Off };
        let policy = self.sandbox.policy(mode, folder, grants.clone());
        let sandbox = Arc::new(SharedSandbox::new(policy.clone(), self.lease.clone()).with_grace(2 * TIME_TO_STOP));
        Repo {
            policy,
            sandbox,
            git: self.clone(),
            folder: folder.into(),
            grants,
            variables: Vec::new(),
            settings: Vec::new(),
        }
    }
}

/// One way into a repository: the folders that git is told to use, and what it may write to.
#[derive(Clone)]
pub struct Repo {
    pub policy: Policy,
    sandbox: Arc<SharedSandbox>,
    git: Git,
    folder: PathBuf,
    grants: Grants,
    variables: Vec<(&'static str, OsString)>,
    settings: Vec<&'static str>,
}

impl Repo {
    /// Naming both keeps git from following a `.git` file, which a run can rewrite.
    pub fn stored_in(self, own: &Path, common: &Path) -> Self {
        self.with("GIT_DIR", own).with("GIT_COMMON_DIR", common)
    }

    pub fn with(mut self, variable: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((variable, value.as_ref().into()));
        self
    }

    pub fn configured(mut self, settings: &'static str) -> Self {
        self.settings.extend(settings.split_whitespace());
        self
    }

    pub fn granted(mut self, Grants { readable, writable }: Grants) -> Self {
        self.grants.readable.extend(readable);
        self.grants.writable.extend(writable);
        Self { variables: self.variables, settings: self.settings, ..self.git.within(&self.folder, self.grants) }
    }

    pub fn reading(self, folders: impl IntoIterator<Item = PathBuf>) -> Self {
        self.granted(Grants { readable: folders.into_iter().collect(), writable: Vec::new() })
    }

    /// Git with an empty index of its own, which lasts as long as the folder that is returned.
    pub fn with_scratch_index(&self, parent: &Path) -> Result<(Self, TempDir)> {
        let scratch = TempDir::new_in(parent).map_err(disk::cannot("write to", parent))?;
        let repo = self.clone().granted(Grants { readable: Vec::new(), writable: vec![scratch.path().into()] });
        Ok((repo.with("GIT_INDEX_FILE", scratch.path().join("index")).configured("core.splitIndex=false"), scratch))
    }

    pub fn git<'a>(&self, name: &'a str, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Call<'a> {
        let settings = SETTINGS.split_whitespace().chain(self.settings.iter().copied());
        let command = Command::new("git")
            .args(settings.flat_map(|setting| ["-c", setting]))
            .arg(name)
            .args(args)
            .cwd(&self.folder)
            .envs([("LC_ALL", "C"), ("GIT_OPTIONAL_LOCKS", "0")])
            .envs(self.variables.iter().map(|(name, value)| (name, value)))
            // On this signal git removes its lock files.
            .end_with(Signal::TERM, TIME_TO_STOP);
        Call { name, command, sandbox: self.sandbox.clone(), input: &[], grace: self.git.grace.clone() }
    }

    /// The object that each of `names` stands for, if any.
    pub async fn resolve<const N: usize>(&self, names: [&str; N]) -> Result<[Option<String>; N]> {
        let input = names.join("\n") + "\n";
        let answers = self.git("cat-file", ["--batch-check=%(objectname)"]).input(input.as_bytes()).text().await?;
        let mut answers = answers.lines();
        Ok(names.map(|_| answers.next().filter(|answer| !answer.contains(' ')).map(str::to_owned)))
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String> {
        self.git("rev-parse", ["--verify", &format!("{commit}^{{tree}}")]).text().await
    }

    /// The full name of the branch that is checked out, if any.
    pub async fn current_branch(&self) -> Result<Option<String>> {
        self.git("symbolic-ref", ["--quiet", "HEAD"]).answer().await
    }

    pub async fn contains(&self, commit: &str, ancestor: &str) -> Result<bool> {
        Ok(commit == ancestor || self.git("merge-base", ["--is-ancestor", ancestor, commit]).answer().await?.is_some())
    }

    /// Those of `commits` that no other one contains, in the order given.
    pub async fn tips<'a>(&self, commits: impl IntoIterator<Item = &'a str>) -> Result<Vec<&'a str>> {
        let mut tips = Vec::new();
        for commit in commits {
            if !tips.contains(&commit) {
                tips.push(commit);
            }
        }
        if tips.len() > 1 {
            let independent = self.git("merge-base", ["--independent"].iter().chain(&tips)).text().await?;
            tips.retain(|commit| independent.contains(commit));
        }
        Ok(tips)
    }

    /// Commits in the user's name, if git knows one.
    pub async fn commit(&self, tree: &str, parents: &[&str], message: &str) -> Result<String> {
        let message = format!("{}\n", message.replace('\0', ""));
        let args = || parents.iter().flat_map(|parent| ["-p", parent]).chain(["--no-gpg-sign", tree]);
        let call = || self.git("commit-tree", args()).input(message.as_bytes());
        match call().text().await {
            Ok(commit) => Ok(commit),
            Err(_) => call().anonymous().text().await,
        }
    }
}

#[must_use]
pub struct Call<'a> {
    name: &'a str,
    command: Command,
    sandbox: Arc<SharedSandbox>,
    input: &'a [u8],
    grace: GracePeriod,
}

impl<'a> Call<'a> {
    pub fn input(self, input: &'a [u8]) -> Self {
        Self { input, ..self }
    }

    pub fn anonymous(self) -> Self {
        Self { command: self.command.envs(FALLBACK_IDENTITY), ..self }
    }

    /// Whatever its exit status.
    pub async fn attempt(self) -> Result<Output> {
        let run = async {
            let mut output =
                self.sandbox.spawn(self.command.piped()).await?.output(self.input, MAX_OUTPUT_BYTES).await?;
            let notes = self.sandbox.take_notes().await;
            if let Some(note) = notes.first().filter(|_| !output.status.success()) {
                output.stderr.extend(note.text.bytes());
            }
            Ok(output)
        };
        with_timeout(self.name, &self.grace, run).await
    }

    pub async fn run(self) -> Result<Output> {
        let name = self.name;
        let output = self.attempt().await?;
        if output.status.success() { Ok(output) } else { Err(format!("git {name} failed: {}", complaint(&output))) }
    }

    /// The output of a command that says "no" or "none" with the status 1.
    pub async fn answer(self) -> Result<Option<String>> {
        let name = self.name;
        let output = self.attempt().await?;
        match output.status.code() {
            Some(0) => Ok(Some(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())),
            Some(1) => Ok(None),
            _ => Err(format!("git {name} failed: {}", complaint(&output))),
        }
    }

    /// The paths that `-z` asked for.
    pub async fn paths(self) -> Result<Vec<PathBuf>> {
        Ok(fields(&self.run().await?.stdout).map(path_of).collect())
    }

    pub async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run().await?.stdout).trim_end().to_owned())
    }

    /// The start of the output. Git is ended once it has printed that much.
    pub async fn head(self, max_bytes: usize) -> Result<Vec<u8>> {
        let read = async {
            let mut child = self.sandbox.spawn(self.command.stdout(Stdio::Piped)).await?;
            let mut bytes = Vec::new();
            if let Some(stdout) = child.stdout.take() {
                stdout.take(max_bytes as u64).read_to_end(&mut bytes).await?;
            }
            if bytes.len() < max_bytes && !child.wait().await?.success() {
                return Err(io::Error::other("it failed part of the way"));
            }
            Ok(bytes)
        };
        with_timeout(self.name, &self.grace, read).await
    }
}

async fn with_timeout<T>(name: &str, grace: &GracePeriod, work: impl Future<Output = io::Result<T>>) -> Result<T> {
    let work = Box::pin(work);
    match grace.limit(&format!("git {name}"), async { Ok(tokio::time::timeout(PATIENCE, work).await) }).await? {
        Ok(Err(error)) if error.kind() == io::ErrorKind::NotFound => {
            Err(format!("cannot run git {name}: {error}; worktrees need git 2.38 or later on the server's PATH"))
        }
        Ok(result) => result.map_err(|error| format!("cannot run git {name}: {error}")),
        Err(_) => Err(format!("git {name} did not finish in {} s", PATIENCE.as_secs())),
    }
}

/// What git said about a failure.
pub fn complaint(output: &Output) -> String {
    match String::from_utf8_lossy(&output.stderr).trim() {
        "" => output.status.to_string(),
        said => api::text::tail(said, MAX_COMPLAINT_BYTES).to_owned(),
    }
}

/// The fields of output that `-z` asked for.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

pub fn path_of(field: &[u8]) -> PathBuf {
    OsStr::from_bytes(field).into()
}

/// Input for a command that reads paths with `-z`.
pub fn path_list(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat()).collect()
}

/// Paths for a sentence.
pub fn named(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    let mut names = paths.into_iter().map(|path| path.as_ref().display().to_string());
    let first = names.by_ref().take(MAX_NAMED_FILES).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
