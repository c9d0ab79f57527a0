//! One model at one provider, with all that is configured and known about it.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use api::{ModelChange, ModelChangeReason, Price, ServiceTier, Thinking, Usage};
use journal::ModelSwitch;

use super::config::{ModelConfig, Protocol};
use super::ollama;
use super::prices::{Listing, cost_at};
use super::profile::{Profile, Style, needs_responses_to_think};
use super::provider::Provider;
use super::vendor::Vendor;

const DEFAULT_WINDOW: u64 = 128_000;
pub(super) const MIN_THINKING_BUDGET: u64 = 1024;

/// Cheap to clone.
#[derive(Clone)]
pub struct Model(Arc<Inner>);

struct Inner {
    id: String,
    provider: Arc<Provider>,
    config: ModelConfig,
    profile: Profile,
    listing: OnceLock<Option<Listing>>,
}

impl Model {
    pub(super) fn new(provider: Arc<Provider>, name: &str, config: ModelConfig) -> Self {
        let profile = profile_at(&provider, name, &config);
        let id = format!("{}/{name}", provider.name);
        Self(Arc::new(Inner { id, provider, config, profile, listing: OnceLock::new() }))
    }

    /// `provider/id`.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub fn context_window(&self) -> u64 {
        let assumed = if self.truncates_silently() { ollama::DEFAULT_WINDOW } else { DEFAULT_WINDOW };
        self.known_input_limit().unwrap_or(assumed)
    }

    /// The most tokens that a request may hold, unless that would be a guess.
    pub fn known_input_limit(&self) -> Option<u64> {
        let learned = self.provider().ollama.window_of(self.name());
        let known = self.0.config.context_window.into_iter().chain(learned).min();
        known.or_else(|| (!self.truncates_silently()).then(|| self.listing()?.context_window)?)
    }

    /// The move of a run to this model `from` another, with the nearest that it has to `thinking` and `service_tier`.
    pub fn switch(
        &self,
        reason: ModelChangeReason,
        from: &str,
        thinking: Option<Thinking>,
        service_tier: Option<ServiceTier>,
    ) -> ModelSwitch {
        let change = ModelChange {
            reason,
            from: from.to_owned(),
            to: self.id().to_owned(),
            thinking: thinking.and_then(|level| self.thinking(level)),
            service_tier: service_tier.and_then(|tier| self.service_tier(tier)),
        };
        ModelSwitch { change, context_window: self.context_window() }
    }

    /// Brings [`Self::context_window`] up to date, and returns it, if the provider is one whose window must be asked for.
    pub async fn learn_window(&self, patience: Duration) -> Option<u64> {
        self.provider().ollama.learn(self.provider(), self.name(), patience).await;
        self.truncates_silently().then(|| self.context_window())
    }

    /// Whether its server drops what does not fit in the window, in place of refusing it.
    pub(super) fn truncates_silently(&self) -> bool {
        self.provider().ollama.is_behind(self.provider())
    }

    pub fn has_price(&self) -> bool {
        self.0.config.price.is_some() || self.listing().is_some()
    }

    pub fn takes_images(&self) -> bool {
        self.0.config.images.unwrap_or(self.0.profile.images)
    }

    /// The level that it really gets when `asked` is asked for.
    pub fn thinking(&self, asked: Thinking) -> Option<Thinking> {
        self.0.profile.nearest(if self.must_not_think() { Thinking::Off } else { asked })
    }

    /// The tier that it is really sent when `asked` is asked for. An unknown server of OpenAI's protocols may be a
    /// gateway to OpenAI, so it is sent one too.
    pub fn service_tier(&self, asked: ServiceTier) -> Option<ServiceTier> {
        let may_be_openai = matches!(self.vendor(), None | Some(Vendor::OpenAi));
        (may_be_openai && self.provider().protocol != Protocol::Messages).then_some(asked)
    }

    /// The id that the provider knows it by.
    pub(super) fn name(&self) -> &str {
        &self.0.id[self.0.provider.name.len() + 1..]
    }

    pub(super) fn provider(&self) -> &Provider {
        &self.0.provider
    }

    /// Whose quirks to expect.
    pub(super) fn vendor(&self) -> Option<Vendor> {
        self.provider().vendor.or_else(|| Vendor::of_model(self.name()))
    }

    pub(super) fn style(&self) -> Style {
        self.0.profile.style
    }

    pub(super) fn takes_thinking(&self) -> bool {
        !self.0.profile.levels.is_empty()
    }

    pub(super) fn must_not_think(&self) -> bool {
        let provider = self.provider();
        provider.protocol == Protocol::Chat
            && provider.vendor == Some(Vendor::OpenAi)
            && needs_responses_to_think(self.name())
    }

    /// The output cap, if one is configured or known to be safe.
    pub(super) fn output_cap(&self) -> Option<u64> {
        self.0.config.max_output_tokens.or(self.0.profile.output_cap)
    }

    /// For a protocol that needs a cap when there is no [`Self::output_cap`]. Some servers count it against the window.
    pub(super) fn guessed_cap(&self) -> u64 {
        (self.context_window() / 4).clamp(2048, 32_000)
    }

    pub(super) fn price(&self) -> Option<Price> {
        self.0.config.price.or_else(|| self.listing()?.price())
    }

    /// What `usage` costs at the tier that served it.
    pub fn cost(&self, usage: &Usage, tier: Option<&str>) -> Option<f64> {
        match &self.0.config.price {
            Some(price) => Some(cost_at(price, usage)),
            None => self.listing()?.cost(usage, tier),
        }
    }

    /// OpenRouter's price depends on where it sent the call, so its bill outranks the list.
    pub(super) fn is_priced_by_bill(&self) -> bool {
        self.provider().vendor == Some(Vendor::OpenRouter) && self.0.config.price.is_none() && self.has_price()
    }

    fn listing(&self) -> Option<&Listing> {
        self.0.listing.get_or_init(|| Listing::find(self.provider(), self.name())).as_ref()
    }
}

/// A family's profile, narrowed to what this provider and this entry allow.
fn profile_at(provider: &Provider, name: &str, config: &ModelConfig) -> Profile {
    use Thinking::{High, Low, Max, Medium, Off};
    let profile = Profile::of(name);
    let is_messages = provider.protocol == Protocol::Messages;
    let has_room = config.max_output_tokens.is_none_or(|cap| cap > MIN_THINKING_BUDGET);
    let levels: &[Thinking] = match (config.thinking, profile.levels) {
        (Some(false), _) => &[],
        (Some(true), []) => Thinking::ALL,
        (_, levels) => levels,
    };
    let levels: &[Thinking] = match (profile.style, levels) {
        (Style::Budget, _) if is_messages && !has_room => &[],
        // No other protocol has a word for it, and `none` is refused.
        (Style::Unasked { off: Some("between_tools") }, [Off, rest @ ..]) if !is_messages => rest,
        (_, [.., Max]) if provider.vendor == Some(Vendor::Ollama) && !is_messages => &[Off, Low, Medium, High],
        _ => levels,
    };
    Profile { levels, ..profile }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.id()).finish()
    }
}
