//! The one outbox, for results that are posted to callers and for notices to approvers.
//!
//! A letter is stored before its call is, and sent until it is taken. So none is lost in a crash, though one may
//! arrive twice, under the same id. How a notice looks on each platform is for the crate `notices` to know.

pub(crate) mod callbacks;
pub(crate) mod courier;
pub(crate) mod delivery;
pub(crate) mod notices;
pub(crate) mod queue;
pub(crate) mod reminders;
mod turn;
