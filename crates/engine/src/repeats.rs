//! Tells a repeated write from a new one.
//!
//! With a key or an `identity`, somebody has said which writes are the same. Without either, equal arguments may be
//! a retry or a new wish. A success is then replayed only straight away; later, the write is sent again if that is
//! harmless, and otherwise its caller is asked.

pub(crate) mod claims;
pub(crate) mod deduplicate;
pub(crate) mod fingerprint;
pub(crate) mod plans;
mod recency;
pub(crate) mod replay;
mod resends;
pub(crate) mod wording;
