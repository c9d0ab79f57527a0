//! Models: which ones there are, what they cost, and how to talk to them.
//!
//! A [`Catalog`] turns a name into a [`Model`], and a [`Session`] holds one conversation with it. Each protocol
//! (`chat`, `responses`, `messages`) adds only an encoder of requests and a decoder of streams.

mod backoff;
mod catalog;
mod chat;
mod checkup;
mod config;
mod draft;
mod encoder;
mod failure;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod http;
mod json;
mod key;
mod messages;
mod meter;
mod ollama;
mod price_list;
mod prices;
mod profile;
mod provider;
mod refresh;
mod relay;
mod remedy;
mod renames;
mod request;
mod resolved;
mod responses;
mod retry;
pub mod schema;
mod session;
mod sse;
mod stream;
#[cfg(test)]
mod tests;
mod ticket;
mod trial;
mod vendor;
mod window;
mod wording;

pub use catalog::Catalog;
pub use config::{CatalogConfig, ModelConfig, Protocol, ProviderConfig};
pub use encoder::SessionOptions;
pub use failure::{Failure, FailureKind};
pub use http::{http_client, http_client_for, is_loopback};
pub use relay::{Head, Refusal, Relay};
pub use resolved::Model;
pub use retry::RetryPolicy;
pub use session::Session;
pub use ticket::Ticket;
pub use vendor::provider_variables;
