//! The `write` and `edit` tools: making a change to a file, or proposing it for approval.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Read};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use api::text;
use journal::Digest;
use journal::args::Args;
use journal::message::ToolOutput;
use journal::seen::{Expected, Proposal, Shown, Sight, Unseen};
use journal::tool::Tool;
use similar::TextDiff;

use super::Result;
use super::context::{Context, cannot};
use super::edit::{self, Edit, MAX_FILE_BYTES};
use super::output::with_note;
use crate::sandbox::Destination;

/// How a patch names the old side of a new file.
const NO_FILE: &str = "/dev/null";
const MAX_PATCH_BYTES: usize = 256 * 1024;
/// Comparing takes some tens of bytes for a line, however short it is.
const MAX_COMPARED_LINES: usize = 2_000_000;

pub struct Change<'a> {
    context: &'a Context,
    expected: &'a Expected,
    path: &'a str,
    /// As [`Sight::path`].
    real_path: String,
    destination: Destination,
    action: Action<'a>,
}

enum Action<'a> {
    Write(&'a str),
    Edit(Vec<Edit>),
}

impl<'a> Change<'a> {
    pub fn new(context: &'a Context, tool: Tool, args: Args<'a>, expected: &'a Expected) -> Result<Self> {
        let path = args.text("path")?;
        let action = match tool {
            Tool::Edit => Action::Edit(Edit::all_in(args)?),
            _ => Action::Write(args.text("content")?),
        };
        if path.ends_with('/') {
            return Err(format!("{path} names a folder. Give the path of a file."));
        }
        let destination =
            context.policy.destination_outside_git(&context.locate(path)).map_err(cannot(tool.name(), path))?;
        Ok(Self { context, expected, path, real_path: context.name_of(path), destination, action })
    }

    pub fn make(&self) -> Result<ToolOutput> {
        let _only_writer = lock(&self.destination);
        match &self.action {
            Action::Write(content) => self.write(content),
            Action::Edit(edits) => self.edit(edits),
        }
    }

    /// The error is for a write that would be refused, which nobody need be asked about.
    pub fn propose(&self) -> Result<Proposal> {
        let (old_name, old) = match self.current() {
            Ok(old) => (self.name_in("a"), old),
            Err(error) if error.kind() == io::ErrorKind::NotFound => (NO_FILE.to_owned(), Vec::new()),
            Err(_) => return Ok(Proposal::default()),
        };
        let (new, replaces) = match &self.action {
            Action::Write(content) => {
                self.require_seen(&old, content)?;
                (Some(content.as_bytes().to_vec()), Digest::of(&old))
            }
            Action::Edit(edits) => match edit::apply(&old, edits) {
                Ok(edited) => (Some(edited.content), Digest::of(&edited.replaced)),
                Err(_) => (None, Digest::of(b"")),
            },
        };
        Ok(Proposal { patch: new.map(|new| self.patch(&old_name, &old, &new)), replaces: Some(replaces) })
    }

    fn write(&self, content: &str) -> Result<ToolOutput> {
        let old = match self.current() {
            Ok(old) => {
                self.require_approved(&old)?;
                self.require_seen(&old, content)?;
                Some((self.name_in("a"), old))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Some((NO_FILE.to_owned(), Vec::new())),
            Err(error) if self.is_expected() => return Err(cannot("write", self.path)(error)),
            Err(_) => None,
        };
        self.save(content.as_bytes())?;
        let done = ToolOutput::ok(format!("Wrote {} bytes to {}.", content.len(), self.path));
        let patch = old.map(|(name, old)| self.patch(&name, &old, content.as_bytes()).into());
        Ok(ToolOutput { saw: Some(self.written(content.as_bytes())), patch, ..done })
    }

    /// An edit replaces only text that it quotes, so it needs no sight of the rest.
    fn edit(&self, edits: &[Edit]) -> Result<ToolOutput> {
        let old = self.current().map_err(cannot("edit", self.path))?;
        let edited = edit::apply(&old, edits).map_err(|problem| {
            let nearest = (!self.expected.hides_content).then(|| edit::nearest_match(&old, edits, &self.context.mask));
            self.unchanged(&problem) + &nearest.flatten().map(|nearest| format!("\n\n{nearest}")).unwrap_or_default()
        })?;
        self.require_approved(&edited.replaced)?;
        self.save(&edited.content)?;
        let (count, knew_all) = (edited.count, self.expected.seen.check(&self.real_path, &old) == Some(Ok(())));
        let done = format!("Made {count} replacement{} in {}.", if count == 1 { "" } else { "s" }, self.path);
        let patch = Some(self.patch(&self.name_in("a"), &old, &edited.content).into());
        Ok(ToolOutput { saw: knew_all.then(|| self.written(&edited.content)), patch, ..ToolOutput::ok(done) })
    }

    fn is_expected(&self) -> bool {
        self.expected.approved.is_some() || self.expected.seen.has_looked_at(&self.real_path)
    }

    fn require_approved(&self, replaced: &[u8]) -> Result<()> {
        match &self.expected.approved {
            Some(approved) if *approved != Digest::of(replaced) => Err(self.unchanged(
                "somebody changed it while this call waited for approval. Read it again, and keep their change",
            )),
            _ => Ok(()),
        }
    }

    fn require_seen(&self, old: &[u8], new: &str) -> Result<()> {
        // A command may have shown the file too, and these marks in the new text give that away.
        let copies_a_mark = (new.contains(char::REPLACEMENT_CHARACTER) && str::from_utf8(old).is_err())
            || self.context.mask.replaces_a_secret(old, new);
        let seen =
            if copies_a_mark { Some(Err(Unseen::Altered)) } else { self.expected.seen.check(&self.real_path, old) };
        seen.unwrap_or(Ok(())).map_err(|unseen| {
            self.unchanged(match unseen {
                Unseen::Changed => "it has changed since you last saw it. Read it again, and keep what is new",
                Unseen::Partly => "you have read only part of it. Read the rest first, or use edit",
                Unseen::Altered => {
                    "it holds what you could not be shown as it is, such as a secret or bytes that are not UTF-8, \
                     and a write would destroy that. Use edit, which keeps all that it does not replace"
                }
            })
        })
    }

    fn unchanged(&self, problem: &str) -> String {
        format!("{} is unchanged: {problem}.", self.path)
    }

    fn written(&self, content: &[u8]) -> Box<Sight> {
        Box::new(Sight { path: self.real_path.clone(), digest: Digest::of(content), shown: Shown::Written })
    }

    fn patch(&self, old_name: &str, old: &[u8], new: &[u8]) -> String {
        if [old, new].iter().any(|text| memchr::memchr2_iter(b'\n', b'\r', text).nth(MAX_COMPARED_LINES).is_some()) {
            return with_note(String::new(), "Truncated: the file has too many lines to show the change.");
        }
        let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
        let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&*old, &*new);
        let patch = self.context.mask.text(diff.unified_diff().header(old_name, &self.name_in("b")).to_string());
        match text::head(&patch, MAX_PATCH_BYTES) {
            start if start.len() < patch.len() => with_note(start.to_owned(), "Truncated: the change goes on."),
            _ => patch,
        }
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
