//! The first half of planning, which touches no disk: it checks a spawn's parameters, permissions and limits.

use api::{Result, RunId, RunKind, Spawn};
use journal::message::ToolSpec;
use journal::{Route, State};
use serde::{Deserialize, Serialize};

use super::limits::{Asked, asked};
use super::origin::Origin;
use super::parameters;
use super::repository::subfolder;
use super::spawn_tools::take_tools;
use crate::config::Config;
use crate::service::caller::Principal;
use crate::service::credentials::require_shared_secrets;
use crate::service::invalid;

/// A spawn that has been accepted. It holds nothing of the request or of this node, so it can be stored and resolved
/// elsewhere. A parent is not copied into it, since its journal has all that resolving needs.
#[derive(Serialize, Deserialize)]
pub(super) struct Admitted {
    pub id: RunId,
    pub principal: Principal,
    /// With the variables and secrets that it inherits.
    pub spawn: Spawn,
    pub origin: Origin,
    /// The agent's file and the server may still lower them.
    pub limits: Asked,
    /// A run above it limits cost.
    pub under_cost_limit: bool,
    /// Those that the parameters define.
    pub tools: Vec<(ToolSpec, Route)>,
}

pub(super) fn admit(
    config: &Config,
    principal: Principal,
    mut spawn: Spawn,
    origin: Origin,
    parent: Option<&State>,
) -> Result<Admitted> {
    parameters::check(&spawn)?;
    if spawn.publish.is_some() {
        spawn.isolation.get_or_insert(api::Isolation::Worktree);
    }
    if let Some(parent) = parent.filter(|parent| parent.head.repo.is_some() || spawn.repo.is_some()) {
        let (repo, cwd) = (spawn.repo.take(), spawn.cwd.take());
        let is_elsewhere = repo.is_some_and(|repo| Some(&repo) != parent.head.repo.as_ref())
            || cwd.is_some_and(|cwd| subfolder(Some(&cwd)).ok() != subfolder(Some(&parent.head.cwd)).ok());
        if is_elsewhere {
            return Err(invalid(format!(
                "give `repo` and `cwd` to the {}, whose runs all work there",
                parent.head.kind
            )));
        }
    }
    if let Some(parent) = parent.filter(|parent| is_agent(parent)) {
        (spawn.env, spawn.secrets) = (Some(parent.setup.env.clone()), Some(parent.setup.secrets.clone()));
    }
    require_shared_secrets(config, &principal, spawn.secrets.as_deref().unwrap_or_default())?;
    let (limits, tools) = (asked!(spawn)?, take_tools(&mut spawn)?);
    let under_cost_limit =
        parent.is_some_and(|parent| parent.setup.under_cost_limit || parent.status.limits.max_cost_usd.is_some());
    Ok(Admitted { id: RunId::generate(), principal, spawn, origin, limits, under_cost_limit, tools })
}

/// Only an agent has a prompt, tools and variables to hand down. A team or a workflow has none.
pub(super) fn is_agent(parent: &State) -> bool {
    parent.head.kind == RunKind::Agent
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn admit_as_member(spawn: Value) -> Result<Admitted> {
        let principal = Principal {
            role: api::Role::Member,
            owner: "ann".into(),
            scope: "default".into(),
            token: None,
            run: None,
            traceparent: None,
        };
        let spawn = serde_json::from_str(&spawn.to_string()).unwrap();
        admit(&Config::default(), principal, spawn, Origin::Client { background: true }, None)
    }

    #[test]
    fn a_spawn_is_admitted_without_its_folder_or_agent_and_survives_being_stored() {
        let spawn = json!({
            "prompt": "Go", "cwd": "/no/such/folder", "agent": "none", "max_turns": 3, "client_tools": [{ "name": "ask" }],
        });
        let stored = serde_json::to_string(&admit_as_member(spawn).unwrap()).unwrap();
        let read: Admitted = serde_json::from_str(&stored).unwrap();
        assert_eq!((read.limits.max_turns, read.tools[0].0.name.as_str()), (Some(3), "ask"));
        assert_eq!(serde_json::to_string(&read).unwrap(), stored);
    }

    #[test]
    fn admission_refuses_bad_parameters_limits_and_secrets() {
        let refusal = |spawn| admit_as_member(spawn).err().map(|error| error.code);
        assert_eq!(refusal(json!({ "prompt": " " })), Some(api::Code::InvalidRequest));
        assert_eq!(refusal(json!({ "prompt": "Go", "max_turns": 0 })), Some(api::Code::InvalidRequest));
        assert_eq!(refusal(json!({ "prompt": "Go", "secrets": ["KEY"] })), Some(api::Code::Forbidden));
    }
}
