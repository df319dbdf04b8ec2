//! The vocabulary of Agent-Reach as types, and the traits behind which I/O happens.
//!
//! This crate does no I/O and knows no protocol.

mod action;
mod audit;
mod call;
mod clock;
mod fact;
mod failure;
mod fields;
pub mod json;
mod link;
pub mod names;
pub mod plan;
mod redaction;
mod schema;
mod store;
pub mod text;

pub use action::{
    ActionRequest, ActionResult, Approval, Context, Omission, Particulars, Question, Repair, Routing, Status, Trimmed,
};
pub use audit::{AuditEvent, AuditQuery, AuditRecord, Checkpoint, Verification};
pub use call::{Call, Charge, Claim, Decision, Effort, Hold, Job, Outcome, Progress, Step, Verdict};
pub use clock::{Clock, SystemClock, later, millis, parse_duration};
pub use fact::{Change, Fact, FactKind};
pub use failure::{Code, Failure};
pub use fields::{FieldNames, MASK};
pub use link::{
    Arguments, Bounds, Delivery, Headway, Later, Link, LinkError, Listener, Permit, Principal, Receipt, Reply, Sequel,
    Services, Ticket, Unsendable,
};
pub use schema::{Definitions, Schema};
pub use store::{CallQuery, Entry, Opened, State, Store, StoreError};
