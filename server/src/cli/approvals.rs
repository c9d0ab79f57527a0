//! Puts the calls that wait for approval, anywhere under one run, before the person at the terminal.

use std::convert::Infallible;
use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal};
use std::sync::Arc;

use anyhow::Result;
use api::operations::{AckNotifications, ApproveCall, GetRun};
use api::{
    Acknowledge, Approve, Code, EventBody, NotificationKind, PendingCall, PendingKind, Run, RunId, RunRef, Subscribe,
};
use console::Style;
use rustix::termios::{QueueSelector, tcflush};
use serde_json::json;
use tokio::sync::oneshot;

use super::client::{Client, is_refusal};
use super::follow::{Follower, Update};
use super::human::name;
use super::input::fresh_key;
use super::status::StatusLine;
use super::terminal::{escape_controls, note, say};
use super::text::diff_style;

/// Somebody who sees stderr and can type, even when stdin is a pipe.
pub struct Person {
    keyboard: Arc<File>,
}

impl Person {
    pub fn present() -> Option<Self> {
        let keyboard = File::open("/dev/tty").ok().filter(|_| std::io::stderr().is_terminal())?;
        Some(Self { keyboard: keyboard.into() })
    }

    /// What was typed before a request could be seen does not answer it. False if the terminal is gone.
    fn start_afresh(&self) -> bool {
        tcflush(&self.keyboard, QueueSelector::IFlush).is_ok()
    }

    /// `None` at the end of input.
    async fn answer(&self, question: &str) -> Option<String> {
        say(Style::new().bold(), question);
        let (keyboard, (sender, line)) = (self.keyboard.clone(), oneshot::channel());
        // The runtime would wait for a blocking task of its own at exit, and a read cannot be cancelled.
        std::thread::spawn(move || sender.send(BufReader::new(&*keyboard).lines().map_while(Result::ok).next()));
        line.await.ok()?
    }
}

/// Deals with each request for approval under `root` since the event `after`. A run's own stream has no word of its
/// children's, so this reads the scope's notifications.
pub async fn serve(
    client: &Client,
    root: RunId,
    after: Option<String>,
    person: Option<Person>,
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
        let mut answers = Vec::new();
        for call in then.status.pending_calls.iter().filter(is_open) {
            answers.extend(status_line.hidden_during(put(&run, call, person.as_ref())).await);
        }
        // This goes first, since an answer may end the run, and with it this command.
        if person.is_some() {
            client.insist::<AckNotifications>(&Acknowledge { ids: vec![notification.id] }).await?;
        }
        for answer in &answers {
            status_line.hidden_during(pass_on(client, answer)).await?;
        }
    }
}

async fn put(run: &Run, call: &PendingCall, person: Option<&Person>) -> Option<Approve> {
    let person = person.filter(|person| person.start_afresh());
    request(run, call).into_iter().for_each(|(style, line)| say(style, &line));
    let question = format!("Allow it? y: yes, a: always allow {}, n: no, or type a reason to refuse", call.tool);
    let answer = match person {
        Some(person) => person.answer(&question).await,
        None => None,
    };
    let Some(answer) = answer else {
        note(&format!("There is no terminal to ask. The run waits for: {}", command(run, call)));
        return None;
    };
    Some(Approve {
        run: run.head.id.to_string(),
        call_id: call.call_id.clone(),
        idempotency_key: fresh_key(),
        ..verdict(answer.trim())
    })
}

async fn pass_on(client: &Client, answer: &Approve) -> Result<()> {
    match client.insist::<ApproveCall>(answer).await {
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
