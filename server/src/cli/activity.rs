//! Shows on stderr what a run is doing: a line for each step and, on a terminal, the text as it arrives.

use std::time::Duration;

use api::text::{one_line, tail};
use api::{DeltaKind, EventBody, Object, Outcome, Phase, Run};
use console::Style;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::terminal::{inert, note, say, warn};

const LINE_CHARS: usize = 200;
/// The spinner, the clock, and room for the `^C` that the terminal echoes, which must not wrap the line.
const GUTTER: usize = 12;

pub struct Activity {
    status: ProgressBar,
    /// The end of the output in progress.
    recent: String,
    warned: usize,
}

impl Activity {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner:.cyan} {elapsed:.dim} {msg:.dim}");
        let status = ProgressBar::new_spinner()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()))
            .with_finish(ProgressFinish::AndClear);
        if !status.is_hidden() {
            status.enable_steady_tick(Duration::from_millis(100));
        }
        Self { status, recent: String::new(), warned: 0 }
    }

    pub fn show(&mut self, event: &EventBody) {
        match event {
            EventBody::Created { run } => {
                let name = run.head.handle.as_ref().unwrap_or(&run.head.agent);
                self.line(Style::new().dim(), &format!("@{name} on {}", run.head.model));
                self.follow(run);
            }
            EventBody::Started { run } | EventBody::Updated { run } => self.follow(run),
            EventBody::Recovered { .. } => self.line(Style::new().dim(), "The run was picked up again"),
            EventBody::Delta { kind, text, offset, .. } => self.stream(*kind, text, *offset),
            // A reply with no calls is the answer, which goes to stdout.
            EventBody::Message { text, calls, .. } if !calls.is_empty() && !text.trim().is_empty() => {
                self.line(Style::new(), text.trim());
            }
            EventBody::ToolStarted { tool, args, .. } => {
                self.line(Style::new().cyan(), &brief(&format!("> {tool} {}", subject(args))));
                self.status.set_message(brief(tool));
            }
            EventBody::ToolFinished { is_error, preview, .. } => {
                let style = if *is_error { Style::new().red() } else { Style::new().dim() };
                self.line(style, &format!("  {}", one_line(&inert(preview), 100)));
                self.status.set_message("working");
            }
            EventBody::Steered { message } => self.line(Style::new().dim(), &brief(&format!("Steered: {message}"))),
            EventBody::Retrying { attempt, delay_s, error } => {
                let delay = delay_s.0.as_secs_f64();
                self.warn(&brief(&format!("attempt {attempt} failed, the next is in {delay:.1} s: {error}")));
            }
            EventBody::Finished { run } => self.follow(&run.run),
            _ => {}
        }
    }

    /// For whoever needs the terminal's last line for a while.
    pub fn status_line(&self) -> ProgressBar {
        self.status.clone()
    }

    pub fn warn(&self, text: &str) {
        self.status.suspend(|| warn(text));
    }

    pub fn line(&self, style: Style, text: &str) {
        self.status.suspend(|| say(style, text));
    }

    fn follow(&mut self, run: &Run) {
        for warning in run.status.warnings.iter().skip(self.warned) {
            self.warn(warning);
        }
        self.warned = run.status.warnings.len();
        self.status.set_message(if run.status.phase == Phase::Running { "working" } else { run.status.phase.as_str() });
    }

    fn stream(&mut self, kind: DeltaKind, text: &str, offset: u64) {
        let before = if offset == 0 { "" } else { tail(&self.recent, 4 * LINE_CHARS) };
        self.recent = format!("{before}{text}");
        let label = if kind == DeltaKind::Thinking { "thinking: " } else { "" };
        let room = usize::from(console::Term::stderr().size().1).saturating_sub(GUTTER + label.len());
        self.status.set_message(format!("{label}{}", one_line(tail(&inert(&self.recent), room), LINE_CHARS)));
    }
}

/// The last word on a run: how it ended, and what it used.
pub fn summarize(run: &Run) {
    let status = &run.status;
    let count = |number: u64, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let mut facts = vec![
        count(status.turns.into(), "turn"),
        count(status.tool_uses.into(), "tool call"),
        count(status.tree_usage.total, "token"),
    ];
    facts.extend(status.tree_usage.cost_usd.filter(|&cost| cost > 0.0).map(|cost| format!("${cost:.4}")));
    let facts = facts.join(", ");
    match status.outcome {
        Some(Outcome::Completed) | None => note(&format!("Completed: {facts}")),
        Some(outcome) => {
            let cause = status.error.as_ref().map_or(String::new(), |error| format!(": {}", error.message));
            say(Style::new().red(), &format!("The run ended as {outcome} ({facts}){cause}"));
        }
    }
}

fn brief(text: &str) -> String {
    one_line(&inert(text), LINE_CHARS)
}

/// The arguments that say what a call is about.
fn subject(args: &Object) -> String {
    let telling: Vec<_> = ["command", "pattern", "path"].iter().filter_map(|name| args.get(*name)?.as_str()).collect();
    if telling.is_empty() && !args.is_empty() { serde_json::json!(args).to_string() } else { telling.join(" ") }
}
