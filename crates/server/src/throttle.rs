//! Slows the guessing of credentials. Only refusals are held back, so no stranger can lock a caller out.

use std::sync::Mutex;
use std::time::Duration;

use reach_core::locked;
use tokio::time::{Instant, sleep};

/// After a quiet time, this many refusals go out at once.
const BURST: u32 = 20;

/// After those, one goes out this often.
const INTERVAL: Duration = Duration::from_millis(100);

/// A caller whose token has expired must still hear of it soon.
const LONGEST_DELAY: Duration = Duration::from_secs(2);

/// A leaky bucket for all addresses together, since a guesser can change its own.
#[derive(Default)]
pub(crate) struct Throttle {
    /// When the refusals so far will have leaked out.
    empty_at: Mutex<Option<Instant>>,
}

impl Throttle {
    /// Waits until one more refusal may go out.
    pub(crate) async fn wait_for_turn(&self) {
        let delay = self.add_refusal(Instant::now());
        if !delay.is_zero() {
            sleep(delay).await;
        }
    }

    fn add_refusal(&self, now: Instant) -> Duration {
        let mut empty_at = locked(&self.empty_at);
        let earlier = empty_at.map_or(Duration::ZERO, |at| at.saturating_duration_since(now));
        let backlog = (earlier + INTERVAL).min(BURST * INTERVAL + LONGEST_DELAY);
        *empty_at = Some(now + backlog);
        backlog.saturating_sub(BURST * INTERVAL)
    }
}
