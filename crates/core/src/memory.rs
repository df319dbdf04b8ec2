//! The bound on the memory of all requests and replies in flight.
//!
//! Each request runs in a [`Share`], and so does every task that it starts. Whoever is about to buffer or parse
//! something first holds memory for it, and may have to wait. A share is given back when its last task ends.

mod pools;
#[cfg(test)]
mod tests;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::runtime::{Handle, RuntimeFlavor};

pub use self::pools::Memory;
use self::pools::{Amounts, Demand, Kind, SMALL};
use crate::json::Size;
use crate::locked;

/// How long anybody waits for memory.
pub const PATIENCE: Duration = Duration::from_secs(25);

/// What a share has without asking. A connection's own buffers are as large.
const FREE: usize = 32 << 10;

/// What one value takes in a tree, with its name.
const VALUE_BYTES: usize = 128;

/// Arguments are held as a tree by the call, by its permit, and by whatever is working on them.
const REQUEST_TREES: usize = 3;

/// A text is also decoded, parsed, encrypted, stored and written out.
const TEXT_COPIES: usize = 7;

tokio::task_local! {
    static CURRENT: Share;
}

/// The memory that one request holds, or one reply to it.
#[derive(Clone)]
pub struct Share(Arc<Account>);

struct Account {
    memory: Memory,
    /// For a reply, the share of its request.
    request: Option<Share>,
    /// It is the reply to a write.
    is_urgent: bool,
    held: Mutex<Held>,
    /// Working on this request may keep a thread busy for long.
    is_heavy: AtomicBool,
    has_waited: AtomicBool,
}

#[derive(Default)]
struct Held {
    needed: usize,
    /// What the pools have given. They are asked in steps, so this may be more than is needed.
    taken: Amounts,
}

/// Memory that a request holds only until this is dropped.
#[derive(Debug)]
pub struct Loan {
    /// A loan that outlives its request must not keep all of that request's memory held.
    account: Weak<Account>,
    bytes: usize,
}

/// Why memory was not given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NoRoom {
    /// Others have held it for longer than [`PATIENCE`].
    #[error("too many large requests and replies are in flight (`limits.memory`)")]
    Busy,
    /// The replies to one request, such as a plan, need more together than the largest single one may.
    #[error("the replies are too large together (`limits.reply`)")]
    TooMuch,
}

/// What working on a request of this size takes, besides the bytes that it came in.
pub fn request_weight(size: Size) -> usize {
    reply_weight(Size { values: size.values.saturating_mul(REQUEST_TREES), ..size })
}

/// The same for a reply.
pub fn reply_weight(size: Size) -> usize {
    size.bytes.saturating_mul(TEXT_COPIES).saturating_add(size.values.saturating_mul(VALUE_BYTES))
}

/// Holds `bytes` more in the current share. Work outside any share, such as an import, is not counted.
pub async fn hold(bytes: usize) -> Result<(), NoRoom> {
    match Share::current() {
        Some(share) => share.hold(bytes).await,
        None => Ok(()),
    }
}

/// Holds `bytes` more for the current request, for as long as the loan is kept.
pub async fn borrow(bytes: usize) -> Result<Loan, NoRoom> {
    let Some(share) = Share::current() else { return Ok(Loan { account: Weak::new(), bytes: 0 }) };
    let request = share.of_request();
    request.hold(bytes).await?;
    Ok(Loan { account: Arc::downgrade(&request.0), bytes })
}

impl Loan {
    /// Gives back all but `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let Some(account) = self.account.upgrade() else { return };
        let returned = self.bytes.saturating_sub(bytes);
        self.bytes -= returned;

        let mut held = locked(&account.held);
        held.needed -= returned;
        let spare = (FREE + held.taken.total()).saturating_sub(held.needed);
        let freed = held.taken.split_off_requests(spare);
        account.memory.give_back(freed);
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl Memory {
    /// An empty share, for a new request.
    pub fn share(&self) -> Share {
        Share::new(self.clone(), None, false)
    }

    /// The share of the current request, or else a new one.
    pub fn current_share(&self) -> Share {
        Share::current().map_or_else(|| self.share(), |share| share.of_request().clone())
    }

    /// A share for an answer of `bytes` that exists already, and stays in memory until its caller has read it.
    pub fn share_for_answer(&self, bytes: usize) -> Option<Share> {
        if bytes <= FREE {
            return None;
        }
        let share = self.share();
        locked(&share.0.held).taken = self.take_anyway(bytes);
        Some(share)
    }
}

impl Share {
    fn new(memory: Memory, request: Option<Self>, is_urgent: bool) -> Self {
        Self(Arc::new(Account {
            memory,
            request,
            is_urgent,
            held: Mutex::default(),
            is_heavy: AtomicBool::new(false),
            has_waited: AtomicBool::new(false),
        }))
    }

    /// The share in which this task runs.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// An empty share for one reply to this request. That of a write goes first, since losing it leaves a doubt.
    pub fn for_reply(&self, is_write: bool) -> Self {
        Self::new(self.0.memory.clone(), Some(self.of_request().clone()), is_write)
    }

    /// Does the work of a request in this share. Once that is large, the runtime's other tasks move to another thread
    /// whenever it runs, so that parsing, checking and writing it hold up none of them.
    pub async fn run<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(self.enter(work));
        poll_fn(|context| {
            if self.0.is_heavy.load(Ordering::Relaxed) && has_other_threads() {
                tokio::task::block_in_place(|| work.as_mut().poll(context))
            } else {
                work.as_mut().poll(context)
            }
        })
        .await
    }

    /// Makes this the current share for a part of a request's work.
    pub fn enter<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), work)
    }

    /// Holds `bytes` more, as soon as there is room for them.
    pub async fn hold(&self, bytes: usize) -> Result<(), NoRoom> {
        if self.is_covered(bytes) {
            return Ok(());
        }
        if !self.try_take(bytes)? {
            self.0.has_waited.store(true, Ordering::Relaxed);
            let waiting = self.0.memory.wait_until(self.0.is_urgent, || self.try_take(bytes));
            Box::pin(tokio::time::timeout(PATIENCE, waiting)).await.unwrap_or(Err(NoRoom::Busy))?;
        }
        if self.needed() > SMALL {
            self.of_request().0.is_heavy.store(true, Ordering::Relaxed);
            // `run` looks at that flag only when the task is polled again.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Whether it has had to wait, so that lateness may be the gateway's fault and not the upstream's.
    pub fn has_waited(&self) -> bool {
        self.0.has_waited.load(Ordering::Relaxed)
    }

    /// Ends the share of a reply. Its request goes on holding as much as `kept` says is left of that reply.
    pub fn hand_over(self, kept: impl FnOnce() -> usize) {
        let Some(request) = &self.0.request else { return };
        if self.needed() <= FREE {
            return;
        }
        let kept = kept().saturating_sub(FREE);
        let moved = locked(&self.0.held).taken.split_off(kept);
        let mut held = locked(&request.0.held);
        held.needed += moved.total();
        held.taken.add(moved);
    }

    fn of_request(&self) -> &Self {
        self.0.request.as_ref().unwrap_or(self)
    }

    fn needed(&self) -> usize {
        locked(&self.0.held).needed
    }

    /// Holds `bytes` more if what it has already is enough.
    fn is_covered(&self, bytes: usize) -> bool {
        let mut held = locked(&self.0.held);
        let needed = held.needed.saturating_add(bytes);
        if needed > FREE + held.taken.total() {
            return false;
        }
        held.needed = needed;
        true
    }

    /// Holds `bytes` more if the pools have room now.
    fn try_take(&self, bytes: usize) -> Result<bool, NoRoom> {
        let mut held = locked(&self.0.held);
        let needed = held.needed.saturating_add(bytes);
        let covered = FREE + held.taken.total();
        // Growing by an eighth at least spares a reply that comes in many pieces from asking for each.
        let step = needed.saturating_sub(covered).max(covered / 8);
        let mut own = held.taken;
        let mut kind = Kind::Request;
        if let Some(request) = &self.0.request {
            let of_request = locked(&request.0.held).taken;
            let earlier = of_request.replies;
            if earlier > 0 && needed > SMALL && earlier.saturating_add(needed) > self.0.memory.largest_reply() {
                return Err(NoRoom::TooMuch);
            }
            own.add(of_request);
            kind = Kind::Reply;
        }
        let demand = Demand { kind, bytes: step, own, is_small: needed <= SMALL, is_urgent: self.0.is_urgent };
        let Some(taken) = self.0.memory.take(demand) else { return Ok(false) };
        held.taken.add(taken);
        held.needed = needed;
        Ok(true)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.memory.give_back(locked(&self.held).taken);
    }
}

fn has_other_threads() -> bool {
    Handle::try_current().is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread)
}
