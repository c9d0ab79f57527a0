//! Who a caller is, and what it may reach.

mod clearance;
mod lookup;
mod revocation;
mod sessions;

use std::sync::Arc;

use api::operations::Clearance;
use api::{Code, DEFAULT_SCOPE, Result, Role, RunHead};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use self::revocation::{Credential, InUse, session_ended};
use super::Caller;
use super::caller::SessionHash;
use crate::config::Config;
use crate::store::{Once, Store};

const FIRST_OWNER: &str = "admin";
/// Tells a session from a token, so that a token costs no second look-up.
const SESSION_PREFIX: &str = "sa_session_";

#[derive(Clone)]
pub struct Access {
    store: Store,
    config: Arc<Config>,
    /// Its hash.
    first_token: Arc<[u8]>,
    in_use: Arc<InUse>,
}

pub(super) fn hash(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

impl Access {
    pub(super) fn new(store: Store, config: Arc<Config>, first_token: &str) -> Self {
        Self { store, config, first_token: hash(first_token).into(), in_use: Arc::default() }
    }

    /// A stored token is looked up for every call, so that its revocation counts at once on every node.
    pub async fn authenticate(&self, bearer: &str) -> Result<Caller> {
        // Hashes are compared, so the time that it takes says nothing about the token.
        let (hash, session) = match hash(bearer) {
            own if bearer.starts_with(SESSION_PREFIX) => {
                (self.store.session_token(&own).await?.ok_or_else(session_ended)?, Some(own.into()))
            }
            own => (own, None),
        };
        let token = match *hash == *self.first_token {
            true => None,
            false => match self.store.token_with_hash(&hash).await? {
                Some(token) if let Some(lapse) = token.lapse(journal::now()) => {
                    return Err(Code::Unauthenticated.because(format!("the token {lapse}; ask an admin for another")));
                }
                Some(token) => Some(Arc::new(token)),
                None => {
                    return Err(
                        Code::Unauthenticated.because("this server does not know the token; check that it is whole")
                    );
                }
            },
        };
        Ok(self.caller_in(session, token))
    }

    /// A run acts with the token that its invocation was asked for with, within its own scope.
    pub(super) async fn caller_for(&self, run: &RunHead, tool_call: Option<Once>) -> Result<Caller> {
        let token = match self.store.reread(run.id).await?.token_id {
            Some(id) => {
                let token = self.store.tokens_with_ids(vec![id]).await?.pop();
                Some(Arc::new(token.ok_or_else(|| Code::Unauthenticated.because("the run's token is gone"))?))
            }
            None => None,
        };
        let (owner, scope) = (run.owner.clone(), run.scope.clone());
        Ok(Caller { owner, scope, named_owner: true, tool_call, ..self.caller_with(token) })
    }

    /// For work that a token has asked for and left.
    pub(super) async fn caller_with_id(&self, token_id: Option<Uuid>) -> Result<Caller> {
        let Some(id) = token_id else { return Ok(self.caller_with(None)) };
        match self.store.tokens_with_ids(vec![id]).await?.pop() {
            Some(token) if token.lapse(journal::now()).is_none() => Ok(self.caller_with(Some(Arc::new(token)))),
            _ => Err(Code::Unauthenticated.because("the token has been revoked, or has expired")),
        }
    }

    fn caller_with(&self, token: Option<Arc<api::Token>>) -> Caller {
        self.caller_in(None, token)
    }

    fn caller_in(&self, session: Option<SessionHash>, token: Option<Arc<api::Token>>) -> Caller {
        let credential = Credential { token: token.as_ref().map(|token| token.id), session: session.clone() };
        Caller {
            role: token.as_ref().map_or(Role::Admin, |token| token.role),
            owner: token.as_ref().map_or(FIRST_OWNER, |token| &token.owner).into(),
            scope: DEFAULT_SCOPE.into(),
            all: false,
            named_owner: false,
            named_scopes: false,
            clearance: Clearance::Credentials,
            revoked: self.in_use.add(credential),
            token,
            session,
            tool_call: None,
            traceparent: None,
        }
    }
}
