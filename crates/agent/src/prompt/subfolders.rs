//! The instructions in folders below a run's own, which its system prompt does not hold.

use std::path::{Path, PathBuf};

use journal::Setup;
use workspace::ignores::is_installed;
use workspace::repository::Repository;
use workspace::sandbox::Policy;

use super::instructions::{Loader, MAX_BYTES};
use super::{MAX_WARNINGS, SystemPrompt};

pub struct Subfolder {
    pub path: PathBuf,
    /// It starts with the folder's [`heading`]. `None` when the folder has no instructions.
    pub message: Option<String>,
}

pub fn heading(folder: &Path) -> String {
    format!("The project has instructions for the files in {}. Follow them there.\n\n", folder.display())
}

/// Reads those of `folders`, which are below `root`, and gives warnings. It blocks.
pub fn load(
    setup: &Setup,
    policy: &Policy,
    root: &Path,
    folders: Vec<PathBuf>,
    context_window: u64,
) -> (Vec<Subfolder>, Vec<String>) {
    let mut notes = SystemPrompt::default();
    // At four bytes a token, this is an eighth of the window.
    let room = (context_window / 2).min(MAX_BYTES as u64) as usize;
    let mut loader = Loader::new(&mut notes, &setup.definition, policy, room);
    let mut message_for = |folder: &Path| {
        let mut files = loader.files_of_project(folder);
        files.retain(|file| setup.definition.may_be_shown(file));
        // A dependency's instructions are for its own developers, and nobody here has chosen them.
        if files.is_empty() || folder.ancestors().take_while(|above| *above != root).any(is_installed) {
            return None;
        }
        let repository = Repository::containing(root);
        let mut sections = loader.load_all(&files, repository.as_ref().map_or(root, Repository::root));
        sections.retain(|section| !setup.system.contains(section));
        (!sections.is_empty()).then(|| heading(folder) + &sections.join("\n\n"))
    };
    let loaded = folders.into_iter().map(|path| Subfolder { message: message_for(&path), path }).collect();
    notes.warnings.truncate(MAX_WARNINGS);
    (loaded, notes.warnings)
}
