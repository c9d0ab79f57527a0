//! The user's own git, with their settings and filters.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail};

/// No hook runs, and a copy of the index stands alone. A difference in line endings refuses no file.
const SETTINGS: [&str; 5] =
    ["core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "core.safecrlf=false", "gc.auto=0"];

#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    variables: Vec<(&'static str, OsString)>,
}

/// The outcome of [`Git::apply`].
pub struct Applied {
    /// It has conflict markers unless it `is_clean`.
    pub tree: String,
    pub is_clean: bool,
    pub conflicts: Vec<PathBuf>,
}

impl Git {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), variables: vec![("GIT_LITERAL_PATHSPECS", "1".into())] }
    }

    pub fn with(&self, variable: &'static str, value: impl Into<OsString>) -> Self {
        let mut git = self.clone();
        git.variables.push((variable, value.into()));
        git
    }

    /// Git that commits as `subagentd`.
    pub fn anonymous(&self) -> Self {
        let author = api::Author { name: "subagentd".into(), email: "subagentd@localhost".into() };
        author.variables().into_iter().fold(self.clone(), |git, (name, value)| git.with(name, value))
    }

    /// Whatever its exit status. Git is ended once it has printed more than `max_bytes`.
    pub fn attempt(&self, args: &[impl AsRef<OsStr>], input: &[u8], max_bytes: u64) -> Result<Output> {
        // With files for these two, no pipe can fill up while another is read.
        let (mut stdin, mut complaints) = (tempfile::tempfile()?, tempfile::tempfile()?);
        stdin.write_all(input)?;
        stdin.rewind()?;
        let mut child = Command::new("git")
            .args(SETTINGS.iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .current_dir(&self.folder)
            .envs(self.variables.iter().cloned())
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(complaints.try_clone()?)
            .spawn()
            .context("cannot run git")?;
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        child.stdout.take().context("git has no output")?.take(max_bytes.saturating_add(1)).read_to_end(&mut stdout)?;
        let status = child.wait()?;
        complaints.rewind()?;
        complaints.read_to_end(&mut stderr)?;
        Ok(Output { status, stdout, stderr })
    }

    pub fn run(&self, args: &[impl AsRef<OsStr>], input: &[u8]) -> Result<Vec<u8>> {
        succeeded(args[0].as_ref(), self.attempt(args, input, u64::MAX)?)
    }

    pub fn text(&self, args: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(args, &[])?).trim_end().into())
    }

    /// The output of a command that says "no" or "none" with the status 1.
    pub fn answer(&self, args: &[&str]) -> Result<Option<String>> {
        match self.attempt(args, &[], u64::MAX)? {
            output if output.status.code() == Some(1) => Ok(None),
            output => Ok(Some(String::from_utf8_lossy(&succeeded(args[0].as_ref(), output)?).trim_end().into())),
        }
    }

    pub fn path(&self, args: &[&str]) -> Result<PathBuf> {
        let line = self.run(args, &[])?;
        Ok(OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line)).into())
    }

    /// The paths that `-z` asked for.
    pub fn paths(&self, args: &[impl AsRef<OsStr>]) -> Result<BTreeSet<PathBuf>> {
        Ok(fields(&self.run(args, &[])?).collect())
    }

    /// The object that `name` stands for, if it is there.
    pub fn resolve(&self, name: &str) -> Result<Option<String>> {
        self.answer(&["rev-parse", "--verify", "--quiet", "--end-of-options", name])
    }

    pub fn tree_of(&self, name: &str) -> Result<String> {
        self.text(&["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{tree}}")])
    }

    /// False too when the repository lacks `ancestor`.
    pub fn contains(&self, commit: &str, ancestor: &str) -> Result<bool> {
        let Some(ancestor) = self.resolve(&format!("{ancestor}^{{commit}}"))? else { return Ok(false) };
        Ok(self.answer(&["merge-base", "--is-ancestor", &ancestor, commit])?.is_some())
    }

    pub fn changed(&self, from: &str, to: &str) -> Result<BTreeSet<PathBuf>> {
        self.paths(&["diff-tree", "-r", "-z", "--name-only", from, to, "--"])
    }

    /// The files that `to` has and `from` lacks.
    pub fn added(&self, from: &str, to: &str) -> Result<BTreeSet<PathBuf>> {
        self.paths(&["diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", from, to, "--"])
    }

    /// Commits the tree of `files`, and moves no ref.
    pub fn commit(&self, files: &str, parents: &[&str], message: &str) -> Result<String> {
        let tree = self.tree_of(files)?;
        let args = ["commit-tree", "--no-gpg-sign", &tree].into_iter();
        let args: Vec<_> = args.chain(parents.iter().flat_map(|parent| ["-p", parent])).collect();
        Ok(String::from_utf8_lossy(&self.run(&args, format!("{message}\n").as_bytes())?).trim_end().into())
    }

    /// Makes in `onto` the changes from `base` to `changed`.
    pub fn apply(&self, base: &str, changed: &str, onto: &str) -> Result<Applied> {
        // Git before 2.40 cannot be told the merge base, so both sides are made children of it.
        let git = self.anonymous();
        let base = git.commit(base, &[], "base")?;
        let (ours, theirs) = (git.commit(onto, &[&base], "ours")?, git.commit(changed, &[&base], "theirs")?);
        let args = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", &ours, &theirs];
        let output = self.attempt(&args, &[], u64::MAX)?;
        let mut fields = fields(&output.stdout);
        match fields.next() {
            Some(tree) => {
                let (tree, is_clean) = (tree.to_string_lossy().into(), output.status.success());
                Ok(Applied { tree, is_clean, conflicts: fields.collect() })
            }
            None => bail!("git merge-tree failed, and needs git 2.38 or later: {}", complaint(&output)),
        }
    }
}

pub fn succeeded(command: &OsStr, output: Output) -> Result<Vec<u8>> {
    match output.status.success() {
        true => Ok(output.stdout),
        false => bail!("git {} failed: {}", command.display(), complaint(&output)),
    }
}

/// The input that `-z --stdin` takes.
pub fn path_list<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| path.as_os_str().as_bytes().iter().copied().chain([0])).collect()
}

fn complaint(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).trim().into()
}

fn fields(output: &[u8]) -> impl Iterator<Item = PathBuf> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty()).map(|field| OsStr::from_bytes(field).into())
}
