//! Where a run works: its files, its sandbox and processes, and the built-in tools that act on them.

pub mod checkpoints;
pub mod encoding;
#[doc(hidden)]
pub mod fixture;
pub mod ignores;
pub mod network;
pub mod process;
mod procfs;
pub mod remote;
pub mod repository;
pub mod resources;
pub mod sandbox;
pub mod status;
pub mod tools;
pub mod worktree;
