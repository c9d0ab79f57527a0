//! What of a run goes to a remote, and to which.

use std::path::PathBuf;

use api::Code;

use super::git::{Git, named};
use super::history::{self, Commit};
use super::push::not_pushed;
use super::references::without_references;
use super::{Plan, Result, disk};
use crate::remote::Url;

/// The commits that the user's own refs hold are not the run's, though it may have merged them.
const USERS_REFS: [&str; 4] = ["--exclude=subagentd/*", "--branches", "--tags", "--remotes"];

/// Two commits with the same files, unless the run started from uncommitted work.
#[derive(Clone, Debug)]
pub struct Outgoing {
    /// That of the run's branch.
    pub tip: String,
    /// The one to push, which is the tip unless something had to be left out of its history.
    pub commit: String,
    /// The tip has a client's uncommitted work, and the commit does not.
    pub lacks_uncommitted: bool,
}

/// Where a run that started from `origin` is published.
pub fn publishing_url(origin: &journal::Origin) -> api::Result<String> {
    let none = "the checkout was sent with no remote, so the run cannot be published; merge it, and push from there";
    origin.url.clone().ok_or_else(|| Code::RemoteFailed.because(none))
}

impl Plan {
    /// The URL that the run started from, or where `git push` would send the branch that it started from.
    pub async fn push_url(&self, git: &Git) -> api::Result<Url> {
        if let Some(cloned) = &self.remote {
            return Url::parse(&publishing_url(&cloned.origin)?).map_err(not_pushed);
        }
        let found = async {
            self.require_users_repository()?;
            let repo = self.users_checkout(git);
            let of_target = |key| self.target.as_ref().map(|target| format!("branch.{target}.{key}"));
            let mut names = Vec::new();
            for key in
                [of_target("pushRemote"), Some("remote.pushDefault".into()), of_target("remote")].iter().flatten()
            {
                names.extend(repo.git("config", ["--get", key]).answer().await?);
            }
            let listed = repo.git("remote", [""; 0]).text().await?;
            let known: Vec<_> = listed.lines().collect();
            let only = if let [only] = known[..] { only } else { "origin" };
            let name = names.iter().map(String::as_str).chain([only]).find(|name| known.contains(name));
            let name = name.ok_or("it has no remote named origin; add one with `git remote add origin URL`")?;
            let url = repo.git("remote", ["get-url", "--push", "--", name]).text().await?;
            Url::of_remote(&url, &self.checkout)
                .map_err(|fault| format!("the URL of its remote {name} cannot be used: {fault}"))
        };
        let refuse = |fault: String| {
            Code::RemoteFailed.because(format!("{} cannot be published: {fault}", self.checkout.display()))
        };
        found.await.map_err(refuse)
    }

    /// The run's branch, without what a merge would leave out, and with no mention or closing keyword in the messages of
    /// its commits. The same branch always gives the same commit. `None` when it has no commit of its own.
    pub async fn outgoing(&self, git: &Git) -> api::Result<Option<Outgoing>> {
        let Some(tip) = self.find_branch(git).await.map_err(not_pushed)?.map(|it| it.tip) else { return Ok(None) };
        let base = self.merge_base(git, &tip).await.map_err(not_pushed)?;
        if base == tip {
            return Ok(None);
        }
        let commit = self.history_to_hand_over(git, &tip).await.map_err(not_pushed)?.map_err(|files| {
            Code::PublishConflict.because(format!(
                "nothing was pushed: the run's changes to {} build on the uncommitted work that was sent, which is never \
                 published; merge the run into your checkout, and commit and push there",
                named(files)
            ))
        })?;
        let commits = self.own_commits(git, &base, &commit).await.map_err(not_pushed)?;
        let reworded = history::reworded(&self.users_repository(git), &commits, without_references).await;
        let commit = reworded.map_err(not_pushed)?.unwrap_or(commit);
        let lacks_uncommitted = self.sent().is_some_and(|sent| sent.uncommitted.is_some());
        Ok(Some(Outgoing { tip, commit, lacks_uncommitted }))
    }

    /// The last commit of a history of `tip` that holds nothing unshown, and none of a client's uncommitted work. The inner
    /// error names the files in which the run has built on that.
    pub(super) async fn history_to_hand_over(&self, git: &Git, tip: &str) -> Result<Result<String, Vec<PathBuf>>> {
        let (repo, base) = (self.users_repository(git), self.merge_base(git, tip).await?);
        let (mut commits, mut last) = (self.own_commits(git, &base, tip).await?, tip.to_owned());
        if let Some(repeatable) = commits.last().map(|last| last.as_committer(&repo)) {
            disk::make_folder(&self.annex())?;
            if let Some(remade) = history::without_unshown(&repeatable, &self.annex(), &base, &commits).await? {
                (commits, last) = (self.own_commits(git, &base, &remade).await?, remade);
            }
        }
        match self.sent().and_then(|sent| Some((sent.uncommitted.as_deref()?, sent.head.as_str()))) {
            Some(uncommitted) => history::without_commit(&repo, &commits, &last, uncommitted).await,
            None => Ok(Ok(last)),
        }
    }

    async fn own_commits(&self, git: &Git, base: &str, last: &str) -> Result<Vec<Commit>> {
        let args = [&[last, "--not", base, self.users_base()][..], &USERS_REFS].concat();
        Commit::list(&self.users_repository(git), &args).await
    }

    /// False too when the repository lacks `ancestor`.
    pub async fn builds_on(&self, git: &Git, commit: &str, ancestor: &str) -> Result<bool> {
        let repo = self.users_repository(git);
        let [found] = repo.resolve([&format!("{ancestor}^{{commit}}")]).await?;
        Ok(found.is_some() && repo.contains(commit, ancestor).await?)
    }
}
