//! What a run has changed.

use std::path::PathBuf;

use api::{Code, Diff, FileChange, FileStatus};
use serde::{Deserialize, Serialize};

use super::git::{Git, Repo, fields};
use super::record::Record;
use super::snapshot::Snapshot;
use super::{Plan, Result, ignored};

const MAX_PATCH_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Changes {
    pub base: String,
    /// A commit or a tree.
    pub latest: String,
    /// A tree of the files that the agent wrote to ignored paths.
    pub ignored: Option<String>,
}

impl Plan {
    /// The changes that have been saved, or with `written` those in the folder. That lists the files that the agent has
    /// written with its tools.
    pub async fn diff(&self, git: &Git, shown: &api::Worktree, written: Option<&[PathBuf]>) -> api::Result<Diff> {
        let diff = async {
            let in_folder = match written {
                Some(written) => self.changes_in_folder(git, shown, written).await?,
                None => None,
            };
            let changes = match in_folder {
                Some(changes) => changes,
                None if shown.branch.is_none() && !shown.merged => return Ok(Diff::default()),
                None => self.saved_changes(git, shown).await?,
            };
            changes.render(&self.both_repositories(git)?).await
        };
        let unreadable = |fault: String| Code::NoWorktree.because(format!("the run's changes cannot be read: {fault}"));
        diff.await.map_err(unreadable)
    }

    async fn changes_in_folder(
        &self,
        git: &Git,
        shown: &api::Worktree,
        written: &[PathBuf],
    ) -> Result<Option<Changes>> {
        if !self.has_folder() {
            return Ok(None);
        }
        self.convert_once(git).await?;
        let look = async {
            let snapshot = Snapshot::take(git, self).await?;
            let [head, merging] = snapshot.repo.resolve(["HEAD^{commit}", "MERGE_HEAD^{commit}"]).await?;
            let mut base = self.merge_base(git, head.as_ref().unwrap_or(&self.base_sha)).await?;
            // In the middle of a merge of its target, the folder has changes that are not the run's.
            if let Some(merging) = merging
                && let later = self.merge_base(git, &merging).await?
                && snapshot.repo.contains(&later, &base).await?
            {
                base = later;
            }
            let ignored = ignored::record(self, &snapshot, written).await?;
            Ok(Changes { base, latest: snapshot.tree, ignored })
        };
        // This fails when a file vanishes under it, and may see half a folder when that is removed meanwhile.
        match (look.await, &shown.head_sha) {
            _ if !self.has_folder() => Ok(None),
            (Ok(changes), _) => Ok(Some(changes)),
            (Err(_), Some(head)) => {
                Ok(Some(Changes { base: self.merge_base(git, head).await?, latest: head.clone(), ignored: None }))
            }
            (Err(fault), None) => Err(fault),
        }
    }

    async fn saved_changes(&self, git: &Git, shown: &api::Worktree) -> Result<Changes> {
        let (record, head) = (Record::read(&self.path), shown.head_sha.as_ref().unwrap_or(&self.start));
        if shown.merged {
            let since_base = || Changes { base: self.base_sha.clone(), latest: head.clone(), ignored: None };
            return Ok(record.merged.unwrap_or_else(since_base));
        }
        let [tip] = self.both_repositories(git)?.resolve([&self.branch_ref()]).await?;
        let latest = tip.unwrap_or_else(|| head.clone());
        Ok(Changes { base: self.merge_base(git, &latest).await?, latest, ignored: record.ignored })
    }

    /// The latest commit of the user's in the history of `tip`: one that is on the target, or that was when the run
    /// started. So what the user has since rebased or dropped does not become the run's work.
    pub(super) async fn merge_base(&self, git: &Git, tip: &str) -> Result<String> {
        if self.sent().is_some() {
            // Even if the run has rewritten that commit, the uncommitted work in it is the user's.
            return Ok(self.users_base().into());
        }
        let repo = self.both_repositories(git)?;
        let target = match self.require_users_repository() {
            Ok(()) => self.default_target(git).await.ok(),
            Err(_) => None,
        };
        let [target] = match target {
            Some(name) => repo.resolve([&format!("refs/heads/{name}")]).await?,
            None => [None],
        };
        let commits = [tip, self.users_base()].into_iter().chain(target.as_deref());
        Ok(repo.git("merge-base", commits).answer().await?.unwrap_or_else(|| self.base_sha.clone()))
    }

    /// Git that reads the user's refs, and the objects of both the user and the run.
    pub(super) fn both_repositories(&self, git: &Git) -> Result<Repo> {
        match self.require_users_repository() {
            Ok(()) => Ok(self.lend_objects(git, self.users_checkout(git))),
            Err(_) if self.git_dir().exists() => Ok(self.repository(git)),
            Err(gone) => Err(gone),
        }
    }
}

impl Changes {
    async fn render(&self, repo: &Repo) -> Result<Diff> {
        let mut diff = render(repo, &self.base, &self.latest).await?;
        if let Some(ignored) = &self.ignored {
            let more = render(repo, &repo.empty_tree().await?, ignored).await?;
            diff.files.extend(more.files);
            diff.files.sort_by(|one, other| one.path.cmp(&other.path));
            if !diff.truncated {
                let room = MAX_PATCH_BYTES - diff.patch.len();
                diff.truncated = more.truncated || more.patch.len() > room;
                diff.patch += api::text::head(&more.patch, room);
            }
        }
        Ok(diff)
    }
}

/// The differences between two trees or commits.
pub async fn render(repo: &Repo, from: &str, to: &str) -> Result<Diff> {
    let common = ["-r", "--find-renames", "--no-ext-diff", "--no-textconv", from, to];
    let (summary, patch) = tokio::try_join!(
        repo.git("diff-tree", ["-z", "--raw", "--numstat"].iter().chain(&common)).run(),
        repo.git("diff-tree", ["--patch"].iter().chain(&common)).head(MAX_PATCH_BYTES + 1),
    )?;
    let files = parse(&summary.stdout).ok_or("git's list of changes is not understood")?;
    let patch = String::from_utf8_lossy(&patch);
    let truncated = patch.len() > MAX_PATCH_BYTES;
    Ok(Diff { patch: api::text::head(&patch, MAX_PATCH_BYTES).to_owned(), truncated, files })
}

/// Reads a `--raw` entry for each file, and then a `--numstat` entry for each, in the same order.
pub(super) fn parse(summary: &[u8]) -> Option<Vec<FileChange>> {
    let mut fields = fields(summary).map(String::from_utf8_lossy).peekable();
    let mut files = Vec::new();
    while let Some(entry) = fields.next_if(|field| field.starts_with(':')) {
        let status = match entry.rsplit(' ').next()?.chars().next()? {
            'A' => FileStatus::Added,
            'D' => FileStatus::Deleted,
            'R' => FileStatus::Renamed,
            _ => FileStatus::Modified,
        };
        let old_path = if status == FileStatus::Renamed { Some(fields.next()?.into_owned()) } else { None };
        let path = fields.next()?.into_owned();
        files.push(FileChange { path, old_path, status, additions: 0, deletions: 0, binary: false });
    }
    for file in &mut files {
        let entry = fields.next()?;
        let mut counts = entry.split('\t').map(str::parse);
        match (counts.next()?, counts.next()?) {
            (Ok(additions), Ok(deletions)) => (file.additions, file.deletions) = (additions, deletions),
            _ => file.binary = true,
        }
        if file.old_path.is_some() {
            fields.nth(1)?;
        }
    }
    Some(files)
}
