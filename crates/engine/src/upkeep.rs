//! The work that no request asks for.

pub(crate) mod chores;
pub(crate) mod rollout_guard;
pub(crate) mod supervisor;
