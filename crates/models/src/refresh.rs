//! Keeping the price list fresh, beside the runs and never in their way.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use api::Check;
use api::CheckTopic::Providers;
use reqwest::Url;
use reqwest::redirect::Policy;
use tokio::time::sleep;

use super::catalog::Catalog;
use super::failure::causes;
use super::http::http_client_for;
use super::price_list::release_freed_memory;

const HOUR: Duration = Duration::from_secs(3600);
const FRESH_FOR: Duration = Duration::from_secs(24 * 3600);
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);
/// The list takes about 1 MiB.
const MAX_LIST_BYTES: usize = 16 << 20;
/// For how long after the start a name that no list knows may wait for the first fetch.
const FIRST_FETCH_GRACE: Duration = Duration::from_secs(5);

pub(super) struct Refresher {
    url: Url,
    started_at: Instant,
    /// The cache was found fresh, or the first fetch is over.
    has_looked: Mutex<bool>,
    looked: Condvar,
}

impl Refresher {
    pub fn new(url: Url) -> Self {
        Self { url, started_at: Instant::now(), has_looked: Mutex::new(false), looked: Condvar::new() }
    }

    /// It blocks.
    pub fn await_first_look(&self) {
        let left = FIRST_FETCH_GRACE.saturating_sub(self.started_at.elapsed());
        let has_looked = self.has_looked.lock().unwrap_or_else(PoisonError::into_inner);
        drop(self.looked.wait_timeout_while(has_looked, left, |has_looked| !*has_looked));
    }

    fn note_looked(&self) {
        *self.has_looked.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.looked.notify_all();
    }

    async fn download(&self) -> Result<Vec<u8>, String> {
        let url = self.url.clone();
        // Loading the root certificates reads files.
        let build = move || http_client_for(&url).redirect(Policy::limited(5)).timeout(FETCH_TIMEOUT).build();
        let client = blocking(move || build().map_err(causes)).await?;
        let answer = client.get(self.url.clone()).send().await;
        let (mut response, mut json) = (answer.and_then(|it| it.error_for_status()).map_err(causes)?, Vec::new());
        while let Some(bytes) = response.chunk().await.map_err(causes)? {
            json.extend_from_slice(&bytes);
            if json.len() > MAX_LIST_BYTES {
                return Err(format!("it is over {} MiB", MAX_LIST_BYTES >> 20));
            }
        }
        Ok(json)
    }
}

impl Catalog {
    /// Fetches the price list whenever the cached one is a day old. It returns at once if that is turned off.
    pub async fn keep_fresh(self: Arc<Self>) {
        let Some(refresher) = self.refresher() else { return };
        loop {
            let pause = match self.age_of_list().and_then(|age| FRESH_FOR.checked_sub(age)) {
                // A suspended machine's timers stand still, so the age is looked at again soon.
                Some(left) => left.min(HOUR),
                None => {
                    match self.clone().refresh(refresher).await {
                        Ok(()) => tracing::info!("the price list has been refreshed"),
                        Err(fault) => tracing::warn!(fault, "the price list cannot be refreshed, so it stays as it is"),
                    }
                    HOUR
                }
            };
            refresher.note_looked();
            sleep(pause).await;
        }
    }

    /// Says where prices come from, if they are meant to be refreshed.
    pub(super) fn examine_list(&self) -> Option<Check> {
        let origin = self.refresher()?.url.origin().ascii_serialization();
        Some(Providers.ok(match self.age_of_list() {
            Some(age) => format!("prices are as {origin} listed them {} h ago", age.as_secs() / HOUR.as_secs()),
            None => format!("prices are the built-in ones, until a server has fetched those at {origin}"),
        }))
    }

    async fn refresh(self: Arc<Self>, refresher: &Refresher) -> Result<(), String> {
        let downloaded = refresher.download().await;
        blocking(move || {
            let replaced = downloaded.and_then(|json| self.lists().replace(json)).map(|()| self.forget_resolved());
            release_freed_memory();
            replaced
        })
        .await
    }

    fn age_of_list(&self) -> Option<Duration> {
        self.lists().file()?.metadata().ok()?.modified().ok()?.elapsed().ok()
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, String> + Send + 'static) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}
