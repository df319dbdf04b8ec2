//! Rate limits. Each allowance is a bucket that holds `calls` and fills again evenly.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use reach_catalog::{Catalog, RateLimit, Tool};
use reach_core::text::duration;
use reach_core::{Bucket, Call, Code, Failure, Message, json, locked};
use reach_policy::quotas::allowance;
use tokio::time::Instant;

use crate::traffic::cluster::Cluster;

/// When each allowance's bucket will be full again.
#[derive(Default)]
pub(super) struct Rates(Mutex<HashMap<String, Instant>>);

impl Rates {
    /// Takes one call from each allowance that covers `call`; or, if one is empty, from none.
    pub(super) async fn take(
        &self,
        cluster: &Cluster,
        catalog: &Catalog,
        tool: &Tool,
        call: &Call,
    ) -> Result<(), Failure> {
        let mut limits = Vec::new();
        let mut buckets = Vec::new();
        for limit in &catalog.rate_limits {
            let Some(allowance) = allowance(&limit.coverage, tool, call) else { continue };
            limits.push(limit);
            buckets.push(Bucket { name: json::digest(allowance), calls: limit.calls, every: limit.every });
        }
        if buckets.is_empty() {
            return Ok(());
        }
        let shared = match cluster.counters() {
            Some(counters) => counters.take(&buckets).await,
            None => None,
        };
        let taken = shared.unwrap_or_else(|| self.take_own(cluster.size(), buckets));
        taken.map_err(|(index, wait)| used_up(limits[index], wait))
    }

    /// Takes from this node's share of each bucket, which holds fewer calls and fills more slowly.
    /// If any is empty, it takes nothing, and gives the index of the one that is so for longest, and how long.
    fn take_own(&self, nodes: u32, buckets: Vec<Bucket>) -> Result<(), (usize, Duration)> {
        let now = Instant::now();
        let mut full_at = locked(&self.0);
        let mut after_taking = Vec::new();
        let mut longest = (0, Duration::ZERO);
        for (index, Bucket { name, calls, every }) in buckets.into_iter().enumerate() {
            let per_call = every * nodes / calls;
            let full = full_at.get(&name).map_or(now, |full| now.max(*full)) + per_call;
            let wait = (full - now).saturating_sub(every.max(per_call));
            if wait >= longest.1 {
                longest = (index, wait);
            }
            after_taking.push((name, full));
        }
        if !longest.1.is_zero() {
            return Err(longest);
        }
        full_at.extend(after_taking);
        Ok(())
    }

    pub(super) fn tidy(&self) {
        let now = Instant::now();
        locked(&self.0).retain(|_, full| *full > now);
    }
}

fn used_up(limit: &RateLimit, wait: Duration) -> Failure {
    let message =
        Message::RateLimited { limit: limit.coverage.name.clone(), calls: limit.calls, time: duration(limit.every) };
    Failure::for_now(Code::RateLimited, message, wait)
}
