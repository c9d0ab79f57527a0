//! Who is calling, and what they may reach.

use std::path::{Component, Path};
use std::sync::Arc;

use api::operations::{Clearance, Spec};
use api::{Code, Limits, Reach, Result, Role, RunHead};
use journal::Invocation;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;
use workspace::repository::Repository;

use super::{invalid, quoted};
use crate::store::{Once, ScopeId, Scopes};

const MAX_NAME_BYTES: usize = 256;
const MAX_KEY_BYTES: usize = 1024;
const TRACEPARENT_BYTES: usize = 55;

/// The hash of a session's secret.
pub(super) type SessionHash = Arc<[u8]>;

/// For whom work is done, and with which rights. Unlike a [`Caller`] it holds nothing of the request, so it can be stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Principal {
    pub role: Role,
    pub owner: String,
    pub scope: String,
    /// `None` for the first token, which is not stored and has no limits.
    pub token: Option<Arc<api::Token>>,
    /// The run whose tool asks for the work.
    pub run: Option<api::RunId>,
    /// The caller's span, under which the work is traced.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

impl Principal {
    pub fn token_id(&self) -> Option<Uuid> {
        self.token.as_ref().map(|token| token.id)
    }

    /// What it asks for, with nothing to do after the answer.
    pub fn invocation(&self, prompt: String, limits: Limits, background: bool) -> Invocation {
        Invocation { traceparent: self.traceparent.clone(), ..Invocation::new(prompt, limits, background) }
    }

    pub fn roots(&self) -> &[String] {
        self.token.as_ref().map_or(&[], |token| &token.roots)
    }

    pub fn may_work_in(&self, folder: &Path) -> bool {
        let is_plain = folder.components().all(|part| part != Component::ParentDir);
        (self.role == Role::Admin && self.roots().is_empty())
            || (is_plain && self.roots().iter().any(|root| folder.starts_with(root)))
    }

    /// Whether the checkout around `folder` reaches beyond its roots. It blocks.
    pub fn is_kept_to(&self, folder: &Path) -> bool {
        !self.roots().is_empty() && Repository::containing(folder).is_some_and(|it| !self.may_work_in(it.root()))
    }
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub role: Role,
    /// Whose objects the call is about: the token's owner, or the one that an admin named.
    pub owner: String,
    pub(super) scope: String,
    /// The call reaches every scope.
    pub(super) all: bool,
    pub(super) named_owner: bool,
    /// The call gave `scope` or `all`, even if with the default value.
    pub(super) named_scopes: bool,
    /// What it needs for the objects that it looks up.
    pub(super) clearance: Clearance,
    /// `None` for the first token, which is not stored and has no limits.
    pub(super) token: Option<Arc<api::Token>>,
    pub(super) revoked: Option<Arc<CancellationToken>>,
    /// The browser's session that was the bearer, and acts as that token.
    pub(super) session: Option<SessionHash>,
    /// The tool call that this is, when the caller is a run or a client's model.
    pub(super) tool_call: Option<Once>,
    pub(super) traceparent: Option<String>,
}

impl Caller {
    /// The same token, acting where the call's parameters say.
    pub fn reaching(&self, Reach { scope, all, owner }: Reach) -> Result<Self> {
        let owner = owner.map(|owner| name("owner", &owner)).transpose()?;
        if self.role < Role::Admin && owner.as_ref().is_some_and(|owner| *owner != self.owner) {
            return Err(Code::Forbidden.because("only an admin may act for another `owner`"));
        }
        Ok(Self {
            named_owner: owner.is_some() || self.named_owner,
            named_scopes: scope.is_some() || all.is_some() || self.named_scopes,
            owner: owner.unwrap_or_else(|| self.owner.clone()),
            scope: scope.map_or_else(|| Ok(self.scope.clone()), |scope| name("scope", &scope))?,
            all: all.unwrap_or(self.all),
            ..self.clone()
        })
    }

    /// The same caller, whose work is traced under the span that the header `traceparent` names.
    pub fn traced(self, traceparent: Option<&str>) -> Self {
        // A later version of the header may add fields.
        Self { traceparent: traceparent.and_then(|header| header.get(..TRACEPARENT_BYTES)).map(Into::into), ..self }
    }

    /// The same token, acting in the scope of an object that it has reached.
    pub(super) fn within(&self, owner: &str, scope: &str) -> Self {
        Self { owner: owner.into(), scope: scope.into(), named_owner: true, ..self.clone() }
    }

    /// The same caller, whose look-ups need this clearance.
    pub(super) fn needing(&self, clearance: Clearance) -> Self {
        Self { clearance, ..self.clone() }
    }

    pub(super) fn principal(&self) -> Principal {
        let (owner, scope, traceparent) = (self.owner.clone(), self.scope.clone(), self.traceparent.clone());
        Principal { role: self.role, owner, scope, token: self.token.clone(), run: self.run(), traceparent }
    }

    /// Resolves when the token is revoked or the session ends.
    pub async fn revoked(&self) {
        match &self.revoked {
            Some(revoked) => revoked.cancelled().await,
            None => std::future::pending().await,
        }
    }

    pub(super) fn require(&self, operation: Spec) -> Result<()> {
        self.require_role(operation.role, operation.method)
    }

    pub(super) fn require_role(&self, needed: Role, deed: &str) -> Result<()> {
        let role = self.role;
        match role >= needed {
            true => Ok(()),
            false => {
                Err(Code::Forbidden.because(format!("{deed} needs the role {needed}, and this token's is {role}")))
            }
        }
    }

    /// The same caller, whose model's call of a tool is to take effect once.
    pub(super) fn in_tool_call(&self, tool_call: Option<Once>) -> Self {
        Self { tool_call, ..self.clone() }
    }

    /// What makes the call take effect once, if anything does. `parameters` are those that a repeat must share.
    pub(super) fn once(&self, method: &str, key: Option<String>, parameters: &impl Serialize) -> Result<Option<Once>> {
        match key {
            Some(key) if key.is_empty() || key.len() > MAX_KEY_BYTES => {
                Err(invalid(format!("`idempotency_key` must be 1 to {MAX_KEY_BYTES} bytes long")))
            }
            key => Ok(self.tool_call.or_else(|| Some(Once::new(self.scope_id(), method, &key?, parameters)))),
        }
    }

    /// What makes a tool's call take effect once, for an operation that takes no key.
    pub(super) fn tool_call(&self) -> Option<Once> {
        self.tool_call
    }

    /// The run whose tool makes the call.
    pub(super) fn run(&self) -> Option<api::RunId> {
        self.tool_call?.calling_run()
    }

    pub(super) fn token_id(&self) -> Option<Uuid> {
        self.token.as_ref().map(|token| token.id)
    }

    pub(super) fn scope_id(&self) -> ScopeId {
        ScopeId::new(&self.owner, &self.scope)
    }

    /// The refusal of `what`, which is in another `scope` of the caller's.
    pub(super) fn foreign_scope(&self, what: &str, scope: &str) -> api::Error {
        let own = &self.scope;
        Code::ForeignScope
            .because(format!("{what} is in the scope {scope:?}, not {own:?}; pass that `scope`, or `all=true`"))
    }

    /// What a list or a stream covers.
    pub(super) fn scopes(&self) -> Scopes {
        match self.all {
            false => Scopes::One(self.scope_id()),
            true if self.reaches_every_owner() => Scopes::All,
            true => Scopes::OfOwner(self.owner.clone()),
        }
    }

    /// Whether the caller may know that the run exists.
    pub(super) fn sees(&self, run: &RunHead) -> bool {
        self.reaches_every_owner() || run.owner == self.owner
    }

    pub(super) fn reaches_every_owner(&self) -> bool {
        self.role == Role::Admin && !self.named_owner
    }
}

pub(super) fn name(parameter: &str, text: &str) -> Result<String> {
    let name = text.trim();
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
        let text = quoted(text);
        return Err(invalid(format!(
            "`{parameter}` must be 1 to {MAX_NAME_BYTES} bytes with no control character, not {text}"
        )));
    }
    Ok(name.into())
}
