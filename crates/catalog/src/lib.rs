//! Reads a project folder and compiles it, once, into an immutable [`Catalog`].
//!
//! Reading never stops at the first fault: every problem is reported, with its file and line.
//! Each reader declares its [`Keys`], and the [`json_schema`]s are written from them.
//! This crate neither judges nor runs a call.

mod argument_rules;
mod backing;
mod callbacks;
mod callers;
mod cases;
mod catalog;
mod chains;
mod connections;
mod cross_check;
pub mod document;
mod errors;
mod expression;
mod fields;
mod finding;
mod groups;
mod issuers;
pub mod json_schema;
mod keys;
mod mentions;
mod node;
mod observing;
mod offer;
mod pick;
mod plan_faults;
mod plans;
mod problem;
mod project_files;
mod projection;
mod quotas;
mod receptor;
mod repeats;
mod resilience;
mod safeguards;
mod saved_plans;
mod scenes;
mod secret;
mod setting;
mod settings;
mod tenants;
#[cfg(test)]
mod testing;
mod tool;
mod values;
mod versions;
mod wording;
mod written_schema;

pub use backing::Backing;
pub use callbacks::Callbacks;
pub use callers::{Caller, CallerKind, Patterns, Role, key_digest};
pub use cases::Case;
pub use catalog::{Catalog, Loaded};
pub use chains::Chain;
pub use connections::{Tls, Webhook};
pub use errors::Errors;
pub use expression::{Expression, ExpressionError, Scope, Sentence};
pub use fields::Fields;
pub use finding::{ChatApi, Embeddings, Endpoint, LocalModel, Router, Search};
pub use groups::Group;
pub use issuers::{Issuer, SignIn};
pub use keys::{Choices, Key, Keys, Shape};
pub use observing::{Observing, Sink, SinkTarget, Tuning, Weights};
pub use offer::Offer;
pub use pick::Pick;
pub use plan_faults::{PlanFault, reference_path};
pub use plans::Plans;
pub use problem::{Place, Problem, Severity};
pub use project_files::ProjectFiles;
pub use projection::Projection;
pub use quotas::{Budget, Coverage, Per, Period, RateLimit};
pub use reach_core::names::BASE;
pub use receptor::{Definition, Form, Operation, Receptor, ReceptorType, SharedKeys};
pub use repeats::{Repeats, Verify};
pub use resilience::{Breaker, Concurrency, Resilience, Retry};
pub use safeguards::{Effect, Lookup, Rule, Safeguards};
pub use scenes::Scene;
pub use secret::{GATEWAY, Secret, StoredSecrets, secret_variable, stored_name};
pub use setting::Setting;
pub use settings::{Limits, LoopGuard, Settings};
pub use tenants::Tenant;
pub use tool::{Level, Returns, Tool};
pub use wording::Wording;
