//! Reading teams and their logs.

use api::operations::{GetTeam, GetTeamLog, ListTeams};
use api::{
    Event, EventBody, Member, MemberStatus, Page, Paging, Phase, Result, Run, RunId, RunKind, Team, TeamPaging, TeamRef,
};
use journal::Step;

use super::{Snapshot, Teams};
use crate::feed::Cursor;
use crate::service::paging::{Limit, SizedPage, cursor};
use crate::service::{Caller, Handle};
use crate::store::{Entry, Position, RunFilter, Selection, purged};

impl Handle<GetTeam> for Teams {
    async fn handle(&self, caller: &Caller, TeamRef { team }: TeamRef) -> Result<Team> {
        self.show_team(self.read_team(caller, &team).await?).await
    }
}

impl Handle<ListTeams> for Teams {
    async fn handle(&self, caller: &Caller, paging: Paging) -> Result<Page<Team>> {
        let (limit, before) = (Limit::new(paging.limit)?, cursor(paging.cursor.as_deref())?.map(Position));
        let filter = RunFilter { scopes: caller.scopes(), kind: Some(RunKind::Team), before, ..RunFilter::default() };
        let mut runs = self.store.list_runs(&filter, limit.to_fetch()).await?.0.into_iter();
        let mut page = SizedPage::new(limit);
        while page.wants_more()
            && let Some(stored) = runs.next()
        {
            page.extend([(stored.position.0, self.show_team(self.snapshot_of(stored.run).await?).await?)]);
        }
        Ok(page.finish())
    }
}

impl Handle<GetTeamLog> for Teams {
    async fn handle(&self, caller: &Caller, paging: TeamPaging) -> Result<Page<Event>> {
        let (limit, from) = (Limit::new(paging.limit)?, cursor(paging.cursor.as_deref())?.unwrap_or(Cursor::START));
        let team = self.find_team(caller, &paging.team).await?.head.id;
        let (mut page, mut read) = (SizedPage::new(limit), from);
        while page.wants_more() {
            let found = self.team_events(team, read, |_| true).await?;
            let Some(&(last, _)) = found.last() else { break };
            read = last;
            page.extend(found);
        }
        Ok(page.finish())
    }
}

impl Teams {
    pub(super) async fn show_team(&self, Snapshot { run, version, mut roster }: Snapshot) -> Result<Team> {
        let gone = self.read_texts(run.head.id, &version, roster.messages.iter_mut().collect()).await?;
        roster.messages.retain(|message| !gone.contains(&message.id));
        let mut members: Vec<_> = roster.members.iter().map(|member| roster.show(member)).collect();
        let runs = self.store.runs(roster.members.iter().map(|member| member.mailbox.run)).await?;
        for member in &mut members {
            member.status = status(member, runs.iter().map(|it| &it.run).find(|run| run.head.id == member.run_id));
        }
        Ok(Team {
            id: run.head.id,
            name: run.head.description,
            owner: run.head.owner,
            scope: run.head.scope,
            cwd: run.head.cwd,
            active: roster.ended.is_none(),
            paused: roster.paused,
            leader_run_id: roster.leader_run(),
            members,
            tasks: roster.tasks,
            messages: roster.messages.into(),
            board: roster.board.into_iter().map(|note| note.summary).collect(),
            usage: run.status.tree_usage,
            created_at: run.head.created_at,
        })
    }

    pub(super) async fn with_run_status(&self, member: Member) -> Result<Member> {
        let stored = self.store.run(member.run_id).await?;
        Ok(Member { status: status(&member, stored.as_ref().map(|stored| &stored.run)), ..member })
    }

    /// Reads it from the team's log, since the member may have left the roster.
    pub(super) async fn member_as_joined(&self, team: RunId, run: RunId) -> Result<Member> {
        let joins = |body: &EventBody| matches!(body, EventBody::TeamMemberJoined { member } if member.run_id == run);
        match self.team_events(team, Cursor::START, joins).await?.pop().map(|(_, event)| event.body) {
            Some(EventBody::TeamMemberJoined { member }) => Ok(member),
            _ => Err(purged(team)),
        }
    }

    /// The wanted events after `from`: at least one, if there is any.
    async fn team_events(
        &self,
        team: RunId,
        from: Cursor,
        is_wanted: impl Fn(&EventBody) -> bool,
    ) -> Result<Vec<(Cursor, Event)>> {
        let (mut found, mut read) = (Vec::new(), from.passed());
        while found.is_empty() {
            let entries = self.store.entries(&Selection::Run(team), read).await?;
            let Some(last) = entries.last() else { break };
            read = last.position;
            found.extend(entries.into_iter().flat_map(announced).filter(|(at, it)| *at > from && is_wanted(&it.body)));
        }
        Ok(found)
    }
}

/// A revision's events have an entry to themselves, so they get the ids that they have on a stream.
fn announced(Entry { position, head, records, .. }: Entry) -> impl Iterator<Item = (Cursor, Event)> {
    records.into_iter().enumerate().filter_map(move |(index, record)| {
        let (Step::Announced(body), at) = (record.step, Cursor::at(position, index)) else { return None };
        let (id, scope, run_id) = (Some(at.to_string()), head.scope.clone(), Some(head.id));
        Some((at, Event { id, body: *body, at: record.at, scope, run_id }))
    })
}

/// A member's run can be resumed, evicted or purged without the roster hearing of it.
fn status(member: &Member, run: Option<&Run>) -> MemberStatus {
    match run.map(|run| &run.status) {
        _ if member.status == MemberStatus::Running => MemberStatus::Running,
        Some(run) if run.phase != Phase::Terminal => MemberStatus::Running,
        Some(run) if !run.evicted => MemberStatus::Idle,
        _ => MemberStatus::Ready,
    }
}
