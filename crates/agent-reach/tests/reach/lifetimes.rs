//! What happens as time passes. These run the engine in this process, on a clock that the test moves.

use std::sync::mpsc::sync_channel;

use reach_core::Verdict;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_held_call_expires() {
    let project = Project::with_receptor(SHOP).with_settings("approval: { expiry: 10m }\n");
    let (world, refund) = (World::of(&project), json!({ "tool": "api__refund", "arguments": { "amount": 1 } }));
    let (first, second) =
        (world.call(refund).await, world.call(json!({ "tool": "api__refund", "arguments": { "amount": 2 } })).await);
    world.pass(599).await;
    assert_eq!(world.get(&first).await["status"], "pending");
    world.pass(1).await;
    let lead = world.engine.catalog().caller("lead").unwrap().clone();
    let yes = reach_engine::Answer::new(Verdict::Approved, Default::default());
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
fn a_write_whose_process_was_killed_is_in_doubt_at_once_and_for_good() {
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
        assert_has(
            &world.get(&call).await,
            json!({ "status": "unknown", "error": { "code": "OUTCOME_UNKNOWN", "retryable": false } }),
        );
        world.pass(365 * 24 * 3600).await;
        assert_has(&world.call(note).await, json!({ "status": "unknown", "replayed": true }));
    });
    project.upstream.take_one();
}

#[tokio::test]
async fn a_chain_has_its_own_expiry() {
    let project = Project::with_receptor(&format!("approve: quick\n{SHOP}"))
        .with_settings("approval: { chains: { quick: { steps: [{ role: operations }], expiry: 5m } } }\n");
    let world = World::of(&project);
    let held = world.call(json!({ "tool": "api__refund", "arguments": { "amount": 1 } })).await;
    world.pass(300).await;
    assert_eq!(world.get(&held).await["error"]["code"], "EXPIRED");
}

#[tokio::test]
async fn a_key_works_until_its_end_and_a_rotated_one_until_its_grace_is_over() {
    let project = Project::new();
    let make = |args: &[&str]| project.run(&[&["key"], args].concat()).ok().stdout.trim().to_owned();
    let (old, new) = (make(&["create", "agent"]), make(&["rotate", "agent", "--grace", "1h", "--expires", "30d"]));
    let world = World::of(&project);
    for (seconds, expected) in [(3000, [true, true]), (600, [false, true]), (30 * 24 * 3600, [false, false])] {
        world.pass(seconds).await;
        let holders = [world.engine.authenticate(&old).await, world.engine.authenticate(&new).await];
        assert_eq!(holders.map(|holder| holder.unwrap().is_some()), expected);
    }
}

#[tokio::test]
async fn retention_prunes_the_log_without_breaking_its_chain() {
    let project = Project::with_receptor(SHOP).with_settings("retention: { audit: 90d }\n").sending_every_call();
    let (world, note) = (World::of(&project), json!({ "tool": "api__note" }));
    world.call(note.clone()).await;
    project.write("first.json", project.run(&["audit", "checkpoint"]).ok().stdout);
    world.pass(60 * 24 * 3600).await;
    world.call(note.clone()).await;
    world.pass(31 * 24 * 3600).await;
    let verify = || project.run(&["audit", "verify", "--json"]).ok().json();
    assert_has(&verify(), json!({ "records": 2, "pruned_to": 2, "fault": null }));
    project.run(&["audit", "verify", "--checkpoint", "first.json"]).ok();

    world.pass(365 * 24 * 3600).await;
    world.call(note).await;
    assert_has(&verify(), json!({ "records": 2, "pruned_to": 4, "checkpoint": { "seq": 6 } }));
    assert_says(project.run(&["audit", "verify", "--checkpoint", "first.json"]).failure(), "proves nothing");
}

#[tokio::test]
async fn an_upstream_token_is_kept_until_shortly_before_it_expires() {
    let provider = Upstream::start();
    provider.answer(Answer::json(200, json!({ "access_token": "t", "expires_in": 600 })));
    let auth =
        format!("auth: {{ type: oauth2, grant: client_credentials, token_url: {}, client_id: c }}", provider.url);
    let project = Project::with_receptor(&format!("{auth}{SHOP}")).sending_every_call();
    let world = World::of(&project);
    for (seconds, requests) in [(0, 1), (560, 0), (20, 1)] {
        world.pass(seconds).await;
        assert_eq!(world.call(json!({ "tool": "api__note" })).await["status"], "success");
        assert_eq!(provider.take().len(), requests);
    }
}

#[tokio::test]
async fn a_rejection_stands_for_an_hour() {
    let project = Project::with_receptor(SHOP).with_settings("retention: { writes: 1m }\n");
    let (world, refund) = (World::of(&project), json!({ "tool": "api__refund", "arguments": { "amount": 1 } }));
    project.run(&["approvals", "reject", world.call(refund.clone()).await["call_id"].as_str().unwrap()]).ok();
    world.pass(3500).await;
    assert_has(&world.call(refund.clone()).await, json!({ "error": { "code": "REJECTED" }, "replayed": true }));
    world.pass(200).await;
    assert_has(&world.call(refund).await, json!({ "status": "pending", "replayed": false }));
}
