//! The node's one writer. Whatever arrives during a commit forms the next batch, so there is no timer to tune, and
//! load makes batches larger rather than commits more frequent.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use agent::journal::{LetterId, State};
use api::{Code, RunId, Seconds};
use serde::{Deserialize, Serialize};
use sqlx::postgres::PgConnectOptions;
use sqlx::types::Json;
use sqlx::{ConnectOptions, PgConnection};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::write::{Draft, Receipt, Refusal, Write};
use super::{Entry, Epoch, PATIENCE, Position, RETRY_PAUSE, Store, failure};

const SESSION: &str = concat!(
    include_str!("sql/session.sql"),
    include_str!("sql/pools.sql"),
    include_str!("sql/budgets.sql"),
    include_str!("sql/journal.sql"),
    include_str!("sql/inbox.sql"),
    include_str!("sql/notifications.sql"),
    include_str!("sql/deliveries.sql"),
    include_str!("sql/documents.sql"),
    include_str!("sql/invocations.sql"),
    include_str!("sql/nodes.sql"),
    include_str!("sql/batch.sql"),
);
const MAX_BATCH_WRITES: usize = 256;
const MAX_BATCH_BYTES: usize = 16 << 20;
/// A connection that takes longer than this over a batch is given up for dead.
const BATCH_TIMEOUT: Duration = Duration::from_secs(20);
/// How often a node looks for due runs, mail and lapsed leases when nobody has told it to.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// The node, and the settings that the database applies on its behalf.
#[derive(Clone, Debug, Serialize)]
pub struct Identity {
    pub id: Uuid,
    pub site: String,
    pub version: &'static str,
    pub lease_s: Seconds,
    /// By the kind of pool. 0 is no limit.
    pub pool_sizes: std::collections::BTreeMap<&'static str, u32>,
    pub max_queued: u32,
    pub max_descendants: u32,
    pub max_cost_usd_per_day: Option<f64>,
    pub partial_s: Seconds,
    pub straggler_s: Seconds,
}

/// The rest of the node, as the writer sees it. It is called between batches, and must not block.
pub trait Observer: Send {
    /// How many more runs the node can drive. `None` while it takes none at all.
    fn room(&self) -> Option<i64>;

    /// The topics whose deltas the node wants from other nodes.
    fn watching(&self) -> Vec<Uuid>;

    /// Is told what a batch did before any writer of that batch is.
    fn committed(&self, news: News);
}

/// What a batch did.
pub struct News {
    /// The lease runs from this moment. `None` when the batch was committed earlier, and its answer was lost.
    pub renewed_at: Option<Instant>,
    /// The lease had run out, and every run that the node held has been taken from it.
    pub reaped: bool,
    pub released: Vec<(RunId, Epoch)>,
    pub claims: Vec<Claim>,
    pub mail: Vec<(RunId, LetterId)>,
    /// Positions up to here were taken by earlier batches, of any node.
    pub before: Position,
    /// Positions after `before` and up to here are this batch's.
    pub after: Position,
    pub entries: Vec<Entry>,
    pub peers_watch: Vec<Uuid>,
}

#[derive(Deserialize)]
pub struct Claim {
    pub run: RunId,
    pub epoch: Epoch,
    /// When false, the run may only be ended or parked again.
    pub may_work: bool,
    /// Present when the run was claimed as it was stored, so that its journal need not be read.
    #[serde(skip)]
    pub state: Option<Box<State>>,
}

/// What a batch asks for besides its writes.
#[derive(Serialize)]
struct Ask {
    /// One more than the last. A number that has been committed does nothing, and returns that batch's report.
    batch: i64,
    room: Option<i64>,
    /// Ready runs were left over at the last claim.
    backlog: bool,
    look: bool,
    /// A Postgres array, when it has changed.
    watching: Option<String>,
}

#[derive(Deserialize)]
struct Report {
    receipts: Vec<Receipt>,
    before: Position,
    after: Position,
    reaped: bool,
    has_peers: bool,
    peers_watch: Vec<Uuid>,
    backlog: Option<bool>,
    #[serde(default)]
    claims: Vec<Claim>,
    #[serde(default)]
    mail: Vec<(RunId, LetterId)>,
    #[serde(default)]
    look_again: bool,
    #[serde(default)]
    replayed: bool,
}

struct Pending {
    write: Write,
    /// `None` for a write that nobody waits for, which is dropped rather than kept through an outage.
    reply: Option<oneshot::Sender<api::Result<Receipt>>>,
}

/// The way to the writer. Its queue is bounded by its senders: each waits for one write at a time.
#[derive(Clone)]
pub(super) struct Outbox {
    queue: mpsc::UnboundedSender<Pending>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    look: Notify,
    connected: AtomicBool,
    has_peers: AtomicBool,
}

impl Outbox {
    /// Waits for as long as it takes. Dropping the future withdraws the write, unless it has been sent.
    pub async fn submit(&self, write: Write) -> api::Result<Receipt> {
        let (reply, receipt) = oneshot::channel();
        let _ = self.queue.send(Pending { write, reply: Some(reply) });
        receipt.await.unwrap_or_else(|_| Err(Code::Unavailable.because("the server is shutting down")))
    }

    /// Submits on behalf of a client, who is refused when the database stays away.
    pub async fn request(&self, write: Write) -> api::Result<Receipt> {
        timeout(PATIENCE, self.submit(write)).await.unwrap_or_else(|_| {
            Err(Code::Unavailable.because(
                "the database did not confirm the write in time; an idempotency key makes it safe to repeat the call",
            ))
        })
    }

    pub fn send_and_forget(&self, write: Write) {
        if self.is_connected() {
            let _ = self.queue.send(Pending { write, reply: None });
        }
    }

    pub fn is_connected(&self) -> bool {
        self.shared.connected.load(Relaxed)
    }
}

impl Store {
    /// Has the node look for runs to claim and for mail now, rather than at its next tick.
    pub fn look(&self) {
        self.outbox.shared.look.notify_one();
    }

    /// Whether another node held a lease at the latest commit.
    pub fn has_peers(&self) -> bool {
        self.outbox.shared.has_peers.load(Relaxed)
    }
}

pub struct Writer {
    options: PgConnectOptions,
    identity: Identity,
    queue: mpsc::UnboundedReceiver<Pending>,
    shared: Arc<Shared>,
    connection: Option<PgConnection>,
    /// Writes that have left the queue and are not committed, oldest first.
    waiting: VecDeque<Pending>,
    /// The most writes in the next batch. It halves when a batch fails, to find the write at fault.
    batch_limit: usize,
    committed_batch: i64,
    look: bool,
    backlog: bool,
    /// What other nodes have been told that this one watches.
    watching: Vec<Uuid>,
}

impl Writer {
    pub(super) fn new(options: PgConnectOptions, identity: Identity) -> (Outbox, Self) {
        let (sender, queue) = mpsc::unbounded_channel();
        let shared = Arc::<Shared>::default();
        let writer = Self {
            options,
            identity,
            queue,
            shared: shared.clone(),
            connection: None,
            waiting: VecDeque::new(),
            batch_limit: MAX_BATCH_WRITES,
            committed_batch: 0,
            look: true,
            backlog: false,
            watching: Vec::new(),
        };
        (Outbox { queue: sender, shared }, writer)
    }

    /// Commits batches until `leave` is cancelled, then gives up the lease.
    pub async fn run(mut self, observer: impl Observer, leave: CancellationToken) {
        let mut ticks = interval(LOOK_EVERY.min(self.identity.lease_s.0 / 4));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                () = leave.cancelled() => break,
                _ = ticks.tick() => self.look = true,
                () = self.shared.look.notified() => self.look = true,
                () = async {}, if self.look || !self.waiting.is_empty() => {}
                Some(pending) = self.queue.recv() => self.waiting.push_back(pending),
            }
            self.commit_batch(&observer).await;
        }
        self.identity.lease_s = Seconds::default();
        self.commit_batch(&observer).await;
    }

    async fn commit_batch(&mut self, observer: &impl Observer) {
        let mut batch = self.next_batch();
        self.look |= batch.iter().any(|pending| pending.write.looks);
        let watching = self.look.then(|| observer.watching()).filter(|topics| *topics != self.watching);
        let ask = Ask {
            batch: self.committed_batch + 1,
            room: observer.room(),
            backlog: self.backlog,
            look: self.look,
            watching: watching.as_deref().map(postgres_array),
        };
        let sent_at = Instant::now();
        let report = match self.send(&ask, &mut batch).await {
            Ok(report) => {
                self.look = false;
                self.watching = watching.unwrap_or_else(|| std::mem::take(&mut self.watching));
                report
            }
            Err(error) if failure::is_outage(&error) => self.settle(ask.batch, error, &mut batch).await,
            Err(error) => return self.isolate(batch, error).await,
        };
        metrics::histogram!("subagentd_commit_seconds").record(sent_at.elapsed());
        metrics::counter!("subagentd_writes_total").increment(batch.len() as u64);
        self.committed_batch = ask.batch;
        self.batch_limit = MAX_BATCH_WRITES.min(self.batch_limit * 2);
        self.look |= report.look_again;
        self.backlog = report.backlog.unwrap_or(self.backlog);
        self.shared.has_peers.store(report.has_peers, Relaxed);
        announce(report, sent_at, batch, observer);
    }

    fn next_batch(&mut self) -> Vec<Pending> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < self.batch_limit && bytes < MAX_BATCH_BYTES {
            let Some(pending) = self.waiting.pop_front().or_else(|| self.queue.try_recv().ok()) else { break };
            if !pending.is_withdrawn() {
                bytes += pending.write.blobs.iter().map(Vec::len).sum::<usize>();
                batch.push(pending);
            }
        }
        batch
    }

    /// One statement that commits itself. A transaction that stayed open would let a frozen node hold the lock.
    async fn send(&mut self, ask: &Ask, batch: &mut [Pending]) -> sqlx::Result<Report> {
        for Pending { write, .. } in &mut *batch {
            write.op["blobs"] = write.blobs.len().into();
        }
        let ops: Vec<_> = batch.iter().map(|pending| &pending.write.op).collect();
        let blobs: Vec<&[u8]> = batch.iter().flat_map(|pending| &pending.write.blobs).map(Vec::as_slice).collect();
        let query = sqlx::query_scalar("SELECT pg_temp.commit_batch($1, $2, $3, $4)")
            .bind(Json(&self.identity))
            .bind(Json(ask))
            .bind(Json(ops))
            .bind(blobs);
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => none.insert(within(PATIENCE, connect(&self.options)).await?),
        };
        // Only the end of the whole answer says that the statement was committed, so every row is awaited.
        let mut rows: Vec<Json<Report>> = within(BATCH_TIMEOUT, query.fetch_all(connection)).await?;
        self.shared.connected.store(true, Relaxed);
        rows.pop().map(|report| report.0).ok_or(sqlx::Error::RowNotFound)
    }

    /// Finds out what became of a batch whose answer was lost, by sending an empty one with the same number. Either
    /// that gets the first one's report, or it uses the number up, and the first can never be committed.
    async fn settle(&mut self, number: i64, cause: sqlx::Error, batch: &mut Vec<Pending>) -> Report {
        tracing::warn!(%cause, "lost the connection to Postgres");
        metrics::counter!("subagentd_database_outages_total").increment(1);
        let ask = Ask { batch: number, room: None, backlog: false, look: false, watching: None };
        let mut report = loop {
            self.connection = None;
            match self.send(&ask, &mut []).await {
                Ok(report) => break report,
                Err(cause) if failure::is_outage(&cause) => tracing::debug!(%cause, "Postgres is still away"),
                Err(cause) => drop(failure::internal(cause)),
            }
            self.shared.connected.store(false, Relaxed);
            self.waiting.extend(std::iter::from_fn(|| self.queue.try_recv().ok()));
            self.waiting.retain(|pending| pending.reply.is_some() && !pending.is_withdrawn());
            sleep(RETRY_PAUSE).await;
        };
        tracing::info!("Postgres is back");
        if report.receipts.len() != batch.len() {
            self.requeue(std::mem::take(batch));
            // A write that Postgres always fails on, as on a full disk, must not be retried in a tight loop.
            sleep(RETRY_PAUSE / 4).await;
        }
        report.replayed = true;
        self.look = true;
        report
    }

    /// Retries a batch that Postgres refused in halves, until the write at fault is alone.
    async fn isolate(&mut self, mut batch: Vec<Pending>, cause: sqlx::Error) {
        if batch.len() > 1 {
            self.batch_limit = batch.len() / 2;
            return self.requeue(batch);
        }
        let error = failure::internal(cause);
        match batch.pop() {
            Some(pending) => pending.reply.into_iter().for_each(|reply| drop(reply.send(Err(error.clone())))),
            None => sleep(LOOK_EVERY).await,
        }
    }

    fn requeue(&mut self, batch: Vec<Pending>) {
        batch.into_iter().rev().for_each(|pending| self.waiting.push_front(pending));
    }
}

impl Pending {
    fn is_withdrawn(&self) -> bool {
        self.reply.as_ref().is_some_and(oneshot::Sender::is_closed)
    }
}

async fn connect(options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
    let mut connection = options.connect().await?;
    sqlx::raw_sql(SESSION).execute(&mut connection).await?;
    Ok(connection)
}

async fn within<T>(limit: Duration, call: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    timeout(limit, call).await.unwrap_or_else(|_| Err(sqlx::Error::Io(std::io::ErrorKind::TimedOut.into())))
}

fn postgres_array(ids: &[Uuid]) -> String {
    format!("{{{}}}", ids.iter().map(Uuid::to_string).collect::<Vec<_>>().join(","))
}

/// Tells the node what a batch did, and then each write's sender.
fn announce(report: Report, sent_at: Instant, batch: Vec<Pending>, observer: &impl Observer) {
    let Report { receipts, before, after, reaped, peers_watch, claims, mail, replayed, .. } = report;
    let (renewed_at, released, entries) = ((!replayed).then_some(sent_at), Vec::new(), Vec::new());
    let mut news = News { renewed_at, reaped, released, claims, mail, before, after, entries, peers_watch };
    let mut replies = Vec::with_capacity(batch.len());
    for (Pending { write, reply }, receipt) in batch.into_iter().zip(receipts) {
        if receipt.refused != Some(Refusal::Mail) {
            news.released.extend(write.releases);
        }
        for (Draft { mut head, mut records, if_claimed }, placed) in write.drafts.into_iter().zip(&receipt.placed) {
            placed.name(&mut head);
            if let (Some(epoch), Some((started, mut state))) = (placed.epoch, if_claimed) {
                records.push(started);
                state.head = head.clone();
                news.claims.push(Claim { run: head.id, epoch, may_work: true, state: Some(state) });
            }
            news.entries.push(Entry { position: placed.position, head, records });
        }
        replies.extend(reply.map(|reply| (reply, receipt)));
    }
    observer.committed(news);
    for (reply, receipt) in replies {
        let _ = reply.send(Ok(receipt));
    }
}
