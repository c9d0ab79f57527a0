//! The last line of the terminal, while something goes on. Where stderr is no terminal, there is none.
//!
//! A progress bar would fill the whole row. The `^C` that the terminal echoes would then start another, and leave
//! this one behind.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::time::Duration;

use chrono::{DateTime, Utc};
use console::{Term, measure_text_width, style, truncate_str};

use super::events::brief;
use super::human::span;

const FRAMES: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const FRAME_TIME: Duration = Duration::from_millis(100);
/// The spinner, the clock, and room for a `^C`.
const GUTTER: usize = 10;

pub struct StatusLine {
    began: DateTime<Utc>,
    text: RefCell<String>,
    is_hidden: Cell<bool>,
    is_drawn: Cell<bool>,
}

impl StatusLine {
    pub fn new() -> Self {
        Self { began: Utc::now(), text: RefCell::default(), is_hidden: Cell::default(), is_drawn: Cell::default() }
    }

    /// How much text it can show.
    pub fn room(&self) -> usize {
        columns().saturating_sub(GUTTER)
    }

    pub fn set(&self, text: &str) {
        self.text.replace(brief(text));
    }

    pub async fn spin(&self) -> Infallible {
        let term = Term::stderr();
        if !term.is_term() || std::env::var_os("TERM").is_none_or(|name| name == "dumb") {
            return std::future::pending().await;
        }
        let mut frames = FRAMES;
        loop {
            if !self.is_hidden.get() {
                let text = format!("{} {}", span(Utc::now() - self.began), fitted(&self.text.borrow(), self.room()));
                let (frame, text) = (style(frames[0]).cyan().for_stderr(), style(text).dim().for_stderr());
                self.is_drawn.set(term.write_str(&format!("\r{frame} {text}\x1b[K")).is_ok());
            }
            frames.rotate_left(1);
            tokio::time::sleep(FRAME_TIME).await;
        }
    }

    /// Makes way for a line of output, until the next frame.
    pub fn clear(&self) {
        if self.is_drawn.take() {
            let _ = Term::stderr().clear_line();
        }
    }

    /// Makes way for a question and its answer.
    pub async fn hidden_during<T>(&self, work: impl Future<Output = T>) -> T {
        self.clear();
        self.is_hidden.set(true);
        let done = work.await;
        self.is_hidden.set(false);
        done
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Of stderr. A pipe has no end of them.
pub fn columns() -> usize {
    Term::stderr().size_checked().map_or(usize::MAX, |(_, columns)| columns.into())
}

pub fn fitted(line: &str, room: usize) -> String {
    if measure_text_width(line) > room { truncate_str(line, room.max(1), "…").into() } else { line.into() }
}
