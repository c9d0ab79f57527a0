//! Puts the calls that wait for approval, anywhere under one run, before the person at the terminal.

use std::convert::Infallible;
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal};
use std::time::Duration;

use anyhow::Result;
use api::operations::{AckNotifications, ApproveCall, GetRun};
use api::{
    Acknowledge, Approve, Code, EventBody, NotificationKind, PendingCall, PendingKind, Run, RunId, RunRef, Subscribe,
};
use console::Style;
use serde_json::json;
use tokio::sync::mpsc;

use super::client::{Client, is_refusal};
use super::follow::{Follower, Update};
use super::human::name;
use super::input::fresh_key;
use super::status::StatusLine;
use super::terminal::{escape_controls, note, say};
use super::text::diff_style;

/// Long enough to read the lines that the terminal already holds.
const TYPED_AHEAD: Duration = Duration::from_millis(50);

/// Somebody who sees stderr and can type, even when stdin is a pipe.
pub struct Person {
    /// Taken at the first question, so that a run which asks nothing leaves what is typed to the shell.
    keyboard: Option<File>,
    lines: Option<mpsc::Receiver<String>>,
}

impl Person {
    pub fn present() -> Option<Self> {
        let keyboard = File::open("/dev/tty").ok().filter(|_| std::io::stderr().is_terminal())?;
        Some(Self { keyboard: Some(keyboard), lines: None })
    }

    /// `None` at the end of input.
    async fn answer(&mut self, question: &str) -> Option<String> {
        if let Some(keyboard) = self.keyboard.take() {
            let (sender, lines) = mpsc::channel(64);
            // The runtime would wait for a blocking task of its own at exit, and a read cannot be cancelled.
            std::thread::spawn(move || {
                BufReader::new(keyboard).lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
            });
            self.lines = Some(lines);
        }
        let lines = self.lines.as_mut()?;
        // What was typed before the question was seen does not answer it.
        while tokio::time::timeout(TYPED_AHEAD, lines.recv()).await.is_ok_and(|line| line.is_some()) {}
        say(Style::new().bold(), question);
        lines.recv().await
    }
}

/// Deals with each request for approval under `root` since the event `after`. A run's own stream has no word of its
/// children's, so this reads the scope's notifications.
pub async fn serve(
    client: &Client,
    root: RunId,
    after: Option<String>,
    mut person: Option<Person>,
    status_line: &StatusLine,
) -> Result<Infallible> {
    let types = Some(vec!["notification".into()]);
    let mut follower = Follower::scope(client, Subscribe { after, types, ..Subscribe::default() });
    loop {
        let Update::Event(event) = follower.next().await? else { continue };
        let EventBody::Notification { notification } = event.body else { continue };
        let is_ours = |run: &&Run| [run.head.id, run.head.root_id].contains(&root);
        let then = notification.runs.first().filter(is_ours);
        let Some(then) = then.filter(|_| notification.kind == NotificationKind::Approval) else { continue };
        let run = client.insist::<GetRun>(&RunRef { run: then.head.id.to_string() }).await?;
        let is_open =
            |call: &&PendingCall| call.kind == PendingKind::Approval && run.status.pending_calls.contains(call);
        for call in then.status.pending_calls.iter().filter(is_open) {
            status_line.hidden_during(put(client, &run, call, person.as_mut())).await?;
        }
        if person.is_some() {
            client.insist::<AckNotifications>(&Acknowledge { ids: vec![notification.id] }).await?;
        }
    }
}

async fn put(client: &Client, run: &Run, call: &PendingCall, person: Option<&mut Person>) -> Result<()> {
    request(run, call).into_iter().for_each(|(style, line)| say(style, &line));
    let question = format!("Allow it? y: yes, a: always allow {}, n: no, or type a reason to refuse", call.tool);
    let answer = match person {
        Some(person) => person.answer(&question).await,
        None => None,
    };
    let Some(answer) = answer else {
        note(&format!("There is no terminal to ask. The run waits for: {}", command(run, call)));
        return Ok(());
    };
    let approve = Approve {
        run: run.head.id.to_string(),
        call_id: call.call_id.clone(),
        idempotency_key: fresh_key(),
        ..verdict(answer.trim())
    };
    match client.insist::<ApproveCall>(&approve).await {
        Err(error) if is_refusal(&error, Code::NotPending) => {
            note("That call no longer waits, so your answer was not used")
        }
        answered => drop(answered?),
    }
    Ok(())
}

/// The lines that say all that the call would do: nothing is shortened, since the person answers for it.
pub fn request(run: &Run, call: &PendingCall) -> Vec<(Style, String)> {
    let command = call.args.get("command").and_then(|it| it.as_str()).filter(|_| call.tool == "bash");
    let whole = call.patch.as_deref().or(command).map_or_else(|| format!("{:#}", json!(call.args)), str::to_owned);
    let style = |line: &str| if call.patch.is_some() { diff_style(line) } else { Style::new() };
    let lines =
        whole.trim_end_matches('\n').split('\n').map(|line| (style(line), format!("  {}", escape_controls(line))));
    std::iter::once((Style::new().yellow(), format!("{} asks to use {}:", run.head.agent, call.tool)))
        .chain(lines)
        .collect()
}

/// What allows the call from another terminal.
pub fn command(run: &Run, call: &PendingCall) -> String {
    format!("subagentd approve {} {}", name(run), call.call_id)
}

fn verdict(answer: &str) -> Approve {
    match answer.to_lowercase().as_str() {
        "y" | "yes" => Approve { allow: true, ..Approve::default() },
        "a" | "always" => Approve { allow: true, remember: Some(true), ..Approve::default() },
        "" | "n" | "no" => Approve::default(),
        _ => Approve { reason: Some(answer.into()), ..Approve::default() },
    }
}
