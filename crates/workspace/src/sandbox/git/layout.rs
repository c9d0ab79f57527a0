//! Recognising a git folder, and what each path in it is to git.

use std::ffi::OsStr;
use std::path::Path;

/// The names at the top of a git folder that hold nothing but data. A `*` stands for anything.
const DATA: &str = "
    *.lock *_HEAD *_MSG *_EDITMSG MERGE_* BISECT_* NOTES_* AUTO_MERGE EDIT_DESCRIPTION *.patch addp-hunk-edit.diff
    index.* next-index-* sharedindex* packed-refs.new shallow_* gc.pid gc.log
";
const DATA_FOLDERS: &str = "objects refs logs reftable lfs lost-found rebase-merge rebase-apply sequencer";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// The git folder itself, or a `.git` file that leads to one.
    Top,
    Data,
    /// Data without which git would no longer take the folder for a repository.
    Essential,
    /// Commits and files, which may exist nowhere else.
    Objects,
    /// What leads to them, and git never removes: the index, and the log of where `HEAD` has been.
    Record,
    /// A branch, a tag or the stash.
    Ref,
    /// A file that git needs to write, and that could also make it run a program.
    Checked(Format),
    /// Where git writes the next version of such a file. A git outside may be about to put it in place.
    Staging,
    /// The commits at which history is cut off. Git prunes what lies beyond them.
    Shallow,
    /// What `git init` copies into a new repository.
    Template,
    /// The symlink with which `git init` tries the file system.
    SymlinkTest,
    /// A folder on the way to a submodule's git folder.
    Modules,
    /// Hooks, redirections, and all that is not known to be harmless.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Config,
    /// The steps of a rebase or a cherry-pick.
    Todo,
    /// The options of an operation that is under way. A merge strategy is the name of a program.
    Options,
    PackedRefs,
}

/// Git ignores case here, since the file system may.
pub fn is_marker(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"))
}

/// Whether git takes a folder for a repository, given which entries it `has`.
pub fn makes_repository(has: impl Fn(&str) -> bool) -> bool {
    has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}

pub fn is_repository(folder: &Path) -> bool {
    makes_repository(|name| folder.join(name).symlink_metadata().is_ok())
}

/// Whether an entry at `path` would turn its folder into a bare repository, which git obeys when it is run there.
pub fn completes_repository(path: &Path) -> bool {
    let (Some(folder), Some(new)) = (path.parent(), path.file_name()) else { return false };
    ["HEAD", "commondir", "objects", "refs"].iter().any(|name| new.eq_ignore_ascii_case(name))
        && makes_repository(|name| new.eq_ignore_ascii_case(name) || folder.join(name).symlink_metadata().is_ok())
}

/// The outermost folder from `root` down to `path` that is named `.git` or `is_repository`.
pub fn enclosing<'a>(root: &Path, path: &'a Path, is_repository: impl Fn(&Path) -> bool) -> Option<&'a Path> {
    let below_root = path.ancestors().take_while(|folder| folder.starts_with(root));
    below_root.filter(|folder| is_marker(folder) || is_repository(folder)).last()
}

/// Whether `path`, which is in the writable folder `root`, belongs to a git folder, or would make one.
pub fn is_gits(root: &Path, path: &Path) -> bool {
    let mut below_root = path.ancestors().take_while(|folder| folder.starts_with(root));
    enclosing(root, path, is_repository).is_some() || below_root.any(completes_repository)
}

/// What `path` is in the git folder `top`, and the git folder that it belongs to, which may be a submodule's.
pub fn classify<'a>(top: &'a Path, path: &'a Path) -> (&'a Path, Part) {
    let names: Vec<_> = path.iter().skip(top.iter().count()).map(OsStr::to_string_lossy).collect();
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    if names.first() != Some(&"modules") {
        return (top, part(&names));
    }
    // A submodule's name can have slashes. In one that is still being made, it ends before the first name that git uses.
    let folder = |depth: usize| path.ancestors().nth(names.len() - depth).unwrap_or(top);
    let is_entry = |depth: usize| match part(&names[depth..=depth]) {
        Part::SymlinkTest => folder(depth).join("config").is_file(),
        part => part != Part::Other,
    };
    let existing = (2..=names.len()).rfind(|&depth| is_repository(folder(depth)));
    match existing.or_else(|| (2..names.len()).find(|&depth| is_entry(depth))) {
        Some(depth) => classify(folder(depth), path),
        None => (top, Part::Modules),
    }
}

fn part(names: &[&str]) -> Part {
    let staged = names.split_last().and_then(|(name, folders)| {
        let (stem, ending) = name.rsplit_once('.')?;
        ["lock", "new"].iter().any(|it| ending.eq_ignore_ascii_case(it)).then(|| by_name(&[folders, &[stem]].concat()))
    });
    match (by_name(names), staged) {
        (Part::Data, Some(Part::Checked(_) | Part::Other)) => Part::Staging,
        (part, _) => part,
    }
}

fn by_name(names: &[&str]) -> Part {
    let is_among = |name: &str, patterns: &str| patterns.split_whitespace().any(|pattern| matches(pattern, name));
    // On a file system that ignores case, another spelling names the same file.
    let is = |name: &str, wanted: &str| name.eq_ignore_ascii_case(wanted);
    match *names {
        [] => Part::Top,
        ["HEAD" | "objects" | "refs"] => Part::Essential,
        ["config"] => Part::Checked(Format::Config),
        ["shallow"] => Part::Shallow,
        ["packed-refs"] => Part::Checked(Format::PackedRefs),
        ["rebase-merge" | "sequencer", name] if is(name, "git-rebase-todo") || is(name, "todo") => {
            Part::Checked(Format::Todo)
        }
        ["rebase-merge" | "rebase-apply" | "sequencer", name]
            if is(name, "strategy") || is(name, "apply-opt") || is(name, "opts") =>
        {
            Part::Checked(Format::Options)
        }
        ["objects", info, name] if is(info, "info") && name.to_ascii_lowercase().ends_with("alternates") => Part::Other,
        ["refs", name, ..] if is(name, "replace") => Part::Other,
        ["refs", .., name] if !name.ends_with(".lock") => Part::Ref,
        ["index"] | ["logs", "HEAD"] => Part::Record,
        ["lfs", "objects", _, _, _] => Part::Objects,
        ["objects", folder, name] if folder.len() == 2 && name.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            Part::Objects
        }
        ["objects", "pack", name] if is_among(&name.to_ascii_lowercase(), "pack-*.pack pack-*.idx") => Part::Objects,
        [name, ..] if is_among(name, DATA_FOLDERS) => Part::Data,
        [name] if is_among(name, DATA) => Part::Data,
        ["info"] => Part::Data,
        ["info", name] if is_among(name, "refs refs_*") => Part::Data,
        ["description" | "branches" | "hooks"] => Part::Template,
        ["info", name] if is_among(name, "exclude sparse-checkout sparse-checkout.lock") => Part::Template,
        ["hooks", name] if name.ends_with(".sample") => Part::Template,
        [name] if name.len() == 7 && name.starts_with('t') => Part::SymlinkTest,
        _ => Part::Other,
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    pattern.split_once('*').map_or(name == pattern, |(start, end)| name.starts_with(start) && name.ends_with(end))
}
