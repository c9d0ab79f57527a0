//! What a model costs, and what else its entry in a price list says.

use std::sync::OnceLock;

use api::{Price, Usage};
use genai_prices::{PriceCalculation, PriceRequest, UsageKey};

use super::price_list::{PriceList, PriceLists};
use super::provider::Provider;
use super::vendor::Vendor;

const MILLION: f64 = 1e6;
/// To stay under a lower step, a run would spend more on summaries than it saves.
const LOWEST_STEP: u64 = 100_000;
const LARGEST_WINDOW: u64 = 4_000_000;
/// A lesser rise of the rate is not worth a compaction.
const STEEP_RISE: f64 = 1.5;
/// What Anthropic charges for an hour in its cache, in times the rate of input.
const LONG_WRITE_FACTOR: f64 = 2.0;

/// Words in the ids of listed models that cannot drive an agent.
const OTHER_TRADES: &[&str] = &[
    "audio",
    "embed",
    "guard",
    "image",
    "live",
    "ocr",
    "orpheus",
    "realtime",
    "research",
    "search",
    "transcribe",
    "tts",
    "voice",
    "voxtral",
    "whisper",
    ":batch",
    "ft:",
];

/// What bears on the price of a call, besides its tokens.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms<'a> {
    /// The service tier that served it.
    pub tier: Option<&'a str>,
    /// Those of its cache writes that last an hour.
    pub long_writes: u64,
}

/// A model that is on a list.
pub(super) struct Listing {
    list: PriceList,
    seller: String,
    model: String,
    pub context_window: Option<u64>,
    price_step: OnceLock<Option<u64>>,
}

impl Listing {
    pub fn find(lists: &PriceLists, provider: &Provider, id: &str) -> Option<Self> {
        let known = provider.vendor.or_else(|| Vendor::of_model(id)).and_then(|vendor| vendor.seller.as_deref());
        let address = provider.hosted_address().filter(|_| provider.vendor.is_none());
        known.or(address)?;
        // Vertex writes the maker before the id.
        let bare = id.split_once('/').filter(|_| provider.vendor.is_none() && known.is_some()).map(|(_, bare)| bare);
        lists.all().find_map(|list| {
            let hosted = address.and_then(|address| Some(list.find_provider(None, Some(address)).ok()??.id()));
            let seller = hosted.or(known)?;
            [id].into_iter().chain(bare).find_map(|id| Self::on(&list, seller, id))
        })
    }

    fn on(list: &PriceList, seller: &str, id: &str) -> Option<Self> {
        let (model, price_step) = (id.to_owned(), OnceLock::new());
        let mut listing = Self { list: list.clone(), seller: seller.into(), model, context_window: None, price_step };
        let PriceCalculation { model_id: found, total_price, .. } =
            listing.calculate(&Usage::tokens(1, 1, 0, 0), Terms::default())?;
        // A reseller's model may be listed only under its maker.
        let sellers = list.providers().filter(|info| info.id() == seller).chain(list.providers());
        let mut models = sellers.flat_map(|info| info.models());
        listing.context_window = models.find(|model| model.id() == found).and_then(|model| model.context_window());
        // Nobody has looked over a fetched list, and an entry whose rates are missing would lift every limit on cost.
        let is_plausible = (total_price > 0.0 || id.ends_with(":free")) && listing.context_window != Some(0);
        (is_plausible || matches!(list, PriceList::BuiltIn)).then_some(listing)
    }

    pub fn cost(&self, usage: &Usage, terms: Terms) -> Option<f64> {
        self.calculate(usage, terms).map(|price| price.total_price)
    }

    /// Today's rates for a short prompt.
    pub fn price(&self) -> Option<Price> {
        let rate = |input, output, read, write| {
            let cost = self.cost(&Usage::tokens(input, output, read, write), Terms::default())?;
            Some((cost * MILLION * MILLION).round() / MILLION)
        };
        Some(Price {
            input: rate(1, 0, 0, 0)?,
            output: rate(0, 1, 0, 0)?,
            cache_read: rate(0, 0, 1, 0),
            cache_write: rate(0, 0, 0, 1),
        })
    }

    /// The longest prompt before the rates rise steeply, if they do. A list only answers what a call costs, so the
    /// step is searched for.
    pub fn price_step(&self) -> Option<u64> {
        *self.price_step.get_or_init(|| {
            let rate = |input| Some(self.cost(&Usage::tokens(input, 0, 0, 0), Terms::default())? / input as f64);
            let usual = rate(LOWEST_STEP).filter(|rate| *rate > 0.0)?;
            let is_dear = |input| rate(input).is_some_and(|rate| rate / usual >= STEEP_RISE);
            let (mut cheap, mut dear) = (LOWEST_STEP, self.context_window.unwrap_or(LARGEST_WINDOW));
            if !is_dear(dear) {
                return None;
            }
            while cheap + 1 < dear {
                let middle = cheap.midpoint(dear);
                (cheap, dear) = if is_dear(middle) { (cheap, middle) } else { (middle, dear) };
            }
            Some(cheap)
        })
    }

    fn calculate(&self, usage: &Usage, Terms { tier, long_writes }: Terms) -> Option<PriceCalculation> {
        let mut tokens = genai_prices::Usage::from([
            (UsageKey::INPUT_TOKENS, (usage.input + usage.cache_read + usage.cache_write) as f64),
            (UsageKey::OUTPUT_TOKENS, usage.output as f64),
            (UsageKey::CACHE_READ_TOKENS, usage.cache_read as f64),
            (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write as f64),
        ]);
        if long_writes > 0 {
            tokens.insert(UsageKey::CACHE_WRITE_1H_TOKENS, long_writes as f64);
        }
        let request = PriceRequest::new(&self.model, &tokens).with_provider_id(&self.seller);
        let request = match tier {
            None => request,
            Some("batch") => request.with_price_context("processing", "batch"),
            Some("fast") => request.with_price_context("service_tier", "priority"),
            Some(tier) => request.with_price_context("service_tier", tier),
        };
        self.list.calculate(&request).ok()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Which {
    /// The newest list that has any of the vendor's models.
    Newest,
    BuiltIn,
}

/// The ids of a vendor's models that can drive an agent.
pub(super) fn listed_ids(lists: &PriceLists, which: Which, vendor: &Vendor) -> Vec<String> {
    let Some(seller) = &vendor.seller else { return Vec::new() };
    let is_fit = |id: &&str| vendor.serves(id) && !OTHER_TRADES.iter().any(|word| id.contains(word));
    let ids_on = |list: PriceList| -> Vec<String> {
        let models = list.providers().filter(|info| info.id() == seller).flat_map(|info| info.models());
        models.map(|model| model.id()).filter(is_fit).map(str::to_owned).collect()
    };
    match which {
        Which::Newest => lists.all().map(ids_on).find(|ids| !ids.is_empty()).unwrap_or_default(),
        Which::BuiltIn => ids_on(PriceList::BuiltIn),
    }
}

/// The cost at a configured price.
pub(super) fn cost_at(price: &Price, usage: &Usage, terms: Terms) -> f64 {
    let (read, write) = (price.cache_read.unwrap_or(price.input), price.cache_write.unwrap_or(price.input));
    let rated = [
        (usage.input, price.input),
        (usage.output, price.output),
        (usage.cache_read, read),
        (usage.cache_write - terms.long_writes, write),
        (terms.long_writes, write.max(price.input * LONG_WRITE_FACTOR)),
    ];
    rated.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum::<f64>() / MILLION
}
