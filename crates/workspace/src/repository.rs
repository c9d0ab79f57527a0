//! Finds a git repository as git does, and reads facts about it from its files.

use std::env;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::fs::{Mode, OFlags};

/// The first line of the configuration of a repository that a run has made. No run can remove it.
pub(crate) const MADE_BY_A_RUN: &str =
    "# A subagentd run made this repository. Remove this line to let later runs reach its remotes.";

/// A checkout or a linked worktree.
///
/// Whoever can write to it chooses where [`git_dir`](Self::git_dir) and [`common_dir`](Self::common_dir) point.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    root: PathBuf,
    git_dir: PathBuf,
    common_dir: PathBuf,
}

/// A folder, by its real path, and the repository that holds it.
#[derive(Debug)]
pub struct Location {
    pub folder: PathBuf,
    pub repository: Option<Repository>,
}

impl Location {
    pub fn of(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { repository: Repository::containing(&folder), folder }
    }

    /// From the folder up to the root of its repository; outside one, only the folder.
    pub fn up_to_root(&self) -> impl Iterator<Item = &Path> {
        let top = self.repository.as_ref().map_or(&*self.folder, Repository::root);
        self.folder.ancestors().take_while(move |folder| folder.starts_with(top))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Head {
    Branch(String),
    /// The id of the commit.
    Detached(String),
}

/// Why git would not work in a folder.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NoRepository {
    #[error("it is not in a git checkout; run `git init`")]
    Outside,
    #[error("{}/.git does not lead to a repository", .0.display())]
    BrokenLink(PathBuf),
    #[error(
        "{0} belongs to another user, so git does not trust it; as the server's user, run \
         `git config --global --add safe.directory {0}`"
    )]
    Untrusted(String),
}

impl Repository {
    /// The nearest repository that holds `folder`, a real path.
    pub fn containing(folder: &Path) -> Option<Self> {
        Self::find(folder).ok()
    }

    /// Like [`Self::containing`], with the reason when there is none.
    pub fn find(folder: &Path) -> Result<Self, NoRepository> {
        let ceilings = env::var_os("GIT_CEILING_DIRECTORIES").unwrap_or_default();
        let ceilings = env::split_paths(&ceilings).filter(|path| path.is_absolute());
        let found = Self::below(&ceilings.filter_map(|path| path.canonicalize().ok()).collect::<Vec<_>>(), folder)?;
        let is_ours = [&found.root, &found.root.join(".git"), &found.git_dir].into_iter().all(|path| is_ours(path));
        match is_ours || is_listed(&found.root, &safe_directories()) {
            true => Ok(found),
            false => Err(NoRepository::Untrusted(found.root.display().to_string())),
        }
    }

    /// The search goes up from `folder`, but not into a ceiling or another file system.
    fn below(ceilings: &[PathBuf], folder: &Path) -> Result<Self, NoRepository> {
        let crosses_devices = env::var("GIT_DISCOVERY_ACROSS_FILESYSTEM")
            .is_ok_and(|value| matches!(&*value.to_lowercase(), "1" | "true" | "yes" | "on"));
        let mut first_device = None;
        for root in folder.ancestors() {
            let Ok(device) = fs::metadata(root).map(|folder| folder.dev()) else { continue };
            let has_left_device = *first_device.get_or_insert(device) != device && !crosses_devices;
            if has_left_device || root != folder && ceilings.iter().any(|ceiling| ceiling == root) {
                break;
            }
            let marker = root.join(".git");
            match marker.metadata().map(|it| it.is_file()) {
                Ok(true) => {
                    return Self::linked_from(marker, root).ok_or_else(|| NoRepository::BrokenLink(root.into()));
                }
                Ok(false) if let Some(found) = Self::stored_in(marker, root) => return Ok(found),
                _ => {}
            }
            // A bare repository, or the inside of `.git`, is no checkout.
            if root.join("HEAD").symlink_metadata().is_ok() && Self::stored_in(root.to_owned(), root).is_some() {
                break;
            }
        }
        Err(NoRepository::Outside)
    }

    /// The repository that the `.git` file of a linked worktree or a submodule names.
    fn linked_from(file: PathBuf, root: &Path) -> Option<Self> {
        let line = first_line(&file.canonicalize().unwrap_or(file))?;
        Self::stored_in(root.join(line.strip_prefix("gitdir: ")?).canonicalize().ok()?, root)
    }

    /// `None` unless `git_dir` has what git looks for: a `HEAD` that makes sense, objects and refs.
    fn stored_in(git_dir: PathBuf, root: &Path) -> Option<Self> {
        let head = head_line(&git_dir)?;
        let common_dir = match first_line(&git_dir.join("commondir")) {
            Some(path) => git_dir.join(path).canonicalize().ok()?,
            None => git_dir.clone(),
        };
        let is_whole = (named_ref(&head).is_some_and(|name| name.starts_with("refs/")) || is_commit_id(&head))
            && ["objects", "refs"].iter().all(|name| common_dir.join(name).is_dir());
        is_whole.then(|| Self { root: root.to_owned(), git_dir, common_dir })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder with this worktree's `HEAD` and index.
    pub fn git_dir(&self) -> &Path {
        &self.git_dir
    }

    /// The folder with the objects and refs that all worktrees share.
    pub fn common_dir(&self) -> &Path {
        &self.common_dir
    }

    /// `None` when refs are kept in a reftable, which only git reads.
    pub fn head(&self) -> Option<Head> {
        let line = head_line(&self.git_dir)?;
        match named_ref(&line).and_then(|name| name.strip_prefix("refs/heads/")) {
            Some(".invalid") => None,
            Some(branch) => Some(Head::Branch(branch.to_owned())),
            None => is_commit_id(&line).then_some(Head::Detached(line)),
        }
    }
}

/// With `core.preferSymlinkRefs`, `HEAD` is a symlink to its branch.
fn head_line(git_dir: &Path) -> Option<String> {
    let head = git_dir.join("HEAD");
    first_line(&head).or_else(|| Some(format!("ref: {}", head.read_link().ok()?.display())))
}

fn named_ref(head: &str) -> Option<&str> {
    head.strip_prefix("ref:").map(str::trim_start)
}

fn is_commit_id(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// It neither waits on a pipe nor follows a link, which could lead to a secret.
pub(crate) fn open_plainly(path: &Path) -> Option<File> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOFOLLOW | OFlags::NOCTTY | OFlags::CLOEXEC;
    rustix::fs::open(path, flags, Mode::empty()).ok().map(File::from)
}

fn first_line(path: &Path) -> Option<String> {
    let mut buffer = [0; 4096];
    let length = open_plainly(path)?.read(&mut buffer).ok()?;
    Some(str::from_utf8(&buffer[..length]).ok()?.lines().next()?.trim().to_owned())
}

/// Under `sudo`, git also trusts what belongs to the user who ran that.
fn is_ours(path: &Path) -> bool {
    let user = rustix::process::geteuid();
    let is_sudo_user = |owner: u32| user.is_root() && env::var("SUDO_UID").is_ok_and(|id| id == owner.to_string());
    path.symlink_metadata().is_ok_and(|file| file.uid() == user.as_raw() || is_sudo_user(file.uid()))
}

/// The lines of `safe.directory`. Git runs outside any repository, whose own settings must not count.
fn safe_directories() -> String {
    let mut git = Command::new("git");
    git.args(["config", "--path", "--get-all", "safe.directory"]).env("GIT_DIR", "/dev/null").current_dir("/");
    git.output().map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
}

fn is_listed(root: &Path, safe_directories: &str) -> bool {
    let real = |path: &str| Some(Path::new(path)).filter(|path| path.is_absolute())?.canonicalize().ok();
    // An empty entry cancels those before it.
    safe_directories.lines().rev().take_while(|entry| !entry.is_empty()).any(|entry| match entry.strip_suffix('*') {
        Some("") => true,
        Some(above) if above.ends_with('/') => real(above).is_some_and(|above| root.starts_with(above)),
        _ => real(entry).is_some_and(|safe| safe == root),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture::Folders;

    /// What git prints in `folder`, if it succeeds. It looks no higher than `disk`.
    fn git(disk: &Folders, folder: &str, args: &str) -> Option<String> {
        let mut git = Command::new("git");
        git.current_dir(disk.path(folder)).env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.env("GIT_CEILING_DIRECTORIES", disk.path(""));
        git.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]).args(args.split(' '));
        let ran = git.output().unwrap();
        ran.status.success().then(|| String::from_utf8(ran.stdout).unwrap().trim().to_owned())
    }

    #[test]
    fn the_facts_of_a_checkout_and_its_worktrees_are_gits_own() {
        let disk = Folders::new();
        disk.write("main/sub/file", "");
        for args in ["init -b trunk", "add .", "commit -m first", "worktree add -b a/b ../linked", "checkout --detach"]
        {
            git(&disk, "main", args).expect(args);
        }
        let [main, linked] = ["main/sub", "linked/sub"].map(|path| Repository::containing(&disk.path(path)).unwrap());
        assert_eq!([main.root(), linked.root()], [disk.path("main"), disk.path("linked")]);
        assert_eq!(main.head(), git(&disk, "main", "rev-parse HEAD").map(Head::Detached));
        assert_eq!(linked.head(), Some(Head::Branch("a/b".into())));
        assert_eq!(linked.git_dir(), disk.path("main/.git/worktrees/linked"));
        assert_eq!([main.common_dir(), linked.common_dir()], [disk.path("main/.git"), disk.path("main/.git")]);
    }

    #[test]
    fn a_folder_is_in_a_checkout_exactly_where_git_says_so() {
        const WHOLE: [(&str, &str); 3] =
            [(".git/HEAD", "ref: refs/heads/a\n"), (".git/objects/keep", ""), (".git/refs/keep", "")];
        let [head, objects, refs] = WHOLE;
        let id = "a".repeat(40);
        let cases: [&[(&str, &str)]; 13] = [
            &WHOLE,
            &[(".git/keep", "")],
            &[head],
            &[head, objects],
            &[head, refs],
            &[objects, refs],
            &[objects, refs, (".git/HEAD", "nonsense\n")],
            &[objects, refs, (".git/HEAD", &id)],
            &[(".git", "")],
            &[(".git", "gitdir: absent\n")],
            &[(".git", "gitdir: work\n")],
            &[(".git", "gitdir: ../../repo/.git\r\n")],
            &[("HEAD", head.1), ("objects/keep", ""), ("refs/keep", "")],
        ];
        let disk = Folders::new();
        for (number, files) in cases.iter().enumerate() {
            for base in ["plain", "repo"].map(|above| format!("{above}/{number}")) {
                let work = format!("{base}/work");
                disk.write(&format!("{work}/file"), "");
                files.iter().for_each(|(path, text)| disk.write(&format!("{base}/{path}"), text));
                let found = Repository::below(&[disk.path("")], &disk.path(&work)).ok().map(|found| found.root);
                assert_eq!(found, git(&disk, &work, "rev-parse --show-toplevel").map(PathBuf::from), "{base}");
            }
        }
        assert_eq!(Repository::find(&disk.path("repo/.git/refs")), Err(NoRepository::Outside));
    }

    #[test]
    fn the_search_does_not_enter_a_ceiling_but_may_start_in_one() {
        let disk = Folders::new();
        disk.write("repo/sub/file", "");
        let finds = |folder| Repository::below(&[disk.path("repo")], &disk.path(folder)).is_ok();
        assert_eq!(["repo", "repo/sub"].map(finds), [true, false]);
    }

    #[test]
    fn safe_directory_takes_a_folder_all_below_one_or_everything() {
        let disk = Folders::new();
        for (entries, expected) in
            [("", false), ("*", true), ("@/repo", true), ("@/*", true), ("@", false), ("*\n\n@/other", false)]
        {
            let entries = entries.replace('@', &disk.path("").to_string_lossy());
            assert_eq!(is_listed(&disk.path("repo"), &entries), expected, "{entries}");
        }
    }
}
