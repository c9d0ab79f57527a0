//! Committing what is left in a worktree to its branch, in whatever state the run has left it, and publishing that.

use std::path::PathBuf;

use journal::{Checkpoint, Checkpoints, Digest};

use super::git::named;
use super::history::Commit;
use super::record::Record;
use super::snapshot::Snapshot;
use super::trees::Merge;
use super::{Files, Plan, Result, Worktree, disk, ignored, message, nested, unfinished};
use crate::checkpoints::Recorder;

/// The files that agents have written with their tools, from the top of the folder.
#[derive(Default)]
pub struct Written {
    pub files: Vec<PathBuf>,
    /// Those in which they have written conflict markers themselves.
    pub with_markers: Vec<PathBuf>,
}

impl Written {
    pub fn add(&mut self, run: &Checkpoints) {
        self.files.extend(run.written.iter().map(PathBuf::from));
        self.with_markers.extend(run.with_markers.iter().map(PathBuf::from));
    }
}

#[derive(Debug)]
pub struct Saved {
    pub head_sha: String,
    pub has_changes: bool,
    /// Work that the branch does not hold, for which the folder must stay.
    pub left_out: Option<String>,
    /// That work is an unresolved conflict or rebase, so the branch is not fit to merge.
    pub is_unfinished: bool,
    /// Names the stashes and other branches that hold commits of the run's which its own branch lacks.
    pub warning: Option<String>,
    /// How the folder changed, if the run had ended away from its branch.
    pub checkpoint: Option<Checkpoint>,
}

impl Plan {
    pub fn starts_with_changes(&self) -> bool {
        self.start != self.base_sha || self.start_files.is_some() || self.ignored_from.is_some()
    }

    /// Tells the run's owner that saving has left something out, and where that is.
    pub fn why_kept(&self, fault: &str) -> String {
        format!("not all changes could be saved, so they stay in {}: {fault}", self.path.display())
    }
}

impl Worktree {
    /// None of the run's commands may be running. It may go on afterwards, and save again.
    pub async fn save(&self, written: &Written) -> Result<Saved> {
        let (git, plan) = (&self.git.keeping_sandboxes(), &self.plan);
        let mut lock = plan.lock(git).await?;
        plan.require_users_repository()?;
        plan.remove_stale_locks(git).await?;
        let snapshot = Snapshot::take(git, plan).await?;
        if snapshot.lacks_index {
            disk::remove([plan.git_dir().join("index")]).await?;
        }
        lock.record.ignored = ignored::record(plan, &snapshot, &written.files).await?;
        let committed = match unfinished::find(git, plan, &snapshot, &written.with_markers, &mut lock.record).await? {
            None => self.commit(&snapshot, &lock.record).await?,
            Some(unfinished) => Err(unfinished),
        };
        let (unfinished, checkpoint) = (committed.clone().err(), committed.unwrap_or_default());

        let found = self.follow_user(&mut lock.record).await?;
        let [tip] = snapshot.repo.resolve([&plan.branch_ref()]).await?;
        let head_sha = tip.unwrap_or_else(|| plan.base_sha.clone());
        let has_changes = unfinished.is_some()
            || lock.record.ignored.is_some()
            || head_sha != plan.base_sha && plan.merge_base(git, &head_sha).await? != head_sha;
        match &found {
            _ if has_changes => plan.publish(git, found.as_ref(), &head_sha).await?,
            Some(branch) if branch.used_in.is_none() => plan.delete_branch(git, branch).await?,
            _ => {}
        }
        (lock.record.saved, lock.record.published) = (Some(head_sha.clone()), has_changes.then(|| head_sha.clone()));
        lock.write().await?;

        let is_unfinished = unfinished.is_some();
        let left_out = match unfinished.or_else(|| snapshot.gap.clone()) {
            None => nested::unsaved(git, plan, &snapshot.repo).await?,
            found => found,
        };
        let trees: Vec<_> = checkpoint.iter().flat_map(|it| [it.before, it.after]).collect();
        Box::pin(plan.archive(git, &lock, &trees, if is_unfinished { Files::AsBefore } else { Files::Saved })).await?;
        let warning = if is_unfinished { None } else { plan.work_left_aside(git, &head_sha).await? };
        Ok(Saved { head_sha, has_changes, left_out, is_unfinished, warning, checkpoint })
    }

    /// Commits the files to the run's own branch, and leaves the folder on that. Returns how that changed the folder. The
    /// inner error is a conflict, at which nothing has changed.
    async fn commit(&self, snapshot: &Snapshot, record: &Record) -> Result<Result<Option<Checkpoint>>> {
        let (plan, repo, branch) = (&self.plan, &snapshot.repo, self.plan.branch_ref());
        let [head, old_tip, merging] = repo.resolve(["HEAD^{commit}", &branch, "MERGE_HEAD^{commit}"]).await?;
        let tip = old_tip.as_ref().or(record.saved.as_ref()).unwrap_or(&plan.base_sha);
        let head = head.as_ref().unwrap_or(tip);
        let parents = repo.tips([head].into_iter().chain(&merging).map(String::as_str)).await?;

        let commit = if head == tip {
            self.commit_on(&snapshot.tree, &parents, record).await?
        } else {
            match self.bring_back(snapshot, &parents, tip, record).await? {
                Ok(commit) => commit,
                Err(files) => {
                    let files = named(files);
                    return Ok(Err(format!(
                        "it has left its branch, and its work there conflicts with that in {files}"
                    )));
                }
            }
        };
        let mut checkpoint = None;
        if repo.tree_of(&commit).await? != snapshot.tree {
            // A rewind would otherwise take these changes for somebody else's, and keep them.
            let before = self.record_folder().await;
            repo.git("read-tree", ["-m", "-u", &snapshot.tree, &commit]).run().await?;
            checkpoint = before.zip(self.record_folder().await).map(|(before, after)| Checkpoint {
                before,
                after,
                has_changes: true,
                path: None,
                written: Vec::new(),
                head: Some(commit.clone()),
            });
        }
        let own = self.repo();
        own.git("update-ref", ["-m", "subagentd: save", &branch, &commit]).anonymous().run().await?;
        plan.return_to_branch(&own).await?;
        // With an index from before the save, the run's next commit would undo it.
        own.git("read-tree", ["--reset", &commit]).run().await?;
        Ok(Ok(checkpoint))
    }

    async fn record_folder(&self) -> Option<Digest> {
        let Self { git, plan, .. } = self;
        let mut recorder = Recorder::new(git.checkpoints.clone(), plan.run, plan.path.clone(), self.repo().policy);
        let record = disk::blocking(move || Ok(recorder.record_folder().ok()));
        git.grace.limit("a checkpoint", record).await.ok()?
    }

    /// For a run that has ended on another branch, an older commit or in a bisect. What differs there from `tip` is not
    /// its work, so only its commits and its uncommitted changes are taken. The inner error names conflicts.
    async fn bring_back(
        &self,
        snapshot: &Snapshot,
        parents: &[&str],
        tip: &str,
        record: &Record,
    ) -> Result<Result<String, Vec<PathBuf>>> {
        let (repo, head) = (&snapshot.repo, parents[0]);
        let known = self.plan.copied_tips().into_iter().chain([tip.to_owned(), self.plan.base_sha.clone()]);
        let input: String = known.map(|id| format!("^{id}\n")).collect();
        let own = repo.git("rev-list", ["-1", "--ignore-missing", head, "--stdin"]).input(input.as_bytes());
        if own.text().await?.is_empty() && parents.len() == 1 {
            return Ok(match repo.apply(head, &snapshot.tree, tip).await? {
                Merge::Tree(tree) => Ok(self.commit_on(&tree, &[tip], record).await?),
                Merge::Conflicts(files) => Err(files),
            });
        }
        let work = self.commit_on(&snapshot.tree, parents, record).await?;
        if repo.contains(&work, tip).await? {
            return Ok(Ok(work));
        }
        Ok(match repo.merge(tip, &work).await? {
            Merge::Tree(tree) => Ok(self.commit_on(&tree, &[tip, &work], record).await?),
            Merge::Conflicts(files) => Err(files),
        })
    }

    /// A commit of `tree` after `parents`. It replaces the server's previous one where it can, so that what one invocation
    /// saved and the next removed is in no commit.
    async fn commit_on(&self, tree: &str, parents: &[&str], record: &Record) -> Result<String> {
        let (Self { git, plan, .. }, repo) = (self, self.repo());
        let previous = Commit::read(&repo, parents[0]).await?;
        let mut parents = parents.to_vec();
        if let ([only], [before]) = (&parents[..], &previous.parents[..])
            && previous.tree != tree
            && message::signer(&previous.message) == Some(plan.run)
            && *only != plan.base_sha
            && plan.find_branch(git).await?.is_none_or(|found| Some(found.tip) == record.published)
            && !plan.is_built_on(git, only).await?
        {
            parents = vec![before];
        }
        let changes = repo.changes(parents[0], tree).await?;
        let subject = match &parents[..] {
            [only] if changes.is_empty() => return Ok((*only).to_owned()),
            [_] => message::subject(&changes),
            _ => format!("Merge: {}", message::subject(&changes)),
        };
        repo.commit(tree, &parents, &message::signed(&subject, plan.run)).await
    }
}
