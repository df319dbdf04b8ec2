//! The press of a button in a notice, as any platform reports it.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;
use reach_core::Verdict;

pub(crate) const APPROVE: &str = "approve";
pub(crate) const REJECT: &str = "reject";

/// A press that the platform has signed, and that is fresh.
#[derive(Debug)]
pub struct Press {
    /// The same if the request is sent again, by the platform or by anybody who has seen it.
    pub id: String,
    /// The platform's id of whoever pressed.
    pub user: String,
    /// The call.
    pub call_id: String,
    /// The edition of it that the notice showed.
    pub edition: u32,
    /// Which button it was.
    pub verdict: Verdict,
}

/// Why a request is not taken for a platform's.
#[derive(Debug)]
pub enum Unbelieved {
    /// Its signature is missing or wrong, or it cannot be read.
    Forged,
    /// It was signed too long ago.
    Stale,
}

impl Press {
    /// How far the time of a press may be from the gateway's.
    pub const FRESH_FOR: Duration = Duration::from_secs(300);

    /// The press of the button `action` with this `value`, unless that is none of ours. `event` names the request.
    pub(crate) fn of(event: &[u8], user: &str, action: &str, value: &str) -> Option<Self> {
        let verdict = match action {
            APPROVE => Verdict::Approved,
            REJECT => Verdict::Rejected,
            _ => return None,
        };
        let (call_id, edition) = value.split_once(' ')?;
        let id = hex::encode(digest(&SHA256, event));
        Some(Self { id, user: user.to_owned(), call_id: call_id.to_owned(), edition: edition.parse().ok()?, verdict })
    }
}

pub(crate) fn button_value(call_id: &str, edition: u32) -> String {
    format!("{call_id} {edition}")
}

/// Refuses a request that was signed at this second since 1970, unless that is about `now`.
pub(crate) fn check_freshness(second: i64, now: Timestamp) -> Result<(), Unbelieved> {
    if now.as_second().abs_diff(second) <= Press::FRESH_FOR.as_secs() { Ok(()) } else { Err(Unbelieved::Stale) }
}
