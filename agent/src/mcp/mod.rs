//! MCP servers, whose tools agents may use.

mod config;

pub use config::{Connection, ServerConfig};
