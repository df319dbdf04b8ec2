//! Two nodes with the real engine and the real store's code, on a paused clock, under seeded faults.
//!
//! `REACH_SEED=17 cargo test simulation -- --nocapture` runs one schedule again, and prints it.
//! `REACH_SCHEDULES_TIMES=10` runs ten times as many schedules of each kind, and `--nocapture` shows how far they are.

mod decisions;
mod faulty_store;
mod plans;
mod sessions;
mod shop;
mod walks;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use faulty_store::{FaultyStore, Life};
use reach_core::{AuditLog, AuditQuery, Verdict};
use reach_store::Sqlite;
use serde_json::{Value, json};
use shop::Shop;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::support::*;

const BUDGET: usize = 5;

const OPERATIONS: &str = "timeout: 2s
operations:
  - { id: pay, level: execute }
  - { id: refund }
  - { id: put, level: execute, idempotent: true, cost: 0 }
  - { id: checked, level: execute, verify: { tool: api__get, arguments: { ref: call.id }, took_effect: result, delay: 5s } }
  - { id: get, cost: 0 }
  - { id: get_list, cost: 0 }
  - { id: book, level: execute, cost: 0 }
  - { id: unbook, level: execute, cost: 0 }
  - { id: job, level: execute, cost: 0 }
  - { id: lock, level: execute, cost: 0 }
  - { id: unlock, level: execute, cost: 0, verify: { tool: api__get, arguments: { ref: call.id }, took_effect: result, delay: 5s } }
  - { id: set, level: execute, idempotent: true, cost: 0 }
  - { id: count, level: execute, cost: 0 }";

/// Longer than any call of a node that is alive.
const GIVE_UP: Duration = Duration::from_secs(40);

struct Simulation {
    config: PathBuf,
    origin: Instant,
    store: Arc<Sqlite>,
    shop: Arc<Shop>,
    nodes: Mutex<Vec<(Node, Arc<Life>)>>,
    lives: Arc<Mutex<Vec<Arc<Life>>>>,
    /// The final statuses that anybody has been told.
    told: Mutex<Vec<Value>>,
    /// The results that a callback's destination has taken.
    called_back: Arc<Mutex<Vec<Value>>>,
}

/// Up to `most` milliseconds.
async fn linger(most: u64) {
    sleep(Duration::from_millis(fastrand::u64(..=most))).await;
}

fn one_in(count: u32) -> bool {
    fastrand::u32(..count) == 0
}

impl Simulation {
    fn start(config: PathBuf, node_count: usize) -> Arc<Self> {
        let store = Arc::new(Sqlite::in_memory().unwrap());
        let shop = Arc::new(Shop::new(store.clone()));
        let (nodes, lives, told, called_back) = Default::default();
        let simulation = Self { config, origin: Instant::now(), store, shop, nodes, lives, told, called_back };
        *simulation.nodes.lock().unwrap() = (0..node_count).map(|_| simulation.start_node(Life::hard())).collect();
        Arc::new(simulation)
    }

    fn start_node(&self, life: Life) -> (Node, Arc<Life>) {
        let (life, shop) = (Arc::new(life), self.shop.clone());
        self.lives.lock().unwrap().push(life.clone());
        let (inner, lives) = (self.store.clone(), self.lives.clone());
        let store = Arc::new(FaultyStore { inner, life: life.clone(), lives, origin: self.origin });
        let own = life.clone();
        let act = script(move |sent| shop.clone().receive(sent, own.clone()));
        let (own, called_back) = (life.clone(), self.called_back.clone());
        let node = Node::start(&self.config, store, act, self.origin).attending(move |parcel| {
            let is_taken = !own.is_over() && (own.is_calm() || one_in(2));
            called_back.lock().unwrap().extend(is_taken.then(|| json!(parcel.result)));
            is_taken
        });
        (node, life)
    }

    /// Any node, started anew if it has crashed.
    fn node(&self) -> Node {
        let mut nodes = self.nodes.lock().unwrap();
        let index = fastrand::usize(..nodes.len());
        let (node, life) = &mut nodes[index];
        if life.is_over() {
            (*node, *life) = self.start_node(Life::hard());
        }
        node.clone()
    }

    /// What a caller is told must be true when it is told.
    fn hear(&self, result: Value) -> Value {
        let id = result["call_id"].as_str().unwrap();
        self.shop.note(format!("told {} of {}", gist(&result), result["tool"]));
        match result["status"].as_str().unwrap() {
            "success" => self.shop.insist(self.shop.has_applied(id), "a false success"),
            "failed" | "denied" | "needs_input" => self.shop.insist(!self.shop.will_apply(id), "a false failure"),
            _ => return result,
        }
        self.told.lock().unwrap().push(result.clone());
        result
    }

    async fn agent(self: Arc<Self>, request: Value) {
        for _ in 0..3 {
            linger(if one_in(2) { 30 } else { 15_000 }).await;
            let Ok(result) = timeout(GIVE_UP, self.node().submit("agent", request.clone())).await else { continue };
            let result = self.hear(result);
            let words: &[_] = match result["status"].as_str() {
                Some("pending") => &[
                    ("lead", Verdict::Approved),
                    ("lead", Verdict::Approved),
                    ("lead", Verdict::Rejected),
                    ("agent", Verdict::Cancelled),
                ],
                Some("unknown") if one_in(3) => &[("lead", Verdict::TookEffect)],
                _ => &[],
            };
            for (who, verdict) in words.iter().filter(|(_, verdict)| *verdict == Verdict::Approved || one_in(2)) {
                tokio::spawn(self.clone().speak(who, *verdict, result.clone()));
            }
        }
    }

    async fn speak(self: Arc<Self>, who: &str, mut verdict: Verdict, call: Value) {
        linger(40).await;
        if verdict == Verdict::TookEffect {
            // A person looks once all has come to rest, and tells the truth. Nobody can about a write that may be resent.
            sleep(Duration::from_secs(20)).await;
            if !self.shop.has_applied(call["call_id"].as_str().unwrap()) {
                verdict = Verdict::NoEffect;
                if call["tool"] == "api__put" {
                    return;
                }
            }
        }
        if let Ok(Ok(result)) = timeout(GIVE_UP, self.node().say(who, verdict, &call)).await {
            self.hear(result);
        }
    }

    async fn check_the_end(&self) {
        self.nodes.lock().unwrap().iter().for_each(|(_, life)| life.end());
        let (node, _) = self.start_node(Life::calm());
        sleep(Duration::from_secs(15)).await;
        let records = self.store.audit(AuditQuery { limit: u32::MAX, ..AuditQuery::default() }).await.unwrap();
        for record in records.iter().filter(|record| record.event == reach_core::AuditEvent::Intent) {
            let stored = self.hear(node.get(&json!(record)).await);
            assert_ne!(stored["status"], "pending", "a call that never ends");
        }
        for told in
            self.told.lock().unwrap().iter().filter(|told| told["status"] != "success" && told["tool"] != "api__put")
        {
            self.shop.insist(!self.shop.will_apply(told["call_id"].as_str().unwrap()), "it took effect after all");
        }
        self.shop.insist(self.shop.payments() <= BUDGET, "the budget is overspent");
        assert_eq!(self.store.verify(None, |_| {}).await.unwrap().fault, None);
    }
}

async fn single_calls(config: PathBuf) -> Vec<String> {
    let simulation = Simulation::start(config, 2);
    let mut agents = JoinSet::new();
    for reference in 0..6 {
        let (tool, key) = (
            ["api__pay", "api__refund", "api__put", "api__checked"][fastrand::usize(..4)],
            one_in(3).then(|| format!("k{reference}")),
        );
        let request = json!({ "tool": tool, "arguments": { "ref": reference }, "idempotency_key": key });
        (0..2).for_each(|_| _ = agents.spawn(simulation.clone().agent(request.clone())));
    }
    agents.join_all().await;
    sleep(Duration::from_secs(25)).await;
    simulation.check_the_end().await;
    simulation.shop.finish()
}

/// What happened, step by step.
fn run(simulate: impl AsyncFn(PathBuf) -> Vec<String>, seed: u64, folder: &tempfile::TempDir) -> Vec<String> {
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let simulated = std::panic::AssertUnwindSafe(|| runtime.block_on(simulate(folder.path().join("reach.yaml"))));
    let log =
        std::panic::catch_unwind(simulated).unwrap_or_else(|_| panic!("the schedule with REACH_SEED={seed} failed"));
    // A task's panic does not reach `block_on`, so faults are also looked for in what happened.
    assert!(
        log.iter().all(|line| !line.contains("FAULT")),
        "the schedule with REACH_SEED={seed} failed:\n{}",
        log.join("\n")
    );
    log
}

fn folder() -> tempfile::TempDir {
    let settings = format!(
        "budgets: {{ all: {{ period: day, limit: {BUDGET} }}, {}, {} }}\ncallbacks: [{{ url: '{}', secret: {{ env: PATH }} }}]",
        sessions::BUDGETS,
        decisions::BUDGETS,
        plans::CALLBACK
    );
    Node::folder(&settings, &[("api", &[OPERATIONS, sessions::OPERATIONS, decisions::OPERATIONS].concat())])
}

/// Runs so many `schedules`, which must often lead to each of the `ends`.
fn explore(simulate: impl AsyncFn(PathBuf) -> Vec<String> + Sync, schedules: u64, ends: &[&str]) {
    let folder = folder();
    if let Ok(seed) = std::env::var("REACH_SEED") {
        return eprintln!("{}", run(simulate, seed.parse().unwrap(), &folder).join("\n"));
    }
    let schedules = schedules * std::env::var("REACH_SCHEDULES_TIMES").map_or(1, |factor| factor.parse().unwrap());
    let times_met: Vec<AtomicUsize> = ends.iter().map(|_| AtomicUsize::new(0)).collect();
    let run_half = |first: u64| {
        for seed in (first..schedules).step_by(2) {
            let log = run(&simulate, seed, &folder);
            for (end, times) in ends.iter().zip(&times_met) {
                times.fetch_add(log.iter().filter(|line| line.contains(end)).count(), Ordering::Relaxed);
            }
            if seed > 0 && seed % 1000 == 0 {
                eprintln!("{seed} of {schedules} schedules");
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| run_half(0));
        scope.spawn(|| run_half(1));
    });
    let seldom = (schedules as usize / 7).min(20);
    for (end, times) in ends.iter().zip(times_met) {
        assert!(times.into_inner() > seldom, "the schedules seldom lead to {end}");
    }
}

#[test]
fn nothing_is_sent_twice_or_without_a_record_and_no_status_lies() {
    let ends = [
        "success",
        "OUTCOME_UNKNOWN",
        "STORE_UNAVAILABLE",
        "CANCELLED",
        "REJECTED",
        "BUDGET_EXCEEDED",
        "UPSTREAM_ERROR",
        "UNREACHABLE",
        "ALREADY_DONE",
    ];
    explore(single_calls, 400, &ends);
}

#[test]
fn every_plan_and_job_ends_says_which_writes_stand_and_is_called_back() {
    explore(
        plans::simulate,
        200,
        &[
            "plan ends in success",
            "plan ends in STEP_FAILED",
            "plan ends in CANCELLED",
            "unbook",
            "job ends in success",
        ],
    );
}

#[test]
fn each_item_of_a_list_is_sent_at_most_once_and_the_plan_says_which_stand() {
    let ends = ["plan ends in success", "plan ends in STEP_FAILED", "plan ends in CANCELLED", "unbook"];
    explore(plans::simulate_lists, 50, &ends);
}

#[test]
fn an_agent_that_changes_things_back_and_forth_is_never_told_what_is_not_so() {
    let ends = [
        "asked, and means it",
        "told of a replay",
        "a proxy answers 503",
        "told OUTCOME_UNKNOWN",
        "sends the request again",
    ];
    explore(walks::simulate, 150, &ends);
}

#[test]
fn no_race_or_crash_passes_a_cap_or_makes_a_session_forget() {
    let ends = [
        "told BUDGET_EXCEEDED of payout",
        "told pending of credit",
        "told success of voucher",
        "told FORBIDDEN of voucher",
        "told success of post",
        "told FORBIDDEN of post",
    ];
    explore(sessions::simulate, 200, &ends);
}

#[test]
fn only_what_was_approved_is_sent_whoever_corrects_grants_or_crashes() {
    let ends = [
        "50 has counted: true",
        "150 has counted: false",
        "shipment 1 is success",
        "shipment 3 is pending",
        "the grant is revoked",
    ];
    explore(decisions::simulate, 200, &ends);
}

#[test]
fn a_seed_gives_the_same_schedule_every_time() {
    let folder = folder();
    (0..10).for_each(|seed| assert_eq!(run(single_calls, seed, &folder), run(single_calls, seed, &folder)));
}
