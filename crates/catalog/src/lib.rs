//! Reads a project folder and compiles it, once, into an immutable [`Catalog`].
//!
//! Reading never stops at the first fault: every problem is reported, with its file and line.
//! This crate knows nothing of calls.

mod argument_rules;
mod callers;
mod catalog;
pub mod document;
mod node;
mod problem;
mod projection;
mod receptor;
mod secret;
mod setting;
mod settings;
mod tool;
mod written_schema;

pub use callers::{Caller, CallerKind, Patterns, Role, key_digest};
pub use catalog::{Catalog, Loaded};
pub use problem::{Problem, Severity};
pub use projection::Projection;
pub use receptor::{Definition, Operation, Receptor, ReceptorType};
pub use secret::{Secret, secret_variable};
pub use setting::{Fields, Setting};
pub use settings::{Limits, Settings};
pub use tool::{Level, Returns, Tool};
