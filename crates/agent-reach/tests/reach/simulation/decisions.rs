//! People who correct, approve and grant at the same time, while the agent goes on calling.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reach_core::{AuditEvent, AuditLog, AuditQuery, Context, Verdict};
use reach_engine::{Answer, GrantTerms, Viewer};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::{GIVE_UP, Simulation, linger, one_in};
use crate::support::gist;

const CAP: u64 = 500;

pub(super) const BUDGETS: &str = "wires: { tools: api__wire, amount: args.note, period: day, limit: 500 }";

pub(super) const OPERATIONS: &str = "
  - { id: wire, cost: 0 }
  - { id: ship, cost: 0, rules: [{ when: args.note == 2, deny: Not that one. }] }";

pub(super) async fn simulate(config: PathBuf) -> Vec<String> {
    let simulation = Simulation::start(config, 2);
    let mut agents = JoinSet::new();
    for number in 0..3 {
        agents.spawn(simulation.clone().wire(number));
    }
    agents.spawn(simulation.clone().ship_under_a_grant());
    agents.join_all().await;
    sleep(Duration::from_secs(25)).await;
    simulation.check_the_end().await;
    simulation.check_wires().await;
    simulation.shop.finish()
}

fn approval() -> Answer {
    Answer { edition: Some(0), ..Answer::new(Verdict::Approved, Context::default()) }
}

impl Simulation {
    async fn request(&self, operation: &str, reference: Value, note: u64) -> Option<Value> {
        let request = json!({ "tool": format!("api__{operation}"), "arguments": { "ref": reference, "note": note } });
        Some(self.hear(timeout(GIVE_UP, self.node().submit("agent", request)).await.ok()?))
    }

    async fn answer(&self, who: &str, answer: Answer, call: &Value) -> Option<Value> {
        linger(40).await;
        Some(self.hear(timeout(GIVE_UP, self.node().answer(who, answer, call)).await.ok()?.ok()?))
    }

    /// Two people see the same call. Whoever is told that theirs counted has had just their amount sent.
    async fn wire(self: Arc<Self>, number: u64) {
        linger(2000).await;
        let reference = json!(format!("wire {number}"));
        let Some(held) = self.request("wire", reference.clone(), 150).await.filter(|told| told["status"] == "pending")
        else {
            return;
        };
        let decide = async |who, amount: u64| {
            let arguments = json!({ "note": amount }).as_object().cloned();
            let Some(told) = self.answer(who, Answer { arguments, ..approval() }, &held).await else { return };
            let has_counted = told["not_counted"].is_null();
            self.shop.note(format!("{amount} has counted: {has_counted}"));
            if has_counted && told["status"] == "success" {
                let sent = self.shop.applied_to(&reference);
                self.shop.insist(sent.iter().all(|sent| sent.arguments["note"] == amount), "another amount was sent");
            }
        };
        tokio::join!(decide("lead", if one_in(2) { 50 } else { 300 }), decide("boss", 150));
        self.request("wire", reference.clone(), 150).await;
        self.shop.insist(self.shop.applied_to(&reference).len() <= 1, "a corrected call was sent twice");
    }

    /// The agent asks and the lead grants, each again if their node fails.
    async fn obtain_grant(&self) {
        let terms =
            GrantTerms { time: Some(Duration::from_hours(1)), same: vec!["ref".to_owned()], ..GrantTerms::default() };
        for _ in 0..5 {
            let Some(first) = self.request("ship", json!("depot"), 0).await else { continue };
            let told = self.answer("lead", Answer { grant: Some(terms.clone()), ..approval() }, &first).await;
            if told.is_some() {
                return;
            }
        }
    }

    async fn ship_under_a_grant(self: Arc<Self>) {
        self.obtain_grant().await;
        for (place, note) in [("depot", 1), ("depot", 2), ("elsewhere", 3)] {
            let Some(told) = self.request("ship", json!(place), note).await else { continue };
            self.shop.note(format!("shipment {note} is {}", gist(&told)));
        }
        let mut uncovered = vec![2, 3];
        if timeout(GIVE_UP, self.revoke_grants()).await.is_ok_and(|revoked| revoked.is_some()) {
            self.shop.note("the grant is revoked".to_owned());
            self.request("ship", json!("depot"), 4).await;
            uncovered.push(4);
        }
        let sent = [self.shop.applied_to(&json!("depot")), self.shop.applied_to(&json!("elsewhere"))].concat();
        let is_covered = |note: &Value| uncovered.iter().all(|other| note != other);
        self.shop.insist(sent.iter().all(|sent| is_covered(&sent.arguments["note"])), "a grant let too much through");
    }

    async fn revoke_grants(&self) -> Option<()> {
        let node = self.node();
        let grant = node.0.grants(Viewer::Operator).await.ok()?.pop()?;
        node.0.revoke_grant(Viewer::Operator, &grant.id, "lead").await.ok()?.then_some(())
    }

    /// What was sent is what its record says was approved, and the corrected amounts stay within the cap.
    async fn check_wires(&self) {
        let records = self.store.audit(AuditQuery { limit: u32::MAX, ..AuditQuery::default() }).await.unwrap();
        let mut paid = 0;
        for sent in (0..3).flat_map(|number| self.shop.applied_to(&json!(format!("wire {number}")))) {
            let intent = records
                .iter()
                .find(|record| record.event == AuditEvent::Intent && record.call_id.as_ref() == Some(&sent.call_id));
            let is_approved = intent.is_some_and(|record| {
                record.arguments == sent.arguments
                    && record.decisions.last().is_some_and(|last| last.is_standing_approval())
            });
            self.shop.insist(is_approved, "arguments were sent that nobody approved");
            paid += sent.arguments["note"].as_u64().unwrap();
        }
        self.shop.insist(paid <= CAP, "a correction has passed the cap");
    }
}
