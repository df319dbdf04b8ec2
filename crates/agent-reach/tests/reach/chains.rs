//! Approvals by several people, and the webhook that tells them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::sync_channel;

use serde_json::{Value, json};

use crate::support::*;

fn chained(approval: &str) -> Project {
    let project = Project::with_receptor(&format!("approve: large\n{SHOP}"))
        .with_entry("roles", "finance: { approve: [api__refund] }")
        .with_caller("people", "both", "roles: [operations, finance]")
        .with_settings(&format!("approval:\n  chains: {{ large: {{ steps: [{{ role: operations }}, {{ role: finance, quorum: 2 }}] }} }}\n{approval}"));
    ["f1", "f2", "f3"].iter().fold(project, |project, name| project.with_caller("people", name, "roles: [finance]"))
}

fn hold(gateway: &Gateway) -> Value {
    let context =
        json!({ "user": "u1", "decision": { "words": "退我100元", "candidates": ["api__refund"], "confidence": 0.9 } });
    gateway.submit(APPLICATION, json!({ "tool": "api__refund", "arguments": { "amount": 100 }, "context": context }))
}

#[test]
fn steps_go_in_order_a_person_counts_once_and_approvals_survive_a_crash() {
    let project = chained("");
    let mut gateway = project.serve();
    let held = hold(&gateway);
    for (person, status, state) in [
        ("f1", 403, None),
        ("both", 200, Some("pending")),
        ("both", 200, Some("pending")),
        (PERSON, 403, None),
        ("f1", 200, Some("pending")),
        ("f1", 200, Some("pending")),
    ] {
        let answer = gateway.decide(person, &held, "approve");
        assert_eq!((answer.0, answer.1["status"].as_str()), (status, state), "{person}");
        gateway = project.serve();
    }
    assert!(project.upstream.take().is_empty());
    let shown = project.run(&["approvals", "show", held["call_id"].as_str().unwrap()]).ok().stdout;
    for phrase in [
        "Asked by: application",
        "For: u1",
        "The user said: 退我100元",
        "Needs: 1 of operations, then 2 of finance",
        "So far: approved by f1",
    ] {
        assert_says(&shown, phrase);
    }
    assert_eq!(gateway.decide("f2", &held, "approve").1["status"], "success");
    assert_eq!(gateway.decide("f3", &held, "reject").1["status"], "success");
    project.upstream.take_one();
    let decisions = json!([{ "by": "both" }, { "by": "f1" }, { "by": "f2" }]);
    assert_has(
        project.audit().last().unwrap(),
        json!({ "decisions": decisions, "routing": { "confidence": 0.9 }, "result": { "ok": true } }),
    );
}

#[test]
fn racing_answers_in_two_processes_lead_to_one_send_at_most_and_all_agree() {
    let project = chained("").sending_every_call();
    let gateways = [project.serve(), project.serve()];
    for round in 0..8 {
        let held = hold(&gateways[0]);
        gateways[1].decide(PERSON, &held, "approve");
        let answers = [
            ("f1", "approve"),
            ("f2", "approve"),
            ("f3", "approve"),
            ("both", if round % 2 == 0 { "approve" } else { "reject" }),
        ];
        std::thread::scope(|scope| {
            for (gateway, (person, verdict)) in gateways.iter().cycle().zip(answers) {
                let held = &held;
                scope.spawn(move || assert_eq!(gateway.decide(person, held, verdict).0, 200));
            }
        });
        let ended = gateways[0].get(APPLICATION, &Gateway::path_of(&held, "")).1;
        assert!(ended["status"] == "success" || (round % 2 == 1 && ended["error"]["code"] == "REJECTED"), "{ended}");
        assert_eq!(project.upstream.take().len(), usize::from(ended["status"] == "success"));
    }
}

#[test]
fn an_approval_stops_counting_when_its_giver_loses_the_role() {
    let project = chained("");
    let gateway = project.serve();
    let held = hold(&gateway);
    gateway.decide(PERSON, &held, "approve");
    gateway.decide("f3", &held, "approve");
    project.edit("reach.yaml", "roles: [finance]", "roles: []");
    gateway.await_log("reloaded");
    assert_eq!(gateway.decide("f1", &held, "approve").1["status"], "pending");
    let rejected = gateway.post("f2", &Gateway::path_of(&held, "/reject"), &json!({ "reason": "Paid in cash." })).1;
    assert_eq!(rejected["error"]["message"], "f2 rejected this call: Paid in cash.");
    assert!(project.upstream.take().is_empty());
}

#[test]
fn a_webhook_is_retried_under_one_id_and_tells_each_step() {
    let (receiver, (arrived, arrivals), attempts) = (Upstream::start(), sync_channel(8), AtomicUsize::new(0));
    receiver.script(move |seen| {
        arrived.send(seen.clone()).unwrap();
        Answer::json(if attempts.fetch_add(1, Ordering::SeqCst) == 0 { 500 } else { 200 }, json!({}))
    });
    let project = chained(&format!("  webhooks: [{{ url: '{}', secret: {{ secret: hook }} }}]\n", receiver.url));
    project.set_secret("gateway", "hook", "a signing secret");
    // The process that holds the call is gone before it is told.
    let held = project.run(&["call", "api__refund", "--as", "agent", "--args", r#"{"amount":1}"#, "--json"]).json();
    let (gateway, next) = (project.serve(), || arrivals.recv_timeout(PATIENCE).unwrap());
    let (refused, taken) = (next(), next());
    assert_eq!((&refused.headers["webhook-id"], &refused.body), (&taken.headers["webhook-id"], &taken.body));
    assert_has(
        &taken.json(),
        json!({ "type": "approval.requested", "data": { "call_id": held["call_id"], "waiting_for": { "role": "operations" } } }),
    );
    gateway.decide(PERSON, &held, "approve");
    assert_has(&next().json()["data"], json!({ "waiting_for": { "role": "finance", "quorum": 2 } }));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_notice_that_was_stored_in_format_1_is_still_delivered() {
    use reach_core::{Change, FactKind, Facts};

    let receiver = Upstream::start();
    let told = receiver.watch(|_| Answer::json(200, json!({})));
    let project = chained("");
    let held = project.run(&["call", "api__refund", "--as", "agent", "--args", r#"{"amount":1}"#, "--json"]).json();
    let url = format!("{}/hook", receiver.url);
    let then = "2026-01-01T00:00:00Z";
    let notice = json!({ "call_id": held["call_id"], "revision": 0, "url": url, "body": "{}", "made_at": then, "due_at": then, "attempts": 3 });
    let store = reach_store::Sqlite::open(&project.path(".reach"), None).unwrap();
    store.change(Change::set(FactKind::Notice, "msg_released", &notice)).await.unwrap();

    let hooks = json!([{ "url": url, "secret": { "env": "AGENT_KEY" } }]);
    project.edit("reach.yaml", "approval:\n", &format!("approval:\n  webhooks: {hooks}\n"));
    tokio::task::block_in_place(|| {
        let _gateway = project.serve();
        assert_eq!(told.recv_timeout(PATIENCE).unwrap().headers["webhook-id"], "msg_released");
    });
}

#[test]
fn rules_add_only_what_their_chains_lack_and_what_was_demanded_stays_demanded() {
    let project = chained("");
    let rules =
        "rules: [{ when: args.amount > 5, approve: finance }, { name: tier, when: args.amount > 50, approve: large }]";
    project.edit("receptors/api.yaml", "approve: large\n", "");
    project.edit("receptors/api.yaml", "id: refund,", &format!("id: refund, level: execute, {rules},"));
    let gateway = project.serve();
    let held = hold(&gateway);
    project.edit("receptors/api.yaml", rules, "rules: []");
    gateway.await_log("reloaded");
    assert_eq!(gateway.decide("f1", &held, "approve").0, 403);
    assert_eq!(
        [PERSON, "f1", "f2"].map(|person| gateway.decide(person, &held, "approve").1["status"].take()),
        ["pending", "pending", "success"]
    );
    assert!(project.audit().last().unwrap()["rule"].is_string());

    project.edit("reach.yaml", "quorum: 2", "quorum: 9");
    project.edit("receptors/api.yaml", "rules: []", rules);
    assert_says(
        project.run(&["check"]).ok().stdout,
        "9 of `finance` must agree, but the people with that role number 4",
    );
}

#[test]
fn a_hanging_webhook_holds_up_no_other() {
    let (hanging, well) = (Upstream::start(), Upstream::start());
    let (stuck, told) = (hanging.watch(|_| Answer::Silence), well.watch(|_| Answer::json(200, json!({}))));
    let hooks = [&hanging, &well].map(|receiver| json!({ "url": receiver.url, "secret": { "env": "AGENT_KEY" } }));
    let project = chained(&format!("  webhooks: {}\n", json!(hooks)));
    let gateway = project.serve();
    for amount in [1, 2] {
        gateway.call("refund", json!({ "amount": amount }));
        stuck.recv_timeout(PATIENCE).unwrap();
        told.recv_timeout(PATIENCE).unwrap();
    }
    assert!(!gateway.has_logged("did not take the notice"));
}
