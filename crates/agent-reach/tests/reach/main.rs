//! Tests of the built `reach` binary through its own doors, in one binary to keep linking short.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a test fails by panicking")]

mod approvals;
mod architecture;
mod argument_rules;
mod arguments;
mod ask;
mod audit;
mod bodies;
mod chains;
mod check;
mod crashes;
mod credentials;
mod discriminators;
mod doors;
mod elicitation;
mod embeddings;
mod evaluation;
mod formats;
mod groups;
mod identity;
mod import;
mod init;
mod lifetimes;
mod mcp;
mod network;
mod pauses;
mod properties;
mod quotas;
mod references;
mod reload;
mod repeats;
mod resilience;
mod rest;
mod results;
mod routing;
mod rules;
mod search;
mod secrets;
mod simulation;
mod stopping;
mod support;
mod tampering;
mod upstream_faults;
mod wire;
