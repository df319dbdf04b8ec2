//! One limit on how many calls are sent at once, shared fairly among tenants.
//!
//! While nobody waits, any tenant may take every place. Once some do, a free place goes to the highest priority, and
//! within that to the tenant that has had the least time in places for its weight since the waiting began.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use reach_catalog::Tenant;
use reach_core::locked;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

#[derive(Default)]
pub(super) struct Gate(Mutex<Occupants>);

#[derive(Default)]
struct Occupants {
    limit: usize,
    taken: usize,
    /// Up to when `Share::had` has been counted, while somebody waits.
    counted_to: Option<Instant>,
    tickets: u64,
    shares: BTreeMap<Option<String>, Share>,
}

#[derive(Default)]
struct Share {
    weight: f64,
    priority: i8,
    taken: usize,
    /// Seconds in places, over its weight.
    had: f64,
    /// How far behind the others it was when its last waiting call got a place.
    owed: f64,
    waiting: BTreeMap<u64, oneshot::Sender<()>>,
}

/// A place, or a call's turn in the queue for one. Dropping it gives up either.
pub(super) struct Place {
    gate: Arc<Gate>,
    tenant: Option<String>,
    ticket: u64,
}

impl Gate {
    /// Waits for one of `limit` places, behind at most `queue` other calls of the same tenant.
    pub(super) async fn enter(
        self: Arc<Self>,
        limit: usize,
        queue: usize,
        tenant: Option<&Tenant>,
        until: Instant,
    ) -> Option<Place> {
        let name = tenant.map(|tenant| tenant.name.clone());
        let (ticket, turn) = locked(&self.0).arrive(limit, queue, tenant)?;
        let place = Place { gate: self, tenant: name, ticket };
        if let Some(turn) = turn {
            timeout_at(until, turn).await.ok()?.ok()?;
        }
        Some(place)
    }
}

impl Occupants {
    /// Gives a call its ticket and a place, or else what tells it of its turn. It gives nothing if the queue is full.
    fn arrive(
        &mut self,
        limit: usize,
        queue: usize,
        tenant: Option<&Tenant>,
    ) -> Option<(u64, Option<oneshot::Receiver<()>>)> {
        self.count();
        // A reload may have raised the limit, and those who wait come first.
        self.limit = limit;
        self.hand_out();
        self.tickets += 1;

        let priority = tenant.map_or(0, |tenant| tenant.priority);
        let least = self.least_had(priority);
        let share = self.shares.entry(tenant.map(|tenant| tenant.name.clone())).or_default();
        share.weight = tenant.map_or(1.0, |tenant| tenant.weight.into());
        share.priority = priority;
        if self.taken < limit {
            share.taken += 1;
            self.taken += 1;
            return Some((self.tickets, None));
        }
        if share.waiting.len() >= queue {
            return None;
        }
        // Time in which a tenant wanted nothing earns it no credit.
        if share.waiting.is_empty() {
            share.had = share.had.max(least - share.owed);
        }
        let (call, turn) = oneshot::channel();
        share.waiting.insert(self.tickets, call);
        self.counted_to.get_or_insert_with(Instant::now);
        Some((self.tickets, Some(turn)))
    }

    fn least_had(&self, priority: i8) -> f64 {
        let rivals = self.shares.values().filter(|share| !share.waiting.is_empty() && share.priority == priority);
        rivals.map(|share| share.had).min_by(f64::total_cmp).unwrap_or(0.0)
    }

    /// Adds the time since the last count to what each tenant has had.
    fn count(&mut self) {
        let Some(since) = self.counted_to.as_mut() else { return };
        let now = Instant::now();
        let seconds = (now - std::mem::replace(since, now)).as_secs_f64();
        for share in self.shares.values_mut() {
            share.had += share.taken as f64 * seconds / share.weight;
        }
    }

    /// Gives the free places to those who wait. Once nobody does, the count begins afresh.
    fn hand_out(&mut self) {
        while self.counted_to.is_some() {
            let rank = |share: &Share| {
                (-share.priority, share.had, share.taken as f64 / share.weight, share.waiting.keys().next().copied())
            };
            let wanting = self.shares.iter().filter(|(_, share)| !share.waiting.is_empty());
            let next =
                wanting.min_by(|(_, one), (_, other)| rank(one).partial_cmp(&rank(other)).unwrap_or(Ordering::Equal));
            match next.map(|(tenant, _)| tenant.clone()) {
                Some(_) if self.taken >= self.limit => return,
                Some(tenant) => self.give_place(tenant),
                None => {
                    self.counted_to = None;
                    for share in self.shares.values_mut() {
                        share.had = 0.0;
                        share.owed = 0.0;
                    }
                }
            }
        }
    }

    fn give_place(&mut self, tenant: Option<String>) {
        let Some(mut share) = self.shares.remove(&tenant) else { return };
        share.taken += 1;
        self.taken += 1;
        if let Some((_, call)) = share.waiting.pop_first() {
            _ = call.send(());
        }
        share.owed = (self.least_had(share.priority) - share.had).max(0.0);
        self.shares.insert(tenant, share);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut state = locked(&self.gate.0);
        state.count();
        if let Some(share) = state.shares.get_mut(&self.tenant)
            && share.waiting.remove(&self.ticket).is_none()
        {
            share.taken -= 1;
            state.taken -= 1;
        }
        state.hand_out();
    }
}
