//! Storing a spawn or a resume. See `sql/invocations.sql`.

use api::{Run, RunHead, RunKind};
use journal::{Record, State, Step};
use serde::Serialize;
use uuid::Uuid;

use super::ids::digest;
use super::op::{Blobs, Columns, Delivery, Invocation, NewRun, Op, Pool, Stage};
use super::write::{PendingEntry, Placed, Write};
use super::{Epoch, ScopeId, Store, Stored, Terms};

/// An invocation that has been asked for.
pub struct NewInvocation {
    /// The run after `records`. A new run's handle and alias are those that it asks for.
    pub state: State,
    pub records: Vec<Record>,
    /// `None` for the first token.
    pub token_id: Option<Uuid>,
}

/// How the ends of runs that are created together are reported.
#[derive(Default)]
pub struct Grouping {
    /// In one notification.
    pub grouped: bool,
    /// In one post to this webhook.
    pub webhook: Option<String>,
}

impl From<bool> for Grouping {
    fn from(grouped: bool) -> Self {
        Self { grouped, webhook: None }
    }
}

/// How a run stands once its invocation is stored, which depends on whether it could start.
struct Outcomes {
    head: std::sync::Arc<RunHead>,
    queued: api::RunStatus,
    started: api::RunStatus,
}

impl Store {
    /// Stores all the runs or none. There must be at least one, and they must share a scope, a token and a parent,
    /// but the last may be a child of the one before it, as a leader is of its team.
    pub async fn create_runs(
        &self,
        runs: Vec<NewInvocation>,
        grouping: impl Into<Grouping>,
        terms: Terms,
    ) -> api::Result<Stored<Vec<Run>>> {
        let Grouping { grouped, webhook } = grouping.into();
        let first = runs[0].state.head.clone();
        let ids: Vec<_> = runs.iter().map(|run| run.state.head.id).collect();
        let mut expected = Vec::new();
        let write = Write::under(terms, &ids, |blobs| {
            let new_run = |run: NewInvocation| {
                let head = &run.state.head;
                NewRun {
                    parent_id: head.parent_id,
                    head: blobs.add_json(head),
                    columns: columns(&run),
                    invocation: self.prepare(run, blobs, &mut expected),
                }
            };
            Op::CreateRuns {
                scope_id: ScopeId::of(&first),
                owner: first.owner.clone(),
                scope: first.scope.clone(),
                batch_id: grouped.then(Uuid::now_v7),
                delivery: webhook.map(|webhook| Delivery { id: Uuid::now_v7(), webhook }),
                runs: runs.into_iter().map(new_run).collect(),
            }
        });
        self.store_invocations(write, expected).await
    }

    /// Stores a new invocation of a run that was read, ended, at `epoch`.
    pub async fn reopen_run(
        &self,
        planned: NewInvocation,
        epoch: Epoch,
        terms: Terms,
        memo: &impl Serialize,
    ) -> api::Result<Stored<Run>> {
        // A parent resumes a run with a tool call, and a team with a revision of its roster.
        let by_client = !terms.once.is_some_and(|once| once.is_tool_call()) && terms.revision.is_none();
        let (run, mut expected) = (planned.state.head.id, Vec::new());
        let write = Write::under(terms, memo, |blobs| Op::ReopenRun {
            run,
            epoch,
            invocation: self.prepare(planned, blobs, &mut expected),
            by_client,
        });
        Ok(self.store_invocations(write, expected).await?.map(|mut opened| opened.remove(0)))
    }

    async fn store_invocations(
        &self,
        write: Write,
        expected: Vec<(PendingEntry, Outcomes)>,
    ) -> api::Result<Stored<Vec<Run>>> {
        let (entries, outcomes): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
        let receipt = self.outbox.request(write.storing(entries)).await?.accepted()?;
        Ok(receipt.map(|receipt| outcomes.into_iter().zip(&receipt.placed).map(opened).collect()))
    }

    /// The invocation as SQL takes it. What it stores, and how that may turn out, is added to `expected`.
    fn prepare(
        &self,
        NewInvocation { mut state, records, token_id }: NewInvocation,
        blobs: &mut Blobs,
        expected: &mut Vec<(PendingEntry, Outcomes)>,
    ) -> Invocation {
        let (head, queued, queue_until) = (state.head.clone(), state.status.clone(), state.deadline());
        let start = state.record(Step::Started { node: self.node });
        let started = state.status.clone();
        let mut stage = |records: &[Record], status: &api::RunStatus| Stage {
            records: blobs.add(journal::encode(records)),
            status: blobs.add_json(status),
            phase: status.phase,
        };
        let invocation = Invocation {
            number: queued.invocation,
            token_id,
            background: queued.background,
            pool: pool_of(&head, queued.background),
            queue_until,
            max_tokens: i64::try_from(queued.limits.max_tokens).unwrap_or(i64::MAX),
            max_cost_usd: queued.limits.max_cost_usd,
            queued: stage(&records, &queued),
            started: stage(std::slice::from_ref(&start), &started),
        };
        let draft = PendingEntry { head: head.clone(), records, if_claimed: Some((start, Box::new(state))) };
        expected.push((draft, Outcomes { head, queued, started }));
        invocation
    }
}

fn opened((Outcomes { mut head, queued, started }, placed): (Outcomes, &Placed)) -> Run {
    placed.name(&mut head);
    let status = if placed.epoch.is_some() { started } else { queued };
    Run { head: std::sync::Arc::unwrap_or_clone(head), status }
}

/// A parent has a pool for its children. A scope has two, whose queues are limited together.
fn pool_of(run: &RunHead, background: bool) -> Pool {
    if let Some(parent) = run.parent_id {
        return Pool { id: parent.0, kind: "children", twin: None };
    }
    // A team lasts for as long as it is wanted, so it takes no place from runs. Its kind of pool has no size.
    let [kind, twin] = if run.kind == RunKind::Team {
        ["team", "team"]
    } else if background {
        ["background", "foreground"]
    } else {
        ["foreground", "background"]
    };
    let id = |kind: &str| digest(&[kind.as_bytes(), run.owner.as_bytes(), run.scope.as_bytes()]);
    Pool { id: id(kind), kind, twin: Some(id(twin)) }
}

fn columns(NewInvocation { state, records, .. }: &NewInvocation) -> Columns {
    let (run, setup) = (&*state.head, &state.setup);
    let task = records.iter().find_map(|record| match &record.step {
        Step::Invoked(invocation) if setup.definition.output_transcript => Some(invocation.prompt.as_str()),
        _ => None,
    });
    let words = super::search::text_of(run, task.unwrap_or_default());
    Columns {
        id: run.id,
        scope_id: ScopeId::of(run),
        site: run.site.clone(),
        clone_id: setup.source.clone_id(),
        kind: run.kind,
        agent: super::runs::column_text(&run.agent),
        model: super::runs::column_text(&run.model),
        cwd: run.cwd.clone(),
        terms: super::search::terms_of(run, &words),
        words,
        handle: run.handle.clone(),
        alias: run.alias.clone(),
        webhook: run.notify.clone(),
        schedule_id: run.schedule_id,
    }
}
