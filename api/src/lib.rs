//! The wire contract of subagentd: its objects, its errors and the table of its operations.
//!
//! REST, JSON-RPC and the OpenAPI document all derive from [`operations`]. This crate does no I/O.
//!
//! What stays compatible between releases is the JSON. The Rust items serve the `subagentd` binary, and gain fields and
//! variants with it.

mod admin;
mod agents;
mod attachment;
mod checkout;
mod checks;
mod error;
mod event;
mod gate;
mod hook;
mod json;
mod markdown;
mod mention;
mod notification;
pub mod openapi;
pub mod operations;
mod output;
mod params;
mod pending;
mod plan;
mod publish;
mod repo;
mod rewind;
mod run;
mod runner;
mod schedule;
mod spawn;
mod team;
pub mod text;
mod time;
mod tool;
mod transcript;
mod usage;
mod words;
mod workflow;
mod worktree;

pub use admin::*;
pub use agents::*;
pub use attachment::*;
pub use checkout::*;
pub use checks::*;
pub use error::*;
pub use event::*;
pub use gate::*;
pub use hook::*;
pub use json::*;
pub use markdown::*;
pub use mention::*;
pub use notification::*;
pub use output::*;
pub use params::*;
pub use pending::*;
pub use plan::*;
pub use publish::*;
pub use repo::*;
pub use rewind::*;
pub use run::*;
pub use runner::*;
pub use schedule::*;
pub use spawn::*;
pub use team::*;
pub use time::Seconds;
pub use tool::*;
pub use transcript::*;
pub use usage::*;
use words::words;
pub use workflow::*;
pub use worktree::*;

/// A JSON object whose keys the caller or the model chose.
pub type Object = serde_json::Map<String, serde_json::Value>;

/// It changes with any of this crate's sources.
pub const SOURCE_DIGEST: &str = env!("SOURCE_DIGEST");
