//! The front doors: REST, and MCP over HTTP and stdio. None of them knows a link.

mod context;
mod formats;
mod guard;
mod http;
mod input;
pub mod mcp;
mod problem;
mod rest;

pub use formats::Format;
pub use http::serve;
