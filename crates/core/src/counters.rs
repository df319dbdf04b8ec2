//! The seam between the pipeline and whatever counts traffic for all nodes together.
//!
//! Nothing that keeps a write from repeating is counted here, so it may lose everything at any time.

use std::time::Duration;

use async_trait::async_trait;

/// Shared rate limits and concurrency counts. Where it gives no answer, a node keeps to its own share.
#[async_trait]
pub trait Counters: Send + Sync {
    /// Whether it has answered lately.
    fn is_up(&self) -> bool;

    /// Takes one call from each bucket; or from none, and gives the index of the one that is empty for longest, and how long.
    async fn take(&self, buckets: &[Bucket]) -> Option<Result<(), (usize, Duration)>>;

    /// Takes a place under each name, each of which has this many; or none, and gives the index of one that is full.
    async fn enter(&self, limits: &[(String, usize)]) -> Option<Result<Occupancy, usize>>;
}

/// Frees its places when it is dropped.
pub type Occupancy = Box<dyn Send + Sync>;

/// An allowance that holds `calls`, and fills again evenly in `every`.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the summary names them")]
pub struct Bucket {
    pub name: String,
    pub calls: u32,
    pub every: Duration,
}
