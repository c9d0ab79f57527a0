//! The user's checkout, when the server is on another machine: sending it, and merging a run's changes into it.
//!
//! `clients/typescript/src/checkout/` does the same for Node programs.

mod git;
mod ignored;
mod memo;
mod merge;
mod send;
mod uncommitted;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;
use workspace::remote::Url;

use self::git::Git;
pub use self::merge::{Merged, Terms};

pub struct Checkout {
    git: Git,
    root: PathBuf,
    /// The way from its top to the folder in which it was found.
    pub subfolder: String,
}

pub struct Remote {
    name: String,
    pub url: Url,
}

/// The files as they are now, with the untracked ones and without the ignored.
struct Snapshot {
    tree: String,
    /// Git with a copy of the index, which holds that tree.
    git: Git,
    scratch: TempDir,
}

impl Checkout {
    pub fn containing(folder: &Path) -> Option<Self> {
        let root = Git::new(folder).path(&["rev-parse", "--show-toplevel"]).ok()?;
        let subfolder = Git::new(folder).text(&["rev-parse", "--show-prefix"]).ok()?.trim_end_matches('/').into();
        Some(Self { git: Git::new(&root), root, subfolder })
    }

    /// The one that `git push` would use, or else the first.
    pub fn remote(&self) -> Result<Option<Remote>> {
        let listed = self.git.text(&["remote"])?;
        let known: Vec<_> = listed.lines().collect();
        let pushed_to = [self.of_branch("pushRemote")?, self.setting("remote.pushDefault")?, self.of_branch("remote")?];
        let names = pushed_to.iter().flatten().map(String::as_str).chain(["origin"]).chain(known.first().copied());
        let Some(name) = names.into_iter().find(|name| known.contains(name)) else { return Ok(None) };
        let url = Url::of_remote(&self.git.text(&["remote", "get-url", "--", name])?, &self.root);
        let url = url.map_err(|fault| anyhow!("the URL of the remote {name} cannot be used: {fault}"))?;
        Ok(Some(Remote { name: name.into(), url }))
    }

    /// The remote's branch that has the name of the one which is checked out, or which that follows.
    pub fn branch_at(&self, remote: &Remote) -> Result<Option<String>> {
        let followed = self.of_branch("merge")?.and_then(|name| name.strip_prefix("refs/heads/").map(String::from));
        for name in self.branch()?.into_iter().chain(followed) {
            if self.git.resolve(&format!("refs/remotes/{}/{name}", remote.name))?.is_some() {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    fn head(&self) -> Result<String> {
        self.git.resolve("HEAD^{commit}")?.context("the repository has no commit yet; make one")
    }

    fn branch(&self) -> Result<Option<String>> {
        Ok(Some(self.git.text(&["branch", "--show-current"])?).filter(|name| !name.is_empty()))
    }

    fn of_branch(&self, key: &str) -> Result<Option<String>> {
        self.branch()?.map_or(Ok(None), |branch| self.setting(&format!("branch.{branch}.{key}")))
    }

    fn setting(&self, key: &str) -> Result<Option<String>> {
        self.git.answer(&["config", "--get", key])
    }

    /// Where git keeps `name`, such as `index`.
    fn git_path(&self, name: &str) -> Result<PathBuf> {
        self.git.path(&["rev-parse", "--path-format=absolute", "--git-path", name])
    }

    /// The index is only read, and new objects go to a temporary folder, so the repository stays as it is.
    fn snapshot(&self) -> Result<Snapshot> {
        let scratch = TempDir::new().context("cannot make a temporary folder")?;
        let (index, objects) = (scratch.path().join("index"), scratch.path().join("objects"));
        fs::create_dir_all(objects.join("info"))?;
        fs::write(objects.join("info/alternates"), self.git_path("objects")?.as_os_str().as_encoded_bytes())?;
        if let Ok(mut own) = File::open(self.git_path("index")?) {
            let mut copy = File::create(&index)?;
            std::io::copy(&mut own, &mut copy)?;
            // Git reads a file again if it is no older than the index, since its times then prove nothing.
            copy.set_modified(own.metadata()?.modified()?)?;
        }
        let git = self.git.with("GIT_INDEX_FILE", index).with("GIT_OBJECT_DIRECTORY", objects);
        // Git lists an untracked repository as a folder. It would add none of its files, and fail if it has no commit.
        let mut add = Vec::from(["add", "--all", "--sparse", "--", "."].map(OsString::from));
        for path in git.paths(&["ls-files", "-z", "--others", "--exclude-standard"])? {
            if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
                add.push(OsString::from_iter([OsStr::new(":(exclude,literal)"), path.as_os_str()]));
            }
        }
        git.with("GIT_LITERAL_PATHSPECS", "0").run(&add, &[])?;
        Ok(Snapshot { tree: git.text(&["write-tree"])?, git, scratch })
    }
}
