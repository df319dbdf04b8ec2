//! Turns the arguments that a model wrote into final arguments, or into questions.
//!
//! A value is repaired only where it has one meaning, and each repair is reported. This crate
//! does no I/O: the time and the caller's context are passed in.

mod absence;
mod annotations;
mod contract;
mod convert;
mod dates;
mod formats;
mod path;
mod questions;
mod repair;
mod report;
mod rules;
mod shape;
mod validator;
mod wording;

pub use contract::{Circumstances, Contract, ContractError, Origin, Prepared};
pub use formats::Format;
pub use rules::{Binding, Rule, Supplied};
pub use validator::{MAX_STEPS, SchemaFault, Validator, schema_faults};
