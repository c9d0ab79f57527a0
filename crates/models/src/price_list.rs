//! The price lists: the one that was last fetched, and the one that is compiled in. Both are of `genai-prices`.
//!
//! A whole list takes megabytes once it is decoded. So each is opened only for a model that could be on it, and of the
//! fetched one only the sellers are kept that this server's providers can reach.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use genai_prices::Calculator;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::provider::Provider;
use super::vendor::Vendor;

pub(super) struct PriceLists {
    /// Where the fetched list is cached, whole.
    file: Option<PathBuf>,
    /// The sellers of the providers' vendors and, if one is a gateway, those of all makers.
    sellers: Vec<&'static str>,
    /// Of the providers whose seller only their address can tell.
    addresses: Vec<String>,
    /// `None` until it is first needed.
    fetched: Mutex<Option<Option<Arc<Calculator>>>>,
    edition: AtomicU64,
}

#[derive(Clone)]
pub(super) enum PriceList {
    Fetched(Arc<Calculator>),
    BuiltIn,
}

/// The fields that pricing needs.
#[derive(Serialize, Deserialize)]
struct Seller<'a> {
    id: String,
    name: String,
    api_pattern: String,
    fallback_model_providers: Option<Vec<String>>,
    #[serde(borrow)]
    models: Vec<&'a RawValue>,
}

impl PriceLists {
    pub fn new(file: Option<PathBuf>, providers: &[Arc<Provider>]) -> Self {
        let gateways = || providers.iter().filter(|provider| provider.vendor.is_none());
        let makers = Vendor::all().filter(|vendor| vendor.makes_models() && gateways().next().is_some());
        let vendors = providers.iter().filter_map(|provider| provider.vendor).chain(makers);
        Self {
            file,
            sellers: vendors.filter_map(|vendor| vendor.seller.as_deref()).collect(),
            addresses: gateways().filter_map(|provider| provider.hosted_address()).map(str::to_owned).collect(),
            fetched: Mutex::default(),
            edition: AtomicU64::new(1),
        }
    }

    pub fn file(&self) -> Option<&PathBuf> {
        self.file.as_ref()
    }

    /// Starts at 1, and rises with each fetched list.
    pub fn edition(&self) -> u64 {
        self.edition.load(SeqCst)
    }

    /// The newest first. The built-in one is opened only when it is looked into.
    pub fn all(&self) -> impl Iterator<Item = PriceList> + use<> {
        let fetched = self.fetched().get_or_insert_with(|| self.read_file()).clone();
        fetched.map(PriceList::Fetched).into_iter().chain([PriceList::BuiltIn])
    }

    /// Takes a list that has just been fetched, unless it is none. It blocks.
    pub fn replace(&self, json: Vec<u8>) -> Result<(), String> {
        let list = self.decode(&json)?;
        let stored = self.file.as_ref().map_or(Ok(()), |file| {
            let draft = file.with_extension(format!("{:x}", rand::random::<u32>()));
            let stored = std::fs::write(&draft, &json).and_then(|()| std::fs::rename(&draft, file));
            stored.inspect_err(|_| drop(std::fs::remove_file(&draft)))
        });
        if let Err(error) = &stored {
            tracing::warn!(%error, "the price list cannot be cached");
        }
        let mut fetched = self.fetched();
        *fetched = (fetched.is_some() || stored.is_err()).then(|| Some(Arc::new(list)));
        self.edition.fetch_add(1, SeqCst);
        Ok(())
    }

    fn read_file(&self) -> Option<Arc<Calculator>> {
        let decoded = self.decode(&std::fs::read(self.file.as_ref()?).ok()?);
        release_freed_memory();
        decoded.inspect_err(|fault| tracing::warn!(fault, "the cached price list is ignored")).ok().map(Arc::new)
    }

    fn decode(&self, json: &[u8]) -> Result<Calculator, String> {
        let mut sellers: Vec<Seller> =
            serde_json::from_slice(json).map_err(|error| format!("it is no list: {error}"))?;
        if sellers.iter().all(|seller| seller.models.is_empty()) {
            return Err("it lists no model".into());
        }
        let reached = sellers.iter().filter(|seller| self.reaches(seller));
        let wanted: Vec<String> = reached
            .flat_map(|seller| seller.fallback_model_providers.iter().flatten().chain([&seller.id]))
            .cloned()
            .collect();
        sellers.retain(|seller| wanted.contains(&seller.id));
        calculator(&sellers).or_else(|_| {
            // A newer list may price a model in a way that this version does not know, which must not cost the others.
            for seller in &mut sellers {
                let models = std::mem::take(&mut seller.models);
                seller.models =
                    models.into_iter().filter(|model| calculator(&[seller.with(&[model])]).is_ok()).collect();
            }
            calculator(&sellers)
        })
    }

    fn reaches(&self, seller: &Seller) -> bool {
        let is_at = |address: &String| {
            calculator(&[seller.with(&[])])
                .is_ok_and(|list| matches!(list.find_provider(None, Some(address)), Ok(Some(_))))
        };
        self.sellers.contains(&seller.id.as_str()) || self.addresses.iter().any(is_at)
    }

    fn fetched(&self) -> MutexGuard<'_, Option<Option<Arc<Calculator>>>> {
        self.fetched.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Seller<'_> {
    fn with<'m>(&self, models: &[&'m RawValue]) -> Seller<'m> {
        let (id, name, api_pattern) = (self.id.clone(), self.name.clone(), self.api_pattern.clone());
        Seller { id, name, api_pattern, fallback_model_providers: None, models: models.to_vec() }
    }
}

fn calculator(sellers: &[Seller]) -> Result<Calculator, String> {
    let json = serde_json::to_vec(sellers).map_err(|error| error.to_string())?;
    Calculator::from_json(json).map_err(|error| error.to_string())
}

impl Deref for PriceList {
    type Target = Calculator;

    fn deref(&self) -> &Calculator {
        static BUILT_IN: OnceLock<&Calculator> = OnceLock::new();
        match self {
            Self::Fetched(list) => list,
            Self::BuiltIn => BUILT_IN.get_or_init(|| {
                let list = Calculator::bundled();
                release_freed_memory();
                list
            }),
        }
    }
}

/// Decoding a list leaves megabytes of freed memory beneath it, which glibc would keep for good.
pub(super) fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "only glibc's own function can do this, and it has no preconditions")]
    {
        unsafe extern "C" {
            safe fn malloc_trim(keep_bytes: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}
