//! Rewriting a run's commits at a merge or a push, so that nothing enters the target's history that the diff did not show.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::git::{Repo, fields};
use super::trees::{Change, Merge, is_absent};
use super::{Result, message};

const AUTHOR: [&str; 3] = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"];
const COMMITTER: [&str; 3] = ["GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_DATE"];

pub struct Commit {
    pub id: String,
    pub tree: String,
    pub parents: Vec<String>,
    pub message: String,
    author: [String; 3],
}

impl Commit {
    pub async fn read(repo: &Repo, id: &str) -> Result<Self> {
        Self::list(repo, &["-1", id]).await?.pop().ok_or_else(|| format!("the commit {id} cannot be read"))
    }

    /// The commits that `git rev-list` selects with `args`, parents first.
    pub async fn list(repo: &Repo, args: &[&str]) -> Result<Vec<Self>> {
        let format = "--format=%H%n%T%n%P%n%an%n%ae%n%ad%n%B%x00";
        let flags = ["--reverse", "--topo-order", "--no-commit-header", "--date=raw", format];
        let listed = repo.git("rev-list", flags.iter().chain(args).chain(&["--"])).run().await?.stdout;
        let parse = |entry| {
            let entry = String::from_utf8_lossy(entry);
            let lines: Vec<_> = entry.trim_start().splitn(7, '\n').map(str::to_owned).collect();
            let [id, tree, parents, name, email, date, message] = lines.try_into().ok()?;
            let parents = parents.split_whitespace().map(str::to_owned).collect();
            Some(Self { id, tree, parents, message: message.trim_end().to_owned(), author: [name, email, date] })
        };
        Ok(fields(&listed).filter_map(parse).collect())
    }

    /// Git whose commits do not depend on who makes them, or when.
    pub fn as_committer(&self, repo: &Repo) -> Repo {
        self.signing(repo, COMMITTER)
    }

    /// Git with its author's name, address and date in `variables`.
    fn signing(&self, repo: &Repo, variables: [&'static str; 3]) -> Repo {
        variables.into_iter().zip(&self.author).fold(repo.clone(), |repo, (name, value)| repo.with(name, value))
    }

    fn is_servers(&self) -> bool {
        message::signer(&self.message).is_some()
    }

    /// The same commit with another tree and other parents. One of the server's is described anew, or dropped if empty.
    async fn remake(&self, repo: &Repo, tree: &str, parents: &[&str]) -> Result<String> {
        let mut message = self.message.clone();
        if let (Some(run), [parent]) = (message::signer(&message), parents) {
            match &repo.changes(parent, tree).await?[..] {
                [] => return Ok((*parent).to_owned()),
                changes => message = message::signed(&message::subject(changes), run),
            }
        }
        self.signing(repo, AUTHOR).commit(tree, parents, &message).await
    }

    /// What it changes against all its parents.
    async fn own_changes(&self, repo: &Repo) -> Result<Vec<Change>> {
        let Some((first, others)) = self.parents.split_first() else { return Ok(Vec::new()) };
        let mut changes = repo.changes(first, &self.id).await?;
        for other in others {
            let differing: HashSet<_> = repo.changes(other, &self.id).await?.into_iter().map(|it| it.path).collect();
            changes.retain(|change| differing.contains(&change.path));
        }
        Ok(changes)
    }
}

/// Each version of a file that is to be left out, with the one that it replaced.
type Unshown = HashMap<(PathBuf, String), String>;

/// Takes out of `commits`, which lead from `base` to their last, the versions of files that only the server's commits added
/// and that the last does not have. Returns the new last commit, whose tree is the same.
pub async fn without_unshown(repo: &Repo, scratch: &Path, base: &str, commits: &[Commit]) -> Result<Option<String>> {
    let Some((tip, earlier)) = commits.split_last() else { return Ok(None) };
    if !earlier.iter().any(Commit::is_servers) {
        return Ok(None);
    }
    let unshown = unshown(repo, base, commits, &tip.id).await?;
    if unshown.is_empty() {
        return Ok(None);
    }
    let (repo, _scratch) = repo.with_scratch_index(scratch)?;
    let repo = repo.configured("core.sparseCheckout=false");
    let mut remade: HashMap<&str, String> = HashMap::new();
    for commit in commits {
        let held = repo.changes(base, &commit.id).await?.into_iter().map(|change| (change.path, change.new));
        let replacements: Vec<_> = held.filter_map(|version| unshown.get_key_value(&version)).collect();
        let mut tree = commit.tree.clone();
        if !replacements.is_empty() {
            repo.git("read-tree", [&tree]).run().await?;
            let entries: Vec<_> = replacements.iter().map(|((path, _), old)| (path.as_path(), old.as_str())).collect();
            repo.set_entries(entries.into_iter()).await?;
            tree = repo.git("write-tree", [""; 0]).text().await?;
        }
        let parents: Vec<_> = commit.parents.iter().map(|id| remade.get(id.as_str()).unwrap_or(id).as_str()).collect();
        if tree != commit.tree || parents != commit.parents {
            // A merge of the server's is none any more if all of one side has been left out.
            let parents = if commit.is_servers() { repo.tips(parents).await? } else { parents };
            let id = commit.remake(&repo, &tree, &parents).await?;
            remade.insert(&commit.id, id);
        }
    }
    Ok(remade.remove(tip.id.as_str()))
}

async fn unshown(repo: &Repo, base: &str, commits: &[Commit], tip: &str) -> Result<Unshown> {
    let shown: HashMap<_, _> = repo.changes(base, tip).await?.into_iter().map(|it| (it.path, it.new)).collect();
    let (mut unshown, mut kept) = (Unshown::new(), HashSet::new());
    for commit in commits {
        for Change { path, old, new } in commit.own_changes(repo).await? {
            if !commit.is_servers() {
                // Without the version that it edits, another's commit would no longer say what its author did.
                if shown.contains_key(&path) && !is_absent(&new) {
                    kept.insert((path.clone(), old));
                }
                kept.insert((path, new));
            } else if !is_absent(&new) && shown.get(&path) != Some(&new) {
                unshown.entry((path, new)).or_insert(old);
            }
        }
    }
    unshown.retain(|version, _| !kept.contains(version));
    // A version may have replaced another that is left out too.
    let earliest = |(path, new): &(PathBuf, String)| {
        let versions = std::iter::successors(Some(new), |entry| unshown.get(&(path.clone(), (*entry).clone())));
        versions.take(commits.len() + 1).last().cloned().unwrap_or_default()
    };
    Ok(unshown.keys().map(|version| (version.clone(), earliest(version))).collect())
}

/// Passes the messages of `commits` through `reword`. Returns the new last commit, if that has changed any.
pub async fn reworded(repo: &Repo, commits: &[Commit], reword: fn(&str) -> String) -> Result<Option<String>> {
    let mut remade: HashMap<&str, String> = HashMap::new();
    for commit in commits {
        let parents: Vec<_> = commit.parents.iter().map(|id| remade.get(id.as_str()).unwrap_or(id).as_str()).collect();
        let message = reword(&commit.message);
        if message != commit.message || parents != commit.parents {
            let id =
                commit.signing(&commit.as_committer(repo), AUTHOR).commit(&commit.tree, &parents, &message).await?;
            remade.insert(&commit.id, id);
        }
    }
    Ok(commits.last().and_then(|last| remade.remove(last.id.as_str())))
}

/// Makes `commits` again as if the commit `dropped`, whose parent is `parent`, had never been. `tip` is the last of them,
/// or what they would follow. Returns its new id, or the files in which a commit builds on the dropped one.
pub async fn without_commit(
    repo: &Repo,
    commits: &[Commit],
    tip: &str,
    (dropped, parent): (&str, &str),
) -> Result<Result<String, Vec<PathBuf>>> {
    let mut remade = HashMap::from([(dropped, parent.to_owned())]);
    for commit in commits {
        let tree = match repo.apply(dropped, parent, &commit.id).await? {
            Merge::Tree(tree) => tree,
            Merge::Conflicts(files) => return Ok(Err(files)),
        };
        let parents: Vec<_> = commit.parents.iter().map(|id| remade.get(id.as_str()).unwrap_or(id).as_str()).collect();
        let id = commit.remake(&commit.as_committer(repo), &tree, &parents).await?;
        remade.insert(&commit.id, id);
    }
    Ok(Ok(remade.remove(tip).unwrap_or_else(|| tip.to_owned())))
}

/// Makes each of `commits`, which are no merges, again on top of `onto`. The inner error names conflicts.
pub async fn replay(repo: &Repo, commits: &[Commit], onto: &str) -> Result<Result<String, Vec<PathBuf>>> {
    let mut tip = onto.to_owned();
    for commit in commits {
        match repo.apply(&commit.parents[0], &commit.id, &tip).await? {
            Merge::Tree(tree) if tree == repo.tree_of(&tip).await? => {}
            Merge::Tree(tree) => tip = commit.remake(repo, &tree, &[&tip]).await?,
            Merge::Conflicts(files) => return Ok(Err(files)),
        }
    }
    Ok(Ok(tip))
}
