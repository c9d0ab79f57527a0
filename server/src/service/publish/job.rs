//! One publishing of a run, as a series of stages. Each looks at the remote first, so it can be repeated after a crash.

use api::text::one_line;
use api::{Code, Error, Publication, PullRequest, Result, RunId};
use futures_util::Stream;
use futures_util::stream::try_unfold;
use journal::{Push, Record, State, Step};
use workspace::remote::Url;
use workspace::tools::Mask;
use workspace::worktree::{Branches, Git, Outgoing, Plan, Pusher, not_pushed, without_references};

use super::destination::MAX_TITLE_CHARS;
use super::receipt;
use crate::forge::{Fields, PullRequests};
use crate::store::{Position, Store, retry_while_database_is_down};

/// How many of a schedule's runs may have published nothing since one last did.
const EARLIER_RUNS: u32 = 1000;

pub(super) struct Job {
    pub store: Store,
    pub git: Git,
    pub state: State,
    /// The run's place among all runs.
    pub position: Position,
    pub journal: Vec<Record>,
    pub mask: Mask,
    pub plan: Plan,
    pub outgoing: Outgoing,
    pub url: Url,
    pub branch: String,
    pub pull_request: Option<PullRequest>,
    pub pusher: Pusher,
    /// `None` when no pull request is to be opened or updated.
    pub pull_requests: Option<PullRequests>,
}

enum Stage {
    Look,
    Push(Branches),
    Propose(Branches),
    Done,
}

impl Job {
    /// The steps to store. Each must be stored before the next is asked for. The last is the publication.
    pub fn steps(self) -> impl Stream<Item = Result<Step>> {
        try_unfold((self, Stage::Look), |(job, stage)| async move {
            Ok(job.advance(stage).await?.map(|(step, next)| (step, (job, next))))
        })
    }

    async fn advance(&self, stage: Stage) -> Result<Option<(Step, Stage)>> {
        let Self { branch, outgoing: Outgoing { commit, .. }, .. } = self;
        let published = |pull_request_url| {
            Step::Published(Box::new(Publication { branch: branch.clone(), commit: commit.clone(), pull_request_url }))
        };
        let earlier_url = self.repeated().and_then(|earlier| earlier.pull_request_url.clone());
        Ok(Some(match stage {
            Stage::Look => {
                let names: Vec<_> = [branch].into_iter().chain(&self.plan.target).map(String::as_str).collect();
                let found = self.pusher.branches(&names).await?;
                // The branch may have moved on since, or have been deleted when its pull request was merged.
                match self.repeated().is_some() && (found.tip(branch).is_some() || earlier_url.is_some()) {
                    true => (published(earlier_url), Stage::Propose(found)),
                    false => (Step::Pushing(Box::new(self.plan_push(&found).await?)), Stage::Push(found)),
                }
            }
            Stage::Push(found) => {
                if found.tip(branch) != Some(commit) {
                    self.pusher.push(branch, found.tip(branch), commit).await?;
                }
                (published(earlier_url), Stage::Propose(found))
            }
            Stage::Propose(found) if let Some(pull_requests) = &self.pull_requests => {
                let pushed = |error: Error| Error { detail: format!("{branch} was pushed, but {error}"), ..error };
                (published(self.propose(pull_requests, &found).await.map_err(pushed)?.or(earlier_url)), Stage::Done)
            }
            Stage::Propose(_) | Stage::Done => return Ok(None),
        }))
    }

    /// The run's latest publication, if that was of the same commit to the same place.
    fn repeated(&self) -> Option<&Publication> {
        let earlier = self.state.status.published.as_deref()?;
        let is_same = earlier.branch == self.branch && earlier.commit == self.outgoing.commit;
        self.push_in(&self.journal, &earlier.commit).filter(|_| is_same).map(|_| earlier)
    }

    /// Refuses a push that would drop a commit of others from the remote's branch.
    async fn plan_push(&self, found: &Branches) -> Result<Push> {
        let Self { url, branch, outgoing: Outgoing { commit, .. }, .. } = self;
        // Others build on what reaches such a branch, so there not even the run's own push is replaced.
        let is_shared = [&found.default, &self.plan.target].iter().any(|name| name.as_ref() == Some(branch));
        let onto = match found.tip(branch) {
            Some(tip) if is_shared => Some(tip.to_owned()),
            Some(tip) => self.own_push(tip).await?.map_or(Some(tip.to_owned()), |own| own.onto),
            None => None,
        };
        if let Some(theirs) = &onto
            && !self.plan.builds_on(&self.git, commit, theirs).await.map_err(not_pushed)?
        {
            return Err(Code::PublishConflict.because(format!(
                "the branch {branch} of {url} has the commit {theirs}, which is not the run's and which its work lacks; \
                 publish to another branch, or merge that commit into the run's, as a sync does for a run from a URL"
            )));
        }
        Ok(Push { url: url.to_string(), branch: branch.clone(), commit: commit.clone(), onto })
    }

    /// The push that put `commit` on the branch, if that was this run's or an earlier one's of its schedule.
    async fn own_push(&self, commit: &str) -> Result<Option<Push>> {
        let (own, store) = (self.push_in(&self.journal, commit), &self.store);
        let Some(schedule) = self.state.head.schedule_id.filter(|_| own.is_none()) else { return Ok(own) };
        let runs = retry_while_database_is_down(|| store.runs_of_schedule(schedule, Some(self.position), EARLIER_RUNS))
            .await?;
        let pushed_it = |run: &api::Run| run.status.published.as_ref().is_some_and(|it| it.commit == commit);
        let ids: Vec<RunId> = runs.iter().filter(|it| pushed_it(&it.run)).map(|it| it.run.head.id).collect();
        for id in ids {
            if let Some(push) = self.push_in(&retry_while_database_is_down(|| store.journal(id)).await?, commit) {
                return Ok(Some(push));
            }
        }
        Ok(None)
    }

    fn push_in(&self, journal: &[Record], commit: &str) -> Option<Push> {
        let is_it =
            |push: &Push| (&*push.url, &push.branch, &*push.commit) == (self.url.as_str(), &self.branch, commit);
        journal.iter().rev().find_map(|record| match &record.step {
            Step::Pushing(push) if is_it(push) => Some(Push::clone(push)),
            _ => None,
        })
    }

    /// Returns the URL of the branch's open pull request, if it has one now.
    async fn propose(&self, pull_requests: &PullRequests, branches: &Branches) -> Result<Option<String>> {
        let receipt = receipt::write(&self.state, &self.journal, &self.outgoing, &self.mask);
        let asked = self.pull_request.clone().unwrap_or_default();
        let (title, base) = (asked.title.as_deref(), asked.base.as_deref());
        let was_proposed = self.repeated().is_some_and(|it| it.pull_request_url.is_some());
        let proposed = match pull_requests.find(&self.branch).await? {
            Some(open) => match receipt::replace(open.body.as_deref().unwrap_or_default(), &receipt) {
                Some(body) => pull_requests.update(&open, &Fields { title, base, body: &body }).await?,
                None => open,
            },
            // Somebody has closed or merged it.
            None if was_proposed || self.pull_request.is_none() => return Ok(None),
            None => {
                let started_from =
                    self.plan.target.as_deref().filter(|it| *it != self.branch && branches.tip(it).is_some());
                let base = base.or(started_from).or(branches.default.as_deref()).filter(|base| *base != self.branch);
                let base =
                    base.ok_or_else(|| Code::InvalidRequest.because("a pull request needs another branch as `base`"))?;
                let description = without_references(&self.mask.text(self.state.head.description.clone()));
                let default_title = one_line(&description, MAX_TITLE_CHARS);
                let fields = Fields { title: title.or(Some(&default_title)), base: Some(base), body: &receipt };
                pull_requests.open(&self.branch, &fields, asked.draft.unwrap_or_default()).await?
            }
        };
        // Clients make a link of it.
        let is_web = |url: &reqwest::Url| matches!(url.scheme(), "http" | "https");
        Ok(proposed.url.parse().ok().filter(is_web).map(String::from))
    }
}
