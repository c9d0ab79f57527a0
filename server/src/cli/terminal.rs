//! Everything that a command prints passes through here, so that no text can steer the terminal.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anyhow::{Context, Result};
use console::Style;
use serde::Serialize;

/// How results go to stdout.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` for a program, or `text` for a person.
    pub fn print(self, value: &impl Serialize, text: &str) -> Result<()> {
        let mut shown = if self.json { escape_controls(&serde_json::to_string(value)?) } else { inert(text) };
        if !shown.is_empty() && !shown.ends_with('\n') {
            shown.push('\n');
        }
        match std::io::stdout().write_all(shown.as_bytes()) {
            // The reader, such as `head`, has all that it wants.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write the result"),
        }
    }

    pub fn report(self, value: &(impl Serialize + Display)) -> Result<()> {
        self.print(value, &value.to_string())
    }
}

/// Writes a line to stderr. The style applies only on a terminal, and not under `NO_COLOR`.
pub fn say(style: Style, text: &str) {
    // With stderr gone there is nobody to tell.
    let _ = writeln!(std::io::stderr(), "{}", style.for_stderr().apply_to(inert(text)));
}

pub fn note(text: &str) {
    say(Style::new().dim(), text);
}

pub fn warn(text: &str) {
    say(Style::new().yellow(), &format!("warning: {text}"));
}

pub fn complain(error: &anyhow::Error) {
    say(Style::new().red(), &format!("error: {error:#}"));
}

/// `text` without escape sequences, and without control characters other than newline and tab.
pub fn inert(text: &str) -> String {
    console::strip_ansi_codes(text).chars().filter(|&c| !c.is_control() || c == '\n' || c == '\t').collect()
}

/// Spells out the control characters but for tab, where `inert` would drop them and the text of their sequences. JSON
/// must escape only those below U+0020, and terminals also obey those from U+007F to U+009F.
pub fn escape_controls(line: &str) -> String {
    let mut escaped = String::with_capacity(line.len());
    for c in line.chars() {
        if c.is_control() && c != '\t' {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)))
        } else {
            escaped.push(c)
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_sequence_goes_and_the_text_around_it_stays() {
        assert_eq!(inert("a\u{1b}[2J\u{1b}[31mé\u{1b}]0;title\u{7}\tb\r\n"), "aé\tb\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_control_character_is_printed(text in "[\u{1b}\u{9b}\u{7}\u{7f}\r\\[\\]\\\\;0-2mPé]{0,24}") {
            prop_assert!(!inert(&text).contains(char::is_control));
            let json = escape_controls(&serde_json::to_string(&text).unwrap());
            prop_assert!(!json.contains(char::is_control));
            prop_assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
        }
    }
}
