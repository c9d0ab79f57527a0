//! The wire contract of subagentd: its objects, its errors and the table of its operations.
//!
//! REST, JSON-RPC and the OpenAPI document all derive from [`operations`]. This crate does no I/O.

mod admin;
mod agents;
mod checks;
mod delegation;
mod error;
mod event;
mod markdown;
pub mod openapi;
pub mod operations;
mod output;
mod params;
mod pending;
mod run;
mod schedule;
mod spawn;
mod team;
pub mod text;
mod time;
mod tool;
mod transcript;
mod usage;
mod workflow;
mod worktree;

pub use admin::*;
pub use agents::*;
pub use checks::*;
pub use delegation::*;
pub use error::*;
pub use event::*;
pub use markdown::*;
pub use output::*;
pub use params::*;
pub use pending::*;
pub use run::*;
pub use schedule::*;
pub use spawn::*;
pub use team::*;
pub use tool::*;
pub use transcript::*;
pub use usage::*;
pub use workflow::*;
pub use worktree::*;

/// A JSON object whose keys the caller or the model chose.
pub type Object = serde_json::Map<String, serde_json::Value>;

/// Declares an enum whose variants are single words on the wire, in the database and in files.
macro_rules! words {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:tt,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }

            /// The variant that is written as `word`, in any letter case.
            pub fn parse(word: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.as_str().eq_ignore_ascii_case(word))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use words;
