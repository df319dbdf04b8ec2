//! Who is given memory, and who waits.
//!
//! A request may take a pool past its size as long as the others fit into both pools. So one request at most exceeds
//! them, and there is no deadlock: whoever grew last can always grow again. Replies have a pool apart from requests,
//! since a request may be waiting for the place of the very call whose reply needs room. Small ones have a third.

use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use super::{NoRoom, reply_weight};
use crate::json::Size;
use crate::locked;

/// The most that a share may need and still count as small.
pub(super) const SMALL: usize = 1 << 20;

/// The memory of one gateway. It gives any amount until its limits are set.
#[derive(Clone, Default)]
pub struct Memory(Arc<Pools>);

#[derive(Default)]
struct Pools {
    state: Mutex<State>,
    changed: Notify,
}

struct State {
    sizes: Amounts,
    used: Amounts,
    largest_reply: usize,
    /// How many replies to writes are waiting.
    urgent: usize,
}

/// Bytes in each of the pools.
#[derive(Clone, Copy, Default)]
pub(super) struct Amounts {
    small: usize,
    pub(super) requests: usize,
    pub(super) replies: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Request,
    Reply,
}

/// A share's wish to grow.
pub(super) struct Demand {
    pub(super) kind: Kind,
    pub(super) bytes: usize,
    /// What its request has already.
    pub(super) own: Amounts,
    pub(super) is_small: bool,
    pub(super) is_urgent: bool,
}

/// Keeps new replies to reads back until it is dropped.
struct Precedence<'a>(&'a Pools);

impl Memory {
    /// Puts `limits.memory` and `limits.reply` in force.
    pub fn set_limits(&self, memory: usize, reply: usize) {
        let mut state = locked(&self.0.state);
        let eighth = memory / 8;
        state.sizes = Amounts { small: 2 * eighth, requests: 3 * eighth, replies: 3 * eighth };
        state.largest_reply = reply_weight(Size::limit(reply));
        self.0.changed.notify_waiters();
    }

    pub(super) fn largest_reply(&self) -> usize {
        locked(&self.0.state).largest_reply
    }

    /// What `demand` is given, unless it must wait.
    pub(super) fn take(&self, demand: Demand) -> Option<Amounts> {
        let mut state = locked(&self.0.state);
        let taken = state.offer(&demand)?;
        state.used.add(taken);
        Some(taken)
    }

    /// Counts `bytes` of a reply, whether or not they fit.
    pub(super) fn take_anyway(&self, bytes: usize) -> Amounts {
        let taken = Amounts { replies: bytes, ..Amounts::default() };
        locked(&self.0.state).used.add(taken);
        taken
    }

    pub(super) fn give_back(&self, amounts: Amounts) {
        if amounts.total() > 0 {
            locked(&self.0.state).used.subtract(amounts);
            self.0.changed.notify_waiters();
        }
    }

    /// Calls `try_take` after each change, until it has succeeded.
    pub(super) async fn wait_until(
        &self,
        is_urgent: bool,
        try_take: impl Fn() -> Result<bool, NoRoom>,
    ) -> Result<(), NoRoom> {
        let _precedence = is_urgent.then(|| Precedence::claim(&self.0));
        loop {
            // It hears of every change from here on, so none is missed between trying and waiting.
            let changed = self.0.changed.notified();
            if try_take()? {
                return Ok(());
            }
            changed.await;
        }
    }
}

impl State {
    fn offer(&self, demand: &Demand) -> Option<Amounts> {
        let nothing = Amounts::default();
        if demand.is_small && self.used.small + demand.bytes <= self.sizes.small {
            return Some(Amounts { small: demand.bytes, ..nothing });
        }
        let others_fill_requests = self.used.requests - demand.own.requests > self.sizes.requests;
        let others_fill_replies = self.used.replies - demand.own.replies > self.sizes.replies;
        let exceeds_requests = self.used.requests.saturating_add(demand.bytes) > self.sizes.requests;
        let exceeds_replies = self.used.replies.saturating_add(demand.bytes) > self.sizes.replies;
        match demand.kind {
            Kind::Request if others_fill_requests || (exceeds_requests && others_fill_replies) => None,
            Kind::Request => Some(Amounts { requests: demand.bytes, ..nothing }),
            Kind::Reply if others_fill_replies => None,
            // Losing the reply to a write would leave a doubt, so that waits for no request.
            Kind::Reply if exceeds_replies && others_fill_requests && !demand.is_urgent => None,
            // A read that has begun goes on, since the write may be waiting for just what it holds.
            Kind::Reply if self.urgent > 0 && !demand.is_urgent && demand.own.replies == 0 => None,
            Kind::Reply => Some(Amounts { replies: demand.bytes, ..nothing }),
        }
    }
}

impl Default for State {
    fn default() -> Self {
        let sizes = Amounts { small: usize::MAX, requests: usize::MAX, replies: usize::MAX };
        Self { sizes, used: Amounts::default(), largest_reply: usize::MAX, urgent: 0 }
    }
}

impl Amounts {
    pub(super) fn total(self) -> usize {
        self.small + self.requests + self.replies
    }

    pub(super) fn add(&mut self, other: Self) {
        self.small += other.small;
        self.requests += other.requests;
        self.replies += other.replies;
    }

    /// Takes up to `bytes` out of what a reply has.
    pub(super) fn split_off(&mut self, bytes: usize) -> Self {
        let small = self.small.min(bytes);
        let part = Self { small, requests: 0, replies: self.replies.min(bytes - small) };
        self.subtract(part);
        part
    }

    /// Takes up to `bytes` out of what it has in the pool of requests.
    pub(super) fn split_off_requests(&mut self, bytes: usize) -> Self {
        let part = Self { requests: self.requests.min(bytes), ..Self::default() };
        self.subtract(part);
        part
    }

    fn subtract(&mut self, other: Self) {
        self.small -= other.small;
        self.requests -= other.requests;
        self.replies -= other.replies;
    }
}

impl<'a> Precedence<'a> {
    fn claim(pools: &'a Pools) -> Self {
        locked(&pools.state).urgent += 1;
        Self(pools)
    }
}

impl Drop for Precedence<'_> {
    fn drop(&mut self) {
        locked(&self.0.state).urgent -= 1;
        self.0.changed.notify_waiters();
    }
}
