//! One subscriber's stream: stored events from its cursor on, then live ones, with none missed or repeated.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use api::{Code, Phase, RunId};
use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio::sync::broadcast::error::RecvError;
use tokio_util::sync::CancellationToken;

use super::posting::{Content, Frame, Posting};
use super::topics::Listener;
use super::{Cursor, Feed};
use crate::store::{Logged, Scopes, Selection, Store, WaitGuard, retry_while_database_is_down};

/// Frames that are ready together are taken together, up to about this many.
const MAX_FRAMES: usize = 256;
/// The streams that may read the database at once. No sweep reaches a page that is still being read.
static READERS: Semaphore = Semaphore::const_new(4);

#[derive(Default)]
pub struct Filter {
    /// Prefixes of the types that are wanted. Empty wants all.
    pub types: Vec<String>,
    /// Only runs in this folder or below it.
    pub cwd: Option<PathBuf>,
}

impl Filter {
    fn wants(&self, name: &str) -> bool {
        self.types.is_empty() || self.types.iter().any(|prefix| name.starts_with(prefix))
    }
}

pub struct Subscription {
    store: Store,
    listener: Listener,
    selection: Selection,
    filter: Filter,
    /// Everything up to here has been sent, or is among the listener's unsent frames.
    cursor: Cursor,
    /// While some frames are unsent: where to read them again from, should a sweep take them.
    sent: Option<Cursor>,
    /// The database has entries that the listener will not hear.
    behind: bool,
    /// The stream is of one run, whose latest known phase is terminal.
    run_has_ended: bool,
    revoked: Option<Arc<CancellationToken>>,
    /// The subscriber spawned the run, and has its result once it is handed the end.
    wait_guard: Option<WaitGuard>,
}

impl Feed {
    /// Subscribes to a run that is about to be created, all of whose events are yet to come.
    pub fn subscribe_ahead(&self, run: RunId) -> Subscription {
        let wait_guard = Some(self.0.store.guard_wait(run, 1));
        Subscription { wait_guard, ..self.subscription(Selection::Run(run), Filter::default()) }
    }

    /// `after` defaults to the start for a run, and to now for scopes. No later event is missed once this returns.
    pub async fn subscribe(
        &self,
        selection: Selection,
        filter: Filter,
        after: Option<Cursor>,
    ) -> api::Result<Subscription> {
        // Subscribe before reading, so that an entry between the two is not missed.
        let mut subscription = self.subscription(selection, filter);
        let store = &self.0.store;
        if let Some(after) = after
            && !store.has_reached(after.position).await?
        {
            let detail = format!("there has been no event {after} in this database; list again for a new cursor");
            return Err(Code::InvalidCursor.because(detail));
        }
        if let Selection::Run(run) = subscription.selection {
            subscription.run_has_ended = store.run(run).await?.is_none_or(|it| it.run.status.phase == Phase::Terminal);
            subscription.behind = true;
        } else if after.is_none() {
            subscription.cursor = Cursor::after(store.latest_position().await?);
        }
        if let Some(after) = after {
            (subscription.cursor, subscription.behind) = (after, true);
        }
        if store.has_peers() && !subscription.run_has_ended {
            store.announce().await?;
        }
        Ok(subscription)
    }

    fn subscription(&self, selection: Selection, filter: Filter) -> Subscription {
        Subscription {
            store: self.0.store.clone(),
            listener: self.0.topics.listen(&selection, filter.wants("run.delta")),
            selection,
            filter,
            cursor: Cursor::START,
            sent: None,
            behind: false,
            run_has_ended: false,
            revoked: None,
            wait_guard: None,
        }
    }
}

impl Subscription {
    /// Ends the stream when `revoked` is cancelled.
    pub fn until(self, revoked: Option<Arc<CancellationToken>>) -> Self {
        Self { revoked, ..self }
    }

    /// The first frame that has not been [passed](Self::pass), or `None` at the stream's end. Dropping the future loses
    /// nothing. Do not keep the frame while waiting for the client: ask for it again.
    pub async fn peek(&mut self) -> Option<Arc<Frame>> {
        match self.revoked.clone() {
            Some(revoked) => revoked.run_until_cancelled(self.first_unsent()).await?,
            None => self.first_unsent().await,
        }
    }

    /// Notes that the first frame has been sent. Returns the next, if that is at hand.
    pub fn pass(&mut self, frame: &Frame) -> Option<Arc<Frame>> {
        let mut unsent = self.listener.unsent();
        let was_last = unsent.pop_front().is_some() && unsent.is_empty();
        self.sent = frame.id.or(self.sent).filter(|_| !was_last);
        unsent.front().cloned()
    }

    async fn first_unsent(&mut self) -> Option<Arc<Frame>> {
        if let Some(frame) = self.listener.unsent().front() {
            return Some(frame.clone());
        }
        if let Some(sent) = self.sent.take() {
            (self.cursor, self.behind) = (sent, true);
        }
        let (sent, frames) = (self.cursor, self.next_frames().await?);
        let first = frames.first().cloned();
        (self.sent, *self.listener.unsent()) = (Some(sent), frames.into());
        first
    }

    async fn read_page(&self) -> Option<Vec<Logged>> {
        let _turn = READERS.acquire().await.ok()?;
        retry_while_database_is_down(|| self.store.log(&self.selection, self.cursor.passed())).await.ok()
    }

    async fn next_frames(&mut self) -> Option<Vec<Arc<Frame>>> {
        let mut frames = Vec::new();
        while frames.is_empty() {
            if self.behind {
                let page = Box::pin(self.read_page()).await?;
                self.behind = !page.is_empty();
                page.into_iter().for_each(|logged| self.take(&Posting::new(Content::Logged(logged)), &mut frames));
                self.listener.share(&mut frames);
                continue;
            }
            if self.run_has_ended {
                return None;
            }
            match self.listener.next().await {
                Ok(posting) => self.take(&posting, &mut frames),
                Err(RecvError::Lagged(_)) => self.behind = true,
                Err(RecvError::Closed) => return None,
            }
            while !self.behind && !self.run_has_ended && frames.len() < MAX_FRAMES {
                match self.listener.next().now_or_never() {
                    Some(Ok(posting)) => self.take(&posting, &mut frames),
                    Some(Err(RecvError::Lagged(_))) => self.behind = true,
                    Some(Err(RecvError::Closed)) | None => break,
                }
            }
        }
        Some(frames)
    }

    fn take(&mut self, posting: &Posting, frames: &mut Vec<Arc<Frame>>) {
        let from = self.cursor;
        match &posting.content {
            // The message that replaces it may have been sent already.
            Content::Delta { after, .. } if *after < from.passed() => return,
            Content::Delta { .. } => {}
            Content::Logged(logged) if logged.position() <= from.passed() => return,
            Content::Logged(logged) => {
                self.cursor = Cursor::after(logged.position());
                if let (Selection::Run(_), Logged::Run(entry)) = (&self.selection, logged)
                    && let Some(status) = entry.records.iter().rev().find_map(|record| record.status.as_ref())
                {
                    self.run_has_ended = status.phase == Phase::Terminal;
                    self.wait_guard.take_if(|_| self.run_has_ended).into_iter().for_each(WaitGuard::disarm);
                }
            }
        }
        let (owner, cwd) = posting.subject();
        let is_anothers = matches!(&self.selection, Selection::Scopes(Scopes::OfOwner(own)) if own != owner);
        if is_anothers || self.filter.cwd.as_ref().is_some_and(|folder| !Path::new(cwd).starts_with(folder)) {
            return;
        }
        let is_wanted = |frame: &&Arc<Frame>| frame.id.is_none_or(|id| id > from) && self.filter.wants(frame.name);
        frames.extend(posting.frames().iter().filter(is_wanted).cloned());
    }
}
