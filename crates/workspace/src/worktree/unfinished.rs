//! Finding a rebase or a conflict that the agent has left unresolved, which no commit of the server's may conclude.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::PathBuf;

use super::git::{Git, Repo, fields, named, path_of};
use super::record::Record;
use super::snapshot::Snapshot;
use super::{Plan, Result};

const MARKER: &str = "^(<{7,}|>{7,}) ";
/// How the log of `HEAD` starts the entry of a commit that may have ended a conflict.
const RESOLUTIONS: [&str; 5] = ["commit (merge)", "commit (cherry-pick)", "commit: Revert", "rebase (continue)", "am:"];
const MAX_SEARCHED_FILES: usize = 1000;

/// Says what is unfinished, with the files that it concerns. The markers in `intended` are the agent's own.
pub async fn find(
    git: &Git,
    plan: &Plan,
    snapshot: &Snapshot,
    intended: &[PathBuf],
    record: &mut Record,
) -> Result<Option<String>> {
    let mut conflicts = Conflicts::of(&plan.worktree(git, &plan.path)).await?;
    conflicts.closed.extend(record.conflicted.iter().map(PathBuf::from));
    let known = conflicts.open.keys().chain(&conflicts.closed);
    record.conflicted = known.filter_map(|path| path.to_str()).map(str::to_owned).collect();
    let mut files = conflicts.untouched(snapshot).await?;
    files.extend(conflicts.still_marked(git, plan, snapshot, intended).await?);
    let is_rebasing = ["rebase-merge", "rebase-apply"].iter().any(|name| plan.git_dir().join(name).exists());
    Ok(match (is_rebasing, files.is_empty()) {
        (true, true) => Some("a rebase is unfinished".into()),
        (true, false) => Some(format!("a rebase is unfinished, with conflicts in {}", named(files))),
        (false, false) => Some(format!("conflicts are unresolved in {}", named(files))),
        (false, true) => None,
    })
}

/// The files that git remembers having had conflicts in.
struct Conflicts {
    /// Those that the index still lists, with the version that git leaves in place when it can write no markers.
    open: BTreeMap<PathBuf, String>,
    /// Those that have been staged or committed since.
    closed: BTreeSet<PathBuf>,
}

impl Conflicts {
    async fn of(repo: &Repo) -> Result<Self> {
        let (unmerged, staged, log) = tokio::try_join!(
            repo.git("ls-files", ["-z", "--unmerged"]).attempt(),
            repo.git("ls-files", ["-z", "--resolve-undo"]).attempt(),
            repo.git("log", ["--walk-reflogs", "--no-show-signature", "--format=%H %gs", "HEAD", "--"]).attempt(),
        )?;
        let mut open = BTreeMap::new();
        for (path, id, _) in entries(&unmerged.stdout).filter(|(.., stage)| *stage != "1") {
            open.entry(path).or_insert_with(|| id.to_owned());
        }
        let mut closed: BTreeSet<_> = entries(&staged.stdout).map(|(path, ..)| path).collect();
        let log = String::from_utf8_lossy(&log.stdout);
        let resolving = log.lines().filter_map(|line| line.split_once(' '));
        let resolving = resolving.filter(|(_, action)| RESOLUTIONS.iter().any(|start| action.starts_with(start)));
        let commits: String = resolving.map(|(commit, _)| format!("{commit}\n")).collect();
        if !commits.is_empty() {
            let args = ["--stdin", "-r", "-c", "-z", "--name-only", "--no-commit-id"];
            closed.extend(repo.git("diff-tree", args).input(commits.as_bytes()).paths().await?);
        }
        Ok(Self { open, closed })
    }

    /// Such as a binary file, or one that the other side has deleted.
    async fn untouched(&self, snapshot: &Snapshot) -> Result<BTreeSet<PathBuf>> {
        if self.open.is_empty() {
            return Ok(BTreeSet::new());
        }
        let index = snapshot.repo.git("ls-files", ["-z", "--stage"]).run().await?.stdout;
        let untouched = entries(&index).filter(|(path, id, _)| self.open.get(path).is_some_and(|left| left == id));
        let mut untouched: Vec<_> = untouched.map(|(path, ..)| path).collect();
        // Where git did write markers, the run's own version is back because the agent has chosen it.
        if let [Some(as_merged)] = snapshot.repo.resolve(["AUTO_MERGE^{tree}"]).await? {
            let had_markers = marked(&snapshot.repo, &as_merged, &untouched).await?;
            untouched.retain(|path| !had_markers.contains(path));
        }
        Ok(untouched.into_iter().collect())
    }

    /// Git forgets some conflicts, such as those of a squash or a stash, at the next reset or checkout. So the first
    /// markers that a command puts in a file of the user's count too. In any other file, such as a new fixture, markers
    /// are just its content.
    async fn still_marked(
        &self,
        git: &Git,
        plan: &Plan,
        Snapshot { repo, tree, .. }: &Snapshot,
        intended: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        // The files with more or fewer markers than `base` has in them.
        let changed = |base: &str, filter: &str| {
            let args =
                ["-r", "-z", "--name-only", "--no-textconv", filter, "--pickaxe-regex", "-S", MARKER, base, tree];
            repo.git("diff-tree", args).paths()
        };
        if changed(&plan.base_sha, "--diff-filter=AM").await?.is_empty() {
            return Ok(Vec::new());
        }
        let [head] = repo.resolve(["HEAD^{commit}"]).await?;
        let base = plan.merge_base(git, head.as_ref().unwrap_or(&plan.base_sha)).await?;
        let mut files = marked(repo, tree, &changed(&base, "--diff-filter=AM").await?).await?;
        let (modified, were_marked) = (changed(&base, "--diff-filter=M").await?, marked(repo, &base, &files).await?);
        let is_newly_marked =
            |file: &PathBuf| modified.contains(file) && !were_marked.contains(file) && !intended.contains(file);
        files.retain(|file| self.open.contains_key(file) || self.closed.contains(file) || is_newly_marked(file));
        Ok(files)
    }
}

/// Those of `files` that have markers in `tree`.
async fn marked(repo: &Repo, tree: &str, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
    if files.is_empty() {
        return Ok(Vec::new());
    }
    let flags = ["--no-color", "-l", "-z", "-E", MARKER, tree, "--"].map(OsStr::new);
    let args = flags.into_iter().chain(files.iter().take(MAX_SEARCHED_FILES).map(|file| file.as_os_str()));
    let found = repo.clone().with("GIT_LITERAL_PATHSPECS", "1").git("grep", args).answer().await?.unwrap_or_default();
    // Each name follows the tree's and a colon.
    Ok(fields(found.as_bytes()).filter_map(|name| name.get(tree.len() + 1..)).map(path_of).collect())
}

/// The path, object id and stage of each entry that `git ls-files` has listed.
pub(super) fn entries(listed: &[u8]) -> impl Iterator<Item = (PathBuf, &str, &str)> {
    fields(listed).filter_map(|entry| {
        let tab = memchr::memchr(b'\t', entry)?;
        let (id, stage) = str::from_utf8(&entry[..tab]).ok()?.split_once(' ')?.1.split_once(' ')?;
        Some((path_of(&entry[tab + 1..]), id, stage))
    })
}
