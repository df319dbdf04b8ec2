//! The engine's side of the stored calls: committing their moves, reading them, and holding their leases.

pub(crate) mod commits;
pub(crate) mod housekeeping;
pub(crate) mod leases;
pub(crate) mod reader;
pub(crate) mod watches;
