//! Who may do what. No rule means no access, any error in a check is a denial, and only this crate can permit a call.
//!
//! It knows nothing of how a request arrived or how a call is sent.

mod access;
mod approval;
mod hiding;
pub mod history;
mod needs;
pub mod notes;
mod objections;
pub mod origins;
pub mod quotas;
mod ruling;
pub mod sensitive;
mod session;
mod spelling;

pub use access::{Access, vouched};
pub use approval::{Standing, Tally, best_standing, is_foreign, may_decide, may_relay, standing};
pub use hiding::HiddenFields;
pub use needs::{Evidence, Need};
pub use ruling::{Demand, Ruled, Ruling};
pub use session::Session;
