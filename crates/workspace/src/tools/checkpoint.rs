//! A workspace's checkpoints: what each covers, and which ignored files count.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use api::{Object, SandboxMode};
use journal::args::Args;
use journal::tool::Tool;
use journal::{Checkpoint, OpenCheckpoint, Snapshot};

use super::Workspace;
use crate::checkpoints::{Pins, Taken};
use crate::ignores::INSTALLED_NAMES;
use crate::process::Command;
use crate::worktree::ArchiveTurn;

/// The list of the files that git tracks although it is told to ignore them.
const MAX_TRACKED_BYTES: usize = 1 << 20;

/// What a call may change in its workspace.
pub enum Reach {
    Nothing,
    /// By its real path, from the folder that is checkpointed.
    File(String),
    Anything,
}

impl Workspace {
    pub fn reach_of(&self, tool: Tool, args: &Object) -> Reach {
        match tool {
            _ if self.context.policy.mode() == SandboxMode::ReadOnly => Reach::Nothing,
            // A job may change files while it is waited for.
            Tool::Bash | Tool::Job => Reach::Anything,
            Tool::Write | Tool::Edit => {
                let real = Args(args).text("path").ok().map(|path| self.real_path(path));
                let within = real.as_deref().and_then(|real| real.strip_prefix(self.checkpoints.root()).ok()?.to_str());
                within.map_or(Reach::Nothing, |path| Reach::File(path.into()))
            }
            _ => Reach::Nothing,
        }
    }

    /// That of a gate or a hook.
    pub fn reach_of_commands(&self) -> Reach {
        self.reach_of(Tool::Bash, &Object::new())
    }

    /// `written` are the paths that the run's tools have written so far.
    pub async fn open_checkpoint(
        &self,
        path: Option<String>,
        written: Arc<BTreeSet<String>>,
    ) -> io::Result<Taken<OpenCheckpoint>> {
        self.archived(|turn| async move {
            let taken = self.checkpoints.open(path, Pins { written, tracked: self.tracked_though_ignored() }).await?;
            if let Some(turn) = turn {
                turn.store(&[taken.value.before], None).await.map_err(io::Error::other)?;
            }
            Ok(taken)
        })
        .await
    }

    pub async fn close_checkpoint(
        &self,
        open: OpenCheckpoint,
        written: Arc<BTreeSet<String>>,
    ) -> io::Result<Taken<Checkpoint>> {
        self.archived(|turn| async move {
            let head = match &self.worktree {
                Some(worktree) => worktree.head().await.ok().flatten().or(turn.as_ref().map(ArchiveTurn::base)),
                None => None,
            };
            let taken =
                self.checkpoints.close(open, head, Pins { written, tracked: self.tracked_though_ignored() }).await?;
            if let (Some(turn), Checkpoint { before, after, head: Some(head), .. }) = (turn, taken.value.clone()) {
                turn.store(&[before, after], Some(Snapshot { tree: after, head })).await.map_err(io::Error::other)?;
            }
            Ok(taken)
        })
        .await
    }

    /// Why a checkpoint of a worktree that started from a URL has failed to reach the database, if one has.
    pub fn why_not_archived(&self) -> Option<&str> {
        self.worktree.as_ref()?.why_not_archived.get().map(String::as_str)
    }

    /// Gives `take` the turn to archive the worktree, if that started from a URL.
    async fn archived<'a, T, F>(&'a self, take: impl FnOnce(Option<ArchiveTurn<'a>>) -> F) -> io::Result<T>
    where
        F: Future<Output = io::Result<T>>,
    {
        let Some(worktree) = self.worktree.as_ref().filter(|it| it.folder_id().is_some()) else {
            return take(None).await;
        };
        let taken = async { take(Some(worktree.turn_to_archive().await.map_err(io::Error::other)?)).await }.await;
        taken.inspect_err(|fault| drop(worktree.why_not_archived.set(fault.to_string())))
    }

    async fn tracked_though_ignored(&self) -> Vec<PathBuf> {
        let root = self.checkpoints.root();
        let list = ["-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
        let installed = INSTALLED_NAMES.split_whitespace().flat_map(|name| ["--exclude", name]);
        let listed = self
            .output(Command::new("git").arg("-C").arg(root).args(list).args(installed), &[], MAX_TRACKED_BYTES)
            .await;
        let names = listed.map(|output| output.stdout).unwrap_or_default();
        names
            .split(|&byte| byte == 0)
            .filter(|name| !name.is_empty())
            .map(|name| OsStr::from_bytes(name).into())
            .collect()
    }
}
