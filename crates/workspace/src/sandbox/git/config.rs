//! Which changes to a repository's configuration are harmless.
//!
//! This does not parse all that git does. A line that is not a plain setting with a known name must stay as it is.

use std::path::Path;

/// What git keeps up to date as branches come and go.
const OF_BRANCHES: &str = "
    branch.*.remote branch.*.pushremote branch.*.merge branch.*.rebase branch.*.description branch.*.vscode-merge-base
";
/// What `git submodule update --init` and Git LFS add.
const ADDABLE: &str = "submodule.*.url submodule.*.active lfs.repositoryformatversion lfs.*.access";
/// What `git init`, `git clone` and `git remote` set, and what scripts usually set next.
const OF_OWN_REPOSITORY: &str = "
    core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase core.symlinks core.worktree
    core.precomposeunicode core.autocrlf core.eol core.longpaths core.sparsecheckout core.sparsecheckoutcone
    extensions.objectformat extensions.refstorage extensions.partialclone submodule.active
    remote.*.url remote.*.pushurl remote.*.fetch remote.*.tagopt remote.*.promisor remote.*.partialclonefilter
    user.name user.email init.defaultbranch advice.detachedhead pull.rebase pull.ff commit.gpgsign tag.gpgsign gc.auto
";

/// Whose repository it is.
#[derive(Clone, Copy)]
pub enum Owner<'a> {
    User,
    /// With the tests of a `core.worktree`, and of a remote at a path.
    Run {
        is_worktree: &'a dyn Fn(&Path) -> bool,
        is_safe_remote: &'a dyn Fn(&Path) -> bool,
    },
}

pub fn is_harmless_change(old: &str, new: &str, owner: Owner) -> bool {
    let (old, new) = (lines(old), lines(new));
    let has = |lines: &[Line], key: &str, subsection: &str| {
        lines.iter().filter_map(Line::setting).any(|setting| setting.key == key && setting.subsection == subsection)
    };
    let may_change = |setting: &Setting| match owner {
        Owner::User => {
            setting.is_among(OF_BRANCHES) || setting.is_among(ADDABLE) && !has(&old, &setting.key, setting.subsection)
        }
        Owner::Run { .. } => [OF_BRANCHES, ADDABLE, OF_OWN_REPOSITORY].iter().any(|keys| setting.is_among(keys)),
    };
    let has_harmless_value = |Setting { key, value, .. }: &Setting| match (key.as_str(), owner) {
        // An address such as `ext::command` names a program.
        _ if value.contains("::") || value.starts_with('-') => false,
        // Git takes any other name for an address.
        ("branch.*.remote" | "branch.*.pushremote", _) => *value == "." || has(&new, "remote.*.url", value),
        ("core.worktree", Owner::Run { is_worktree, .. }) => is_worktree(value.as_ref()),
        ("remote.*.url" | "remote.*.pushurl", Owner::Run { is_safe_remote, .. }) => {
            local_path(value).is_none_or(is_safe_remote)
        }
        _ => true,
    };
    let changeable = |line: &Line<'_>| line.setting().is_some_and(|setting| may_change(&setting));
    let is_harmless = |line: &Line| old.contains(line) || line.setting().is_some_and(|it| has_harmless_value(&it));
    old.iter().filter(|line| !changeable(line)).eq(new.iter().filter(|line| !changeable(line)))
        && new.iter().filter(|line| changeable(line)).all(is_harmless)
}

/// The path in a remote's address, unless that is another machine's. A `file:` address counts as relative if git would
/// decode it first.
fn local_path(address: &str) -> Option<&Path> {
    match address.strip_prefix("file://") {
        Some(path) => Some(if path.contains('%') { address } else { path }.as_ref()),
        None => address.split_once(':').is_none_or(|(host, _)| host.contains('/')).then_some(address.as_ref()),
    }
}

#[derive(PartialEq)]
struct Line<'a> {
    /// What stands in the brackets of the header above it.
    header: &'a str,
    /// With the lines that continue it.
    text: &'a str,
}

struct Setting<'a> {
    /// In lower case, with `*` for the subsection.
    key: String,
    subsection: &'a str,
    value: &'a str,
}

/// All but blank lines and plain headers.
fn lines(file: &str) -> Vec<Line<'_>> {
    let (mut lines, mut header, mut start, mut end) = (Vec::new(), "", 0, 0);
    for physical in file.split_inclusive('\n') {
        end += physical.len();
        let continues = physical.trim_end_matches(['\r', '\n']).ends_with('\\');
        if continues && end < file.len() {
            continue;
        }
        let text = file[std::mem::replace(&mut start, end)..end].trim_matches([' ', '\t', '\r', '\n']);
        match text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).filter(|it| section(it).is_some()) {
            Some(plain) => header = plain,
            None if text.is_empty() => {}
            None => {
                lines.push(Line { header, text });
                // It may have begun a section.
                if text.contains('[') && (Line { header, text }).setting().is_none() {
                    header = "";
                }
            }
        }
    }
    lines
}

/// The section and the subsection of a plain header.
fn section(header: &str) -> Option<(&str, Option<&str>)> {
    let Some((section, quoted)) = header.split_once(' ') else { return is_name(header).then_some((header, None)) };
    let subsection = quoted.strip_prefix('"')?.strip_suffix('"')?;
    (is_name(section) && is_plain(subsection)).then_some((section, Some(subsection)))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|character| character.is_ascii_alphanumeric() || character == '-')
}

fn is_plain(text: &str) -> bool {
    !text.contains(|character: char| character.is_control() || ['"', '\\'].contains(&character))
}

impl<'a> Line<'a> {
    fn setting(&self) -> Option<Setting<'a>> {
        let ((section, subsection), (name, value)) = (section(self.header)?, self.text.split_once('=')?);
        let (name, value) = (name.trim_end_matches(' '), value.trim_start_matches(' '));
        let value = match value.strip_prefix('"').and_then(|value| value.strip_suffix('"')) {
            Some(quoted) => quoted,
            None if value.contains(['#', ';']) => return None,
            None => value,
        };
        let key = format!("{section}{}.{name}", if subsection.is_some() { ".*" } else { "" }).to_ascii_lowercase();
        (is_name(name) && is_plain(value)).then_some(Setting { key, subsection: subsection.unwrap_or(""), value })
    }
}

impl Setting<'_> {
    fn is_among(&self, keys: &str) -> bool {
        keys.split_whitespace().any(|key| key == self.key)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const USERS: &str =
        "[core]\n\tbare = false\n[alias]\n\tx = \"!a \\\n b\"\n[remote \"origin\"]\n\turl = https://a/b\n";

    #[test]
    fn a_users_repository_takes_branches_and_new_submodules_and_a_runs_own_takes_remotes_too() {
        let accepted = |added: &str| {
            [Owner::User, Owner::Run { is_worktree: &|path| path == "../sub", is_safe_remote: &|_| false }]
                .map(|owner| is_harmless_change(USERS, &format!("{USERS}{added}"), owner))
        };
        assert_eq!(accepted("[branch \"fix\"]\n\tremote = origin\n\tmerge = refs/heads/fix\n"), [true, true]);
        assert_eq!(accepted("[submodule \"a/b\"]\n\tactive = true\n\turl = https://a/c\n"), [true, true]);
        assert_eq!(accepted("\turl = https://elsewhere/b\n"), [false, true]);
        assert_eq!(accepted("[core]\n\tworktree = ../sub\n"), [false, true]);
        for harmful in [
            "[core]\n\tworktree = /home\n",
            "[core]\n\tfsmonitor = x\n",
            "[branch \"a\"] [core] pager = x\n",
            "[branch \"a\"]\n\tremote = https://elsewhere\n",
            "[remote \"a\"]\n\turl = ext::x\n",
            "[branch \"a\"]\n\tremote = folder\n",
            "[remote \"a\"]\n\tpushurl = file:///a\n",
            "[include]\n\tpath = ../x\n",
        ] {
            assert_eq!(accepted(harmful), [false, false], "{harmful}");
        }
        assert!(!is_harmless_change(USERS, &USERS.replace("[alias]", "[pager]"), Owner::User));
    }

    /// What git itself reads in `file`, apart from the branches.
    fn other_settings(file: &str) -> Option<Vec<String>> {
        let mut saved = tempfile::NamedTempFile::new().unwrap();
        saved.write_all(file.as_bytes()).unwrap();
        let git = Command::new("git").args(["config", "-z", "--list", "--file"]).arg(saved.path()).output().unwrap();
        let listed = String::from_utf8(git.stdout).unwrap();
        git.status
            .success()
            .then(|| listed.split('\0').filter(|it| !it.starts_with("branch.")).map(Into::into).collect())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

        #[test]
        fn git_reads_nothing_new_but_branches_in_a_change_that_is_accepted(
            at in 0..=USERS.lines().count(),
            pieces in prop::collection::vec(prop::sample::select(&[
                "[branch \"a\"]\n", "[core]\n", "[alias]\n", "[core]", "merge = x\n", "merge = ", "pager = x", "\\", "\"", "#", "\r", "\n",
            ][..]), 1..6),
        ) {
            let mut lines: Vec<_> = USERS.split_inclusive('\n').collect();
            lines.splice(at..at, pieces);
            let new = lines.concat();
            if is_harmless_change(USERS, &new, Owner::User) {
                prop_assert_eq!(other_settings(&new), other_settings(USERS), "{:?}", new);
            }
        }
    }
}
