//! The pipeline that every call passes through, and the life of a call that is stored.
//!
//! It knows no one link, store or front door.

mod decision;
mod engine;
mod intake;
mod ledger;
mod lookup;
mod pipeline;
mod result;
mod shape;
mod trim;
mod upkeep;

pub use engine::{Engine, EngineError};
pub use lookup::{Page, Viewer};
pub use trim::View;
