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
use crate::checkpoints::{Pins, Taken, Tracked};
use crate::process::Command;
use crate::worktree::ArchiveTurn;

/// A list of the files that git tracks.
const MAX_TRACKED_BYTES: usize = 32 << 20;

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
            Tool::Write | Tool::Edit => Args(args)
                .text("path")
                .ok()
                .and_then(|path| self.checkpointed(path))
                .map_or(Reach::Nothing, Reach::File),
            _ => Reach::Nothing,
        }
    }

    /// Those of `paths` that are files in the folder that is checkpointed, as paths from it.
    pub fn checkpointed_files<'a>(&self, paths: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
        let files = paths.filter(|path| self.real_path(path).is_file());
        files.filter_map(|path| self.checkpointed(path)).collect()
    }

    /// The real path from the folder that is checkpointed, if it is in there.
    fn checkpointed(&self, path: &str) -> Option<String> {
        Some(self.real_path(path).strip_prefix(self.checkpoints.root()).ok()?.to_str()?.into())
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
            let taken = self.checkpoints.open(path, Pins { written, tracked: |which| self.tracked(which) }).await?;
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
                self.checkpoints.close(open, head, Pins { written, tracked: |which| self.tracked(which) }).await?;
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

    async fn tracked(&self, which: Tracked) -> Vec<PathBuf> {
        let list = ["-c", "core.fsmonitor=false", "ls-files", "-z", "--cached"];
        let which: &[_] = match which {
            Tracked::All => &["--recurse-submodules"],
            Tracked::Ignored => &["--ignored", "--exclude-standard"],
        };
        let command = Command::new("git").arg("-C").arg(self.checkpoints.root()).args(list).args(which);
        let listed = self.output(command, &[], MAX_TRACKED_BYTES).await;
        let names = listed.map(|output| output.stdout).unwrap_or_default();
        names
            .split(|&byte| byte == 0)
            .filter(|name| !name.is_empty())
            .map(|name| OsStr::from_bytes(name).into())
            .collect()
    }
}
