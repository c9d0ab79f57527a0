//! The checks on those files of git's that can name a program, apart from the configuration.

use std::collections::HashSet;
use std::path::Path;

/// How those that `git am` passes on to `git apply` begin.
const APPLY_OPTIONS: &str = "-q -p -C --whitespace= --ignore- --directory= --exclude= --include= --reject";

/// Whether a list of steps leaves out `exec`, which has no other spelling than `x`.
pub fn runs_nothing(todo: &str) -> bool {
    !todo.lines().any(|line| matches!(line.split_whitespace().next(), Some("exec" | "x")))
}

/// Whether the saved options in `file` are among those that git itself writes there, and that touch nothing outside.
pub fn are_plain_options(file: &Path, options: &str) -> bool {
    match &*file.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase() {
        "strategy" => is_own_strategy(options.trim_end_matches('\n')),
        "apply-opt" => options.split_ascii_whitespace().all(|quoted| {
            let option = quoted.strip_prefix('\'').and_then(|it| it.strip_suffix('\'')).filter(|it| !it.contains('\''));
            option.is_some_and(|it| APPLY_OPTIONS.split_whitespace().any(|known| it.starts_with(known)))
        }),
        _ => options.lines().map(str::trim).filter(|line| *line != "[options]").all(|line| {
            match line.split_once(" = ") {
                Some(("strategy", name)) => is_own_strategy(name),
                Some((key, value)) => {
                    key.chars().all(|it| it.is_ascii_lowercase() || it == '-') && !value.contains('\\')
                }
                None => false,
            }
        }),
    }
}

/// Git runs any other as a command, and hands it the options and file names of the run's choosing.
fn is_own_strategy(name: &str) -> bool {
    ["", "ort", "recursive", "subtree", "ours"].contains(&name)
}

/// Whether packed refs gain no replacement, by which git would show one commit in place of another.
pub fn replaces_nothing_new(old: &str, new: &str) -> bool {
    fn replacements(refs: &str) -> HashSet<&str> {
        refs.lines().filter(|line| line.contains("refs/replace/")).collect()
    }
    replacements(new).is_subset(&replacements(old))
}
