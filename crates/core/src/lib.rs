//! The vocabulary of Agent-Reach as types, and the traits behind which I/O happens.
//!
//! This crate does no I/O and knows no protocol.

mod action;
mod audit;
mod call;
mod clock;
mod failure;
pub mod json;
mod link;
pub mod names;
mod schema;
mod store;
pub mod text;

pub use action::{ActionRequest, ActionResult, Approval, Context, Omission, Question, Repair, Status, Trimmed};
pub use audit::{AuditEvent, AuditQuery, AuditRecord};
pub use call::{Call, Decision, Hold, Outcome, Progress, Verdict};
pub use clock::{Clock, SystemClock, later};
pub use failure::{Code, Failure};
pub use link::{Arguments, Bounds, Delivery, Link, LinkError, Permit, Reply, Unsendable};
pub use schema::{Definitions, Schema};
pub use store::{CallQuery, Entry, Opened, State, Store, StoreError};
