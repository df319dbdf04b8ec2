use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Barrier};

use serde_json::json;

use crate::support::*;

#[test]
fn every_call_is_recorded_with_the_arguments_as_asked_and_as_sent() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    let held = gateway.submit(APPLICATION, json!({ "tool": "api__refund", "arguments": { "amount": "4" }, "context": { "user": "u1", "session": "s1", "trace_id": "t1" } }));
    gateway.post(PERSON, &Gateway::path_of(&held, "/approve"), &json!({ "reason": "fine" }));
    gateway.call("get", json!({ "id": "1" }));
    gateway.call("get", json!({}));
    gateway.submit(OUTSIDER, json!({ "tool": "api__get" }));
    gateway.stop();

    let expected = json!([
        { "seq": 1, "event": "held", "caller": "application", "user": "u1", "session": "s1", "trace_id": "t1", "arguments": { "amount": 4 }, "requested_arguments": { "amount": "4" } },
        { "event": "intent", "decisions": [{ "verdict": "approved", "by": "lead", "reason": "fine" }] },
        { "event": "outcome", "status": "success", "tool": "api__refund" },
        { "event": "outcome", "status": "success", "tool": "api__get", "arguments": { "id": "1" } },
        { "status": "needs_input" },
        { "status": "denied", "caller": "outsider", "error": { "code": "TOOL_NOT_AVAILABLE" } },
    ]);
    assert_has(&project.audit().into(), expected);

    project.write("reach.yaml", "broken: [");
    assert_has(
        &project.run(&["audit", "list", "--limit", "2", "--json"]).json()["records"],
        json!([{ "seq": 5 }, { "seq": 6 }]),
    );
    assert_says(project.run(&["audit", "list"]).ok().stdout, "success (approved by lead)");
    assert_has(
        &project.run(&["audit", "show", held["call_id"].as_str().unwrap(), "--json"]).json()["records"],
        json!([{}, {}, {}]),
    );
    assert_says(project.run(&["audit", "show", "none"]).failure(), "no call none");
}

#[test]
fn a_write_is_on_disk_before_it_is_sent_and_other_processes_leave_it_running() {
    let project = Project::with_receptor(SHOP);
    let ((arrived, arrival), release) = (sync_channel(1), Arc::new(Barrier::new(2)));
    let released = release.clone();
    project.upstream.script(move |_| {
        arrived.send(()).unwrap();
        released.wait();
        Answer::json(201, json!({ "id": 1 }))
    });
    let gateway = project.serve();
    std::thread::scope(|scope| {
        let call = scope.spawn(|| gateway.call("note", json!({})));
        arrival.recv().unwrap();
        let (during, second) = (project.audit(), project.serve());
        let listed = second.get(AGENT, "/v1/calls").1;
        release.wait();
        assert_has(&during.into(), json!([{ "event": "intent" }]));
        assert_has(&listed["calls"], json!([{ "status": "pending" }]));
        assert_eq!(call.join().unwrap()["status"], "success");
    });
    assert_has(&project.audit().into(), json!([{ "event": "intent" }, { "event": "outcome", "status": "success" }]));
}

fn break_the_store(project: &Project) -> rusqlite::Connection {
    let store = rusqlite::Connection::open(project.path(".reach/reach.db")).unwrap();
    store
        .execute_batch("CREATE TRIGGER broken BEFORE INSERT ON audit BEGIN SELECT RAISE(ABORT, 'disk full'); END")
        .unwrap();
    store
}

#[test]
fn without_a_store_writes_are_refused_and_reads_leave_a_counted_gap() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    let store = break_the_store(&project);
    assert_has(
        &gateway.call("note", json!({})),
        json!({ "status": "failed", "error": { "code": "STORE_UNAVAILABLE", "retryable": true } }),
    );
    assert!(project.upstream.take().is_empty());
    assert_eq!(gateway.call("get", json!({ "id": "1" }))["status"], "success");
    assert_eq!(gateway.get(AGENT, "/v1/calls").0, 503);

    store.execute_batch("DROP TRIGGER broken").unwrap();
    gateway.stop();
    assert_has(&project.audit().into(), json!([{ "event": "gap", "lost": 2 }]));
}

#[test]
fn a_strict_audit_refuses_reads_that_it_cannot_record() {
    let project = Project::with_receptor(SHOP).with_settings("audit: { strict: true }\n");
    let gateway = project.serve();
    break_the_store(&project);
    assert_has(
        &gateway.call("get", json!({ "id": "1" })),
        json!({ "data": null, "error": { "code": "STORE_UNAVAILABLE" } }),
    );
}

#[test]
fn processes_that_start_together_share_one_new_store() {
    let project = Project::with_receptor(SHOP).sending_every_call();
    std::thread::scope(|scope| {
        (0..6).for_each(|_| _ = scope.spawn(|| project.run(&["call", "api__note", "--as", "agent"]).ok()))
    });
    assert_eq!(project.audit().len(), 12);
    assert_eq!(project.read(".reach/.gitignore"), "*\n");
}

#[test]
fn a_store_from_a_later_release_is_left_alone() {
    let project = Project::new();
    project.audit();
    rusqlite::Connection::open(project.path(".reach/reach.db"))
        .unwrap()
        .pragma_update(None, "user_version", 999)
        .unwrap();
    assert_says(project.run(&["serve"]).failure(), "999");
}
