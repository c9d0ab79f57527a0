//! A store with its writer, whose writes are recorded on their way to it.

use std::sync::{Arc, Mutex};

use api::{Limits, Outcome, Requested, Role, RunHead, RunId, RunKind, SandboxMode, Seconds, Token};
use journal::definition::Definition;
use journal::{End, Invocation, LetterId, Record, Setup, State, Step, now};
use runtime::{Commit, Release};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::postgres::Postgres;
use crate::store::outbox::Pending;
use crate::store::{Appender, Epoch, Identity, NewInvocation, News, Observer, Store, Stored, StoredRun, Terms};

pub const MAX_TOKENS: u64 = 1000;
/// No run has it.
pub const STALE: Epoch = Epoch(-1);

pub struct Harness {
    pub store: Store,
    pub postgres: Postgres,
    /// As SQL got them.
    pub sent: Arc<Mutex<Vec<Value>>>,
}

struct IdleNode;

impl Observer for IdleNode {
    fn room(&self) -> Option<i64> {
        Some(100)
    }

    fn watching(&self) -> Vec<Uuid> {
        Vec::new()
    }

    fn committed(&self, _: News) {}
}

impl Harness {
    /// One foreground run may work and one may wait, and a tree may have two runs under its root.
    pub async fn start() -> Self {
        let postgres = Postgres::start();
        let minute = Seconds::whole(60);
        let identity = Identity {
            id: Uuid::now_v7(),
            site: "here".into(),
            version: "test",
            lease_s: minute,
            pool_sizes: [("foreground", 1)].into(),
            max_queued: 1,
            max_descendants: 2,
            max_cost_usd_per_day: None,
            partial_s: minute,
            straggler_s: minute,
        };
        let (mut store, writer) = Store::open(postgres.options(), identity).await.unwrap();
        tokio::spawn(writer.run(IdleNode, CancellationToken::new()));

        let (queue, mut writes) = mpsc::unbounded_channel::<Pending>();
        let (to_writer, sent) = (std::mem::replace(&mut store.outbox.queue, queue), Arc::new(Mutex::new(Vec::new())));
        let recorded = sent.clone();
        tokio::spawn(async move {
            while let Some(pending) = writes.recv().await {
                recorded.lock().unwrap().push(serde_json::json!(pending.write.after_blobs(0)));
                let _ = to_writer.send(pending);
            }
        });
        store.outbox.submit(crate::store::op::Op::Nothing).await.unwrap();
        Self { store, postgres, sent }
    }

    pub async fn try_create(&self, run: NewInvocation) -> api::Result<StoredRun> {
        let id = run.state.head.id;
        assert!(is_done(self.store.create_runs(vec![run], false, Terms::default()).await?));
        self.store.reread(id).await
    }

    pub async fn create(&self, parent: Option<&StoredRun>) -> StoredRun {
        self.try_create(new_run(parent, true)).await.unwrap()
    }

    pub async fn reread(&self, stored: &StoredRun) -> StoredRun {
        self.store.reread(stored.run.head.id).await.unwrap()
    }

    pub fn appender(&self, stored: &StoredRun, epoch: Epoch) -> Appender {
        Appender::new(self.store.clone(), Arc::new(stored.run.head.clone()), epoch, stored.run.status.phase)
    }

    pub async fn end(&self, stored: &StoredRun) -> StoredRun {
        let stored = self.reread(stored).await;
        assert!(self.appender(&stored, stored.epoch).append(ending(&stored, stored.mail)).await.is_ok());
        self.reread(&stored).await
    }

    pub async fn next_invocation(&self, stored: &StoredRun) -> NewInvocation {
        let mut state = self.store.state_of(stored).await.unwrap();
        let records = vec![state.record(Step::Invoked(Box::new(invocation(true))))];
        NewInvocation { state, records, token_id: None }
    }

    pub async fn token(&self) -> Uuid {
        let id = Uuid::now_v7();
        let token = Token {
            id,
            owner: "ann".into(),
            role: Role::Admin,
            roots: Vec::new(),
            max_cost_usd_per_day: None,
            created_at: now(),
            revoked_at: None,
            expires_at: None,
            author: None,
        };
        self.store.create_token(&token, id.as_bytes()).await.unwrap();
        id
    }
}

pub fn is_done<T>(stored: Stored<T>) -> bool {
    matches!(stored, Stored::Done(_))
}

pub fn new_run(parent: Option<&StoredRun>, background: bool) -> NewInvocation {
    let (id, parent) = (RunId::generate(), parent.map(|parent| &parent.run.head));
    let head = RunHead {
        id,
        kind: RunKind::Agent,
        owner: "ann".into(),
        scope: "default".into(),
        agent: "tester".into(),
        runner: None,
        display_name: "tester".into(),
        color: None,
        handle: None,
        alias: None,
        description: "A test".into(),
        cwd: "/".into(),
        repo: None,
        metadata: None,
        model: "mock/model".into(),
        thinking: None,
        service_tier: None,
        requested: Requested::default(),
        root_id: parent.map_or(id, |parent| parent.root_id),
        parent_id: parent.map(|parent| parent.id),
        parent_call_id: None,
        depth: parent.map_or(1, |parent| parent.depth + 1),
        schedule_id: None,
        notify: None,
        site: "here".into(),
        created_at: now(),
    };
    let setup = Setup::new(Arc::new(Definition::without_tools("tester")), SandboxMode::Off);
    let (state, records) = State::begin(head, setup, Vec::new(), invocation(background));
    NewInvocation { state, records, token_id: None }
}

fn invocation(background: bool) -> Invocation {
    let hour = Seconds::whole(3600);
    let limits = Limits {
        max_turns: 9,
        wrap_up_turns: 1,
        max_duration_s: hour,
        queue_timeout_s: hour,
        max_tokens: MAX_TOKENS,
        max_cost_usd: None,
    };
    Invocation::new("Go".into(), limits, background)
}

/// The commit that ends a run whose owner has seen the letters up to `seen`.
pub fn ending(stored: &StoredRun, seen: LetterId) -> Commit {
    let record = Record::following(&stored.run.status, Step::Ended(Box::new(End::plain(Outcome::Completed))));
    let status = record.status.as_deref().unwrap().clone();
    Commit {
        records: vec![record],
        status,
        taken: Vec::new(),
        release: Some(Release { seen, ready: false, wake_at: None }),
    }
}
