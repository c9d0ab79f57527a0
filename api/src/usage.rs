//! Tokens and cost.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::words;

/// What model calls have used. The default is that of no call: nothing, at no cost.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// Input tokens that were neither read from a cache nor written to one.
    pub input: u64,
    /// Output tokens, reasoning included.
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    /// `input` + `output` + `cache_write`: what `max_tokens` limits.
    pub total: u64,
    /// `null` when a price is unknown.
    pub cost_usd: Option<f64>,
    /// A provider reported no usage, so some of these figures are estimates.
    pub estimated: bool,
}

impl Usage {
    /// Reported tokens, not yet priced.
    pub fn tokens(input: u64, output: u64, cache_read: u64, cache_write: u64) -> Self {
        let total = input + output + cache_write;
        Self { input, output, cache_read, cache_write, total, cost_usd: None, estimated: false }
    }

    /// For the usage of one call: the size of the conversation after it.
    pub fn context(&self) -> u64 {
        self.total + self.cache_read
    }
}

impl Default for Usage {
    fn default() -> Self {
        Self { cost_usd: Some(0.0), ..Self::tokens(0, 0, 0, 0) }
    }
}

impl std::ops::Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input: self.input + other.input,
            output: self.output + other.output,
            cache_read: self.cache_read + other.cache_read,
            cache_write: self.cache_write + other.cache_write,
            total: self.total + other.total,
            cost_usd: self.cost_usd.zip(other.cost_usd).map(|(a, b)| round_to_picodollars(a + b)),
            estimated: self.estimated || other.estimated,
        }
    }
}

/// A float with few digits survives JSON unchanged, so an event that is read back equals the one that was sent live.
fn round_to_picodollars(usd: f64) -> f64 {
    (usd * 1e12).round() / 1e12
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

words! {
    /// What the rows of a usage report stand for. A `schedule` is named by its id, and what no schedule started is left out.
    UsageGroup {
        Agent = "agent",
        Model = "model",
        Day = "day",
        Hour = "hour",
        Scope = "scope",
        Owner = "owner",
        Schedule = "schedule",
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UsageQuery {
    /// Default: `day`, in UTC.
    pub group_by: Option<UsageGroup>,
    /// Usage is kept by the minute, and the minute that holds this time is included.
    pub since: Option<DateTime<Utc>>,
    /// Minutes that start at or after this time are left out.
    pub until: Option<DateTime<Utc>>,
    /// Items per page. Default: 50. At most 500.
    pub limit: Option<u32>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UsageRow {
    pub key: String,
    pub usage: Usage,
    /// The cost of those calls whose price is known: a lower bound where `usage.cost_usd` is `null`.
    pub known_cost_usd: f64,
}
