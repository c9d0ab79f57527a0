//! Builds a run's system prompt from its agent's file and its surroundings.

mod base;
mod environment;
mod instructions;
mod memory;
mod skills;
pub(crate) mod subfolders;
#[cfg(test)]
mod tests;

use std::fmt::Display;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use journal::definition::{Definition, PromptMode, Skills};
use workspace::encoding::{decode, decode_start};
use workspace::repository::Location;
use workspace::sandbox::{Grants, Policy};
use workspace::tools::Wording;

use crate::definition::places::SKILLS;

const MAX_WARNINGS: usize = 50;

pub struct Surroundings<'a> {
    pub cwd: &'a Location,
    /// The copy of `cwd` that the run works in instead, and its branch.
    pub worktree: Option<(&'a Path, &'a str)>,
    pub parent_prompt: Option<ParentPrompt<'a>>,
    /// The run's own, with its [`grants`]. Every file is read through it.
    pub policy: &'a Policy,
    pub server_home: &'a Path,
    pub user_home: Option<&'a Path>,
    pub owner: &'a str,
    pub wording: Wording,
    /// Called at most once, and only in a repository.
    pub git_status: &'a dyn Fn(&Policy) -> Option<String>,
}

#[derive(Clone, Copy)]
pub enum ParentPrompt<'a> {
    OfRun(&'a str),
    /// The client has put the project's instructions into it, in its own way.
    OfClient(&'a str),
}

impl<'a> ParentPrompt<'a> {
    fn text(self) -> &'a str {
        let (Self::OfRun(text) | Self::OfClient(text)) = self;
        text
    }
}

#[derive(Debug, Default)]
pub struct SystemPrompt {
    pub text: String,
    pub warnings: Vec<String>,
}

/// The memory and skill folders that the sandbox would otherwise keep from the agent. It does no I/O.
pub fn grants(definition: &Definition, cwd: &Path, server_home: &Path, owner: &str) -> Grants {
    let mut grants = Grants::default();
    if definition.skills != Skills::Off {
        grants.readable.push(SKILLS.of_server(server_home));
    }
    if let Some(scope) = definition.memory {
        let list = if memory::can_write(definition) { &mut grants.writable } else { &mut grants.readable };
        list.push(memory::folder(scope, &definition.name, cwd, server_home, owner));
    }
    grants
}

/// What changes most often comes last, so that a provider can cache the rest. It blocks.
pub fn system_prompt(definition: &Definition, surroundings: &Surroundings) -> SystemPrompt {
    let project: Vec<_> = surroundings.cwd.up_to_root().collect();
    let mut prompt = SystemPrompt::default();
    let appends = definition.prompt_mode == PromptMode::Append;
    let followed = surroundings.parent_prompt.filter(|parent| appends && !parent.text().trim().is_empty());
    match followed {
        Some(parent) => prompt.add(parent.text()),
        None if appends => prompt.add(&base::text(definition, surroundings.wording)),
        None => prompt.add(&definition.body),
    }
    if !matches!(followed, Some(ParentPrompt::OfClient(_))) {
        instructions::add(&mut prompt, definition, surroundings, &project);
    }
    prompt.add_once(&environment::place(definition, surroundings));
    if appends {
        prompt.add(&definition.body);
    }
    memory::add(&mut prompt, definition, surroundings);
    skills::add(&mut prompt, definition, surroundings, &project);
    prompt.add_once(&environment::date());
    // A parent's prompt tells what was uncommitted before any run began.
    if surroundings.cwd.repository.is_some() && !matches!(followed, Some(ParentPrompt::OfRun(_))) {
        prompt.add(&environment::uncommitted(definition, surroundings).unwrap_or_default());
    }
    prompt.warnings.truncate(MAX_WARNINGS);
    prompt
}

/// What a runner's program is told besides its own prompt. It finds the project's instructions and skills by itself.
pub fn for_runner(definition: &Definition, surroundings: &Surroundings) -> SystemPrompt {
    let mut prompt = SystemPrompt::default();
    prompt.add(&definition.body);
    if surroundings.worktree.is_some() {
        prompt.add(&environment::place(definition, &Surroundings { wording: Wording::Brief, ..*surroundings }));
    }
    memory::add(&mut prompt, definition, surroundings);
    if matches!(definition.skills, Skills::Preloaded(_)) {
        skills::add(&mut prompt, definition, surroundings, &Vec::from_iter(surroundings.cwd.up_to_root()));
    }
    prompt.warnings.truncate(MAX_WARNINGS);
    prompt
}

/// On macOS and Windows `skill.md` is `SKILL.md`, so people check it in under either name.
fn file_in_any_case(policy: &Policy, folder: &Path, name: &str) -> Option<PathBuf> {
    const MAX_ENTRIES: usize = 100;
    Some(folder.join(name)).filter(|exact| exact.is_file()).or_else(|| {
        let names = policy.read_dir(folder).ok()?.take(MAX_ENTRIES).map(|entry| entry.name);
        Some(folder.join(names.filter(|other| other.eq_ignore_ascii_case(name)).min()?))
    })
}

/// The start of a text file.
struct Start {
    text: String,
    is_whole: bool,
}

fn read_start(policy: &Policy, path: &Path, max_bytes: usize) -> io::Result<Start> {
    let mut bytes = Vec::new();
    let is_whole = policy.open_read(path)?.take(max_bytes as u64 + 1).read_to_end(&mut bytes)? <= max_bytes;
    let text = if is_whole { decode(&bytes) } else { decode_start(&bytes[..max_bytes]) }?;
    Ok(Start { text, is_whole })
}

impl SystemPrompt {
    fn add(&mut self, section: &str) {
        if !self.text.is_empty() && !section.is_empty() {
            self.text.push_str("\n\n");
        }
        self.text.push_str(section);
    }

    /// A child that follows its parent's prompt may have been told already.
    fn add_once(&mut self, section: &str) {
        if !self.text.contains(section) {
            self.add(section);
        }
    }

    /// The start of a text file. It is no fault when there is none; any other trouble is a warning.
    fn read(&mut self, policy: &Policy, path: &Path, max_bytes: usize) -> Option<String> {
        match read_start(policy, path, max_bytes) {
            Ok(Start { text, is_whole: true }) => Some(text),
            Ok(Start { text, .. }) => {
                self.warnings.push(format!("only the first {max_bytes} bytes of {} are in the prompt", path.display()));
                Some(format!("{text}\n[Cut here. Read the file for the rest.]"))
            }
            Err(error) => {
                self.warn_unless_absent(path, &error);
                None
            }
        }
    }

    fn warn_unless_absent(&mut self, path: &Path, error: &io::Error) {
        if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) {
            self.leave_out(path, error);
        }
    }

    fn leave_out(&mut self, path: &Path, reason: &dyn Display) {
        self.warnings.push(format!("{} is left out of the prompt: {reason}", path.display()));
    }
}
