//! Bounds how many calls are sent at once, and how many wait.
//!
//! A call takes a place in its tenant's quota, at its tool, at its receptor, among the callers and in the total, always
//! in that order. One that waits for a hanging tool therefore holds no place that another tool needs.
//!
//! A hand-off holds its places while the other agent calls back. So hand-offs have places of their
//! own at each depth, and none ever waits for a call that waits for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reach_catalog::{Catalog, Tool};
use reach_core::{Call, Code, Counters, Failure, Message, Occupancy, locked};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep};

use crate::traffic::cluster::Cluster;
use crate::traffic::fan_out::{FanOut, kept_free};
use crate::traffic::gate::{Gate, Place};

const COME_BACK: Duration = Duration::from_secs(1);

/// About how often a call asks again for a place that other nodes hold.
const ASK_AGAIN: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Gates([Mutex<HashMap<String, Arc<Gate>>>; Scope::Total as usize + 1]);

/// Which places a call competes for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Callers,
    /// For approvals and probes, which go past the callers' queues. Callers can never fill the total.
    Reserved,
}

/// A call that wants its places.
#[derive(Clone, Copy)]
pub(crate) struct Arrival<'a> {
    pub(crate) tool: &'a Tool,
    pub(crate) call: &'a Call,
    pub(crate) lane: Lane,
    /// Set if it is one of many calls that one request makes.
    pub(crate) fan_out: Option<&'a FanOut>,
    /// When it stops waiting.
    pub(crate) until: Instant,
}

/// Held while a call is being sent. Those that all nodes count are freed first, so that the next call here finds them free.
#[derive(Default)]
pub(crate) struct Places {
    shared: Option<Occupancy>,
    own: Vec<Place>,
    _lead: Option<OwnedSemaphorePermit>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Scope {
    /// The part of a tool's places that a [`FanOut`] may take.
    FanOut,
    Tenant,
    Tool,
    Receptor,
    Callers,
    /// The tool's limit again, for both lanes. Callers reach it only with a place at `Tool`, so few wait here.
    Sending,
    Total,
}

/// One limit that a call must pass.
struct Limit {
    scope: Scope,
    name: String,
    places: usize,
    queue: usize,
    /// It holds for all nodes together.
    is_shared: bool,
}

impl Gates {
    fn gate(&self, scope: Scope, name: &str) -> Arc<Gate> {
        let mut gates = locked(&self.0[scope as usize]);
        gates.get(name).cloned().unwrap_or_else(|| gates.entry(name.to_owned()).or_default().clone())
    }

    pub(super) async fn enter(
        &self,
        cluster: &Cluster,
        catalog: &Catalog,
        arrival: Arrival<'_>,
    ) -> Result<Places, Failure> {
        let Some(fan_out) = arrival.fan_out else { return self.enter_alone(cluster, catalog, arrival).await };
        let (lead, beside) = tokio::select! {
            biased;
            lead = fan_out.lead() => (lead, None),
            place = self.enter_beside_lead(cluster, catalog, arrival) => (None, Some(place?)),
        };
        let mut places = self.enter_alone(cluster, catalog, arrival).await?;
        places.own.extend(beside);
        Ok(Places { _lead: lead, ..places })
    }

    /// Waits for one of the places that the calls of all fan-outs share at this tool.
    async fn enter_beside_lead(
        &self,
        cluster: &Cluster,
        catalog: &Catalog,
        Arrival { tool, call, until, .. }: Arrival<'_>,
    ) -> Result<Place, Failure> {
        let tenant = call.tenant.as_ref().and_then(|name| catalog.tenant(name));
        let all = tool.resilience.concurrency;
        let places = if cluster.counters().is_some() { all } else { cluster.share_of(all) };
        let free = kept_free(places);
        let gate = self.gate(Scope::FanOut, &(tool.versioned_name().into_owned() + &depth_mark(tool, call)));
        let place = gate.enter(places - free, tool.resilience.queue + free, tenant, until).await;
        place.ok_or_else(|| overloaded(Scope::FanOut, tool))
    }

    async fn enter_alone(
        &self,
        cluster: &Cluster,
        catalog: &Catalog,
        Arrival { tool, call, lane, until, .. }: Arrival<'_>,
    ) -> Result<Places, Failure> {
        let tenant = call.tenant.as_ref().and_then(|name| catalog.tenant(name));
        let limits = limits(catalog, tool, call, lane);
        loop {
            let counters = cluster.counters();
            let mut places = Places::default();
            for limit in &limits {
                // Without shared counters, each node keeps to its own share.
                let is_divided = limit.is_shared && counters.is_none();
                let own = if is_divided { cluster.share_of(limit.places) } else { limit.places };
                let place = self.gate(limit.scope, &limit.name).enter(own, limit.queue, tenant, until).await;
                places.own.push(place.ok_or_else(|| overloaded(limit.scope, tool))?);
            }
            let Some(counters) = counters else { return Ok(places) };
            places.shared = enter_shared(counters, &limits, tool, until).await?;
            // If the counters did not answer, the call begins again under this node's share.
            if places.shared.is_some() {
                return Ok(places);
            }
        }
    }
}

/// The limits of `call`, in the order in which their places are taken.
fn limits(catalog: &Catalog, tool: &Tool, call: &Call, lane: Lane) -> Vec<Limit> {
    let all = catalog.settings.concurrency;
    let own = &tool.resilience;
    let depth = depth_mark(tool, call);
    let limit = |scope, name: &str, places, queue, is_shared| Limit {
        scope,
        name: name.to_owned() + &depth,
        places,
        queue,
        is_shared,
    };
    let name = tool.versioned_name();
    let mut limits = Vec::new();
    if lane == Lane::Callers {
        if let Some(tenant) = call.tenant.as_ref().and_then(|name| catalog.tenant(name))
            && let Some(places) = tenant.concurrency
        {
            limits.push(limit(Scope::Tenant, &tenant.name, places, all.queue, true));
        }
        limits.push(limit(Scope::Tool, &name, own.concurrency, own.queue, true));
        limits.push(limit(Scope::Receptor, &tool.receptor, all.receptor, all.queue, all.is_receptor_shared));
        limits.push(limit(Scope::Callers, "all", all.agents, all.queue, false));
    }
    limits.push(limit(Scope::Sending, &name, own.concurrency, usize::MAX, true));
    limits.push(limit(Scope::Total, "all", all.total, all.queue, false));
    limits
}

/// What sets the places of a hand-off apart from those at another depth.
fn depth_mark(tool: &Tool, call: &Call) -> String {
    if tool.link.target().is_some() { format!(" {}", call.context.handoffs()) } else { String::new() }
}

/// Waits for the places that all nodes count together. It gives nothing if the counters do not answer.
async fn enter_shared(
    counters: &dyn Counters,
    limits: &[Limit],
    tool: &Tool,
    until: Instant,
) -> Result<Option<Occupancy>, Failure> {
    // The tool's limit is counted once, as `Sending`.
    let shared: Vec<&Limit> = limits.iter().filter(|limit| limit.is_shared && limit.scope != Scope::Tool).collect();
    let names: Vec<(String, usize)> =
        shared.iter().map(|limit| (format!("{:?}:{}", limit.scope, limit.name), limit.places)).collect();
    loop {
        let full = match counters.enter(&names).await {
            None => return Ok(None),
            Some(Ok(occupancy)) => return Ok(Some(occupancy)),
            Some(Err(index)) => shared[index].scope,
        };
        let may_not_queue = full == Scope::Sending && tool.resilience.queue == 0;
        if may_not_queue || Instant::now() + ASK_AGAIN >= until {
            return Err(overloaded(full, tool));
        }
        sleep(ASK_AGAIN.mul_f64(0.5 + fastrand::f64())).await;
    }
}

fn overloaded(scope: Scope, tool: &Tool) -> Failure {
    let message = match scope {
        Scope::Tenant => Message::TenantBusy,
        Scope::FanOut | Scope::Tool | Scope::Sending => Message::ToolBusy { tool: tool.name.clone() },
        Scope::Receptor => Message::ReceptorBusy { receptor: tool.receptor.clone() },
        Scope::Callers | Scope::Total => Message::GatewayBusy,
    };
    Failure::for_now(Code::Overloaded, message, COME_BACK)
}
