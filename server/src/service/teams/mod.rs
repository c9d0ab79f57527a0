//! Teams. A team is a run, parked most of the time, whose children are its members, and one document: the [`Roster`].
//!
//! Every change reads the roster, applies one of the [`rules`], and stores the result with its events, provided that
//! nobody else has meanwhile. Operations only leave mail; the team's own run delivers it, in [`advance`].

mod advance;
mod board;
mod members;
mod storage;
mod tools;
mod view;

use std::sync::Arc;
use std::time::Duration;

use api::operations::{Clearance, CreateTeam, EndTeam, GetResult, Operation, SendMessage, StopRun};
use api::{
    Code, MessageKind, NewMessage, NewTeam, Result, ResultQuery, Role, Run, RunId, RunKind, RunRef, Seconds, Team,
    TeamMessage, TeamRef,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use team::rules::{self, Change, Roster};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use self::storage::Snapshot;
use super::access::Access;
use super::plan::{Container, Planner};
use super::runs::{Control, Launcher, Results};
use super::{Caller, Handle, invalid, perform, quoted, refuse_new_work};
use crate::blocking::blocking_with;
use crate::config::Config;
use crate::store::{Once, Store, Stored, Terms, Version};

const KIND: &str = "team";
const NAME_CHARS: usize = 200;
/// How long the end of a team's runs is waited for. The team has ended whether or not they have.
const END_TIMEOUT: Seconds = Seconds::whole(60);

/// A node makes one change to a team at a time, since of several at once all but one would have to be retried. This
/// only saves work: the document's version is what keeps changes correct.
static LOCKS: [Mutex<()>; 64] = [const { Mutex::const_new(()) }; 64];
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// Changes rosters, and starts and resumes their members.
#[derive(Clone)]
pub struct Teams {
    pub(super) config: Arc<Config>,
    pub(super) store: Store,
    pub(super) access: Access,
    pub(super) planner: Planner,
    pub(super) launcher: Launcher,
    pub(super) results: Results,
    pub(super) control: Control,
    pub(super) draining: CancellationToken,
}

impl Handle<CreateTeam> for Teams {
    async fn handle(&self, caller: &Caller, mut asked: NewTeam) -> Result<Team> {
        if asked.leader.as_ref().is_some_and(|leader| leader.wait_s.is_some() || leader.idempotency_key.is_some()) {
            return Err(invalid("`leader` takes no `wait_s` or `idempotency_key` of its own"));
        }
        let once = caller.once(CreateTeam::SPEC.method, asked.idempotency_key.take(), &asked)?;
        self.show_team(self.snapshot(self.create_team(caller, &asked, once).await?).await?).await
    }
}

impl Handle<EndTeam> for Teams {
    async fn handle(&self, caller: &Caller, TeamRef { team }: TeamRef) -> Result<Team> {
        let id = self.find_team(caller, &team).await?.head.id;
        match self.change_team(caller, &team, caller.tool_call(), |change| change.end()).await {
            // The team's end waits for its hosted leader, so that leader must not wait for the team's end.
            Ok(()) if caller.run().is_some() => {}
            Ok(()) => {
                let query = ResultQuery { run: team, wait_s: Some(END_TIMEOUT), invocation: None };
                perform::<GetResult>(&self.results, caller, query).await?;
            }
            Err(error) if matches!(error.code, Code::NoTeam | Code::Unreadable) && caller.run().is_none() => {
                perform::<StopRun>(&self.control, caller, RunRef { run: team }).await?;
            }
            Err(error) => return Err(error),
        }
        self.show_team(self.snapshot(id).await?).await
    }
}

impl Handle<SendMessage> for Teams {
    async fn handle(&self, caller: &Caller, message: NewMessage) -> Result<TeamMessage> {
        self.send_message(caller, message, MessageKind::Message).await
    }
}

impl Teams {
    /// Stores a team with its leader, unless `once` has made one before.
    async fn create_team(&self, caller: &Caller, asked: &NewTeam, once: Option<Once>) -> Result<RunId> {
        if let Some(earlier) = self.store.recall::<Vec<RunId>>(once.as_ref()).await? {
            return Ok(earlier[0]);
        }
        refuse_new_work(&self.draining, None)?;
        let name = rules::short("name", asked.name.as_deref().unwrap_or_default(), NAME_CHARS)?.unwrap_or(KIND.into());
        let container = Container {
            kind: RunKind::Team,
            description: name.clone(),
            cwd: asked.cwd.clone().or_else(|| asked.leader.as_ref()?.cwd.clone()),
            repo: asked.repo.clone().or_else(|| asked.leader.as_ref()?.repo.clone()),
            max_tokens: asked.max_tokens,
            max_cost_usd: asked.max_cost_usd,
            background: true,
        };
        let principal = caller.principal();
        let mut invocations =
            vec![blocking_with(&self.planner, move |planner| planner.plan_container(&principal, container)).await?];
        let mut team =
            Snapshot { run: invocations[0].state.to_run(), version: Version::default(), roster: Roster::default() };
        let mut change = Change::new(team.run.head.id, &mut team.roster, &self.config.teams, None);
        change.found(name);
        if let Some(leader) = &asked.leader {
            let leader = self.plan_leader(caller, &invocations[0].state, change.team, leader).await?;
            change.host_leader(leader.state.head.id);
            invocations.push(leader);
        }
        let (id, effects) = (team.run.head.id, change.effects);
        let terms = Terms { once, revision: Some(team.into_revision(effects)?) };
        match self.store.create_runs(invocations, false, terms).await? {
            Stored::Done(_) => Ok(id),
            Stored::Stale => Ok(self.store.recall_used::<Vec<RunId>>(once.as_ref()).await?[0]),
        }
    }

    async fn send_message(&self, caller: &Caller, mut asked: NewMessage, kind: MessageKind) -> Result<TeamMessage> {
        let once = caller.once(SendMessage::SPEC.method, asked.idempotency_key.take(), &asked)?;
        // A message concerns only its recipient, so a team may also hold runs that its sender cannot address.
        let caller = &caller.needing(Clearance::Folder);
        if caller.role < Role::Admin
            && let Some(recipient) = self.read_team(caller, &asked.team).await?.roster.run_of(&asked.to)
        {
            self.access.require_may_address(caller, recipient).await?;
        }
        self.change_team(caller, &asked.team, once, |change| change.send(&asked.to, kind, &asked.message)).await
    }

    /// The team's run, if the caller may reach it.
    async fn find_team(&self, caller: &Caller, id: &str) -> Result<Run> {
        match self.access.find_run(caller, id).await {
            Ok(found) if found.run.head.kind == RunKind::Team => Ok(found.run),
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => {
                Err(Code::NotFound.because(format!("there is no team {} in the scope {:?}", quoted(id), caller.scope)))
            }
        }
    }

    async fn read_team(&self, caller: &Caller, id: &str) -> Result<Snapshot> {
        self.snapshot_of(self.find_team(caller, id).await?).await
    }

    async fn snapshot(&self, team: RunId) -> Result<Snapshot> {
        self.snapshot_of(self.store.reread(team).await?.run).await
    }

    /// Applies a rule for a caller, once.
    async fn change_team<T: Serialize + DeserializeOwned + Send>(
        &self,
        caller: &Caller,
        team: &str,
        once: Option<Once>,
        rule: impl Fn(&mut Change) -> Result<T> + Send + Sync,
    ) -> Result<T> {
        let run = self.find_team(caller, team).await?;
        self.revise_team(&run, caller.run(), once, rule).await
    }

    async fn revise_team<T: Serialize + DeserializeOwned + Send>(
        &self,
        run: &Run,
        by: Option<RunId>,
        once: Option<Once>,
        rule: impl Fn(&mut Change) -> Result<T> + Send + Sync,
    ) -> Result<T> {
        let turn = &LOCKS[usize::from(run.head.id.0.as_bytes()[15]) % LOCKS.len()];
        let _turn = tokio::time::timeout(LOCK_TIMEOUT, turn.lock()).await;
        loop {
            let mut team = self.snapshot_of(run.clone()).await?;
            // The key is looked up after the roster is read. In the other order, a repeat that commits in between would
            // have its change applied twice.
            if let Some(earlier) = self.recall_change(once.as_ref()).await? {
                return Ok(earlier);
            }
            team.version.require_whole()?;
            let mut change = Change::new(run.head.id, &mut team.roster, &self.config.teams, by);
            let (done, effects) = (rule(&mut change)?, change.effects);
            // A memo is kept as `jsonb`, which holds a NUL only if it is escaped twice.
            let memo = once.and_then(|_| serde_json::to_string(&done).ok());
            let terms = Terms { once, revision: Some(team.into_revision(effects)?) };
            if let Stored::Done(()) = self.store.revise(terms, &memo).await? {
                return Ok(done);
            }
        }
    }

    async fn recall_change<T: DeserializeOwned>(&self, once: Option<&Once>) -> Result<Option<T>> {
        let memo: Option<String> = self.store.recall(once).await?;
        let unreadable = |_| Code::Internal.because("the call has taken effect, but its answer cannot be read back");
        memo.map(|memo| serde_json::from_str(&memo).map_err(unreadable)).transpose()
    }
}
