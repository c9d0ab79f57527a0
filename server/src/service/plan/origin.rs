//! Who a run is for, and so where it goes in the tree.

use std::sync::Arc;

use api::RunHead;
use journal::definition::Definition;
use journal::{State, WorktreePlan};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::service) enum Origin {
    Client {
        background: bool,
    },
    /// The `Agent` tool of a client's model. The client has settled `background`, and `asked` is what the call said.
    ClientTool {
        background: bool,
        asked: Option<bool>,
    },
    /// A call of another run: an agent's `Agent` tool, or a team or a workflow. `background` is what the call asked for.
    Parent {
        call_id: String,
        background: Option<bool>,
    },
    /// A workflow's step that starts from the `files` of another.
    StepFrom {
        call_id: String,
        files: Box<WorktreePlan>,
    },
    /// A team's hosted leader or teammate. A `persona` replaces the agent's system prompt.
    Team {
        leads: bool,
        leader: Option<Leader>,
        persona: Option<String>,
    },
}

/// What a teammate takes over from a hosted leader, which is its sibling and not its parent.
#[derive(Serialize, Deserialize)]
pub(in crate::service) struct Leader {
    /// Empty when its runner has its own sign-in.
    pub model: String,
    pub definition: Arc<Definition>,
}

impl Origin {
    /// The agent of a teammate's hosted leader.
    pub(super) fn leader(&self) -> Option<&Definition> {
        match self {
            Self::Team { leader, .. } => leader.as_ref().map(|leader| &*leader.definition),
            _ => None,
        }
    }

    /// The model that a new run inherits, if there is one.
    pub(super) fn model<'a>(&'a self, parent: Option<&'a State>) -> Option<&'a str> {
        match self {
            Self::Team { leader: Some(leader), .. } => Some(leader.model.as_str()),
            _ => parent.filter(|parent| !parent.setup.own_sign_in).map(|parent| parent.head.model.as_str()),
        }
        .filter(|model| !model.is_empty())
    }

    /// Puts a new run under its parent, if it has one. Returns whether it works in the background.
    pub(super) fn place(&self, head: &mut RunHead, parent: Option<&State>, definition: &Definition) -> bool {
        if let Some(parent) = parent {
            (head.owner, head.scope) = (parent.head.owner.clone(), parent.head.scope.clone());
            (head.root_id, head.parent_id) = (parent.head.root_id, Some(parent.head.id));
            (head.handle, head.alias) = (None, None);
        }
        let (granted, asked) = match self {
            Self::Team { .. } => (true, None),
            Self::Client { background } => (*background, None),
            Self::ClientTool { background, asked } => (*background, *asked),
            Self::StepFrom { call_id, .. } => {
                head.parent_call_id = Some(call_id.clone());
                (definition.run_in_background.unwrap_or_default(), None)
            }
            Self::Parent { call_id, background } => {
                head.parent_call_id = Some(call_id.clone());
                (definition.run_in_background.or(*background).unwrap_or_default(), *background)
            }
        };
        head.requested.run_in_background = asked.filter(|asked| *asked != granted);
        granted
    }
}
