//! When to try again. A budget for each receptor keeps retries from multiplying the load on one that is down.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use reach_catalog::Tool;
use reach_core::{Delivery, LinkError, locked};

/// The most retries that a receptor can have saved up, and those that it starts with.
const RESERVE: f64 = 20.0;

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// How much of its reserve each receptor has used.
#[derive(Default)]
pub(crate) struct Retries(Mutex<HashMap<String, f64>>);

impl Retries {
    /// Each call earns its receptor a part of a retry.
    pub(crate) fn earn(&self, tool: &Tool) {
        if let Some(used) = locked(&self.0).get_mut(&tool.receptor) {
            *used = (*used - tool.resilience.retry.budget).max(0.0);
        }
    }

    /// The pause before another attempt, if one is safe, may help, and can begin within `time`.
    pub(crate) fn pause(
        &self,
        tool: &Tool,
        error: &LinkError,
        retries_so_far: u32,
        time: Duration,
    ) -> Option<Duration> {
        let retry = tool.resilience.retry;
        let is_safe = tool.idempotent || error.delivery == Delivery::NeverSent;
        if !is_safe || !error.failure.retryable || retries_so_far >= retry.times {
            return None;
        }
        let longest =
            retry.delay.saturating_mul(2_u32.saturating_pow(retries_so_far)).min(LONGEST_PAUSE.max(retry.delay));
        let own = if retry.is_fixed { retry.delay } else { longest.mul_f64(fastrand::f64()) };
        let pause = own.max(Duration::from_millis(error.failure.retry_after_ms.unwrap_or(0)));
        if pause >= time || !self.spend(tool) {
            return None;
        }
        Some(pause)
    }

    fn spend(&self, tool: &Tool) -> bool {
        let mut receptors = locked(&self.0);
        let used = receptors.entry(tool.receptor.clone()).or_default();
        let has_one = *used + 1.0 <= RESERVE + 1e-9;
        if has_one {
            *used += 1.0;
        }
        has_one
    }
}
