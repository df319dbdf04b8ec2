//! What happens as time passes. These run the engine in this process, on a clock that the test moves.

use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use reach_catalog::Catalog;
use reach_core::{Clock, Store, SystemClock, Verdict, later};
use reach_engine::{Engine, View, Viewer};
use reach_store::Sqlite;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

struct Hands(Mutex<Timestamp>);

impl Clock for Hands {
    fn now(&self) -> Timestamp {
        *self.0.lock().unwrap()
    }
}

struct World {
    engine: Arc<Engine>,
    store: Arc<Sqlite>,
    clock: Arc<Hands>,
}

impl World {
    fn of(project: &Project) -> Self {
        let catalog =
            Catalog::load(&project.path("reach.yaml"), reach_links::TYPES, &Default::default()).catalog.unwrap();
        let (store, clock) = (
            Arc::new(Sqlite::open(&project.path(".reach"), None).unwrap()),
            Arc::new(Hands(Mutex::new(SystemClock.now()))),
        );
        Self { engine: Engine::start(catalog, store.clone(), clock.clone()), store, clock }
    }

    async fn pass(&self, seconds: u64) {
        let then = later(self.clock.now(), Duration::from_secs(seconds));
        *self.clock.0.lock().unwrap() = then;
        self.store.prune(then, None).await.unwrap();
    }

    async fn call(&self, request: Value) -> Value {
        json!(
            self.engine
                .call(self.engine.catalog().caller("agent").unwrap(), serde_json::from_value(request).unwrap())
                .await
        )
    }

    async fn get(&self, call: &Value) -> Value {
        json!(
            self.engine
                .get(Viewer::Operator, call["call_id"].as_str().unwrap(), Duration::ZERO, &View::default())
                .await
                .ok()
        )
    }
}

#[tokio::test]
async fn a_held_call_expires() {
    let project = Project::with_receptor(SHOP).with_settings("approval: { expiry: 10m }\n");
    let (world, refund) = (World::of(&project), json!({ "tool": "api__refund", "arguments": { "amount": 1 } }));
    let (first, second) = (world.call(refund.clone()).await, world.call(refund).await);
    world.pass(599).await;
    assert_eq!(world.get(&first).await["status"], "pending");
    world.pass(1).await;
    let lead = world.engine.catalog().caller("lead").unwrap().clone();
    let yes = reach_engine::Answer {
        verdict: Verdict::Approved,
        reason: None,
        confirm_token: None,
        context: Default::default(),
    };
    let approved = world.engine.decide(&lead, first["call_id"].as_str().unwrap(), yes).await.unwrap();
    assert_has(
        &json!([approved, world.get(&second).await]),
        json!([{ "error": { "code": "EXPIRED" } }, { "error": { "code": "EXPIRED" } }]),
    );
    assert!(project.upstream.take().is_empty());
}

#[tokio::test]
async fn results_and_keys_are_kept_for_their_time_and_records_for_good() {
    let project = Project::with_receptor(SHOP).with_settings("retention: { reads: 1m, writes: 1h }\n");
    let (world, note) = (World::of(&project), json!({ "tool": "api__note", "idempotency_key": "k" }));
    let read = world.call(json!({ "tool": "api__get", "arguments": { "id": "1" } })).await;
    world.call(note.clone()).await;
    assert_eq!(world.get(&read).await["status"], "success");
    world.pass(60).await;
    assert_eq!(world.get(&read).await, Value::Null);
    assert_eq!(world.call(note.clone()).await["replayed"], true);
    world.pass(3540).await;
    assert_eq!(world.call(note).await["replayed"], false);
    assert_eq!(project.audit().len(), 6);
}

#[test]
fn a_write_whose_process_was_killed_is_in_doubt_once_its_lease_runs_out() {
    let project = Project::with_receptor(SHOP);
    let (arrived, arrival) = sync_channel(1);
    project.upstream.script(move |seen| {
        arrived.send(json!({ "call_id": seen.headers["x-request-id"] })).unwrap();
        Answer::Silence
    });
    let (gateway, note) = (project.serve(), json!({ "tool": "api__note", "idempotency_key": "k" }));
    let request = gateway.request(Method::POST, "/v1/calls").bearer_auth(AGENT).json(&note);
    std::thread::spawn(|| request.send());
    let call = arrival.recv().unwrap();
    drop(gateway);

    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let world = World::of(&project);
        assert_eq!(world.get(&call).await["status"], "pending");
        world.pass(11).await;
        assert_has(
            &world.get(&call).await,
            json!({ "status": "unknown", "error": { "code": "OUTCOME_UNKNOWN", "retryable": false } }),
        );
        world.pass(365 * 24 * 3600).await;
        assert_has(&world.call(note).await, json!({ "status": "unknown", "replayed": true }));
    });
    project.upstream.take_one();
}
