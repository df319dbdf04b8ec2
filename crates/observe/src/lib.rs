//! What the gateway remembers of calls that changed nothing.
//!
//! This crate knows nothing of front doors.

mod recorder;

pub use recorder::Recorder;
