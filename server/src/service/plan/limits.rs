//! The limits of an invocation, from the server's, the agent file's and the call's.

use api::{Code, Limits, Result, Seconds};
use journal::definition::Definition;
use models::Model;
use serde::{Deserialize, Serialize};

use crate::config;
use crate::service::caller::Principal;
use crate::service::invalid;

/// The limits that a call asks for.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Asked {
    pub max_turns: Option<u32>,
    pub wrap_up_turns: Option<u32>,
    pub max_duration_s: Option<Seconds>,
    pub queue_timeout_s: Option<Seconds>,
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
}

/// Takes the limits out of any parameters that name them alike, and checks them.
macro_rules! asked {
    ($call:expr) => {
        $crate::service::plan::limits::Asked {
            max_turns: $call.max_turns,
            wrap_up_turns: $call.wrap_up_turns,
            max_duration_s: $call.max_duration_s,
            queue_timeout_s: $call.queue_timeout_s,
            max_tokens: $call.max_tokens,
            max_cost_usd: $call.max_cost_usd,
        }
        .checked()
    };
}
pub(super) use asked;

impl From<Limits> for Asked {
    fn from(limits: Limits) -> Self {
        Self {
            max_turns: Some(limits.max_turns),
            wrap_up_turns: Some(limits.wrap_up_turns),
            max_duration_s: Some(limits.max_duration_s),
            queue_timeout_s: Some(limits.queue_timeout_s),
            max_tokens: Some(limits.max_tokens),
            max_cost_usd: limits.max_cost_usd,
        }
    }
}

impl Asked {
    pub fn checked(self) -> Result<Self> {
        let zero = Some(Seconds::default());
        let senseless = [
            ("max_turns", self.max_turns == Some(0)),
            ("max_duration_s", self.max_duration_s == zero),
            ("queue_timeout_s", self.queue_timeout_s == zero),
            ("max_tokens", self.max_tokens == Some(0)),
            ("max_cost_usd", self.max_cost_usd.is_some_and(|limit| limit <= 0.0)),
        ];
        match senseless.iter().find(|(_, is_senseless)| *is_senseless) {
            Some((name, _)) => Err(invalid(format!("`{name}` must be more than 0; leave it out for the default"))),
            None => Ok(self),
        }
    }
}

/// `earlier` are the limits of the invocation before, if there was one. Its budget stands unless it is replaced.
pub(super) fn choose_limits(
    server: &config::Limits,
    file: &Definition,
    asked: &Asked,
    earlier: Option<&Limits>,
) -> Result<Limits> {
    let (tokens, cost) = match earlier {
        None => (least(file.max_tokens, asked.max_tokens), least(file.max_cost_usd, asked.max_cost_usd)),
        Some(earlier) => (asked.max_tokens.or(Some(earlier.max_tokens)), asked.max_cost_usd.or(earlier.max_cost_usd)),
    };
    let max_turns = at_most(server.max_turns, least(file.max_turns, asked.max_turns));
    let usual_wrap_up = if file.runner.is_some() { 0 } else { server.wrap_up_turns };
    let wrap_up_turns = asked.wrap_up_turns.or(file.wrap_up_turns).unwrap_or(usual_wrap_up);
    Ok(Limits {
        max_turns,
        wrap_up_turns: wrap_up_turns.min(max_turns - 1),
        max_duration_s: at_most(server.max_duration_s, least(file.max_duration, asked.max_duration_s)),
        queue_timeout_s: asked.queue_timeout_s.unwrap_or(server.queue_timeout_s),
        max_tokens: at_most(server.max_tokens, tokens),
        max_cost_usd: least(server.max_cost_usd, cost),
    })
}

/// The name of the limit on cost that applies, if one does.
pub(super) fn cost_limit(server: &config::Limits, principal: &Principal, limits_cost: bool) -> Option<&'static str> {
    let daily = server.max_cost_usd_per_day.or(principal.token.as_ref().and_then(|it| it.max_cost_usd_per_day));
    limits_cost.then_some("max_cost_usd").or(daily.map(|_| "max_cost_usd_per_day"))
}

/// A limit on cost that could never act is refused, not ignored.
pub(super) fn require_price(
    server: &config::Limits,
    principal: &Principal,
    limits_cost: bool,
    model: &Model,
) -> Result<()> {
    match cost_limit(server, principal, limits_cost) {
        Some(limit) if !model.has_price() => Err(Code::UnknownModel.because(format!(
            "`{limit}` applies, but the price of {0} is not known; set `price` under [models.{0:?}] in config.toml",
            model.id()
        ))),
        _ => Ok(()),
    }
}

fn least<T: PartialOrd>(a: Option<T>, b: Option<T>) -> Option<T> {
    match a {
        Some(a) => Some(at_most(a, b)),
        None => b,
    }
}

fn at_most<T: PartialOrd>(ceiling: T, wanted: Option<T>) -> T {
    wanted.filter(|wanted| *wanted < ceiling).unwrap_or(ceiling)
}
