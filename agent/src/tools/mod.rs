//! The built-in tools, which act on a run's workspace.

mod tool;

pub use tool::Tool;
