//! What a team's own run does when it is woken. Every part of it is safe to repeat after a crash.

use api::{Code, Outcome, Phase, Result, Resume, Run, RunId};
use journal::{ChildReport, End, Mail};
use team::rules::{Change, EndedBy};

use super::{Snapshot, Teams};
use crate::store::{Stored, StoredRun, Terms, purged};

impl Teams {
    /// Deals with the ends of invocations, stops those who have left, and delivers mail. Returns whether it is time
    /// for the team's run to end.
    pub async fn advance_team(&self, run: &Run, ends: &[&ChildReport]) -> Result<bool> {
        for ChildReport { child, outcome, text, .. } in ends {
            self.revise_without_waking(run, |change| change.settle(*child, *outcome, text)).await?;
        }
        let mut team = self.snapshot_of(run.clone()).await?;
        team.version.require_whole()?;
        if !team.roster.leaving.is_empty() {
            self.stop_former_members(run, &team.roster.leaving).await?;
        }
        match team.roster.ended {
            Some(EndedBy::Leader) => {
                let leader = self.store.runs(team.roster.leader_run()).await?;
                return Ok(leader.iter().all(|it| it.run.status.phase == Phase::Terminal));
            }
            Some(EndedBy::Caller) => return Ok(true),
            None => {}
        }
        while let Some((to, stored)) = self.next_recipient(&team).await? {
            match self.deliver(team, stored.ok_or_else(|| purged(to))).await {
                Ok(()) => {}
                Err(error) if matches!(error.code, Code::Unavailable | Code::Unreadable) => return Err(error),
                // A stop for the team is on its way.
                Err(error) if error.code == Code::NotRunning => break,
                Err(error) => {
                    self.revise_without_waking(run, |change| change.bounce(to, &format!("{}: {error}", error.code)))
                        .await?
                }
            }
            team = self.snapshot_of(run.clone()).await?;
        }
        Ok(false)
    }

    /// Refuses a team whose roster this node cannot read whole.
    pub async fn require_whole_team(&self, run: &Run) -> Result<()> {
        self.snapshot_of(run.clone()).await?.version.require_whole()
    }

    /// Ends the roster of a team whose run is ending.
    pub async fn close_team(&self, run: &Run) -> Result<()> {
        match self.revise_team(run, None, None, |change| change.end()).await {
            Err(error) if error.code == Code::NoTeam => Ok(()),
            closed => closed,
        }
    }

    async fn stop_former_members(&self, team: &Run, leaving: &[RunId]) -> Result<()> {
        for stored in self.store.runs(leaving.iter().copied()).await? {
            // Stale means that it has ended.
            let _ =
                self.store.post(&stored, &Mail::Stop(End::plain(Outcome::Cancelled)), Terms::default(), &()).await?;
        }
        self.revise_without_waking(team, |change| change.team.leaving.retain(|run| !leaving.contains(run))).await
    }

    /// The next run to deliver to, and its row unless it has been purged. One that was resumed from outside the team
    /// is passed over until its end has been heard of.
    async fn next_recipient(&self, team: &Snapshot) -> Result<Option<(RunId, Option<StoredRun>)>> {
        for mailbox in team.roster.due() {
            let stored = self.store.run(mailbox.run).await?;
            if stored.as_ref().is_none_or(|it| it.run.status.invocation == mailbox.settled) {
                return Ok(Some((mailbox.run, stored)));
            }
        }
        Ok(None)
    }

    /// Makes a run's oldest message its next invocation, in one commit, unless either has changed since it was read.
    async fn deliver(&self, mut team: Snapshot, to: Result<StoredRun>) -> Result<()> {
        let (to, caller) = (to?, self.access.caller_for(&team.run.head, None).await?);
        let mut change = Change::new(team.run.head.id, &mut team.roster, &self.config.teams, None);
        let (prompt, effects) = (change.deliver(to.run.head.id).unwrap_or_default(), change.effects);
        let limits = to.run.status.limits;
        let resume = Resume {
            prompt,
            max_turns: Some(limits.max_turns),
            wrap_up_turns: Some(limits.wrap_up_turns),
            max_duration_s: Some(limits.max_duration_s),
            queue_timeout_s: Some(limits.queue_timeout_s),
            ..Resume::default()
        };
        let planned = self.launcher.plan_resume(&caller, &to, &resume, true).await?;
        let terms = Terms { once: None, revision: Some(team.into_revision(effects)?) };
        let (Stored::Done(_) | Stored::Stale) = self.store.reopen_run(planned, to.epoch, terms, &()).await?;
        Ok(())
    }

    /// Makes a change for the team's own run, which is awake already and so needs no letter.
    async fn revise_without_waking(&self, run: &Run, rule: impl Fn(&mut Change) + Send + Sync) -> Result<()> {
        let quietly = |change: &mut Change| {
            rule(change);
            change.effects.wakes = false;
            Ok(())
        };
        self.revise_team(run, None, None, quietly).await
    }
}
