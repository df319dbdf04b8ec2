//! Tests of the built `reach` binary through its own doors, in one binary to keep linking short.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod approvals;
mod architecture;
mod arguments;
mod audit;
mod check;
mod credentials;
mod formats;
mod import;
mod init;
mod lifetimes;
mod mcp;
mod properties;
mod rest;
mod results;
mod support;
mod upstream_faults;
mod wire;
