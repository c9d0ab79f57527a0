//! What every tool needs to know about its run.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use api::text::preview;
use journal::args::Args;
use tokio_util::sync::CancellationToken;

use super::Result;
use super::mask::Mask;
use crate::process::{Child, Command, Lease, SharedSandbox};
use crate::sandbox::Policy;

pub struct Context {
    pub root: PathBuf,
    pub policy: Policy,
    pub sandbox: SharedSandbox,
    /// The spawn's variables, then its secrets.
    pub env: Vec<(String, String)>,
    pub mask: Mask,
    pub lease: Lease,
    pub has_spawned: AtomicBool,
    /// How much output has been saved to files.
    pub saved_bytes: AtomicUsize,
}

impl Context {
    /// The absolute path for one that a model wrote.
    pub fn locate(&self, written: &str) -> PathBuf {
        self.root.join(self.policy.expand(written.as_ref()))
    }

    /// Starts `command` in the run's folder and sandbox, with its variables.
    pub async fn spawn(&self, command: Command) -> io::Result<Child> {
        self.has_spawned.store(true, Ordering::Relaxed);
        self.sandbox.spawn(command.cwd(&self.root).default_envs(self.env.clone())).await
    }

    /// How a model is told of `path`, so that it can pass it to any tool.
    pub fn shown(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().into_owned()
    }

    /// Where a path that a model wrote leads.
    pub fn real_path(&self, written: &str) -> PathBuf {
        let path = self.locate(written);
        self.policy.resolve_read(&path).unwrap_or(path)
    }

    /// The one name under which a run remembers what it has seen of a file.
    pub fn name_of(&self, written: &str) -> String {
        self.shown(&self.real_path(written))
    }

    /// Where a search starts: as it was written, and as a real path.
    pub fn start<'a>(&self, args: Args<'a>) -> Result<(&'a str, PathBuf)> {
        let written = args.optional_text("path")?.unwrap_or(".");
        Ok((written, self.policy.resolve_read(&self.locate(written)).map_err(cannot("read", written))?))
    }
}

pub fn cannot(verb: &str, path: &str) -> impl FnOnce(io::Error) -> String {
    move |error| format!("Cannot {verb} {}: {error}.", preview(path, 500))
}

/// A file that fails to be read once its call is cancelled, however large it is.
pub struct Cancellable<'a>(pub &'a File, pub &'a CancellationToken);

impl Read for Cancellable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.is_cancelled() { Err(io::Error::other("the call was interrupted")) } else { self.0.read(buffer) }
    }
}
