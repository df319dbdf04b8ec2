//! Bounds how many calls are sent at once, and how many wait.
//!
//! A call takes a place at its tool, at its receptor, among the callers and in the total, always in
//! that order. One that waits for a hanging tool therefore holds no place that another tool needs.
//!
//! A hand-off holds its places while the other agent calls back. So hand-offs have places of their
//! own at each depth, and none ever waits for a call that waits for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reach_catalog::{Concurrency, Tool};
use reach_core::{Code, Failure};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use super::locked;

const COME_BACK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Gates(Mutex<HashMap<(Scope, String), Arc<Gate>>>);

/// Which places a call competes for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Callers,
    /// For approvals and probes, which go past the callers' queues. Callers can never fill the total.
    Reserved,
}

/// Held while a call is being sent.
pub(crate) struct Places(#[expect(dead_code, reason = "dropping them frees the places")] Vec<OwnedSemaphorePermit>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Tool,
    Receptor,
    Callers,
    /// The tool's limit again, for both lanes. Callers reach it only with a place at `Tool`, so few wait here.
    Sending,
    Total,
}

struct Gate {
    sizes: (usize, usize),
    places: Arc<Semaphore>,
    queue: Semaphore,
}

impl Gates {
    pub(crate) async fn enter(
        &self,
        limits: Concurrency,
        tool: &Tool,
        lane: Lane,
        handoffs: usize,
        until: Instant,
    ) -> Result<Places, Failure> {
        let own = tool.versioned_name();
        let gates = [
            (Scope::Tool, &*own, (tool.resilience.concurrency, tool.resilience.queue)),
            (Scope::Receptor, &tool.receptor, (limits.receptor, limits.queue)),
            (Scope::Callers, "", (limits.agents, limits.queue)),
            (Scope::Sending, &*own, (tool.resilience.concurrency, Semaphore::MAX_PERMITS)),
            (Scope::Total, "", (limits.total, limits.queue)),
        ];
        let mut places = Vec::with_capacity(gates.len());
        for (scope, name, sizes) in gates
            .into_iter()
            .filter(|(scope, ..)| lane == Lane::Callers || matches!(scope, Scope::Sending | Scope::Total))
        {
            let name = if tool.link.target().is_some() { format!("{name} {handoffs}") } else { name.to_owned() };
            places.push(self.gate(scope, name, sizes).enter(until).await.ok_or_else(|| overloaded(scope, tool))?);
        }
        Ok(Places(places))
    }

    /// A gate whose sizes have been edited is replaced. Calls that are under way keep their places at the old one.
    fn gate(&self, scope: Scope, name: String, sizes: (usize, usize)) -> Arc<Gate> {
        let new =
            || Arc::new(Gate { sizes, places: Arc::new(Semaphore::new(sizes.0)), queue: Semaphore::new(sizes.1) });
        let mut gates = locked(&self.0);
        let gate = gates.entry((scope, name)).or_insert_with(new);
        if gate.sizes != sizes {
            *gate = new();
        }
        gate.clone()
    }
}

impl Gate {
    async fn enter(&self, until: Instant) -> Option<OwnedSemaphorePermit> {
        if let Ok(place) = self.places.clone().try_acquire_owned() {
            return Some(place);
        }
        let _waiting = self.queue.try_acquire().ok()?;
        timeout_at(until, self.places.clone().acquire_owned()).await.ok()?.ok()
    }
}

fn overloaded(scope: Scope, tool: &Tool) -> Failure {
    let message = match scope {
        Scope::Tool | Scope::Sending => format!("Too many calls of {} are running (its `concurrency`).", tool.name),
        Scope::Receptor => format!("Too many calls to {} are running (`concurrency.receptor`).", tool.receptor),
        Scope::Callers | Scope::Total => "Too many calls are running (`concurrency.total`).".to_owned(),
    };
    Failure::for_now(Code::Overloaded, message, COME_BACK)
}
