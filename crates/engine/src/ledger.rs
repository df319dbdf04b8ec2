//! The engine's side of the stored calls: committing their moves, holding their leases, and waiting for them.

pub(crate) mod commits;
pub(crate) mod leases;
mod watches;
