//! A question that a run has asked its user.

use anyhow::Result;
use api::operations::AnswerCall;
use api::{ClientResult, PendingCall, PendingKind, Run};
use console::Style;
use serde_json::Value;

use super::client::Client;
use super::human::short_id;
use super::input::fresh_key;
use super::review::spelled_out;

pub struct Question<'a> {
    run: &'a Run,
    call: &'a PendingCall,
}

impl<'a> Question<'a> {
    /// A run waits for one call at a time.
    pub fn of(run: &'a Run) -> Option<Self> {
        run.status.pending_calls.iter().find(|call| call.kind == PendingKind::Question).map(|call| Self { run, call })
    }

    pub fn lines(&self) -> Vec<(Style, String)> {
        let title = (Style::new().yellow(), spelled_out(&format!("{} asks:", self.run.head.agent)));
        let question = self.call.args.get("question").and_then(Value::as_str).unwrap_or_default();
        let options = self.options().zip(1..).map(|(option, number)| format!("{number}. {option}"));
        let lines = question.lines().map(str::to_owned).chain(options);
        [title].into_iter().chain(lines.map(|line| (Style::new(), format!("  {}", spelled_out(&line))))).collect()
    }

    /// What answers it from another terminal.
    pub fn command(&self) -> String {
        format!("subagentd answer {} ANSWER", short_id(self.run.head.id))
    }

    /// The number of an option stands for that option, unless it is itself one.
    pub async fn answer(&self, client: &Client, typed: &str) -> Result<Run> {
        let number = typed.trim().parse::<usize>().ok().filter(|_| self.options().all(|option| option != typed.trim()));
        let text = number.and_then(|number| self.options().nth(number.checked_sub(1)?)).unwrap_or(typed).to_owned();
        let (run, call_id) = (self.run.head.id.to_string(), self.call.call_id.clone());
        client
            .insist::<AnswerCall>(&ClientResult { run, call_id, text, is_error: None, idempotency_key: fresh_key() })
            .await
    }

    fn options(&self) -> impl Iterator<Item = &'a str> {
        self.call.args.get("options").and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str)
    }
}
