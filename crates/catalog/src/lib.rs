//! Reads a project folder and compiles it, once, into an immutable [`Catalog`].
//!
//! Reading never stops at the first fault: every problem is reported, with its file and line.
//! This crate neither judges nor runs a call.

mod argument_rules;
mod backing;
mod callers;
mod cases;
mod catalog;
mod chains;
mod connections;
mod cross_check;
pub mod document;
mod expression;
mod finding;
mod groups;
mod issuers;
mod mentions;
mod node;
mod observing;
mod offer;
mod plans;
mod problem;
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
mod tool;
mod versions;
mod wording;
mod written_schema;

pub use backing::Backing;
pub use callers::{Caller, CallerKind, Patterns, Role, key_digest};
pub use cases::Case;
pub use catalog::{Catalog, Loaded};
pub use chains::Chain;
pub use connections::{Tls, Webhook};
pub use expression::{Expression, Scope, Sentence};
pub use finding::{ChatApi, Embeddings, Endpoint, LocalModel, Router, Search};
pub use groups::Group;
pub use issuers::{Issuer, SignIn};
pub use observing::{Observing, Sink, SinkTarget, Tuning, Weights};
pub use offer::Offer;
pub use plans::{PlanFault, Plans, reference_path};
pub use problem::{Place, Problem, Severity, nearest_hint};
pub use projection::{Pick, Projection};
pub use quotas::{Budget, Coverage, Per, Period, RateLimit};
pub use reach_core::names::BASE;
pub use receptor::{Definition, Operation, Receptor, ReceptorType};
pub use repeats::{Repeats, Verify};
pub use resilience::{Breaker, Concurrency, Resilience, Retry};
pub use safeguards::{Effect, Lookup, Rule, Safeguards};
pub use scenes::Scene;
pub use secret::{GATEWAY, Secret, StoredSecrets, secret_variable, stored_name};
pub use setting::{Fields, Setting};
pub use settings::{Limits, LoopGuard, Settings};
pub use tenants::Tenant;
pub use tool::{Level, Returns, Tool};
pub use wording::Wording;
