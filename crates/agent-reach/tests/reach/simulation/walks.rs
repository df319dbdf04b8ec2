//! The schedules in which one agent changes things back and forth, and means each of its writes.
//!
//! A door is locked and unlocked, a value is set, and a counter is raised. After each answer, what
//! the agent was told is compared with the upstream's state.

use std::path::PathBuf;
use std::time::Duration;

use reach_core::Verdict;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::{GIVE_UP, Simulation, one_in};
use crate::support::gist;

const STEPS: usize = 14;

/// Longer than the upstream works on anything, and than any lease.
const REST: Duration = Duration::from_secs(20);

/// A step that takes this long may have had an attempt time out.
const SLOW: Duration = Duration::from_secs(2);

pub(super) async fn simulate(config: PathBuf) -> Vec<String> {
    let simulation = Simulation::start(config, fastrand::usize(1..=2));
    for step in 0..STEPS {
        let (operation, arguments) = match fastrand::u32(..8) {
            0 | 1 => ("lock", json!({ "ref": "door" })),
            2 | 3 => ("unlock", json!({ "ref": "door" })),
            4 | 5 => ("set", json!({ "ref": "value", "note": fastrand::bool() })),
            6 => ("count", json!({ "ref": "counter" })),
            _ => ("get", json!({ "ref": "door" })),
        };
        simulation.step(step, operation, arguments).await;
    }
    assert_eq!(reach_core::AuditLog::verify(&*simulation.store, None, |_| {}).await.unwrap().fault, None);
    simulation.shop.finish()
}

impl Simulation {
    async fn step(&self, step: usize, operation: &str, mut arguments: Value) {
        let (thing, wanted) = (arguments["ref"].clone(), arguments.clone());
        let before = self.shop.applied_to(&thing).len();
        let began = Instant::now();
        let mut result = self.ask(format!("{step} first"), operation, &arguments).await;
        if operation == "get" {
            return;
        }
        if gist(&result) == "ALREADY_DONE" {
            self.shop.note("the agent is asked, and means it".to_owned());
            self.shop.insist(self.shop.applied_to(&thing).len() == before, "sent although it was asked about");
            arguments["_repeat_of"] = result["questions"][0]["default"].clone();
            result = self.ask(format!("{step} meant"), operation, &arguments).await;
        }
        // An attempt that timed out may still land, which would count against the next step.
        let may_still_land = result["status"] != "success" || began.elapsed() >= SLOW;
        if may_still_land || one_in(4) {
            sleep(REST).await;
        }
        let applied = self.shop.applied_to(&thing);
        let added = applied.len() - before;
        self.shop.insist(added <= 1 || operation == "set", "one wish took effect twice");
        match (result["status"].as_str().unwrap(), result["replayed"] == true) {
            ("success", is_replayed) => {
                let is_so = applied.last().is_some_and(|last| last.operation == operation && last.arguments == wanted);
                self.shop.insist(is_so, "a success that the upstream does not show");
                self.shop.insist(is_replayed == (added == 0), "a write is called a replay, or a replay a write");
                if is_replayed {
                    self.shop.note("the agent is told of a replay".to_owned());
                }
            }
            ("failed" | "denied" | "needs_input", _) => self.shop.insist(added == 0, "a change that was denied"),
            ("unknown", _) if result["answered"] != true && one_in(2) => self.settle(operation, &result).await,
            _ => {}
        }
    }

    /// Makes one request as an adapter does: until an answer comes that is the call's own.
    async fn ask(&self, request_id: String, operation: &str, arguments: &Value) -> Value {
        let request = json!({ "tool": format!("api__{operation}"), "arguments": arguments, "request_id": request_id });
        loop {
            match timeout(GIVE_UP, self.node().submit("agent", request.clone())).await {
                // A store that fails cannot tell what became of the attempt before.
                Ok(result) if gist(&result) != "STORE_UNAVAILABLE" => {
                    self.shop.note(format!("told {} of {operation} {arguments}", gist(&result)));
                    return result;
                }
                _ => self.shop.note("the client sends the request again".to_owned()),
            }
        }
    }

    async fn settle(&self, operation: &str, call: &Value) {
        let took_effect = self.shop.has_applied(call["call_id"].as_str().unwrap());
        // Nobody can say of a write that may be resent that it will never take effect.
        if took_effect || operation != "set" {
            let verdict = if took_effect { Verdict::TookEffect } else { Verdict::NoEffect };
            _ = timeout(GIVE_UP, self.node().say("lead", verdict, call)).await;
        }
    }
}
