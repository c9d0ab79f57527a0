//! One model at one provider, with all that is configured and known about it.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use api::{ModelChange, ModelChangeReason, Price, ServiceTier, Thinking, Usage};
use journal::ModelSwitch;

use super::config::{ModelConfig, Protocol};
use super::ollama;
use super::price_list::PriceLists;
use super::prices::{Listing, Terms, cost_at};
use super::profile::{Profile, Style};
use super::provider::Provider;
use super::vendor::{Quirk, Vendor};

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
    /// Whose quirks to expect.
    vendor: Option<&'static Vendor>,
    lists: Arc<PriceLists>,
    listing: OnceLock<Listing>,
    /// The latest edition of the lists that it was looked for in, or 0.
    sought_in: AtomicU64,
    /// What a token cost on average in the latest call that came with a bill.
    billed_rate: Mutex<Option<f64>>,
}

impl Model {
    pub(super) fn new(provider: Arc<Provider>, name: &str, config: ModelConfig, lists: Arc<PriceLists>) -> Self {
        let profile = profile_at(&provider, name, &config);
        let id = format!("{}/{name}", provider.name);
        let (vendor, listing) = (provider.vendor.or_else(|| Vendor::of_model(name)), OnceLock::new());
        let (sought_in, billed_rate) = Default::default();
        Self(Arc::new(Inner { id, provider, config, profile, vendor, lists, listing, sought_in, billed_rate }))
    }

    /// `provider/id`.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// For input and output together.
    pub fn context_window(&self) -> u64 {
        let assumed =
            if self.truncates_silently() { Some(ollama::DEFAULT_WINDOW) } else { self.0.profile.assumed_window };
        self.known_window().or(assumed).unwrap_or(DEFAULT_WINDOW)
    }

    /// The most tokens that a request may hold, unless that would be a guess.
    pub fn known_input_limit(&self) -> Option<u64> {
        let (window, reserve) = (self.known_window()?, self.0.profile.output_reserve);
        // A window that is small beside the reserve is not the maker's, but a limit that somebody has chosen.
        Some(if window >= 3 * reserve { window - reserve } else { window })
    }

    /// The longest prompt before the rates rise steeply. A configured window or price is taken at its word.
    pub fn price_step(&self) -> Option<u64> {
        let ModelConfig { context_window: None, price: None, .. } = self.0.config else { return None };
        self.listing()?.price_step()
    }

    fn known_window(&self) -> Option<u64> {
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
        self.0.config.price.is_some() || self.is_billed() || self.listing().is_some()
    }

    /// A newer price list might have it.
    pub(super) fn is_missing_from_list(&self) -> bool {
        self.0.config.price.is_none() && self.0.vendor.is_some_and(|it| it.seller.is_some()) && self.listing().is_none()
    }

    pub(super) fn is_recent(&self) -> bool {
        self.0.profile.is_recent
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
        let may_be_openai = self.vendor().is_none_or(|vendor| vendor.has(Quirk::ServiceTiers));
        let is_taken = may_be_openai || (asked == ServiceTier::Flex && self.has(Quirk::FlexTier));
        (is_taken && self.provider().protocol != Protocol::Messages).then_some(asked)
    }

    /// The id that the provider knows it by.
    pub fn name(&self) -> &str {
        &self.0.id[self.0.provider.name.len() + 1..]
    }

    pub fn protocol(&self) -> Protocol {
        self.provider().protocol
    }

    pub(super) fn provider(&self) -> &Provider {
        &self.0.provider
    }

    /// Its provider's, or behind a gateway its maker.
    pub(super) fn vendor(&self) -> Option<&'static Vendor> {
        self.0.vendor
    }

    pub(super) fn has(&self, quirk: Quirk) -> bool {
        self.vendor().is_some_and(|vendor| vendor.has(quirk))
    }

    pub(super) fn is_claude(&self) -> bool {
        self.name().contains("claude")
    }

    /// The `thinking.type` that stops it, if it thinks unasked and can be stopped.
    pub(super) fn word_for_off(&self) -> Option<&'static str> {
        self.0.profile.off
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
            && provider.has(Quirk::OpenaiFields)
            && self.0.profile.needs_responses_to_think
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
        self.cost_on(usage, Terms { tier, long_writes: 0 })
    }

    pub(super) fn cost_on(&self, usage: &Usage, terms: Terms) -> Option<f64> {
        let as_billed =
            || Some((*self.0.billed_rate.lock().unwrap_or_else(PoisonError::into_inner))? * usage.context() as f64);
        match &self.0.config.price {
            Some(price) => Some(cost_at(price, usage, terms)),
            None => self.listing().map_or_else(as_billed, |listing| listing.cost(usage, terms)),
        }
    }

    /// OpenRouter's price depends on where it sent the call, so its bill outranks any other.
    pub(super) fn is_billed(&self) -> bool {
        self.provider().has(Quirk::Bills)
    }

    /// A call that is cut off brings no bill, so one of an unlisted model is priced like the call before it.
    pub(super) fn note_bill(&self, cost: f64, usage: &Usage) {
        *self.0.billed_rate.lock().unwrap_or_else(PoisonError::into_inner) = Some(cost / usage.context().max(1) as f64);
    }

    /// A model that was missing is looked for in each new list. A node may take over a run before its first fetch, and an
    /// unknown cost would spend the run's budget.
    fn listing(&self) -> Option<&Listing> {
        let Inner { lists, listing, sought_in, .. } = &*self.0;
        let edition = lists.edition();
        if listing.get().is_none() && sought_in.load(SeqCst) < edition {
            if let Some(found) = Listing::find(lists, self.provider(), self.name()) {
                listing.get_or_init(|| found);
            }
            sought_in.store(edition, SeqCst);
        }
        listing.get()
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
        (_, [Off, rest @ ..]) if profile.off == Some("between_tools") && !is_messages => rest,
        (_, [.., Max]) if provider.has(Quirk::Ollama) && !is_messages => &[Off, Low, Medium, High],
        _ => levels,
    };
    Profile { levels, ..profile }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.id()).finish()
    }
}
