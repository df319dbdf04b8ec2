//! Rate limits. Each allowance is a bucket that holds `calls` and fills again evenly.

use std::collections::HashMap;
use std::sync::Mutex;

use reach_catalog::{Catalog, Tool};
use reach_core::text::duration;
use reach_core::{Call, Code, Failure, json};
use reach_policy::quotas::allowance;
use tokio::time::Instant;

use super::locked;

/// When each allowance's bucket will be full again.
#[derive(Default)]
pub(crate) struct Rates(Mutex<HashMap<String, Instant>>);

impl Rates {
    /// Takes one call from each allowance that covers `call`; or, if one is empty, from none.
    pub(crate) fn take(&self, catalog: &Catalog, tool: &Tool, call: &Call) -> Result<(), Failure> {
        let covering = catalog
            .rate_limits
            .iter()
            .filter_map(|limit| Some((limit, json::digest(allowance(&limit.coverage, tool, call)?))));
        let (covering, now): (Vec<_>, _) = (covering.collect(), Instant::now());
        let mut buckets = locked(&self.0);
        let after: Vec<_> = covering
            .into_iter()
            .map(|(limit, key)| {
                (limit, buckets.get(&key).map_or(now, |full| now.max(*full)) + limit.every / limit.calls, key)
            })
            .collect();
        let waits = after.iter().map(|(limit, full, _)| (limit, (*full - now).saturating_sub(limit.every)));
        if let Some((limit, wait)) = waits.max_by_key(|(_, wait)| *wait).filter(|(_, wait)| !wait.is_zero()) {
            let message = format!(
                "The rate limit `{}` allows {} calls in {}.",
                limit.coverage.name,
                limit.calls,
                duration(limit.every)
            );
            return Err(Failure::for_now(Code::RateLimited, message, wait));
        }
        buckets.extend(after.into_iter().map(|(_, full, key)| (key, full)));
        Ok(())
    }

    pub(super) fn tidy(&self) {
        let now = Instant::now();
        locked(&self.0).retain(|_, full| *full > now);
    }
}
