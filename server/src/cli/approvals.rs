//! Shows the calls that wait for approval and the questions, anywhere under one run, and passes on their answers.

use std::collections::VecDeque;
use std::convert::Infallible;

use anyhow::Result;
use api::operations::{AckNotifications, ApproveCall, GetRun};
use api::{
    Acknowledge, Approve, Code, EventBody, NotificationKind, PendingCall, PendingKind, Run, RunId, RunRef, Subscribe,
};
use console::Term;

use super::answers::{Person, Pipe, verdict};
use super::client::{Client, is_refusal};
use super::follow::{Follower, Update};
use super::human::short_id;
use super::input::fresh_key;
use super::question::Question;
use super::review;
use super::status::StatusLine;
use super::terminal::{note, say};

/// What the question and its answer take of a narrow terminal.
const QUESTION_ROWS: usize = 3;

/// Deals with each request for approval under `root` since the event `after`. A run's own stream has no word of its
/// children's, so this reads the scope's notifications.
pub async fn serve(
    client: &Client,
    root: RunId,
    after: Option<String>,
    status_line: &StatusLine,
) -> Result<Infallible> {
    let types = Some(vec!["notification".into()]);
    let mut follower = Follower::scope(client, Subscribe { after, types, ..Subscribe::default() });
    let (person, mut pipe) = (Person::present(), Pipe::new());
    // Shown with no terminal to ask. A line on stdin answers the oldest, unless `subagentd approve` has.
    let mut unanswered = VecDeque::<Request>::new();
    loop {
        let (request, answer) = tokio::select! {
            update = follower.next() => {
                let Some(request) = Request::read(client, root, update?).await? else { continue };
                if request.call.kind == PendingKind::Question {
                    status_line.hidden_during(request.put_question(client, person.as_ref())).await?;
                    continue;
                }
                unanswered.retain(|earlier| !earlier.is_overtaken_by(&request));
                let answer = status_line.hidden_during(request.put(person.as_ref(), &mut pipe)).await;
                (request, answer)
            }
            answer = pipe.wait(), if !unanswered.is_empty() => {
                let Some(request) = unanswered.pop_front() else { continue };
                (request, Some(answer))
            }
        };
        match answer {
            Some(answer) => status_line.hidden_during(request.answer(client, &answer)).await?,
            None => unanswered.push_back(request),
        }
    }
}

struct Request {
    notification: Acknowledge,
    run: Run,
    call: PendingCall,
}

impl Request {
    /// `None` unless `update` tells of a call under `root` that still waits for the user.
    async fn read(client: &Client, root: RunId, update: Update) -> Result<Option<Self>> {
        let Update::Event(event) = update else { return Ok(None) };
        let EventBody::Notification { notification } = event.body else { return Ok(None) };
        let is_ours = |run: &&Run| [run.head.id, run.head.root_id].contains(&root);
        let then = notification.runs.first().filter(is_ours);
        let Some(then) = then.filter(|_| notification.kind == NotificationKind::Approval) else { return Ok(None) };
        let run = client.insist::<GetRun>(&RunRef { run: then.head.id.to_string() }).await?;
        let is_open = |call: &&PendingCall| call.kind.is_for_user() && run.status.pending_calls.contains(call);
        let call = then.status.pending_calls.iter().find(is_open).cloned();
        let notification = Acknowledge { ids: vec![notification.id] };
        if call.is_none() {
            // Nobody needs it any more, but a viewer may not remove it.
            let _ = client.call::<AckNotifications>(&notification).await;
        }
        Ok(call.map(|call| Self { notification, run, call }))
    }

    /// Whether `later` shows that it has been answered elsewhere.
    fn is_overtaken_by(&self, later: &Self) -> bool {
        self.run.head.id == later.run.head.id && !later.run.status.pending_calls.contains(&self.call)
    }

    /// `None` if nobody can answer now.
    async fn put(&self, person: Option<&Person>, pipe: &mut Pipe) -> Option<String> {
        let Self { run, call, .. } = self;
        let person = person.filter(|person| person.start_afresh());
        let lines = review::request(run, call);
        lines.iter().for_each(|(style, line)| say(style.clone(), line));
        let prefix = call
            .prefix
            .as_deref()
            .map(|it| format!("p: always allow `{} …`, ", review::spelled_out(it)))
            .unwrap_or_default();
        let mut question =
            format!("Allow it? y: yes, {prefix}a: always allow {}, n: no, or type a reason to refuse", call.subject());
        let (height, width) = Term::stderr().size();
        let rows = review::rows(&lines, width.into());
        if rows + QUESTION_ROWS > height.into() {
            question = format!("This request takes {rows} rows. Scroll up to read it from its start.\n{question}");
        }
        let answer = match (pipe.answer(), person) {
            (None, Some(person)) => person.answer(&question).await,
            (piped, _) => piped,
        };
        if answer.is_none() {
            note(&format!("There is no terminal to ask. The run waits for: {}", command(run, call)));
        }
        answer
    }

    /// Lines on stdin answer only approvals. Without an answer, the run goes on waiting.
    async fn put_question(&self, client: &Client, person: Option<&Person>) -> Result<()> {
        let Some(question) = Question::of(&self.run) else { return Ok(()) };
        let person = person.filter(|person| person.start_afresh());
        question.lines().into_iter().for_each(|(style, line)| say(style, &line));
        let typed = match person {
            Some(person) => person.answer("Type your answer, or the number of an option").await,
            None => None,
        };
        let Some(typed) = typed.filter(|typed| !typed.trim().is_empty()) else {
            note(&format!("The run waits for: {}", question.command()));
            return Ok(());
        };
        client.insist::<AckNotifications>(&self.notification).await?;
        unless_overtaken(question.answer(client, &typed).await)
    }

    async fn answer(self, client: &Client, answer: &str) -> Result<()> {
        // This goes first, since the answer may end the run, and with it this command.
        client.insist::<AckNotifications>(&self.notification).await?;
        let (run, call_id) = (self.run.head.id.to_string(), self.call.call_id);
        let approve = Approve { run, call_id, idempotency_key: fresh_key(), ..verdict(answer, self.call.prefix) };
        unless_overtaken(client.insist::<ApproveCall>(&approve).await)
    }
}

/// It is no error when somebody else has answered first.
fn unless_overtaken(answered: Result<Run>) -> Result<()> {
    match answered {
        Err(error) if is_refusal(&error, Code::NotPending) => {
            note("That call no longer waits, so your answer was not used")
        }
        answered => drop(answered?),
    }
    Ok(())
}

/// What allows the call from another terminal. A handle would not do: there it may stand for another owner's run.
pub fn command(run: &Run, call: &PendingCall) -> String {
    format!("subagentd approve {} {}", short_id(run.head.id), call.call_id)
}
