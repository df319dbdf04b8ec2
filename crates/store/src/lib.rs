//! Calls and the audit log in one SQLite file, which several processes share.
//!
//! This crate knows nothing of the pipeline.

mod calls;
mod chain;
mod cipher;
mod facts;
mod history;
mod keys;
mod migrations;
mod presence;
mod spending;
mod sqlite;
mod tallies;
mod worker;

pub use sqlite::Sqlite;
