//! A schedule's work: checking it, and planning its runs.

use std::sync::Arc;

use api::{Code, Result, Schedule, json_depth};
use serde_json::json;

use super::Schedules;
use super::snapshot::Body;
use crate::blocking::blocking_with;
use crate::service::plan::Origin;
use crate::service::webhooks::webhook_named;
use crate::service::{Caller, invalid};
use crate::store::NewInvocation;

/// The work is repeated in each of the schedule's events, where it also lies a few levels deeper than in the call.
const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 100;

impl Schedules {
    /// Whose rights the work has when `caller` changes or triggers it. Nobody gains rights by that: a member uses its
    /// own token, and an admin lends a member's work none of its rights, unless that member's token is revoked.
    pub(super) async fn actor_for(&self, caller: &Caller, body: &Body) -> Result<Caller> {
        match self.access.caller_with_id(body.token_id).await {
            Ok(author) if author.role < caller.role => Ok(author),
            Err(error) if error.code != Code::Unauthenticated => Err(error),
            _ => Ok(caller.clone()),
        }
    }

    /// Refuses work that could not start now, and settles its folder. Returns its description.
    pub(super) async fn check_work(&self, caller: &Caller, body: &mut Body) -> Result<String> {
        check_shape(&body.schedule)?;
        let head = self.plan_work(caller, &body.schedule).await?.state.head;
        body.schedule.site.clone_from(&head.site);
        // The default is a node's own folder, and any node may fire it.
        let Schedule { spawn, workflow, .. } = &mut body.schedule;
        if let Some(cwd) = spawn.as_mut().map(|it| &mut it.cwd).or(workflow.as_mut().map(|it| &mut it.cwd)) {
            cwd.get_or_insert_with(|| head.cwd.clone());
        }
        body.cwd.clone_from(&head.cwd);
        Ok(head.description.clone())
    }

    /// A run of the schedule, in the schedule's scope and with the caller's token.
    pub(super) async fn plan_work(&self, caller: &Caller, schedule: &Schedule) -> Result<NewInvocation> {
        if ![&*self.site.name, ""].contains(&schedule.site.as_str()) {
            let detail = format!("the schedule's files are at the site {:?}; ask one of its nodes", schedule.site);
            return Err(Code::WrongSite.because(detail));
        }
        let caller = caller.within(&schedule.owner, &schedule.scope);
        let Schedule { id, spawn, workflow, notify, .. } = schedule.clone();
        let mut planned = match (spawn, workflow) {
            (Some(spawn), None) => self.planner.plan(&caller, spawn, Origin::Client { background: true }, None).await?,
            (None, Some(start)) => {
                let principal = caller.principal();
                blocking_with(&self.planner, move |planner| planner.plan_workflow(&principal, start)).await?
            }
            _ => return Err(invalid("say what the schedule is to start, with either `spawn` or `workflow`")),
        };
        let head = Arc::make_mut(&mut planned.state.head);
        head.schedule_id = Some(id);
        if let Some(webhook) = webhook_named(&self.config, notify.as_deref())? {
            if head.notify.as_ref().is_some_and(|own| *own != webhook) {
                return Err(invalid("the schedule and its work have different webhooks in `notify`; keep one"));
            }
            head.notify = Some(webhook);
        }
        Ok(planned)
    }
}

fn check_shape(schedule: &Schedule) -> Result<()> {
    let work = schedule.spawn.as_ref().map_or_else(|| json!(schedule.workflow), |spawn| json!(spawn));
    if let Some(name) = ["wait_s", "idempotency_key"].into_iter().find(|name| !work[name].is_null()) {
        return Err(invalid(format!("a schedule's work takes no `{name}`, since no caller is there when it starts")));
    }
    if !work["repo"]["sent"].is_null() {
        return Err(invalid("a schedule's `repo` takes no `sent`, since each firing fetches anew; push that work"));
    }
    if work.to_string().len() > MAX_BYTES || json_depth(&work) > MAX_DEPTH {
        return Err(Code::TooLarge.because(format!(
            "a schedule's work may take at most {} MiB and {MAX_DEPTH} levels of JSON; have it read the rest from a file",
            MAX_BYTES >> 20
        )));
    }
    Ok(())
}
