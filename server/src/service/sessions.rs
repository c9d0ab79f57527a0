//! Signing a browser in: a token asks for a one-time code, and the page trades that for a session.

use api::operations::CreateSignIn;
use api::{Code, NewSignIn, Result, Session, SignIn};

use super::access::hash;
use super::{App, Caller, Handle};
use crate::home::random_secret;

const CODE_LIFETIME_S: f64 = 5.0 * 60.0;
const SESSION_LIFETIME_S: f64 = 30.0 * 86_400.0;
/// Tells a session from a token, so that a token costs no second look-up.
const SESSION_PREFIX: &str = "sa_session_";

impl Handle<CreateSignIn> for App {
    async fn handle(&self, caller: &Caller, _: NewSignIn) -> Result<SignIn> {
        let (code, first_token) = (random_secret(), &self.access.first_token);
        let expires_at = self.store.create_code(&hash(&code), caller.token_id(), first_token, CODE_LIFETIME_S).await?;
        Ok(SignIn { code, expires_at })
    }
}

impl App {
    pub async fn open_session(&self, code: &str) -> Result<Session> {
        let token = format!("{SESSION_PREFIX}{}", random_secret());
        let expires_at =
            self.store.redeem_code(&hash(code), &hash(&token), SESSION_LIFETIME_S).await?.ok_or_else(|| {
                Code::Unauthenticated
                    .because("the link has been used or has expired; `subagentd dashboard` makes another")
            })?;
        let Caller { owner, role, .. } = self.authenticate(&token).await?;
        Ok(Session { token, owner, role, expires_at })
    }

    /// Harmless to repeat.
    pub async fn close_session(&self, token: &str) -> Result<()> {
        self.store.delete_session(&hash(token)).await
    }

    /// The hash of the token that a bearer acts as: its own, unless it is a session.
    pub(super) async fn acting_hash(&self, bearer: &str) -> Result<Vec<u8>> {
        let own = hash(bearer);
        match bearer.starts_with(SESSION_PREFIX) {
            true => Ok(self.store.session_token(&own).await?.unwrap_or(own)),
            false => Ok(own),
        }
    }
}
