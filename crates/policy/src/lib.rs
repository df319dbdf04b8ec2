//! Who may do what. No rule means no access, any error in a check is a denial, and only this crate can permit a call.
//!
//! It knows nothing of how a request arrived or how a call is sent.

mod access;
mod approval;
mod demand;
pub mod grants;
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
mod summary;

pub use access::{Access, vouched};
pub use approval::{
    Standing, Tally, best_standing, is_foreign, may_decide, may_relay, may_withdraw, sees_secrets, standing,
};
pub use demand::{Account, Demand};
pub use hiding::HiddenFields;
pub use needs::{Evidence, Need};
pub use ruling::{Ruled, Ruling};
pub use session::Session;
