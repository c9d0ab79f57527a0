//! The models of this server, and how a name finds one.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, PoisonError, RwLock};

use api::Code;
use api::text::one_line;
use reqwest::Url;

use super::config::{CatalogConfig, ModelConfig, ProviderConfig};
use super::http::is_loopback;
use super::price_list::PriceLists;
use super::prices::{Which, listed_ids};
use super::provider::Provider;
use super::refresh::Refresher;
use super::resolved::Model;
use super::vendor::{Env, Standing, Vendor, providers_in, variable};

const MAX_CACHED: usize = 256;
const MAX_NAME_BYTES: usize = 256;
const MAX_SUGGESTED: usize = 12;

const NO_PROVIDER: &str = "no model provider is configured: set ANTHROPIC_API_KEY, OPENAI_API_KEY, \
    OPENROUTER_API_KEY, GEMINI_API_KEY, another vendor's key or OLLAMA_HOST, or add a [providers] table to config.toml, \
    and restart the server; to try it without a key, run scripts/local-model";

/// How much of a model's id a name must be.
#[derive(Clone, Copy)]
enum Fit {
    Whole,
    Part,
}

pub struct Catalog {
    /// The most preferred comes first.
    providers: Vec<Arc<Provider>>,
    entries: BTreeMap<String, ModelConfig>,
    /// By their names in lower case.
    aliases: BTreeMap<String, String>,
    default: Option<String>,
    lists: Arc<PriceLists>,
    /// `None` when the price list is not to be fetched.
    refresher: Option<Refresher>,
    cache: RwLock<HashMap<String, Model>>,
}

impl Catalog {
    pub fn new(config: CatalogConfig, env: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        let from_file = !config.providers.is_empty();
        let in_file = config.providers.into_iter().map(|(name, provider)| (name, provider, Standing::Meant));
        let providers = ranked(if from_file { in_file.collect() } else { providers_in(env) }, env)?;

        let chosen = config.default_model.map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        let chosen = chosen.or_else(|| variable(env, "SUBAGENTD_DEFAULT_MODEL"));

        // An agent file's `sonnet` must not lead to an address that was set for another program.
        let is_in_use = |provider: &&Arc<Provider>| {
            provider.standing != Standing::Keyless
                || Arc::ptr_eq(provider, &providers[0])
                || chosen.as_ref().is_some_and(|name| points_at(name, provider))
        };
        // Those of the most preferred provider come last, and so count.
        let built_in = providers.iter().rev().filter(is_in_use).flat_map(|provider| {
            let aliases = provider.vendor.into_iter().flat_map(|vendor| &vendor.aliases);
            aliases.map(|(alias, id)| (alias.clone(), format!("{}/{id}", provider.name)))
        });
        let configured = config.aliases.into_iter().map(|(alias, target)| (alias.to_lowercase(), target));
        let aliases = built_in.chain(configured).collect();

        let url = Url::parse(config.list_url.as_deref().unwrap_or(genai_prices::REMOTE_DATA_URL)).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("catalog_url must be an http or https address")?;
        // Whoever uses only this machine expects nothing to leave it.
        let is_hosted = |provider: &Arc<Provider>| provider.missing_key.is_none() && !is_loopback(&provider.endpoint);
        let refresher = (config.list_file.is_some() && providers.iter().any(is_hosted)).then(|| Refresher::new(url));
        let lists = Arc::new(PriceLists::new(config.list_file, &providers));

        let (entries, cache) = (config.models, RwLock::default());
        let mut catalog = Self { providers, entries, aliases, default: None, lists, refresher, cache };
        catalog.default = catalog.choose_default(chosen);
        catalog.check(from_file, &config.fallback_models)?;
        Ok(catalog)
    }

    /// The model that `name` stands for: `provider/id`, an alias, or a part of the id of one known model.
    pub fn resolve(&self, name: &str) -> api::Result<Model> {
        if let Some(model) = self.cache.read().unwrap_or_else(PoisonError::into_inner).get(name) {
            return Ok(model.clone());
        }
        if self.providers.is_empty() {
            return Err(Code::NoModel.because(NO_PROVIDER));
        }
        let model = self.find(name).map_err(|problem| Code::UnknownModel.because(problem))?;
        if let Provider { name, missing_key: Some(key), .. } = model.provider() {
            return Err(
                Code::NoModel.because(format!("provider {name:?} has no key: set {key} and restart the server"))
            );
        }
        let mut cache = self.cache.write().unwrap_or_else(PoisonError::into_inner);
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        cache.insert(name.to_owned(), model.clone());
        Ok(model)
    }

    /// Like [`Self::resolve`], for a new run. A server that has just started may be about to learn of the model, so one
    /// that would be refused, or get no price, waits a few seconds for that. It blocks.
    pub fn resolve_for_spawn(&self, name: &str) -> api::Result<Model> {
        let resolved = self.resolve(name);
        match &self.refresher {
            Some(refresher) if resolved.as_ref().map_or(true, Model::is_missing_from_list) => {
                refresher.await_first_look();
                self.resolve(name)
            }
            _ => resolved,
        }
    }

    /// Those that its providers speak.
    pub fn protocols(&self) -> Vec<&'static str> {
        self.providers.iter().map(|provider| provider.protocol.as_str()).collect()
    }

    pub fn has_providers(&self) -> bool {
        !self.providers.is_empty()
    }

    /// It may block, like [`Self::resolve_for_spawn`].
    pub fn default_for_spawn(&self) -> api::Result<Model> {
        self.default_by(Self::resolve_for_spawn)
    }

    pub fn default_model(&self) -> api::Result<Model> {
        self.default_by(Self::resolve)
    }

    fn default_by(&self, resolve: fn(&Self, &str) -> api::Result<Model>) -> api::Result<Model> {
        match &self.default {
            _ if self.providers.is_empty() => Err(Code::NoModel.because(NO_PROVIDER)),
            Some(name) => resolve(self, name).map_err(|error| Code::NoModel.because(format!("default_model: {error}"))),
            None => Err(Code::NoModel.because(format!(
                "there is no default model: name a model in the call, or set default_model in config.toml or \
                 SUBAGENTD_DEFAULT_MODEL to \"{}/<id>\" (scripts/local-model serves one to try)",
                self.providers[0].name
            ))),
        }
    }

    /// The known models: the default, and then the others by id.
    pub fn list(&self) -> Vec<api::Model> {
        let id_of = |name: &String| self.find(name).ok().map(|model| model.id().to_owned());
        let default = self.default.as_ref().and_then(id_of);
        let aliases: Vec<_> = self.aliases.keys().map(|alias| (alias, id_of(alias))).collect();
        let describe = |model: Model| {
            let is_this = |id: &Option<String>| id.as_deref() == Some(model.id());
            api::Model {
                id: model.id().to_owned(),
                provider: model.provider().name.clone(),
                aliases: aliases.iter().filter(|(_, id)| is_this(id)).map(|&(alias, _)| alias.clone()).collect(),
                context_window: model.context_window(),
                price: model.price(),
                default: is_this(&default),
            }
        };
        let mut models: Vec<_> = self.all_known().into_iter().map(describe).collect();
        models.sort_by_key(|model| !model.default);
        models
    }

    pub(super) fn providers(&self) -> &[Arc<Provider>] {
        &self.providers
    }

    pub(super) fn lists(&self) -> &PriceLists {
        &self.lists
    }

    pub(super) fn refresher(&self) -> Option<&Refresher> {
        self.refresher.as_ref()
    }

    /// Names are looked up anew from now on. A run that is at work keeps the prices that it has.
    pub(super) fn forget_resolved(&self) {
        self.cache.write().unwrap_or_else(PoisonError::into_inner).clear();
    }

    fn choose_default(&self, chosen: Option<String>) -> Option<String> {
        let first = self.providers.first()?;
        if let Some(name) = chosen {
            return Some(self.owner_of(&name).map(|owner| format!("{}/{name}", owner.name)).unwrap_or(name));
        }
        let mut entries = self.entries.keys().filter(|id| self.by_id(id).is_some());
        match (entries.next(), entries.next()) {
            (Some(only), None) => Some(only.clone()),
            _ => first.vendor.map(|vendor| format!("{}/{}", first.name, vendor.default_model)),
        }
    }

    /// The provider of a default model whose `name` is a bare id that is not known. Such an id is most often that of a
    /// private server, so an address counts as much as a key here.
    fn owner_of(&self, name: &str) -> Option<&Provider> {
        if name.contains('/') || self.aliases.contains_key(&name.to_lowercase()) {
            return None;
        }
        let is_lesser = |provider: &Provider| provider.standing == Standing::LesserKey;
        let owner = self.providers.iter().min_by_key(|it| (it.missing_key.is_some(), is_lesser(it), rank(it)))?;
        // Vendors also sell the open models that people serve themselves.
        let is_private = !is_lesser(owner) && !owner.is_at_vendors_host();
        let mut known = self.fitting(name).into_iter().chain(self.by_maker(name));
        known.all(|model| is_private && is_lesser(model.provider())).then_some(&**owner)
    }

    /// Names are required to resolve only if the providers are `from_file`, since the environment differs between
    /// shells.
    fn check(&self, from_file: bool, fallbacks: &[String]) -> Result<(), String> {
        for (id, entry) in &self.entries {
            entry.check().map_err(|problem| format!("models.{id:?}: {problem}"))?;
            if !id.contains('/') || (from_file && self.by_id(id).is_none()) {
                return Err(format!("models.{id:?}: write it as \"provider/id\"; {}", self.provider_hint()));
            }
        }
        if from_file {
            for alias in self.aliases.keys() {
                self.check_name(alias).map_err(|problem| format!("aliases.{alias}: {problem}"))?;
            }
            if let Some(name) = &self.default {
                self.check_name(name).map_err(|problem| format!("default_model: {problem}"))?;
            }
            for name in fallbacks {
                self.check_name(name).map_err(|problem| format!("fallback_models: {problem}"))?;
            }
        }
        Ok(())
    }

    /// A name that only a fetched list has made ambiguous must not keep the server from starting.
    fn check_name(&self, name: &str) -> Result<(), String> {
        let Err(problem) = self.find(name) else { return Ok(()) };
        let part = self.unaliased(name.trim());
        if self.fitting(part).len() > 1 && self.fitting_on(Which::BuiltIn, Fit::Part, part).len() <= 1 {
            tracing::warn!(name, problem, "a configured name of a model cannot be used");
            return Ok(());
        }
        Err(problem)
    }

    fn find(&self, name: &str) -> Result<Model, String> {
        let name = name.trim();
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            return Err(format!("{:?} is not the name of a model; {}", one_line(name, 60), self.provider_hint()));
        }
        let name = self.unaliased(name);
        self.by_id(name).map_or_else(|| self.by_part(name), Ok)
    }

    fn unaliased<'a>(&'a self, mut name: &'a str) -> &'a str {
        // An alias may name another. The bound ends a circle of them.
        for _ in 0..self.aliases.len() {
            let Some(target) = self.aliases.get(&name.to_lowercase()) else { break };
            name = target;
        }
        name
    }

    fn by_id(&self, id: &str) -> Option<Model> {
        let (provider, name) = id.split_once('/').filter(|(_, name)| !name.is_empty())?;
        let named = |is_same: fn(&str, &str) -> bool| self.providers.iter().find(|p| is_same(&p.name, provider));
        let provider = named(str::eq).or_else(|| named(str::eq_ignore_ascii_case))?;
        let entry = self.entries.get(&format!("{}/{name}", provider.name)).copied().unwrap_or_default();
        Some(Model::new(provider.clone(), name, entry, self.lists.clone()))
    }

    fn by_part(&self, part: &str) -> Result<Model, String> {
        match &self.fitting(part)[..] {
            [only] => Ok(only.clone()),
            [] => self.by_maker(part).ok_or_else(|| {
                let known = some_of(self.all_known().iter());
                format!("there is no model {part:?}; {}; known models: {known}", self.provider_hint())
            }),
            several => Err(format!("{part:?} fits several models; choose one of {}", some_of(several.iter()))),
        }
    }

    /// A part is sought in the built-in list first, so that it keeps its meaning when a fetched list grows.
    fn fitting(&self, name: &str) -> Vec<Model> {
        use Which::{BuiltIn, Newest};
        let searches = [(Newest, Fit::Whole), (BuiltIn, Fit::Whole), (BuiltIn, Fit::Part), (Newest, Fit::Part)];
        let mut found = searches.into_iter().map(|(list, fit)| self.fitting_on(list, fit, name));
        found.find(|models| !models.is_empty()).unwrap_or_default()
    }

    fn fitting_on(&self, list: Which, fit: Fit, name: &str) -> Vec<Model> {
        // Vendors write the same version as 4.5 and as 4-5.
        let fold = |text: &str| text.to_lowercase().replace('.', "-");
        let wanted = fold(name);
        let fits = |model: &Model| match fit {
            Fit::Whole => fold(model.name()) == wanted,
            Fit::Part => fold(model.name()).contains(&wanted),
        };
        self.known_ids(list).iter().filter_map(|id| self.by_id(id)).filter(fits).collect()
    }

    /// Finds a listed model by another of its ids, such as one with a date, or one that is too recent to be listed.
    fn by_maker(&self, name: &str) -> Option<Model> {
        let maker = Vendor::of_model(name).filter(|_| !name.contains('/'))?;
        let provider = self.providers.iter().find(|it| it.vendor.is_some_and(|vendor| vendor.name == maker.name))?;
        self.by_id(&format!("{}/{name}", provider.name)).filter(|model| model.has_price() || model.is_recent())
    }

    fn all_known(&self) -> Vec<Model> {
        self.known_ids(Which::Newest).union(&self.known_ids(Which::BuiltIn)).filter_map(|id| self.by_id(id)).collect()
    }

    /// Those that the configuration names, and those on `list`.
    fn known_ids(&self, list: Which) -> BTreeSet<String> {
        let named = self.entries.keys().chain(self.aliases.values()).chain(&self.default);
        let listed = self.providers.iter().flat_map(|provider| {
            let ids = provider.vendor.into_iter().flat_map(|vendor| listed_ids(&self.lists, list, vendor));
            ids.map(|id| format!("{}/{id}", provider.name))
        });
        named.filter_map(|id| Some(self.by_id(id)?.id().to_owned())).chain(listed).collect()
    }

    fn provider_hint(&self) -> String {
        let names: Vec<_> = self.providers.iter().map(|provider| format!("{}/<id>", provider.name)).collect();
        if names.is_empty() { "no provider is configured".into() } else { format!("use {}", names.join(" or ")) }
    }
}

/// The most preferred comes first.
fn ranked(configs: Vec<(String, ProviderConfig, Standing)>, env: Env) -> Result<Vec<Arc<Provider>>, String> {
    let mut providers = Vec::new();
    for (name, config, standing) in configs {
        let provider = Provider::new(name.clone(), config, standing, env);
        providers.push(Arc::new(provider.map_err(|problem| format!("provider {name:?}: {problem}"))?));
    }
    providers.sort_by_key(|it| (it.missing_key.is_some(), it.standing, rank(it)));
    Ok(providers)
}

fn rank(provider: &Provider) -> usize {
    provider.vendor.map_or(usize::MAX, Vendor::rank)
}

/// Whether `name` is `provider/id`, or a built-in alias of this provider.
fn points_at(name: &str, provider: &Provider) -> bool {
    name.split_once('/').is_some_and(|(prefix, _)| prefix.eq_ignore_ascii_case(&provider.name))
        || provider.vendor.is_some_and(|vendor| vendor.aliases.contains_key(&name.to_lowercase()))
}

fn some_of<'a>(models: impl ExactSizeIterator<Item = &'a Model>) -> String {
    let count = models.len();
    let shown = models.take(MAX_SUGGESTED).map(Model::id).collect::<Vec<_>>().join(", ");
    match count {
        0 => "none".into(),
        1..=MAX_SUGGESTED => shown,
        _ => format!("{shown} and {} more (GET /v1/models lists them)", count - MAX_SUGGESTED),
    }
}
