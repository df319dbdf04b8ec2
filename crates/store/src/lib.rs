//! Where calls and the audit log are kept: a SQLite file for the processes of one machine, or PostgreSQL for
//! several nodes. Redis counts those nodes' traffic.
//!
//! This crate knows nothing of the pipeline.

mod chain;
mod cipher;
mod digest;
mod files;
mod heads;
mod keys;
mod notes;
mod postgres;
mod records;
mod redis;
mod sqlite;
mod unreadable;

pub use postgres::Postgres;
pub use redis::Redis;
pub use sqlite::{Restored, Sqlite};

use reach_core::StoreError;

/// How many calls that are due are given at a time.
const DUE_CALLS: u32 = 1000;

/// The most facts in a page.
const FACT_PAGE: usize = 1000;

/// An error that may pass.
fn failed(error: impl std::fmt::Display) -> StoreError {
    StoreError::Unavailable(error.to_string())
}

/// An error about something stored that is not as it was written.
fn corrupt(error: impl std::fmt::Display) -> StoreError {
    StoreError::Corrupt(error.to_string())
}
