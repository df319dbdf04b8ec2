//! One module per protocol: its settings, its discovery and its sending. None knows of policy.

mod address;
mod agent;
mod attempt;
mod echoes;
mod fault;
mod graphql;
mod grpc;
mod http;
pub mod import;
mod mcp;
mod offers;
pub mod openapi;
mod parameters;
mod process;
mod program;
mod queue;
mod sql;

use reach_catalog::ReceptorType;

/// Every value that a receptor's `type` can have.
pub const TYPES: &[&dyn ReceptorType] = &[
    &http::Written,
    &openapi::Imported,
    &mcp::Mcp,
    &sql::Sql,
    &graphql::GraphQl,
    &grpc::Grpc,
    &queue::Queue,
    &process::Process,
    &agent::Agent,
];
