//! What operators change with commands while the gateway runs: keys, pauses and rollouts. All are facts in the store.

pub(crate) mod cache;
pub(crate) mod grants;
pub mod keys;
pub mod pauses;
pub mod rollouts;
