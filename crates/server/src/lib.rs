//! The front doors: REST, and MCP over HTTP and stdio. None of them knows a link.

mod connect;
mod context;
mod formats;
mod guard;
mod http;
mod identity;
mod input;
mod key_sets;
pub mod mcp;
mod problem;
mod rest;
mod search;
mod tls;

pub use formats::Format;
pub use http::serve;
pub use identity::{Identities, Unidentified};
pub use search::{DEFAULT_HITS, found};
pub use tls::check_tls;
