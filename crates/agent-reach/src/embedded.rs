//! The crate's API. Its types are its own, so that the other crates stay free to change.

pub(crate) mod caller;
pub(crate) mod gateway;
pub(crate) mod values;
