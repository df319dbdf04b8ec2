//! The work on calls that are in the store: sending them, deciding them, following them, and ending their doubts.

mod approval;
pub(crate) mod background;
mod correction;
pub(crate) mod decisions;
pub(crate) mod doubt;
pub(crate) mod hearing;
pub(crate) mod jobs;
pub(crate) mod sending;
pub(crate) mod sweep;
pub(crate) mod withdrawal;
