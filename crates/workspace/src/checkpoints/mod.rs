//! Checkpoints: what a folder held before and after each call that may have changed it.
//!
//! They are kept in the server's home, as objects that are named by their content, and owe nothing to the folder's own
//! repository, if it has one. What is not `async` here blocks.

mod apply;
mod collect;
mod index;
mod listing;
mod names;
mod preload;
mod recorder;
mod replay;
mod rewinds;
mod stamp;
mod store;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod tracker;
mod transfer;
mod tree;
mod warnings;

pub use apply::{Applied, NotApplied};
pub use recorder::Recorder;
pub use store::Store;
pub use tracker::{Pins, Taken, Tracked, Tracker};
pub(crate) use tree::{Change, Kind, Version};

/// A larger file is not checkpointed.
pub(crate) const MAX_FILE_BYTES: u64 = 32 << 20;
