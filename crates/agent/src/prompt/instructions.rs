//! The rules that a project and its user have written down for agents: `AGENTS.md`, `CLAUDE.md` and what they import.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use journal::definition::{Definition, Dialect, Instructions};
use workspace::sandbox::{Kind, Policy};

use super::{Surroundings, SystemPrompt};

pub const MAX_BYTES: usize = 64 << 10;
const MAX_FILES: usize = 100;
const MAX_IMPORT_DEPTH: usize = 5;
/// The most `@` imports and entries of rule folders that are looked at, since the search runs on every spawn.
const MAX_CANDIDATES: usize = 1000;

/// In each folder, the first of these that exists counts.
const AGENTS_FILES: [&str; 2] = ["AGENTS.override.md", "AGENTS.md"];
const CLAUDE_FILES: [&str; 2] = ["CLAUDE.md", ".claude/CLAUDE.md"];

/// `project` goes from the working folder up. The nearest files are first to get room, and are shown last, where they
/// outweigh the others.
pub fn add(prompt: &mut SystemPrompt, definition: &Definition, surroundings: &Surroundings, project: &[&Path]) {
    if definition.instructions == Instructions::Off {
        return;
    }
    let mut loader = Loader::new(prompt, definition, surroundings.policy, MAX_BYTES);
    let mut levels = Vec::new();
    for folder in project {
        let files = loader.files_of_project(folder);
        levels.push(loader.load_all(&files, project.last().unwrap_or(folder)));
    }
    if let Some(home) = surroundings.user_home.filter(|_| definition.instructions == Instructions::WithUsers) {
        loader.policy = surroundings.policy.for_users_files();
        let files = loader.files_of_user(home);
        levels.push(loader.load_all(&files, Path::new("/")));
    }
    if loader.seen.len() > MAX_FILES || loader.candidates_left == 0 {
        let bounds = format!("{MAX_FILES} files, and {MAX_CANDIDATES} imports and entries of folders");
        prompt.warnings.push(format!("some instructions are left out of the prompt: the limit is {bounds}"));
    }
    levels.iter().rev().flatten().for_each(|section| prompt.add_once(section));
}

pub struct Loader<'a> {
    prompt: &'a mut SystemPrompt,
    definition: &'a Definition,
    policy: Policy,
    /// Real paths.
    seen: HashSet<PathBuf>,
    room: usize,
    candidates_left: usize,
}

impl<'a> Loader<'a> {
    /// It takes `room` bytes from files, and gives its warnings to `prompt`.
    pub fn new(prompt: &'a mut SystemPrompt, definition: &'a Definition, policy: &Policy, room: usize) -> Self {
        Self { prompt, definition, policy: policy.clone(), seen: HashSet::new(), room, candidates_left: MAX_CANDIDATES }
    }

    /// The files of the agent's own program. A folder that has none gives those of the other programs.
    pub fn files_of_project(&mut self, folder: &Path) -> Vec<PathBuf> {
        let agents: Vec<_> = present(folder, &AGENTS_FILES).take(1).collect();
        if !agents.is_empty() && self.definition.dialect != Dialect::ClaudeCode {
            return agents;
        }
        let claude: Vec<_> = present(folder, &CLAUDE_FILES).collect();
        let main = if claude.is_empty() { agents } else { claude };
        [main, self.rules(folder), present(folder, &["CLAUDE.local.md"]).collect()].concat()
    }

    fn files_of_user(&mut self, home: &Path) -> Vec<PathBuf> {
        let first = |names| present(home, names).take(1).collect();
        match self.definition.dialect {
            Dialect::ClaudeCode => [first(&[".claude/CLAUDE.md"]), self.rules(home)].concat(),
            Dialect::Opencode => first(&[".config/opencode/AGENTS.md", ".claude/CLAUDE.md"]),
            Dialect::Pi | Dialect::PiSubagents => {
                first(&[".pi/agent/AGENTS.override.md", ".pi/agent/AGENTS.md", ".pi/agent/CLAUDE.md"])
            }
        }
    }

    /// The Markdown files in and below Claude Code's folder of rules.
    fn rules(&mut self, base: &Path) -> Vec<PathBuf> {
        let (mut files, mut visited) = (Vec::new(), HashSet::new());
        let mut queue: VecDeque<_> = present(base, &[".claude/rules"]).collect();
        while let Some(folder) = queue.pop_front() {
            if !folder.canonicalize().is_ok_and(|real| visited.insert(real)) {
                continue;
            }
            let entries =
                self.policy.read_dir(&folder).inspect_err(|error| self.prompt.warn_unless_absent(&folder, error));
            for entry in entries.into_iter().flatten().take(self.candidates_left) {
                self.candidates_left -= 1;
                let path = folder.join(&entry.name);
                match path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("md")) {
                    _ if entry.name.as_encoded_bytes().starts_with(b".") => {}
                    true => files.push(path),
                    false if entry.kind != Kind::File => queue.push_back(path),
                    false => {}
                }
            }
        }
        files.sort();
        files
    }

    /// A section for each of `files`, followed by those that it imports from within `top`.
    pub fn load_all(&mut self, files: &[PathBuf], top: &Path) -> Vec<String> {
        files.iter().flat_map(|path| self.load(path, top, 0)).collect()
    }

    fn load(&mut self, path: &Path, top: &Path, depth: usize) -> Vec<String> {
        let real = self.policy.resolve_read(path).unwrap_or_else(|_| path.to_owned());
        if self.seen.contains(&real) || self.seen.len() > MAX_FILES {
            return Vec::new();
        }
        if let Some(reason) = self.objection(path, &real, top, depth) {
            self.prompt.leave_out(path, &reason);
            return Vec::new();
        }
        self.seen.insert(real.clone());
        let has_place = self.seen.len() <= MAX_FILES;
        let Some(text) = has_place.then(|| self.prompt.read(&self.policy, path, self.room)).flatten() else {
            return Vec::new();
        };
        self.room = self.room.saturating_sub(text.len());
        let shown = if depth == 0 { path } else { &real };
        let mut sections = vec![format!("# Instructions from {}\n\n{}", shown.display(), text.trim())];
        for import in imports(&text) {
            let Some(left) = self.candidates_left.checked_sub(1) else { break };
            self.candidates_left = left;
            let imported = match import.strip_prefix("~/").zip(self.policy.user_home()) {
                Some((rest, home)) => home.join(rest),
                None => real.parent().unwrap_or(top).join(import),
            };
            // An `@` also starts the names of people and packages.
            if imported.is_file() {
                sections.extend(self.load(&imported, top, depth + 1));
            }
        }
        sections
    }

    /// A repository chooses what it imports and where its symlinks lead, and nobody is asked before they are followed.
    fn objection(&self, path: &Path, real: &Path, top: &Path, depth: usize) -> Option<String> {
        if depth > MAX_IMPORT_DEPTH {
            Some(format!("it is more than {MAX_IMPORT_DEPTH} imports deep"))
        } else if depth > 0 && !real.starts_with(top) {
            Some("a project may import only its own files".to_owned())
        } else if (depth > 0 || real != path) && !self.definition.may_be_shown(real) {
            Some("the agent may not read it".to_owned())
        } else {
            None
        }
    }
}

fn present(folder: &Path, names: &[&str]) -> impl Iterator<Item = PathBuf> {
    names.iter().map(|name| folder.join(name)).filter(|path| path.symlink_metadata().is_ok())
}

/// The paths that are written as `@path` outside code, where a space is `\ `.
fn imports(markdown: &str) -> Vec<String> {
    let (mut paths, mut open_fence) = (Vec::new(), None);
    for line in markdown.lines().map(str::trim) {
        let mark = line.chars().next().filter(|mark| matches!(mark, '`' | '~'));
        let run = &line[..line.len() - line.trim_start_matches(|c| Some(c) == mark).len()];
        match open_fence {
            Some(fence) if run == line && run.starts_with(fence) => open_fence = None,
            Some(_) => {}
            None if run.len() >= 3 && !line[run.len()..].contains('`') => open_fence = Some(run),
            None => {
                // No path holds a NUL, so one can stand in for a space that is part of a path.
                let line = line.replace("\\ ", "\0").replace("``", "`");
                let words = line.split('`').step_by(2).flat_map(str::split_whitespace);
                let written = words.filter_map(|word| word.trim_start_matches(['(', '*']).strip_prefix('@'));
                let bare =
                    written.filter_map(|path| path.trim_end_matches(|c| ".,;:!?)*".contains(c)).split('#').next());
                paths.extend(bare.map(|path| path.replace('\0', " ")));
            }
        }
    }
    paths
}
