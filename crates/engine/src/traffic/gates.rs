//! Bounds how many calls are sent at once, and how many wait.
//!
//! A call takes a place in its tenant's quota, at its tool, at its receptor, among the callers and in the total, always
//! in that order. One that waits for a hanging tool therefore holds no place that another tool needs.
//!
//! A hand-off holds its places while the other agent calls back. So hand-offs have places of their
//! own at each depth, and none ever waits for a call that waits for it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reach_catalog::{Catalog, Tool};
use reach_core::{Call, Code, Failure, Occupancy, locked};
use tokio::time::{Instant, sleep};

use super::Cluster;
use super::gate::{Gate, Place, Sizes};

const COME_BACK: Duration = Duration::from_secs(1);

/// About how often a call asks again for a place that other nodes hold.
const ASK_AGAIN: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Gates([Mutex<HashMap<String, Arc<Gate>>>; Scope::Total as usize + 1]);

/// Which places a call competes for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Callers,
    /// For approvals and probes, which go past the callers' queues. Callers can never fill the total.
    Reserved,
}

/// Held while a call is being sent. Those that all nodes count are freed first, so that the next call here finds them free.
#[derive(Default)]
pub(crate) struct Places {
    shared: Option<Occupancy>,
    own: Vec<Place>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Scope {
    Tenant,
    Tool,
    Receptor,
    Callers,
    /// The tool's limit again, for both lanes. Callers reach it only with a place at `Tool`, so few wait here.
    Sending,
    Total,
}

impl Gates {
    fn gate(&self, scope: Scope, name: &str) -> Arc<Gate> {
        let mut gates = locked(&self.0[scope as usize]);
        gates.get(name).cloned().unwrap_or_else(|| gates.entry(name.to_owned()).or_default().clone())
    }

    pub(crate) async fn enter(
        &self,
        cluster: &Cluster,
        catalog: &Catalog,
        tool: &Tool,
        call: &Call,
        lane: Lane,
        until: Instant,
    ) -> Result<Places, Failure> {
        let (limits, own, tenant) = (
            catalog.settings.concurrency,
            tool.versioned_name(),
            call.tenant.as_ref().and_then(|name| catalog.tenant(name)),
        );
        let quota = tenant
            .and_then(|tenant| Some((Scope::Tenant, tenant.name.as_str(), (tenant.concurrency?, limits.queue), true)));
        // The last of each says whether the limit is for all nodes together.
        let gates: [(Scope, &str, Sizes, bool); 5] = [
            (Scope::Tool, &own, (tool.resilience.concurrency, tool.resilience.queue), true),
            (Scope::Receptor, &tool.receptor, (limits.receptor, limits.queue), limits.is_receptor_shared),
            (Scope::Callers, "all", (limits.agents, limits.queue), false),
            (Scope::Sending, &own, (tool.resilience.concurrency, usize::MAX), true),
            (Scope::Total, "all", (limits.total, limits.queue), false),
        ];
        let is_in_lane =
            |(scope, ..): &(Scope, _, _, _)| lane == Lane::Callers || matches!(scope, Scope::Sending | Scope::Total);
        let (counters, mut places, mut counted) =
            (cluster.counters(), Places { shared: None, own: Vec::with_capacity(gates.len() + 1) }, Vec::new());
        for (scope, name, (limit, queue), is_shared) in quota.into_iter().chain(gates).filter(is_in_lane) {
            let name = if tool.link.target().is_some() {
                Cow::Owned(format!("{name} {}", call.context.handoffs()))
            } else {
                Cow::Borrowed(name)
            };
            counted.extend(
                (is_shared && counters.is_some() && scope != Scope::Tool)
                    .then(|| (scope, (format!("{scope:?}:{name}"), limit))),
            );
            let limit = if is_shared && counters.is_none() { cluster.share_of(limit) } else { limit };
            let gate = self.gate(scope, &name);
            places.own.push(gate.enter((limit, queue), tenant, until).await.ok_or_else(|| overloaded(scope, tool))?);
        }
        let (Some(counters), (scopes, counted)): (_, (Vec<_>, Vec<_>)) = (counters, counted.into_iter().unzip()) else {
            return Ok(places);
        };
        loop {
            match counters.enter(&counted).await {
                Some(Ok(occupancy)) => {
                    places.shared = Some(occupancy);
                    return Ok(places);
                }
                Some(Err(full))
                    if Instant::now() + ASK_AGAIN >= until
                        || (tool.resilience.queue == 0 && scopes[full] == Scope::Sending) =>
                {
                    return Err(overloaded(scopes[full], tool));
                }
                Some(Err(_)) => sleep(ASK_AGAIN.mul_f64(0.5 + fastrand::f64())).await,
                None => {
                    drop(places);
                    return Box::pin(self.enter(cluster, catalog, tool, call, lane, until)).await;
                }
            }
        }
    }
}

fn overloaded(scope: Scope, tool: &Tool) -> Failure {
    let message = match scope {
        Scope::Tenant => "Too many of this tenant's calls are running (its `quota`).".to_owned(),
        Scope::Tool | Scope::Sending => format!("Too many calls of {} are running (its `concurrency`).", tool.name),
        Scope::Receptor => format!("Too many calls to {} are running (`concurrency.receptor`).", tool.receptor),
        Scope::Callers | Scope::Total => "Too many calls are running (`concurrency.total`).".to_owned(),
    };
    Failure::for_now(Code::Overloaded, message, COME_BACK)
}
