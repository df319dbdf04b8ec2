//! The one outbox, for results that are posted to callers and for notices to approvers.
//!
//! A letter is stored before its call is, and sent until it is taken. So none is lost in a crash, though one may
//! arrive twice, under the same id. A new way to reach approvers goes into `channels.rs`.

pub(crate) mod callbacks;
mod channels;
pub(crate) mod courier;
pub(crate) mod delivery;
pub(crate) mod notices;
pub(crate) mod queue;
