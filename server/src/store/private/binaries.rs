//! Finds the Postgres programs that are on this machine.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::account::Account;
use super::folder;

/// Where packages put the programs, outside `PATH`. A `*` ends the name of one folder.
const USUAL_FOLDERS: [&str; 11] = [
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/usr/libexec/postgresql*/",
    "/usr/lib/postgresql*/bin",
    "/usr/local/pgsql*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
    "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "/Applications/Postgres.app/Contents/Versions/*/bin",
    "/opt/conda*/bin",
    "/usr/bin",
];
const CONDA_FOLDERS: [&str; 4] = ["miniforge*/bin", "miniconda*/bin", "anaconda*/bin", "micromamba*/bin"];

/// A folder of Postgres programs.
pub struct Binaries {
    pub folder: PathBuf,
    pub major: u32,
}

/// Where a downloaded build is kept. Root's home is closed to Postgres's user, so root keeps it elsewhere.
pub(super) fn downloads(home: &Path) -> PathBuf {
    match rustix::process::geteuid().is_root() {
        true => "/usr/local/lib/subagentd/postgres".into(),
        false => folder::path_in(home).join("builds"),
    }
}

/// The first folder, in order of preference, with a `program` that runs and whose major version `fits`.
pub async fn find(home: &Path, program: &str, fits: impl Fn(u32) -> bool) -> Option<Binaries> {
    find_as(None, home, program, fits).await
}

pub(super) async fn find_as(
    account: Option<Account>,
    home: &Path,
    program: &str,
    fits: impl Fn(u32) -> bool,
) -> Option<Binaries> {
    let mut seen = HashSet::new();
    for folder in candidates(home) {
        // A link in `PATH` may stand alone, but its target has the other programs beside it.
        let is_new = |path: &PathBuf| seen.insert(path.clone());
        let Some(target) = folder.join(program).canonicalize().ok().filter(is_new) else { continue };
        let program = if target.ends_with(program) { target } else { folder.join(program) };
        if let Some(major) = major_of(&program, account).await.filter(|&major| fits(major)) {
            return Some(Binaries { folder: program.parent()?.into(), major });
        }
    }
    None
}

fn candidates(home: &Path) -> Vec<PathBuf> {
    let mut folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    folders.retain(|folder| folder.is_absolute());
    folders.extend(USUAL_FOLDERS.iter().flat_map(|pattern| expand(Path::new("/"), pattern)));
    folders.extend(std::env::var_os("CONDA_PREFIX").map(|prefix| Path::new(&prefix).join("bin")));
    if let Some(user_home) = std::env::home_dir() {
        folders.extend(CONDA_FOLDERS.iter().flat_map(|pattern| expand(&user_home, pattern)));
    }
    folders.extend(expand(&downloads(home), "*/bin"));
    folders
}

/// The paths under `base` that match `pattern`, the highest version first.
fn expand(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let Some((before, after)) = pattern.split_once("*/") else { return vec![base.join(pattern)] };
    let (parent, prefix) = before.rsplit_once('/').unwrap_or(("", before));
    let entries = base.join(parent).read_dir().into_iter().flatten().flatten();
    let matching = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = matching.map(|entry| entry.path().join(after)).collect();
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

/// Running it also shows that its libraries are there, and that `account` may use it.
async fn major_of(program: &Path, account: Option<Account>) -> Option<u32> {
    let mut command = tokio::process::Command::new(program);
    if let Some(Account { uid, gid }) = account {
        command.uid(uid).gid(gid);
    }
    let output = command.arg("--version").current_dir("/").output().await.ok()?;
    parse_major(str::from_utf8(&output.stdout).ok()?)
}

fn parse_major(version: &str) -> Option<u32> {
    version.split_once("(PostgreSQL) ")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_major_version_is_read_from_any_vendors_line() {
        assert_eq!(parse_major("initdb (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)\n"), Some(15));
        assert_eq!(parse_major("pg_dump (PostgreSQL) 18beta1\n"), Some(18));
        assert_eq!(parse_major("command not found"), None);
    }

    #[test]
    fn the_newest_installation_comes_first() {
        let base = tempfile::tempdir().unwrap();
        for name in ["usr/pgsql-14", "usr/pgsql-17", "usr/other"] {
            std::fs::create_dir_all(base.path().join(name)).unwrap();
        }
        let expected = ["usr/pgsql-17/bin", "usr/pgsql-14/bin"].map(|name| base.path().join(name));
        assert_eq!(expand(base.path(), "usr/pgsql-*/bin"), expected);
    }
}
