//! The pipeline that every call passes through, and the life of a call that is stored.
//!
//! It knows no one link, store or front door.

mod accounts;
mod answering;
mod background;
mod callbacks;
mod cancelling;
mod decision;
mod doubt;
mod engine;
mod fallback;
mod finding;
mod groups;
mod intake;
mod jobs;
mod judgement;
pub mod keys;
mod ledger;
pub mod pauses;
mod pipeline;
mod plans;
mod rehearsal;
mod repeats;
mod result;
mod sending;
mod shape;
mod traffic;
mod trim;
mod upkeep;
mod viewing;

pub use callbacks::{Callback, Courier, Parcel};
pub use decision::Answer;
pub use engine::{Engine, EngineError};
pub use rehearsal::{Rehearsal, rehearse_case};
pub use trim::View;
pub use viewing::{Page, Viewer};
