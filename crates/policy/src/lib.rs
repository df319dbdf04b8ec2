//! Who may do what. No rule means no access, and only this crate can permit a call.
//!
//! It knows nothing of how a request arrived or how a call is sent.

mod access;
mod approval;

pub use access::{Access, Ruling};
pub use approval::{Standing, may_decide, standing};
