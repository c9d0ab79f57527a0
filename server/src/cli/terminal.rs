//! Writes to stdout and stderr, and keeps any text from steering the terminal.

use std::io::{ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};
use console::{Style, Term, measure_text_width, truncate_str};

const USUAL_WIDTH: usize = 80;

/// On its own, `console` lets `CLICOLOR_FORCE` outrank `NO_COLOR`.
pub fn honour_no_color() {
    if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
        console::set_colors_enabled(false);
        console::set_colors_enabled_stderr(false);
    }
}

/// The columns of the terminal that stdout is, if it is one.
pub fn width() -> Option<usize> {
    let columns = || Term::stdout().size_checked().map_or(USUAL_WIDTH, |(_, columns)| columns.into());
    std::io::stdout().is_terminal().then(columns)
}

/// Writes to stdout as it is, and says whether anybody still reads it: `head` leaves when it has all that it wants.
pub fn write(text: &str) -> Result<bool> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => Ok(false),
        written => written.map(|()| true).context("cannot write the result"),
    }
}

/// The terminal's other screen, without a cursor. Dropping it brings back what was there before.
pub struct FullScreen(());

impl FullScreen {
    pub fn enter() -> Result<Self> {
        write("\x1b[?1049h\x1b[?25l").map(|_| Self(()))
    }

    /// Each row is overwritten and then cleared to its end, since clearing the screen first would flicker.
    pub fn draw(&self, text: &str) -> Result<()> {
        let (rows, columns) = Term::stdout().size();
        let lines = text.lines().take(rows.into()).map(|line| match usize::from(columns) {
            columns if measure_text_width(line) < columns => format!("{line}\x1b[K"),
            columns => truncate_str(line, columns, "").into(),
        });
        let lines: Vec<_> = lines.collect();
        let below = if lines.len() < rows.into() { "\n\x1b[J" } else { "" };
        write(&format!("\x1b[H{}{below}", lines.join("\n"))).map(drop)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        let _ = write("\x1b[?25h\x1b[?1049l");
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

/// Advice that only a person needs, so a script's log is spared it.
pub fn hint(text: &str) {
    if std::io::stderr().is_terminal() {
        note(text);
    }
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
