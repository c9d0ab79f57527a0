//! A clone that is made from a client's checkout, and the way back for what a run makes of it.
//!
//! The clone has the remote's objects and the client's pack. The run starts from a commit that holds the uncommitted work
//! too, so that work is in no diff. That commit is taken out of the history that leaves the server.

use std::path::{Path, PathBuf};

use api::{Code, MAX_PACK_BYTES, Pack, RunId, Sent};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use journal::Origin;

use super::cache::{Cached, failed};
use super::clone::fill;
use super::git::{Git, Repo};
use super::record::Record;
use super::{Plan, Result, disk};
use crate::remote::Ref;
use crate::sandbox::Grants;

/// How much more room the files that were sent may take than those of the remote's commit. A small pack can hold far more.
const MAX_GROWTH_BYTES: u64 = 1 << 30;
/// What even an empty file is taken to need.
const BLOCK_BYTES: u64 = 4096;

/// Makes the clone `id` in `folder`. The client's objects go only there, and never into the cache.
pub(super) async fn make_clone(git: &Git, folder: &Path, id: RunId, origin: &Origin, sent: &Sent) -> api::Result<()> {
    let cached = match &origin.url {
        Some(_) => Some(fetch(git, origin).await?),
        None => None,
    };
    let branch = sent.branch.as_deref().map(|name| (name, sent.start()));
    fill(folder, cached.as_ref(), branch).await.map_err(failed)?;
    drop(cached);

    let repo = git.within(folder, Grants::default()).stored_in(folder, folder);
    let unusable = |fault: String| {
        Code::RemoteFailed.because(format!(
            "the checkout that was sent is malformed, or builds on a commit that its remote no longer has; run \
             `git fetch --prune` there, and send it again ({fault})"
        ))
    };
    // Before the pack is there, only a commit of the remote's can be found.
    let [pushed] = repo.resolve([origin.reference.as_deref().unwrap_or(&sent.head)]).await.map_err(failed)?;
    if !sent.uploads.is_empty() {
        let pack = git.archive().map_err(failed)?.uploaded(id, origin).await?;
        // `--strict` refuses a malformed object, a path such as `.git` or `..`, and a link to what is not there.
        repo.git("index-pack", ["--stdin", "--strict"]).input(&pack).run().await.map_err(unusable)?;
    }
    let (start, head) = (sent.start(), &sent.head);
    let found = repo.git("rev-list", ["-1", "--parents", start, "--"]).text().await.map_err(unusable)?;
    match found.split(' ').collect::<Vec<_>>()[..] {
        [commit, ..] if commit == head && sent.uncommitted.is_none() => {}
        [commit, parent] if commit == start && parent == head => {}
        _ => return Err(unusable("`head` must be a commit, and the only parent of `uncommitted`".into())),
    }
    if !sent.uploads.is_empty() && is_too_large(&repo, start, pushed.as_deref()).await.map_err(unusable)? {
        return Err(Code::RemoteFailed.because(format!(
            "the files that were sent take over {} GiB more than the remote's; push your commits, or have git ignore \
             large files",
            MAX_GROWTH_BYTES >> 30
        )));
    }
    Ok(())
}

async fn is_too_large(repo: &Repo, start: &str, pushed: Option<&str>) -> Result<bool> {
    let excess = room_for(repo, start).await?.saturating_sub(MAX_GROWTH_BYTES);
    match pushed {
        Some(pushed) if excess > 0 => Ok(excess > room_for(repo, pushed).await?),
        _ => Ok(excess > 0),
    }
}

/// The bytes that a checkout of `commit` takes.
async fn room_for(repo: &Repo, commit: &str) -> Result<u64> {
    let sizes = repo.git("ls-tree", ["-r", "-t", "--format=%(objectsize)", commit]).text().await?;
    Ok(sizes.lines().map(|size| size.parse::<u64>().unwrap_or(0).max(BLOCK_BYTES)).fold(0, u64::saturating_add))
}

async fn fetch(git: &Git, origin: &Origin) -> api::Result<Cached> {
    let cached = Cached::take(git, origin).await?;
    let wanted = origin.reference.as_deref().map(Ref::parse).transpose().map_err(failed)?;
    // Some servers hand out a commit only with the branch that has it.
    if wanted.is_none() || cached.fetch(wanted.as_ref()).await.is_err() {
        cached.fetch(None).await?;
    }
    Ok(cached)
}

impl Plan {
    /// The client's checkout, if the run started from one.
    pub(super) fn sent(&self) -> Option<&Sent> {
        self.remote.as_ref()?.origin.sent.as_deref()
    }

    /// What the client needs to merge the run's branch into its checkout.
    pub async fn pack_for_checkout(&self, git: &Git) -> api::Result<Pack> {
        let no_checkout = || Code::NoWorktree.because("the run did not start from a checkout that a client sent");
        let sent = self.sent().ok_or_else(no_checkout)?;
        let unreadable = |fault| Code::NoWorktree.because(format!("the run's changes cannot be read: {fault}"));
        let (mut pack, bytes) = self.pack_beyond(git, sent).await.map_err(unreadable)?;
        if bytes.len() > MAX_PACK_BYTES {
            let most = MAX_PACK_BYTES >> 20;
            return Err(Code::TooLarge.because(format!("the run's changes take over {most} MiB; publish it instead")));
        }
        pack.data = disk::blocking(move || Ok(BASE64_STANDARD.encode(bytes))).await.map_err(unreadable)?;
        Ok(pack)
    }

    async fn pack_beyond(&self, git: &Git, sent: &Sent) -> Result<(Pack, Vec<u8>)> {
        let tip = self.find_branch(git).await?.ok_or("its branch is gone")?.tip;
        let repo = self.both_repositories(git)?;
        let separate: Result<String, Vec<PathBuf>> = self.history_to_hand_over(git, &tip).await?;
        let history = match separate {
            Ok(commit) if repo.contains(&commit, &sent.head).await? => Some(commit),
            _ => None,
        };
        let ignored = Record::read(&self.path).ignored;
        // The client has kept no ref to the commit of its uncommitted work, so that goes back too.
        let wanted = [tip.as_str(), sent.start()].into_iter().chain(history.as_deref()).chain(ignored.as_deref());
        let input: String = wanted.map(|id| format!("{id}\n")).chain([format!("^{}\n", sent.head)]).collect();
        let packed = repo.git("pack-objects", ["--quiet", "--revs", "--stdout"]).input(input.as_bytes()).run().await?;
        Ok((Pack { tip, history, ignored, data: String::new() }, packed.stdout))
    }
}
