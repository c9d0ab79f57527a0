//! Pushing from the repository that has a run's branch. Git holds a credential here and is outside the sandbox, so it is
//! given links to that repository's objects, and none of its settings, hooks, alternates or symlinks.

use std::process::Output;
use std::{fs, io};

use api::{Code, Result};
use tempfile::TempDir;

use super::git::Git;
use super::objects::large_file_ids;
use super::{Plan, disk};
use crate::remote::{Bare, Remote};

/// How many ids one command line is given.
const LARGE_FILES_AT_ONCE: usize = 500;
/// What git says when it cannot pack a commit.
const UNREADABLE: [&str; 4] =
    ["fatal: unable to read", "fatal: bad tree object", "fatal: bad object", "fatal: Failed to traverse parents"];

pub struct Pusher {
    git: Git,
    plan: Plan,
    remote: Remote,
    bare: Bare,
    _scratch: TempDir,
}

/// Some of a remote's branches.
pub struct Branches {
    pub default: Option<String>,
    tips: Vec<(String, String)>,
}

impl Branches {
    pub fn tip(&self, branch: &str) -> Option<&str> {
        self.tips.iter().find(|(name, _)| name == branch).map(|(_, tip)| tip.as_str())
    }
}

impl Pusher {
    pub async fn new(git: &Git, plan: &Plan, remote: Remote) -> Result<Self> {
        let (user, plan) = (plan.users_repository(git), plan.clone());
        let (annex, common_dir, id) = (plan.annex(), plan.common_dir.clone(), plan.base_sha.clone());
        let make = move || -> io::Result<_> {
            fs::create_dir_all(&annex)?;
            let scratch = TempDir::new_in(annex)?;
            let bare = Bare::make(scratch.path(), &id)?;
            if let Some(ends) = disk::read(&user.policy, &common_dir.join("shallow")) {
                fs::write(bare.path().join("shallow"), ends)?;
            }
            Ok((bare, scratch))
        };
        let made =
            disk::blocking(move || make().map_err(|error| format!("cannot make a folder to push from: {error}")));
        let (bare, _scratch) = made.await.map_err(not_pushed)?;
        plan.link_objects(git, Vec::new(), bare.path().into()).await.map_err(not_pushed)?;
        Ok(Self { git: git.clone(), plan, remote, bare, _scratch })
    }

    /// Those of `names` that the remote has now.
    pub async fn branches(&self, names: &[&str]) -> Result<Branches> {
        let refs: Vec<_> = names.iter().map(|name| format!("refs/heads/{name}")).chain(["HEAD".into()]).collect();
        let output = self.run("ls-remote", &["--symref"], &refs.iter().map(String::as_str).collect::<Vec<_>>()).await?;
        let mut branches = Branches { default: None, tips: Vec::new() };
        for (value, name) in String::from_utf8_lossy(&output.stdout).lines().filter_map(|line| line.split_once('\t')) {
            match (value.strip_prefix("ref: refs/heads/"), name.strip_prefix("refs/heads/")) {
                (Some(default), _) if name == "HEAD" => branches.default = Some(default.into()),
                (None, Some(branch)) => branches.tips.push((branch.into(), value.into())),
                _ => {}
            }
        }
        Ok(branches)
    }

    /// Moves the remote's `branch` to `commit`, provided that it is still at `from`.
    pub async fn push(&self, branch: &str, from: Option<&str>, commit: &str) -> Result<()> {
        self.push_large_files(commit).await?;
        let lease = format!("--force-with-lease=refs/heads/{branch}:{}", from.unwrap_or_default());
        let refspec = format!("{commit}:refs/heads/{branch}");
        let output = self.remote.git(&self.bare, "push", &["--no-verify", &lease], &[&refspec]).await?;
        if output.status.success() {
            return Ok(());
        }
        // A repeat of this call may have got there first, or only the answer was lost.
        match self.branches(&[branch]).await?.tip(branch) {
            Some(tip) if tip == commit => Ok(()),
            tip if tip != from => {
                Err(Code::PublishConflict.because(format!("the remote's branch {branch} has just moved; try again")))
            }
            _ => Err(self.refusal(branch, &output)),
        }
    }

    /// Git LFS would do this in a hook.
    async fn push_large_files(&self, commit: &str) -> Result<()> {
        let store = self.bare.path().join("lfs/objects");
        if disk::entries(&store).next().is_none() {
            return Ok(());
        }
        let user = self.plan.users_repository(&self.git);
        let ids = large_file_ids(&user, &[commit, "--not", "--remotes"]).await.map_err(not_pushed)?;
        let is_here = |id: &&str| store.join(format!("{}/{}/{id}", &id[..2], &id[2..4])).exists();
        let ids: Vec<_> = ids.iter().map(String::as_str).filter(is_here).collect();
        for some in ids.chunks(LARGE_FILES_AT_ONCE) {
            self.run("lfs", &["push", "--object-id"], some).await?;
        }
        Ok(())
    }

    async fn run(&self, name: &str, options: &[&str], refs: &[&str]) -> Result<Output> {
        let output = self.remote.git(&self.bare, name, options, refs).await?;
        if output.status.success() { Ok(output) } else { Err(self.remote.failure(&output)) }
    }

    fn refusal(&self, branch: &str, output: &Output) -> api::Error {
        let said = String::from_utf8_lossy(&output.stderr);
        let quoted = api::text::one_line(&said, 1000);
        if said.lines().any(|line| UNREADABLE.iter().any(|start| line.starts_with(start))) {
            return not_pushed(format!(
                "its history needs objects that the repository lacks, or borrows from where no run of it may read \
                 (git: {quoted})"
            ));
        }
        match said.contains("[remote rejected]") {
            true => Code::RemoteFailed
                .because(format!("the repository {} refused the push to {branch} (git: {quoted})", self.remote.url)),
            false => self.remote.failure(output),
        }
    }
}

pub fn not_pushed(fault: String) -> api::Error {
    Code::NoWorktree.because(format!("nothing was pushed: {fault}"))
}
