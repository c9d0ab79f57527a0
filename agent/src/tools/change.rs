//! The `write` and `edit` tools: making a change to a file, or showing it as a patch.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Read};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use api::text;
use similar::TextDiff;

use super::args::Args;
use super::context::{Context, cannot};
use super::edit::{self, Edit, MAX_FILE_BYTES};
use super::output::with_note;
use super::{Result, Tool};
use crate::sandbox::Destination;

const MAX_PATCH_BYTES: usize = 256 * 1024;

pub struct Change<'a> {
    context: &'a Context,
    path: &'a str,
    destination: Destination,
    action: Action<'a>,
}

enum Action<'a> {
    Write(&'a str),
    Edit(Vec<Edit>),
}

impl<'a> Change<'a> {
    pub fn new(context: &'a Context, tool: Tool, args: Args<'a>) -> Result<Self> {
        let path = args.text("path")?;
        let action = match tool {
            Tool::Edit => Action::Edit(Edit::all_in(args)?),
            _ => Action::Write(args.text("content")?),
        };
        if path.ends_with('/') {
            return Err(format!("{path} names a folder. Give the path of a file."));
        }
        let destination = context.policy.destination(&context.locate(path)).map_err(cannot(tool.name(), path))?;
        Ok(Self { context, path, destination, action })
    }

    pub fn make(&self) -> Result<String> {
        let _only_writer = lock(&self.destination);
        match &self.action {
            Action::Write(content) => {
                self.save(content.as_bytes())?;
                Ok(format!("Wrote {} bytes to {}.", content.len(), self.path))
            }
            Action::Edit(edits) => {
                let (content, count) = self.edited(&self.current().map_err(cannot("edit", self.path))?, edits)?;
                self.save(&content)?;
                Ok(format!("Made {count} replacement{} in {}.", if count == 1 { "" } else { "s" }, self.path))
            }
        }
    }

    pub fn patch(&self) -> Option<String> {
        let (old_name, old) = match self.current() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => ("/dev/null".to_owned(), Vec::new()),
            current => (self.name_in("a"), current.ok()?),
        };
        let new = match &self.action {
            Action::Write(content) => content.as_bytes().to_vec(),
            Action::Edit(edits) => self.edited(&old, edits).ok()?.0,
        };
        let (old, new) = (String::from_utf8_lossy(&old), String::from_utf8_lossy(&new));
        let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&*old, &*new);
        let patch = self.context.mask.text(diff.unified_diff().header(&old_name, &self.name_in("b")).to_string());
        Some(match text::head(&patch, MAX_PATCH_BYTES) {
            start if start.len() < patch.len() => with_note(start.to_owned(), "Truncated: the change goes on."),
            _ => patch,
        })
    }

    fn name_in(&self, side: &str) -> String {
        let path = self.context.locate(self.path);
        format!("{side}/{}", self.context.shown(&path).trim_start_matches('/'))
    }

    fn current(&self) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        self.destination.open_read()?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut content)?;
        if content.len() > MAX_FILE_BYTES { Err(io::Error::other(edit::too_large())) } else { Ok(content) }
    }

    fn edited(&self, content: &[u8], edits: &[Edit]) -> Result<(Vec<u8>, usize)> {
        edit::apply(content, edits).map_err(|problem| format!("{} is unchanged: {problem}.", self.path))
    }

    fn save(&self, content: &[u8]) -> Result<()> {
        if !self.context.lease.is_valid() {
            return Err(format!("Interrupted before {} was changed: the server's lease expired.", self.path));
        }
        self.destination.replace(content).map_err(cannot("write", self.path))
    }
}

/// Keeps two runs that edit one file from both starting at the same content. Files share a fixed number of locks.
fn lock(destination: &Destination) -> MutexGuard<'static, ()> {
    static LOCKS: [Mutex<()>; 64] = [const { Mutex::new(()) }; _];
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(destination);
    LOCKS[hash as usize % LOCKS.len()].lock().unwrap_or_else(PoisonError::into_inner)
}
