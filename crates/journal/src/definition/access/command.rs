//! Just enough of the shell's grammar to tell one simple command from anything more.

pub const MAX_PREFIX_BYTES: usize = 1024;
/// What the shell passes over around a command.
pub(super) const BLANKS: [char; 3] = [' ', '\t', '\n'];

/// Programs that run whatever their arguments say, without their version numbers.
const RUNNERS: &str = "awk bash builtin bun bunx busybox chroot command dash deno doas env eval exec find fish flock ionice \
    ksh lua nice node nohup npx perl php pwsh python ruby setsid sh ssh stdbuf strace su sudo time timeout uvx watch xargs zsh";
/// Subcommands that do so.
const RUNNING_SUBCOMMANDS: [&str; 4] = ["dlx", "run", "shell", "x"];

/// The words of `command`, unquoted and one space apart.
///
/// `None` unless it is certain to start one program: no list, pipe, redirection, substitution or variable.
pub fn simple(command: &str) -> Option<String> {
    // Even inside quotes: a comment can make a quote mean nothing, and the next line a command.
    if command.contains(|c: char| c.is_control() && c != '\t') {
        return None;
    }
    let (mut words, mut quote) = (String::new(), None);
    let mut chars = command.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => words.push(c),
            (_, '\\') => words.push(chars.next()?),
            (_, '$' | '`') | (None, ';' | '&' | '|' | '<' | '>' | '(' | ')') => return None,
            (None, '\'' | '"') => quote = Some(c),
            (None, ' ' | '\t') if words.ends_with(' ') => {}
            (None, '\t') => words.push(' '),
            _ => words.push(c),
        }
    }
    quote.is_none().then_some(words)
}

/// Whether `command` is certain to start one program, and begins with the whole words of `prefix`.
///
/// Like a pattern, it must fit both with and without the quotes, which could otherwise join its last word to the next.
pub fn has_prefix(command: &str, prefix: &str) -> bool {
    let begins = |text: &str, start: &str| {
        text.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t']))
    };
    let (command, prefix) = (command.trim_matches(BLANKS), prefix.trim_matches(BLANKS));
    let unquoted = simple(command).zip(simple(prefix));
    !prefix.is_empty() && begins(command, prefix) && unquoted.is_some_and(|(command, prefix)| begins(&command, &prefix))
}

/// A prefix to offer: a program with its subcommands, such as `cargo test`, or else the whole command. A program alone,
/// such as `rm`, would allow too much, and so would words that lead up to any command, such as `env bash` or `uv run`.
pub fn likely_prefix(command: &str) -> Option<String> {
    let command = command.trim_matches(BLANKS);
    let is_name = |word: &&str| {
        word.starts_with(char::is_alphabetic) && word.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c))
    };
    let names: Vec<_> = command.split(' ').take_while(is_name).collect();
    let is_runner = |name: &&str| RUNNERS.split(' ').any(|runner| runner == name.trim_end_matches(char::is_numeric));
    let runs_anything = names.iter().any(is_runner) || names.last().is_some_and(|it| RUNNING_SUBCOMMANDS.contains(it));
    let start = names.join(" ");
    if runs_anything && start == command {
        return None;
    }
    let prefix = if names.len() > 1 && !runs_anything { start } else { command.to_owned() };
    let sets_variable = command.split(BLANKS).next().is_some_and(|first| first.contains('='));
    (prefix.len() <= MAX_PREFIX_BYTES && !sets_variable && has_prefix(command, &prefix)).then_some(prefix)
}

/// The commands that a longer script seems to hold. It is a guess, good only for refusing.
pub fn parts(script: &str) -> Vec<String> {
    let script = script.replace("2>&1", "");
    let parts = script.split([';', '&', '|', '\n', '(', ')', '`']).map(str::trim);
    parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_admits_more_arguments_and_no_other_program() {
        for command in ["npm test", " npm test -- 'a; b'\n", "npm test\t\"a b\""] {
            assert!(has_prefix(command, "npm test"), "{command}");
        }
        let tails =
            ["s", "; rm a", " && rm a", " & rm a", " | sh", " $(rm a)", " `rm a`", " \"$(rm a)\"", " > a", " <(rm a)"];
        for tail in tails.into_iter().chain(["\nrm a", " #'\nrm a #'", "\\ /other", "' '/other", " $A"]) {
            assert!(!has_prefix(&format!("npm test{tail}"), "npm test"), "{tail}");
        }
        for (command, prefix) in
            [("ls", ""), ("ls", "*"), ("'a b/c'", "a"), ("'a b/c'", "'a"), ("a\\ b/c", "a\\"), ("A=1 ls", "ls")]
        {
            assert!(!has_prefix(command, prefix), "{prefix}");
        }
    }

    #[test]
    fn the_prefix_that_is_offered_is_never_a_bare_program_with_its_arguments_left_out() {
        for (command, prefix) in [
            ("cargo test -p api", Some("cargo test")),
            ("npm run build:web", Some("npm run build:web")),
            ("rm -rf build", Some("rm -rf build")),
            ("python x.py", Some("python x.py")),
            ("env bash -c true", Some("env bash -c true")),
            ("uv run python3 x.py", Some("uv run python3 x.py")),
            ("uv run ./x.py", Some("uv run ./x.py")),
            ("sudo rm -r a", Some("sudo rm -r a")),
            ("uv run python", None),
            ("A=1", None),
            ("cd a && make", None),
        ] {
            assert_eq!(likely_prefix(command).as_deref(), prefix);
        }
    }
}
