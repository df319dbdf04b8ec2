//! Rate limits. Each allowance is a bucket that holds `calls` and fills again evenly.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use reach_catalog::{Catalog, RateLimit, Tool};
use reach_core::text::duration;
use reach_core::{Bucket, Call, Code, Failure, json, locked};
use reach_policy::quotas::allowance;
use tokio::time::Instant;

use super::Cluster;

/// When each allowance's bucket will be full again.
#[derive(Default)]
pub(crate) struct Rates(Mutex<HashMap<String, Instant>>);

impl Rates {
    /// Takes one call from each allowance that covers `call`; or, if one is empty, from none.
    pub(crate) async fn take(
        &self,
        cluster: &Cluster,
        catalog: &Catalog,
        tool: &Tool,
        call: &Call,
    ) -> Result<(), Failure> {
        let bucket = |limit: &RateLimit| {
            Some(Bucket {
                name: json::digest(allowance(&limit.coverage, tool, call)?),
                calls: limit.calls,
                every: limit.every,
            })
        };
        let (limits, buckets): (Vec<_>, Vec<_>) =
            catalog.rate_limits.iter().filter_map(|limit| Some((limit, bucket(limit)?))).unzip();
        let shared = match cluster.counters() {
            _ if buckets.is_empty() => return Ok(()),
            Some(counters) => counters.take(&buckets).await,
            None => None,
        };
        shared.unwrap_or_else(|| self.take_own(cluster, buckets)).map_err(|(index, wait)| {
            let RateLimit { coverage, calls, every } = limits[index];
            let message = format!("The rate limit `{}` allows {calls} calls in {}.", coverage.name, duration(*every));
            Failure::for_now(Code::RateLimited, message, wait)
        })
    }

    /// This node's share of a bucket holds fewer calls, and fills more slowly.
    fn take_own(&self, cluster: &Cluster, buckets: Vec<Bucket>) -> Result<(), (usize, Duration)> {
        let (now, nodes, mut full_at) = (Instant::now(), cluster.nodes(), locked(&self.0));
        let after = |Bucket { name, calls, every }| {
            let per_call = every * nodes / calls;
            let full = full_at.get(&name).map_or(now, |full| now.max(*full)) + per_call;
            (name, full, (full - now).saturating_sub(every.max(per_call)))
        };
        let after: Vec<_> = buckets.into_iter().map(after).collect();
        if let Some(empty) = after
            .iter()
            .map(|(.., wait)| *wait)
            .enumerate()
            .max_by_key(|(_, wait)| *wait)
            .filter(|(_, wait)| !wait.is_zero())
        {
            return Err(empty);
        }
        full_at.extend(after.into_iter().map(|(name, full, _)| (name, full)));
        Ok(())
    }

    pub(super) fn tidy(&self) {
        let now = Instant::now();
        locked(&self.0).retain(|_, full| *full > now);
    }
}
