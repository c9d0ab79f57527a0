//! Facts about a git repository, read from its files without starting a process.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

/// A checkout or a linked worktree.
///
/// Whoever can write to it chooses where [`git_dir`](Self::git_dir) and [`common_dir`](Self::common_dir) point.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    root: PathBuf,
    /// Whether `.git` is a file that names the real folder, as in a linked worktree or a submodule.
    is_linked: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Head {
    Branch(String),
    /// The id of the commit.
    Detached(String),
}

impl Repository {
    /// The nearest repository that holds `folder`, an absolute path with no `..` in it.
    pub fn containing(folder: &Path) -> Option<Self> {
        folder.ancestors().find_map(|root| {
            let is_linked = !fs::metadata(root.join(".git")).ok()?.is_dir();
            Some(Self { root: root.to_owned(), is_linked })
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder with this worktree's `HEAD` and index.
    pub fn git_dir(&self) -> Option<PathBuf> {
        let dot_git = self.root.join(".git");
        if !self.is_linked {
            return Some(dot_git);
        }
        self.root.join(first_line(&dot_git)?.strip_prefix("gitdir:")?.trim()).canonicalize().ok()
    }

    /// The folder with the objects and refs that all worktrees share.
    pub fn common_dir(&self) -> Option<PathBuf> {
        let git_dir = self.git_dir()?;
        match first_line(&git_dir.join("commondir")) {
            Some(path) => git_dir.join(path).canonicalize().ok(),
            None => Some(git_dir),
        }
    }

    /// `None` when `HEAD` is damaged, or refs are kept in a reftable, which only git reads.
    pub fn head(&self) -> Option<Head> {
        let line = first_line(&self.git_dir()?.join("HEAD"))?;
        match line.strip_prefix("ref: refs/heads/") {
            Some(".invalid") => None,
            Some(branch) => Some(Head::Branch(branch.to_owned())),
            None => {
                let is_id = matches!(line.len(), 40 | 64) && line.bytes().all(|byte| byte.is_ascii_hexdigit());
                is_id.then_some(Head::Detached(line))
            }
        }
    }
}

/// It neither waits on a pipe nor follows a link, which could lead to a secret.
fn first_line(path: &Path) -> Option<String> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
    let mut buffer = [0; 4096];
    let length = file.read(&mut buffer).ok()?;
    Some(str::from_utf8(&buffer[..length]).ok()?.lines().next()?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Folders;

    #[test]
    fn the_facts_of_a_checkout_and_its_worktrees_are_gits_own() {
        let disk = Folders::new();
        disk.write("main/sub/file", "");
        let git = |args: &str| {
            let mut git = std::process::Command::new("git");
            git.current_dir(disk.path("main")).env("GIT_CONFIG_GLOBAL", "/dev/null");
            let ran =
                git.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]).args(args.split(' ')).output();
            let ran = ran.unwrap();
            assert!(ran.status.success(), "{ran:?}");
            String::from_utf8(ran.stdout).unwrap().trim().to_owned()
        };
        for args in ["init -b trunk", "add .", "commit -m first", "worktree add -b a/b ../linked", "checkout --detach"]
        {
            git(args);
        }
        let [main, linked] = ["main/sub", "linked/sub"].map(|path| Repository::containing(&disk.path(path)).unwrap());
        assert_eq!([main.root(), linked.root()], [disk.path("main"), disk.path("linked")]);
        assert_eq!(main.head(), Some(Head::Detached(git("rev-parse HEAD"))));
        assert_eq!(linked.head(), Some(Head::Branch("a/b".into())));
        assert_eq!(linked.git_dir(), Some(disk.path("main/.git/worktrees/linked")));
        assert_eq!(
            [main.common_dir(), linked.common_dir()].map(Option::unwrap),
            [(); 2].map(|()| disk.path("main/.git"))
        );
    }
}
