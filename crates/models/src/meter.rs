//! What an attempt has used, as the provider reports it or else as it is estimated.

use api::Usage;
use journal::estimate::tokens_in;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{Count, or_zero};
use super::prices::Terms;
use super::resolved::Model;

/// No call costs this much, and sums of lesser amounts stay finite.
const MAX_BILL_USD: f64 = 1e6;

/// It outlives an attempt that is dropped.
#[derive(Default)]
pub(super) struct Meter {
    pub reported: Usage,
    /// `reported` counts the whole output, as it does not at the start of a Messages stream.
    pub is_final: bool,
    pub tier: Option<String>,
    /// Those of its cache writes that last an hour, if the provider says.
    pub long_writes: Option<u64>,
    /// In USD, from a provider that says what it charged.
    pub billed: Option<f64>,
    pub output_bytes: usize,
}

impl Meter {
    /// The reported usage, with estimates for what is missing. It is not priced.
    pub fn usage(&self, input_estimate: u64) -> Usage {
        if self.is_final && self.reported.context() > 0 {
            return self.reported;
        }
        let Usage { input, output, cache_read, cache_write, .. } = self.reported;
        let guessed_input = if input + cache_read + cache_write == 0 { input_estimate } else { input };
        let guessed_output = output.max(tokens_in(self.output_bytes));
        let estimated = (guessed_input, guessed_output) != (input, output);
        Usage { estimated, ..Usage::tokens(guessed_input, guessed_output, cache_read, cache_write) }
    }

    /// [`Self::usage`] with its cost. Where the provider does not say how long cache writes last, the request does.
    pub fn priced(&self, model: &Model, input_estimate: u64, asked_for_long_cache: bool) -> Usage {
        let usage = self.usage(input_estimate);
        let billed = self.billed.filter(|_| model.is_billed()).inspect(|cost| model.note_bill(*cost, &usage));
        let as_asked = if asked_for_long_cache { usage.cache_write } else { 0 };
        let long_writes = self.long_writes.unwrap_or(as_asked).min(usage.cache_write);
        let terms = Terms { tier: self.tier.as_deref(), long_writes };
        Usage { cost_usd: billed.or_else(|| model.cost_on(&usage, terms)), ..usage }
    }

    pub fn served_at(&mut self, tier: Option<&str>) {
        if tier.is_some() && self.tier.as_deref() != tier {
            self.tier = tier.map(str::to_owned);
        }
    }
}

/// Usage as both of OpenAI's protocols report it.
#[derive(Deserialize)]
pub(super) struct OpenAiUsage {
    prompt_tokens: Option<Count>,
    input_tokens: Option<Count>,
    completion_tokens: Option<Count>,
    output_tokens: Option<Count>,
    total_tokens: Option<Count>,
    prompt_tokens_details: Option<CacheUsage>,
    input_tokens_details: Option<CacheUsage>,
    prompt_cache_hit_tokens: Option<Count>,
    /// A number at OpenRouter, and other things elsewhere.
    cost: Option<Box<RawValue>>,
    /// When true, `cost` is only OpenRouter's fee, and the model's maker bills the rest.
    is_byok: Option<bool>,
    cost_details: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct CostDetails {
    /// What the maker bills.
    upstream_inference_cost: f64,
}

#[derive(Default, Deserialize)]
struct CacheUsage {
    cached_tokens: Option<Count>,
    cache_write_tokens: Option<Count>,
}

impl OpenAiUsage {
    pub fn record(self, meter: &mut Meter) {
        let prompt = or_zero(self.prompt_tokens.or(self.input_tokens));
        let cache = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let read = or_zero(cache.cached_tokens).max(or_zero(self.prompt_cache_hit_tokens));
        let write = or_zero(cache.cache_write_tokens);
        // Gemini counts thinking only in the total.
        let rest = or_zero(self.total_tokens).saturating_sub(prompt);
        let output = or_zero(self.completion_tokens.or(self.output_tokens)).max(rest);
        let usage = Usage::tokens(prompt.saturating_sub(read + write), output, read, write);
        if usage.context() > 0 {
            (meter.reported, meter.is_final) = (usage, true);
            let details = || serde_json::from_str::<CostDetails>(self.cost_details?.get()).ok();
            let upstream =
                if self.is_byok == Some(true) { details().map(|it| it.upstream_inference_cost) } else { Some(0.0) };
            let cost = self.cost.and_then(|cost| Some(cost.get().parse::<f64>().ok()? + upstream?));
            meter.billed = cost.filter(|cost| (0.0..MAX_BILL_USD).contains(cost));
        }
    }
}
