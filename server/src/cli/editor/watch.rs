//! Follows a session's run and all under it on the server, and brings to the user what waits for them.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use api::operations::{AckNotifications, GetDraft, GetRun, GetTranscript, ListRuns};
use api::{
    Acknowledge, Call, Code, DeltaKind, Event, EventBody, NotificationKind, PendingCall, Run, RunId, RunPaging,
    RunQuery, RunRef, Subscribe, TranscriptItem,
};
use tokio::task::spawn_local;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::permissions;
use super::stage::Stage;
use super::view::View;
use super::window::{Voice, Window};
use crate::cli::client::{Client, is_refusal};
use crate::cli::follow::{Follower, Update};
use crate::cli::question::Question;

/// A run's own stream has no word of its children, so a session reads that of its scope.
pub struct Stream<'a> {
    follower: Follower<'a>,
    /// Where it began.
    cursor: String,
}

pub struct Watch<'a> {
    client: &'a Client,
    window: Window,
    follower: Follower<'a>,
    pub view: View,
    /// The root and the runs under it as a join has found them, until that is shown.
    standing: Vec<Run>,
    /// How far the root's transcript has been read.
    read_to: String,
    /// The whole results that it has held, of calls whose events are yet to come.
    results: HashMap<String, String>,
    /// Oldest first. A run waits for one call at a time.
    waits: Vec<Wait>,
}

/// A call that waits for the user.
struct Wait {
    run: Run,
    call: PendingCall,
    /// That for permission. A question has none.
    request: Option<AbortOnDropHandle<()>>,
    notifications: Vec<Uuid>,
}

/// What a session must act on.
pub enum News {
    Asked,
    /// The root is on another model, thinks at another level, or has got its repository.
    Switched,
    Steered(String),
    Ended(Box<Run>),
}

impl<'a> Stream<'a> {
    /// It is connected when it returns, since text that streams is not stored.
    pub async fn from_now(client: &'a Client) -> Result<Self> {
        let cursor = client.call::<ListRuns>(&RunQuery { limit: Some(1), ..RunQuery::default() }).await?.event_cursor;
        Self::after(client, cursor).await
    }

    async fn after(client: &'a Client, cursor: String) -> Result<Self> {
        let types = Some(vec!["run.".into(), "notification".into()]);
        let subscribe = Subscribe { after: Some(cursor.clone()), types, ..Subscribe::default() };
        Ok(Self { follower: Follower::scope(client, subscribe).connected().await?, cursor })
    }
}

impl<'a> Watch<'a> {
    pub fn new(client: &'a Client, window: &Window, stream: Stream<'a>, view: View) -> Self {
        Self {
            client,
            window: window.clone(),
            follower: stream.follower,
            view,
            standing: Vec::new(),
            read_to: stream.cursor,
            results: HashMap::new(),
            waits: Vec::new(),
        }
    }

    /// Takes up a run that was started earlier. With `replays`, its conversation is shown first.
    pub async fn join(client: &'a Client, window: &Window, folder: PathBuf, run: Run, replays: bool) -> Result<Self> {
        let (id, mut view) = (run.head.id, View::new(window.clone(), folder, run));
        let replayed = match replays {
            true => Some(read_transcript(client, id, None, |item| view.replay(&item)).await),
            false => None,
        };
        let stream = match replayed {
            None => Stream::from_now(client).await?,
            Some(Err(error)) if is_refusal(&error, Code::Forbidden) => {
                window.warn(&format!("The conversation cannot be shown: {error}"));
                Stream::from_now(client).await?
            }
            Some(cursor) => Stream::after(client, cursor?).await?,
        };
        let mut standing = vec![client.call::<GetRun>(&RunRef { run: id.to_string() }).await?];
        if standing[0].status.outcome.is_none() {
            let below = RunQuery { parent: Some(id.to_string()), nested: Some(true), ..RunQuery::default() };
            standing.extend(client.all::<ListRuns>(&below).await?.items.into_iter().rev());
        }
        Ok(Self { standing, ..Self::new(client, window, stream, view) })
    }

    /// Shows how the runs stood at the join, which may be in the middle of a reply or of a wait.
    pub async fn show_standing(&mut self) {
        if self.view.root().status.outcome.is_none() {
            self.catch_up(self.view.root().status.lifetime_turns + 1).await;
        }
        for run in std::mem::take(&mut self.standing) {
            self.follow(&run).await;
        }
        self.show_usage(self.view.root());
    }

    /// The question that the next prompt answers, and the run that has asked it. Later ones wait unseen.
    pub fn question(&self) -> Option<(RunId, Question<'_>)> {
        self.waits.iter().find_map(|wait| Some((wait.run.head.id, Question::of(&wait.run)?)))
    }

    /// Repeats the requests for permission that the editor has dismissed, or failed at.
    pub fn ask_again(&mut self) {
        let mut waits = std::mem::take(&mut self.waits);
        for wait in waits.iter_mut().filter(|wait| wait.request.as_ref().is_some_and(|it| it.is_finished())) {
            wait.request = Some(self.ask_permission(&wait.run, &wait.call));
        }
        self.waits = waits;
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Update> {
        self.follower.next().await
    }

    /// Takes any event of the scope.
    pub async fn take(&mut self, Event { mut body, run_id, .. }: Event) -> Option<News> {
        if let EventBody::Notification { notification } = &body
            && notification.kind == NotificationKind::Approval
            && let Some(at) = notification.runs.first().and_then(|run| self.wait_of(run.head.id))
        {
            self.waits[at].notifications.push(notification.id);
        }
        let news = match status_in(&body) {
            Some(run) if self.is_ours(run) => self.take_status(run, matches!(body, EventBody::Finished { .. })).await,
            None if run_id == Some(self.view.root().head.id) => self.take_from_root(&mut body).await,
            _ => None,
        };
        if let Some(run) = run_id.filter(|run| self.view.has(*run)) {
            self.view.show(run, &body);
        }
        news
    }

    fn is_ours(&self, run: &Run) -> bool {
        self.view.has(run.head.id) || run.head.parent_id.is_some_and(|parent| self.view.has(parent))
    }

    async fn take_status(&mut self, run: &Run, is_end: bool) -> Option<News> {
        let terms = |run: &Run| (run.head.model.clone(), run.head.thinking, Stage::of(run));
        let is_root = self.view.root().head.id == run.head.id;
        let has_switched = is_root && terms(self.view.root()) != terms(run);
        let has_asked = self.follow(run).await;
        if is_root && is_end {
            self.show_usage(run);
            self.results.clear();
            return Some(News::Ended(Box::new(run.clone())));
        }
        if has_asked { Some(News::Asked) } else { has_switched.then_some(News::Switched) }
    }

    /// Fetches what the event lacks to be shown.
    async fn take_from_root(&mut self, event: &mut EventBody) -> Option<News> {
        match event {
            EventBody::Steered { message } => return Some(News::Steered(message.clone())),
            EventBody::Usage { usage, context, .. } => self.view.show_usage(*context, usage.cost_usd),
            EventBody::Delta { kind: DeltaKind::Text, turn, offset, .. } if self.view.lacks_text(*turn, *offset) => {
                self.catch_up(*turn).await;
            }
            EventBody::ToolFinished { call_id, preview, .. } if preview.ends_with('…') => {
                if let Some(whole) = self.whole_result(call_id).await {
                    *preview = whole;
                }
            }
            _ => {}
        }
        None
    }

    fn show_usage(&self, Run { status, .. }: &Run) {
        self.view.show_usage(status.context, status.usage.cost_usd);
    }

    /// Shows the text of `turn` that streamed before anybody listened. Failing that, it comes with the whole reply.
    async fn catch_up(&mut self, turn: u32) {
        let draft = self.client.call::<GetDraft>(&RunRef { run: self.view.root().head.id.to_string() }).await;
        if let Some(draft) = draft.ok().filter(|draft| draft.turn == turn && !draft.text.is_empty()) {
            self.view.catch_up(turn, &draft.text);
        }
    }

    /// An event has only the start of a result. `None` if the transcript cannot be read, and then that start must do.
    async fn whole_result(&mut self, call_id: &str) -> Option<String> {
        if !self.results.contains_key(call_id) {
            let (root, from) = (self.view.root().head.id, Some(self.read_to.clone()));
            let keep = |item: TranscriptItem| self.results.extend(item.call_id.map(|id| (id, item.text)));
            self.read_to = read_transcript(self.client, root, from, keep).await.ok()?;
        }
        self.results.remove(call_id)
    }

    /// Says whether a question has been put to the user.
    async fn follow(&mut self, run: &Run) -> bool {
        self.view.follow(run);
        let (id, pending) = (run.head.id, run.status.pending_calls.iter().find(|call| call.kind.is_for_user()));
        let (at, asker) = (self.wait_of(id), self.question().map(|(asker, _)| asker));
        if at.map(|at| &self.waits[at].call.call_id) == pending.map(|call| &call.call_id) {
            return false;
        }
        if let Some(ids) = at.map(|at| self.waits.remove(at).notifications).filter(|ids| !ids.is_empty()) {
            // They are stale by now, but not worth an error.
            let _ = self.client.call::<AckNotifications>(&Acknowledge { ids }).await;
        }
        if let Some(call) = pending.filter(|_| self.view.has(id)) {
            let request = Question::of(run).is_none().then(|| self.ask_permission(run, call));
            self.waits.push(Wait { run: run.clone(), call: call.clone(), request, notifications: Vec::new() });
        }
        // Another run's question is still the one to answer.
        if asker.is_some_and(|asker| asker != id) {
            return false;
        }
        let Some((_, question)) = self.question() else { return false };
        let lines: Vec<_> = question.lines().into_iter().map(|(_, line)| line).collect();
        self.window.say(Voice::Note, &lines.join("\n"));
        true
    }

    fn wait_of(&self, run: RunId) -> Option<usize> {
        self.waits.iter().position(|wait| wait.run.head.id == run)
    }

    fn ask_permission(&mut self, run: &Run, call: &PendingCall) -> AbortOnDropHandle<()> {
        let plain = Call { call_id: call.call_id.clone(), tool: call.tool.clone(), args: call.args.clone() };
        let shown = permissions::in_full(self.view.call(run.head.id, &plain), run, call);
        self.view.put(shown.clone());
        let asking = permissions::ask(self.window.clone(), self.client.clone(), run.clone(), call.clone(), shown);
        AbortOnDropHandle::new(spawn_local(asking))
    }
}

fn status_in(event: &EventBody) -> Option<&Run> {
    match event {
        EventBody::Created { run }
        | EventBody::Started { run }
        | EventBody::Recovered { run }
        | EventBody::Updated { run } => Some(run),
        EventBody::Finished { run } => Some(&run.run),
        _ => None,
    }
}

/// Reads on from `cursor`, and returns the cursor of what is yet to come.
async fn read_transcript(
    client: &Client,
    run: RunId,
    cursor: Option<String>,
    mut each: impl FnMut(TranscriptItem),
) -> Result<String> {
    let mut paging = RunPaging { run: run.to_string(), limit: Some(api::MAX_PAGE), cursor };
    loop {
        let page = client.call::<GetTranscript>(&paging).await?;
        page.items.into_iter().for_each(&mut each);
        paging.cursor = page.next_cursor;
        if paging.cursor.is_none() {
            return Ok(page.event_cursor);
        }
    }
}
