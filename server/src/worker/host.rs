//! What the agent loop is given for one claim.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use agent::agent_loop::{self, Agent, Equipment};
use api::{Code, Outcome, Phase, Run, RunHead, RunId, RunKind, RunResult, RunStatus, Usage};
use conversation::{Acted, Conversation, Settings};
use futures_util::{FutureExt, Stream};
use journal::hook::Hook;
use journal::message::ToolCall;
use journal::{Child, ChildReport, End, Letter, LetterId, Record, State, Step};
use models::{Model, RetryPolicy};
use runner::{Events, Gateway, Room, Runner};
use runtime::{Backlog, Commit, Delta, Halt, Host, Kind, Receipt, Release, Signal};
use team::Team;
use tokio::sync::watch;
use uuid::Uuid;
use workflow::{Call, Workflow};
use workspace::process::{Lease, LeaseWatch};
use workspace::sandbox::Removal;
use workspace::tools::Workspace;
use workspace::worktree::{Git, Written};

use super::gateway;
use super::node::Node;
use super::repository::{self, InRepository};
use super::undecided::Undecided;
use crate::blocking::blocking_with;
use crate::config::Config;
use crate::service::App;
use crate::store::{Appender, Claim, Epoch, StoredRun, retry_while_database_is_down};

/// Drives a claimed run until it is let go of. A driver that fails gives it up, to be recovered like any other.
pub(super) async fn drive(node: Arc<Node>, claim: Claim, signals: watch::Receiver<Signal>) {
    let (run, epoch) = (claim.run, claim.epoch);
    match AssertUnwindSafe(drive_claim(&node, claim, signals)).catch_unwind().await {
        Ok(Ok(())) => {}
        Ok(Err(Halt::Fenced)) => tracing::warn!("another node has taken the run over"),
        Ok(Err(Halt::Failed(error))) if error.code == Code::Unreadable => {
            tracing::warn!(%error, "the run is left to other nodes");
            let _ = node.app.store.decline_run(run, epoch, &error.detail).await;
        }
        Ok(Err(Halt::Failed(_))) | Err(_) => {
            tracing::error!("the run's driver failed");
            let _ = node.app.store.abandon_run(run, epoch).await;
        }
    }
    node.app.feed.drafts().forget(run);
    node.claims().forget(run, epoch);
}

async fn drive_claim(node: &Node, claim: Claim, signals: watch::Receiver<Signal>) -> Result<(), Halt> {
    let Claim { run, epoch, state, .. } = claim;
    let Some(state) = state else { return Box::pin(drive_stored(node, run, epoch, signals)).await };
    let host = Claimed::new(node, &state.head, epoch, state.status.phase, signals);
    host.drive(state).await
}

async fn drive_stored(node: &Node, run: RunId, epoch: Epoch, signals: watch::Receiver<Signal>) -> Result<(), Halt> {
    let store = &node.app.store;
    let stored = retry_while_database_is_down(|| store.run(run)).await.map_err(Halt::Failed)?.ok_or(Halt::Fenced)?;
    let head = Arc::new(stored.run.head.clone());
    let backlog = Some(&Backlog { mail: stored.mail, usage_below: stored.below });
    let (status, is_stopping) = (&stored.run.status, stored.is_stopping);
    let host = Claimed { backlog, is_stopping, ..Claimed::new(node, &head, epoch, status.phase, signals) };
    match retry_while_database_is_down(|| host.read(&stored)).await.map(Box::new) {
        Ok(state) => host.drive(state).await,
        // To stop a run, it is enough to know what its latest invocation has left open.
        Err(_) if is_stopping => match retry_while_database_is_down(|| store.skim(head.clone())).await.map(Box::new) {
            Ok(state) if state.status.outcome.is_none() && state.status.invocation == status.invocation => {
                host.drive(state).await
            }
            _ => host.end_unread(End::plain(Outcome::Cancelled), status, stored.mail).await,
        },
        Err(error) if error.code == Code::Unreadable => Err(Halt::Failed(error)),
        Err(_) => {
            let end = End::because(Outcome::Lost, "its journal is damaged; the server's log has the cause");
            host.end_unread(end, status, stored.mail).await
        }
    }
}

struct Claimed<'a> {
    node: &'a Node,
    head: Arc<RunHead>,
    appender: Appender,
    signals: watch::Receiver<Signal>,
    /// `None` when it was claimed as it was stored, straight from its plan.
    backlog: Option<&'a Backlog>,
    /// A stop was among its letters when it was claimed.
    is_stopping: bool,
    /// For a run that started from a URL, git that stores its files under this claim.
    git: Option<Box<Git>>,
}

impl<'a> Claimed<'a> {
    fn new(node: &'a Node, head: &Arc<RunHead>, epoch: Epoch, phase: Phase, signals: watch::Receiver<Signal>) -> Self {
        let appender = Appender::new(node.app.store.clone(), head.clone(), epoch, phase);
        let git =
            head.repo.as_ref().map(|_| node.app.git.with_archive(node.app.archives.for_holder(head.id, epoch)).into());
        Self { node, head: head.clone(), appender, signals, backlog: None, is_stopping: false, git }
    }

    fn app(&self) -> &App {
        &self.node.app
    }

    /// The run's state, provided that this version knows all that driving it rests on.
    async fn read(&self, stored: &StoredRun) -> api::Result<State> {
        stored.require_whole()?;
        if self.head.kind == RunKind::Team {
            self.app().teams.require_whole_team(&stored.run).await?;
        }
        self.app().store.replay(self.head.clone()).await
    }

    async fn drive(&self, state: Box<State>) -> Result<(), Halt> {
        let backlog = self.backlog;
        match state.head.kind {
            RunKind::Workflow => Box::pin(self.drive_as(state, Workflow::default())).await,
            RunKind::Team => Box::pin(self.drive_as(state, Team)).await,
            RunKind::Agent if self.head.repo.is_some() => {
                Box::pin(runtime::drive(self, state, backlog, InRepository::new(Conversation::<Undecided>::default())))
                    .await
            }
            RunKind::Agent if self.head.runner.is_some() => {
                Box::pin(runtime::drive(self, state, backlog, Conversation::<Runner>::default())).await
            }
            RunKind::Agent => runtime::drive(self, state, backlog, Conversation::<Agent>::default()).await,
        }
    }

    async fn drive_as(&self, state: Box<State>, kind: impl Kind<Self>) -> Result<(), Halt> {
        match self.head.repo {
            Some(_) => Box::pin(runtime::drive(self, state, self.backlog, InRepository::new(kind))).await,
            None => runtime::drive(self, state, self.backlog, kind).await,
        }
    }

    /// Ends a run without its journal.
    async fn end_unread(&self, end: End, status: &RunStatus, seen: LetterId) -> Result<(), Halt> {
        let record = Record::following(status, Step::Ended(Box::new(end)));
        let status = record.status.as_deref().unwrap_or(status).clone();
        let release = Some(Release { seen, ready: false, wake_at: None });
        match self.commit(Commit { records: vec![record], status, taken: Vec::new(), release }).await?.mail > seen {
            true => Err(Halt::Failed(Code::Internal.because("mail came for a run that cannot be read"))),
            false => Ok(()),
        }
    }
}

impl Host for Claimed<'_> {
    fn node(&self) -> Uuid {
        self.node.id
    }

    fn signals(&self) -> watch::Receiver<Signal> {
        self.signals.clone()
    }

    fn quiet_after(&self) -> Duration {
        self.app().config.intervals.quiet_s.0
    }

    async fn commit(&self, commit: Commit) -> Result<Receipt, Halt> {
        let goes_on = commit.release.is_none();
        if commit.records.iter().any(|record| matches!(record.step, Step::Wasted { .. })) {
            self.app().feed.drafts().forget(self.head.id);
        }
        // Once the end is stored, the run may be resumed and use them again.
        if !goes_on && commit.status.phase == Phase::Terminal {
            Box::pin(self.app().retention.remove_sandbox_folders(self.head.id, Removal::AtEnd)).await;
        }
        // The batch that releases a run counts its place as free, so that must not be counted here too.
        let waits_here = goes_on && commit.status.phase == Phase::Waiting;
        self.node.claims().set_waiting(self.head.id, self.appender.epoch(), waits_here);
        let receipt = self.appender.append(commit).await?;
        // A commit that was slow, or whose answer was lost, says nothing about the lease now.
        while goes_on && !self.node.lease.is_valid() {
            Box::pin(retry_while_database_is_down(|| self.app().store.announce())).await.map_err(Halt::Failed)?;
        }
        Ok(receipt)
    }

    async fn letters(&self, seen: LetterId) -> Result<Vec<Letter>, Halt> {
        Box::pin(retry_while_database_is_down(|| self.app().store.letters(self.head.id, seen, self.is_stopping)))
            .await
            .map_err(Halt::Failed)
    }

    async fn more_idle_time(&self, state: &State) -> Result<Option<Duration>, Halt> {
        retry_while_database_is_down(|| self.app().store.more_idle_time(state)).await.map_err(Halt::Failed)
    }

    async fn stop_descendants(&self) -> Result<bool, Halt> {
        self.appender.stop_descendants().await
    }

    fn show(&self, delta: Delta) {
        self.app().feed.show(&self.head, delta);
    }
}

impl agent_loop::Host for Claimed<'_> {
    fn retry_policy(&self) -> RetryPolicy {
        self.app().config.retry.policy()
    }

    fn hooks(&self) -> &[Hook] {
        &self.app().config.hooks
    }

    async fn equip(&self, state: &State) -> Result<Equipment, End> {
        let (head, setup, lease) = (state.head.clone(), state.setup.clone(), self.node.lease.clone());
        // Its plan has just looked its folder up, so only a secret's file could keep this thread waiting.
        match self.backlog.is_none() && setup.secrets.is_empty() {
            true => self.app().provisioner.equip(&head, &setup, lease),
            false => {
                blocking_with(&self.app().provisioner, move |provisioner| provisioner.equip(&head, &setup, lease)).await
            }
        }
    }

    fn model(&self, id: &str) -> Option<Model> {
        self.app().provisioner.model(id)
    }
}

impl runner::Host for Claimed<'_> {
    fn runner(&self, name: &str) -> Option<&runner::Settings> {
        self.app().config.runners.get(name)
    }

    fn room(&self) -> &Room {
        &self.node.runners
    }

    async fn open_gateway(&self, state: &State, events: Events) -> io::Result<Gateway> {
        let id = &state.head.model;
        let unknown = || io::Error::other(format!("this node does not have its model {id}"));
        let model =
            (!state.setup.own_sign_in).then(|| self.app().provisioner.model(id).ok_or_else(unknown)).transpose()?;
        gateway::open(model, self.app().config.limits.model_idle_s.0, state.setup.clone(), events).await
    }

    async fn check_answer(&self, schema: String, args: api::Object) -> Result<serde_json::Value, String> {
        agent::schema::answer(schema, args).await
    }
}

impl conversation::Host for Claimed<'_> {
    fn settings(&self) -> Settings {
        let Config { limits, join, .. } = &*self.app().config;
        Settings {
            model_idle: limits.model_idle_s.0,
            approval_timeout: limits.approval_timeout_s.0,
            park_after: limits.keep_jobs_s.0,
            partial_after: join.partial_s.0,
            straggler_after: join.straggler_s.0,
        }
    }

    fn cost(&self, state: &State, usage: &Usage) -> Option<f64> {
        self.app().provisioner.model(&state.head.model)?.cost(usage, None)
    }

    fn git(&self) -> Option<(&Git, Lease)> {
        self.app()
            .site
            .holds(&self.head)
            .then(|| (self.git.as_deref().unwrap_or(&self.app().git), self.node.lease.clone()))
    }

    async fn workspace(&self, state: &State) -> Result<Workspace, End> {
        let (head, setup, lease) = (state.head.clone(), state.setup.clone(), self.node.lease.clone());
        blocking_with(&self.app().provisioner, move |provisioner| provisioner.workspace(&head, &setup, lease)).await
    }

    async fn act(&self, state: &State, call: &ToolCall) -> Result<Acted, Halt> {
        retry_while_database_is_down(|| self.app().tools.act(state, self.appender.epoch(), call))
            .await
            .map_err(Halt::Failed)
    }

    async fn written(&self) -> Result<Written, String> {
        let worktrees = &self.app().worktrees;
        retry_while_database_is_down(|| worktrees.written(&self.head)).await.map_err(|error| error.detail)
    }

    fn publish(&self) -> impl Stream<Item = api::Result<Step>> {
        self.app().publisher.publish_live(&self.head)
    }

    async fn export_transcript(&self, state: &State, folder: &str) -> Result<(), String> {
        self.app().transcripts.export_transcript(state, folder).await
    }
}

impl repository::Host for Claimed<'_> {
    async fn resolve(&self, state: &State) -> api::Result<Vec<Step>> {
        let git = self.git.as_deref().unwrap_or(&self.app().git);
        retry_while_database_is_down(|| self.app().launcher.resolve(state, (git, self.node.lease.clone()))).await
    }

    fn watch_lease(&self) -> LeaseWatch {
        self.node.lease.watch()
    }
}

impl workflow::Host for Claimed<'_> {
    fn max_agents(&self) -> u32 {
        self.app().config.limits.max_descendants
    }

    fn has_room(&self) -> bool {
        self.node.room().is_some_and(|room| room > 0)
    }

    async fn start_step(&self, state: &State, call_id: &str, call: &Call) -> api::Result<Child> {
        retry_while_database_is_down(|| self.app().workflows.start_step(state, self.appender.epoch(), call_id, call))
            .await
    }

    async fn find_step(&self, call_id: &str, resumed: Option<RunId>) -> api::Result<Option<Child>> {
        retry_while_database_is_down(|| {
            self.app().workflows.find_step(self.head.id, self.appender.epoch(), call_id, resumed)
        })
        .await
    }

    async fn result_of(&self, child: Child) -> api::Result<RunResult> {
        retry_while_database_is_down(|| self.app().workflows.step_result(child)).await
    }

    async fn act_on_step(&self, run: RunId, action: &workflow::Action) -> api::Result<serde_json::Value> {
        retry_while_database_is_down(|| self.app().workflows.act_on_step(&self.head, run, action)).await
    }

    async fn saved_script(&self, state: &State, name: String) -> api::Result<String> {
        self.app().workflows.saved_script(state, name).await
    }
}

impl team::Host for Claimed<'_> {
    async fn advance_team(&self, team: &Run, ends: &[&ChildReport]) -> api::Result<bool> {
        retry_while_database_is_down(|| self.app().teams.advance_team(team, ends)).await
    }

    async fn close_team(&self, team: &Run) -> api::Result<()> {
        retry_while_database_is_down(|| self.app().teams.close_team(team)).await
    }
}
