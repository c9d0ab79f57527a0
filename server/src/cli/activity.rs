//! Shows on stderr what a run is doing: a line for each step and, on a terminal, the text as it arrives.

use api::text::tail;
use api::{DeltaKind, EventBody, Phase, Run, RunKind, Usage};
use console::Style;

use super::events::describe;
use super::human::{counted, dollars, handle};
use super::status::{StatusLine, columns, fitted};
use super::terminal::{say, warn};

const RECENT_BYTES: usize = 160;

pub struct Activity<'a> {
    status: &'a StatusLine,
    /// What the status line starts with.
    spent: String,
    /// The end of the output in progress.
    recent: String,
    warned: usize,
}

impl<'a> Activity<'a> {
    pub fn new(status: &'a StatusLine) -> Self {
        Self { status, spent: String::new(), recent: String::new(), warned: 0 }
    }

    pub fn show(&mut self, event: &EventBody) {
        match event {
            EventBody::Created { run } => {
                if run.head.kind == RunKind::Agent {
                    let name = handle(run).unwrap_or(&run.head.agent);
                    self.line(Style::new().dim(), &format!("@{name} on {}", run.head.model));
                }
                self.follow(run);
            }
            EventBody::Started { run } | EventBody::Updated { run } => self.follow(run),
            EventBody::Finished { run } => self.follow(&run.run),
            EventBody::Delta { kind, text, offset, .. } => self.stream(*kind, text, *offset),
            // A reply with no calls is the answer, which goes to stdout.
            EventBody::Message { text, calls, .. } if !calls.is_empty() && !text.trim().is_empty() => {
                self.line(Style::new(), text.trim());
            }
            EventBody::ToolStarted { tool, .. } => self.doing(tool),
            EventBody::ToolFinished { .. } => self.doing("working"),
            EventBody::Usage { usage, .. } => self.spent = spent(usage),
            _ => {}
        }
        if let Some((style, line)) = describe(event) {
            // On a terminal, a call and its result take one row each.
            match event {
                EventBody::ToolStarted { .. } => self.line(style, &fitted(&line, columns())),
                EventBody::ToolFinished { .. } => self.line(style, &fitted(&format!("  {line}"), columns())),
                _ => self.line(style, &line),
            }
        }
    }

    pub fn line(&self, style: Style, text: &str) {
        self.status.clear();
        say(style, text);
    }

    fn follow(&mut self, Run { status, .. }: &Run) {
        for warning in status.warnings.iter().skip(self.warned) {
            self.status.clear();
            warn(warning);
        }
        self.warned = status.warnings.len();
        self.doing(match status.phase {
            Phase::Running => "working",
            phase => status.activity.as_deref().unwrap_or(phase.as_str()),
        });
    }

    fn stream(&mut self, kind: DeltaKind, text: &str, offset: u64) {
        let before = if offset == 0 { "" } else { tail(&self.recent, RECENT_BYTES) };
        self.recent = format!("{before}{text}");
        let label = if kind == DeltaKind::Thinking { "thinking: " } else { "" };
        let room = self.status.room().saturating_sub(self.spent.len() + label.len()).min(RECENT_BYTES);
        self.doing(&format!("{label}{}", tail(&self.recent, room)));
    }

    fn doing(&self, text: &str) {
        self.status.set(&format!("{}{text}", self.spent));
    }
}

fn spent(usage: &Usage) -> String {
    let cost = usage.cost_usd.filter(|&cost| cost > 0.0);
    format!("{}, ", if cost.is_some() { dollars(cost) } else { counted(usage.total, "token") })
}
