//! Starting, changing and dismissing a team's runs.

use std::sync::Arc;
use std::time::Duration;

use api::operations::{ChangeRelation, DismissMember, Operation, SpawnMember, StopRun};
use api::{Code, Member, MemberRef, NewMember, RelationChange, Result, RunId, RunRef, Spawn, Thinking};
use journal::State;
use team::rules::{Change, Roster, Seat};

use super::Teams;
use crate::service::plan::{Leader, Origin, describe};
use crate::service::{Caller, Handle, names_a_model, perform, quoted, refuse_new_work, require_text};
use crate::store::{NewInvocation, Stored, Terms};

/// How long a new member waits for its team's repository.
const FETCH_PATIENCE: Duration = Duration::from_secs(60);

impl Handle<SpawnMember> for Teams {
    async fn handle(&self, caller: &Caller, mut asked: NewMember) -> Result<Member> {
        let once = caller.once(SpawnMember::SPEC.method, asked.idempotency_key.take(), &asked)?;
        loop {
            let mut team = self.read_team(caller, &asked.team).await?;
            // A hosted leader reads what its teammates answer.
            if let Some(leader) = team.roster.leader_run() {
                self.access.require_may_address(caller, leader).await?;
            }
            if let Some([run]) = self.store.recall::<[RunId; 1]>(once.as_ref()).await? {
                return self.member_as_joined(team.run.head.id, run).await;
            }
            refuse_new_work(&self.draining, once.as_ref())?;
            if team.run.head.repo.is_some() {
                // A member works in the team's worktree, and takes restrictions from the leader's agent.
                for run in [team.run.head.id].into_iter().chain(team.roster.leader_run()) {
                    self.launcher.await_resolution(run, Some(FETCH_PATIENCE)).await?;
                }
            }
            team.version.require_whole()?;
            let mut change = Change::new(team.run.head.id, &mut team.roster, &self.config.teams, caller.run());
            let at = change.admit(&asked)?;
            let (spawn, leader) = self.member_spawn(&asked, change.team.leader_run()).await?;
            let spawn = Spawn { prompt: change.team.first_prompt(Seat::Member(at), &asked.task), ..spawn };
            let parent = self.store.replay(Arc::new(team.run.head.clone())).await?;
            let origin = Origin::Team {
                leads: false,
                leader,
                persona: asked.persona.clone().filter(|persona| !persona.trim().is_empty()),
            };
            let planned = self.plan_in_team(caller, spawn, origin, &parent).await?;
            let (member, effects) =
                (change.launch(at, planned.state.head.id, &planned.state.head.model), change.effects);
            let terms = Terms { once, revision: Some(team.into_revision(effects)?) };
            if let Stored::Done(_) = self.store.create_runs(vec![planned], false, terms).await? {
                return Ok(member);
            }
        }
    }
}

impl Handle<ChangeRelation> for Teams {
    async fn handle(
        &self,
        caller: &Caller,
        RelationChange { team, member, relation }: RelationChange,
    ) -> Result<Member> {
        let member =
            self.change_team(caller, &team, caller.tool_call(), |change| change.relate(&member, relation)).await?;
        self.with_run_status(member).await
    }
}

impl Handle<DismissMember> for Teams {
    async fn handle(&self, caller: &Caller, MemberRef { team, member }: MemberRef) -> Result<Member> {
        let member = self.change_team(caller, &team, caller.tool_call(), |change| change.dismiss(&member)).await?;
        // The team's run stops it too, so a crash here leaves nothing running. It is stopped here so that the answer
        // comes after its end.
        match perform::<StopRun>(&self.control, caller, RunRef { run: member.run_id.to_string() }).await {
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => Ok(member),
        }
    }
}

impl Teams {
    pub(super) async fn plan_leader(
        &self,
        caller: &Caller,
        team: &State,
        roster: &Roster,
        leader: &Spawn,
    ) -> Result<NewInvocation> {
        require_text("leader.prompt", &leader.prompt)?;
        let spawn = Spawn {
            prompt: roster.first_prompt(Seat::Leader, &leader.prompt),
            description: leader.description.clone().or_else(|| Some(describe(&leader.prompt))),
            ..leader.clone()
        };
        let origin = Origin::Team { leads: true, leader: None, persona: None };
        self.plan_in_team(caller, spawn, origin, team).await
    }

    async fn plan_in_team(&self, caller: &Caller, spawn: Spawn, origin: Origin, team: &State) -> Result<NewInvocation> {
        let planned = self.planner.plan(caller, spawn, origin, Some(team)).await?;
        match planned.state.setup.definition.persist_session {
            true => Ok(planned),
            false => Err(Code::NotResumable
                .because("the agent has `persist_session: false`, so no message could wake it; choose another")),
        }
    }

    /// All of a member's spawn but its prompt. A hosted leader cannot shed its restrictions by delegating.
    async fn member_spawn(&self, asked: &NewMember, leader: Option<RunId>) -> Result<(Spawn, Option<Leader>)> {
        require_text("task", &asked.task)?;
        let mut spawn = Spawn {
            description: Some(describe(&format!("{}: {}", asked.name.trim(), asked.task))),
            agent: asked.agent.clone(),
            runner: asked.runner.clone(),
            model: asked.model.clone().filter(|model| names_a_model(model)),
            thinking: asked.thinking.as_deref().map(effort).transpose()?,
            isolation: asked.isolation,
            ..Spawn::default()
        };
        let Some(leader) = self.store.runs(leader).await?.pop() else { return Ok((spawn, None)) };
        let setup = self.store.setup(leader.run.head.id).await?;
        spawn.sandbox = Some(setup.sandbox);
        (spawn.env, spawn.secrets) = (Some(setup.env.clone()), Some(setup.secrets.clone()));
        let model = if setup.own_sign_in { String::new() } else { leader.run.head.model };
        Ok((spawn, Some(Leader { model, definition: setup.definition.clone() })))
    }
}

fn effort(word: &str) -> Result<Thinking> {
    Thinking::parse(word.trim()).ok_or_else(|| {
        let known: Vec<_> = Thinking::ALL.iter().map(|level| level.as_str()).collect();
        Code::UnknownEffort.because(format!("`thinking` {} is not one of {}", quoted(word), known.join(", ")))
    })
}
