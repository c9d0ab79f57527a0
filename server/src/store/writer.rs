//! The node's one writer. It commits what has arrived as one batch, so load makes batches larger rather than commits
//! more frequent. A lone write is committed at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use api::Seconds;
use serde::Serialize;
use sqlx::postgres::PgConnectOptions;
use sqlx::types::Json;
use sqlx::{ConnectOptions, Connection, PgConnection};
use tokio::sync::{mpsc, watch};
use tokio::time::{MissedTickBehavior, interval, sleep, timeout_at};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::lease::LeaseKeeper;
use super::news::{BatchResult, Observer, announce};
use super::outbox::{Outbox, Pending, Shared};
use super::{DATABASE_TIMEOUT, RETRY_PAUSE, failure, within};

const SESSION: &str = concat!(
    include_str!("sql/session.sql"),
    include_str!("sql/ops.sql"),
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
/// A batch ends with the write that takes it past this size. A larger one would save little, and is held in three copies.
const MAX_BATCH_BYTES: usize = 256 << 10;
/// A connection that takes longer than this over a batch is given up for dead.
const BATCH_TIMEOUT: Duration = Duration::from_secs(20);
/// How often a node looks for due runs, mail and lapsed leases when nobody has told it to.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// While writes overlap, a batch may wait for more until this long after the one before. Postgres spends far more on a
/// batch than on a write.
const GATHER_FOR: Duration = Duration::from_millis(10);
/// A node whose batches come closer together than this hears of other nodes' commits with its own, and not by `NOTIFY`.
const BUSY_GAP: Duration = Duration::from_millis(20);
/// A batch with no writes may fit on a full disk, so only this long a time of them shows that there is room.
const DISK_FULL_FOR: Duration = Duration::from_secs(60);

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

/// What a batch asks for besides its writes.
#[derive(Serialize)]
struct BatchRequest {
    /// One more than the last. A number that has been committed does nothing, and returns that batch's report.
    batch: i64,
    room: Option<i64>,
    /// Ready runs were left over at the last claim.
    backlog: bool,
    look: bool,
    /// A Postgres array, when it has changed.
    watching: Option<String>,
    /// A promise of another batch within [`BUSY_GAP`].
    returns: bool,
}

pub struct Writer {
    options: PgConnectOptions,
    identity: Identity,
    queue: mpsc::UnboundedReceiver<Pending>,
    shared: Arc<Shared>,
    connection: Option<PgConnection>,
    /// When it last sent a batch, for the [`LeaseKeeper`].
    seen_at: watch::Sender<Instant>,
    /// Writes that have left the queue and are not committed, oldest first.
    waiting: VecDeque<Pending>,
    /// The most writes in the next batch. It halves when a batch fails, to find the write at fault.
    batch_limit: usize,
    committed_batch: i64,
    look: bool,
    backlog: bool,
    /// What other nodes have been told that this one watches.
    watching: Vec<Uuid>,
    committed_at: Instant,
    /// How many writes were in the latest batch or behind it. As many are likely to come again.
    recent_writes: usize,
    /// What the latest batch promised.
    returns: bool,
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
            seen_at: watch::Sender::new(Instant::now()),
            waiting: VecDeque::new(),
            batch_limit: MAX_BATCH_WRITES,
            committed_batch: 0,
            look: true,
            backlog: false,
            watching: Vec::new(),
            committed_at: Instant::now(),
            recent_writes: 0,
            returns: false,
        };
        (Outbox { queue: sender, shared }, writer)
    }

    pub fn lease_keeper(&self) -> LeaseKeeper {
        let (node, length) = (self.identity.id, self.identity.lease_s.0);
        LeaseKeeper { options: self.options.clone(), node, length, writer_seen_at: self.seen_at.subscribe() }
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
                () = sleep(BUSY_GAP), if self.returns => {}
            }
            self.gather().await;
            self.commit_batch(&observer).await;
        }
        self.identity.lease_s = Seconds::default();
        self.commit_batch(&observer).await;
    }

    /// Gives the writes that are likely to come a moment to join those that wait.
    async fn gather(&mut self) {
        let until = self.committed_at + GATHER_FOR;
        let wanted = self.recent_writes.min(self.batch_limit);
        let mut bytes: usize = self.waiting.iter().take(wanted).map(Pending::bytes).sum();
        while (1..wanted).contains(&self.waiting.len()) && bytes < MAX_BATCH_BYTES && Instant::now() < until {
            let Ok(Some(pending)) = timeout_at(until.into(), self.queue.recv()).await else { return };
            bytes += pending.bytes();
            self.waiting.push_back(pending);
        }
    }

    async fn commit_batch(&mut self, observer: &impl Observer) {
        let mut batch = self.next_batch();
        self.look |= batch.iter().any(|pending| pending.write.looks);
        let watching = self.look.then(|| observer.watching()).filter(|topics| *topics != self.watching);
        let ask = BatchRequest {
            batch: self.committed_batch + 1,
            room: observer.room(),
            backlog: self.backlog,
            look: self.look,
            watching: watching.as_deref().map(postgres_array),
            returns: self.shared.has_peers.load(Relaxed) && !batch.is_empty() && self.committed_at.elapsed() < BUSY_GAP,
        };
        let sent_at = Instant::now();
        let report = match self.send(&ask, &batch).await {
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
        (self.committed_batch, self.committed_at, self.returns) = (ask.batch, Instant::now(), ask.returns);
        self.batch_limit = MAX_BATCH_WRITES.min(self.batch_limit * 2);
        self.recent_writes = batch.len() + self.waiting.len() + self.queue.len();
        self.look |= report.look_again;
        self.backlog = report.backlog.unwrap_or(self.backlog);
        self.shared.has_peers.store(report.has_peers, Relaxed);
        self.shared.disk_full_at().take_if(|at| !batch.is_empty() || at.elapsed() > DISK_FULL_FOR);
        if !batch.is_empty() {
            *self.shared.advanced_at() = Some(self.committed_at.into());
        }
        // Only when idle, since a busy writer would have to grow them again at once.
        if let Some(connection) = self.connection.as_mut().filter(|_| batch.is_empty()) {
            connection.shrink_buffers();
        }
        announce(report, sent_at, batch, observer);
    }

    fn next_batch(&mut self) -> Vec<Pending> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < self.batch_limit && bytes < MAX_BATCH_BYTES {
            let Some(pending) = self.waiting.pop_front().or_else(|| self.queue.try_recv().ok()) else { break };
            if !pending.is_withdrawn() {
                bytes += pending.bytes();
                batch.push(pending);
            }
        }
        batch
    }

    /// One statement that commits itself. A transaction that stayed open would let a frozen node hold the lock.
    async fn send(&mut self, ask: &BatchRequest, batch: &[Pending]) -> sqlx::Result<BatchResult> {
        let (mut writes, mut blobs) = (Vec::with_capacity(batch.len()), Vec::new());
        for Pending { write, .. } in batch {
            writes.push(write.after_blobs(blobs.len()));
            blobs.extend(write.blobs.0.iter().map(Vec::as_slice));
        }
        let query = sqlx::query_scalar("SELECT pg_temp.commit_batch($1, $2, $3, $4)")
            .bind(Json(&self.identity))
            .bind(Json(ask))
            .bind(Json(writes))
            .bind(blobs);
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => none.insert(within(DATABASE_TIMEOUT, connect(&self.options)).await?),
        };
        self.seen_at.send_replace(Instant::now());
        // Only the end of the whole answer says that the statement was committed, so every row is awaited.
        let mut rows: Vec<Json<BatchResult>> = within(BATCH_TIMEOUT, query.fetch_all(connection)).await?;
        self.shared.connected.store(true, Relaxed);
        rows.pop().map(|report| report.0).ok_or(sqlx::Error::RowNotFound)
    }

    /// Finds out what became of a batch whose answer was lost, by sending an empty one with the same number. Either
    /// that gets the first one's report, or it uses the number up, and the first can never be committed.
    async fn settle(&mut self, number: i64, cause: sqlx::Error, batch: &mut Vec<Pending>) -> BatchResult {
        tracing::warn!(%cause, "lost the connection to Postgres");
        self.note_if_disk_full(&cause);
        metrics::counter!("subagentd_database_outages_total").increment(1);
        let ask =
            BatchRequest { batch: number, room: None, backlog: false, look: false, watching: None, returns: false };
        let mut report = loop {
            self.connection = None;
            match self.send(&ask, &[]).await {
                Ok(report) => break report,
                Err(cause) if failure::is_outage(&cause) => {
                    tracing::debug!(%cause, "Postgres is still away");
                    self.note_if_disk_full(&cause);
                }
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

    fn note_if_disk_full(&self, cause: &sqlx::Error) {
        if failure::is_disk_full(cause) {
            *self.shared.disk_full_at() = Some(Instant::now().into());
        }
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

pub(super) async fn connect(options: &PgConnectOptions) -> sqlx::Result<PgConnection> {
    let mut connection = options.connect().await?;
    sqlx::raw_sql(SESSION).execute(&mut connection).await?;
    Ok(connection)
}

fn postgres_array(ids: &[Uuid]) -> String {
    format!("{{{}}}", ids.iter().map(Uuid::to_string).collect::<Vec<_>>().join(","))
}
