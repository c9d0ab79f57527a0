//! A repository whose settings only the server has written.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Git that holds a credential runs outside the sandbox, so it runs only in one of these. It has no hooks.
#[derive(Clone, Debug)]
pub struct Bare(PathBuf);

impl Bare {
    /// Makes one in `folder`, which no run may write to, unless it is there. `commit` is any id of the kind that it is
    /// to hold. It blocks.
    pub fn make(folder: &Path, commit: &str) -> io::Result<Self> {
        if !folder.join("HEAD").exists() {
            let format = if commit.len() == 64 { "1\n[extensions]\n\tobjectformat = sha256" } else { "0" };
            ["objects/info", "objects/pack", "refs"].iter().try_for_each(|it| fs::create_dir_all(folder.join(it)))?;
            fs::write(folder.join("config"), format!("[core]\n\tbare = true\n\trepositoryformatversion = {format}\n"))?;
            fs::write(folder.join("HEAD"), "ref: refs/heads/unborn\n")?;
        }
        Ok(Self(folder.into()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}
