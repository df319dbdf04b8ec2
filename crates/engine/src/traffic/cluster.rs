//! The nodes with which this one shares its limits.

use std::sync::{Arc, OnceLock};

use reach_core::{Counters, Nodes};

pub(super) struct Cluster {
    nodes: Arc<dyn Nodes>,
    counters: OnceLock<Arc<dyn Counters>>,
}

impl Cluster {
    pub(super) fn new(nodes: Arc<dyn Nodes>) -> Self {
        Self { nodes, counters: OnceLock::new() }
    }

    pub(super) fn count_with(&self, counters: Arc<dyn Counters>) {
        _ = self.counters.set(counters);
    }

    /// What counts for all nodes together, if there is such a thing and it answers.
    pub(super) fn counters(&self) -> Option<&dyn Counters> {
        self.counters.get().map(AsRef::as_ref).filter(|counters| counters.is_up())
    }

    pub(super) fn size(&self) -> u32 {
        self.nodes.nodes().unwrap_or(1)
    }

    /// This node's share of `limit`. It is one at least, or the node could serve nothing.
    pub(super) fn share_of(&self, limit: usize) -> usize {
        (limit / self.size() as usize).max(1)
    }
}
