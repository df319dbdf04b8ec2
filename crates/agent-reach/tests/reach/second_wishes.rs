//! The same write again without a key: a retry, a new wish, or a question. The rows are in docs/failures.md.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::*;

const RECEPTOR: &str = "
level: execute
retry: false
breaker: false
x-any: &any { properties: { id: { type: string } } }
operations:
  - { id: lock, method: POST, path: /lock, parameters: *any }
  - { id: unlock, method: POST, path: /unlock, parameters: *any }
  - { id: held, method: POST, path: /held, level: require-confirm, parameters: *any }
  - { id: refund, method: POST, path: /refunds, identity: [id], parameters: *any }
  - { id: pull, method: POST, path: /pull, deduplicate: false, parameters: *any }
  - { id: safe, method: POST, path: /safe, idempotent: true, parameters: *any }
  - { id: put, method: PUT, path: /put, parameters: *any }
  - { id: delete, method: DELETE, path: /delete, parameters: *any }
  - { id: deposit, method: POST, path: /deposit, resource: account, parameters: *any }
  - { id: fee, method: POST, path: /fee, resource: account, parameters: *any }
  - { id: search, method: POST, path: /search, effect: read, parameters: *any }
  - { id: look, method: GET, path: /look, level: read, parameters: *any }
";

fn numbering(project: Project) -> Project {
    let serial = AtomicUsize::new(0);
    project.upstream.script(move |_| Answer::json(201, json!({ "serial": serial.fetch_add(1, Ordering::SeqCst) })));
    project
}

fn served() -> (Project, Gateway) {
    let project = numbering(Project::with_receptor(RECEPTOR));
    let gateway = project.serve();
    (project, gateway)
}

fn sent(project: &Project) -> Vec<String> {
    project.upstream.take().into_iter().map(|seen| seen.target).collect()
}

fn answer(gateway: &Gateway, operation: &str, asked: &Value) -> Value {
    gateway.call(operation, json!({ "_repeat_of": asked["questions"][0]["default"] }))
}

fn lock_unlock_lock(project: &Project) {
    let gateway = project.serve();
    let first = gateway.call("lock", json!({}));
    assert_has(&gateway.call("lock", json!({})), json!({ "replayed": true, "call_id": first["call_id"] }));
    gateway.call("unlock", json!({}));
    let asked = gateway.call("lock", json!({}));
    assert_has(
        &asked,
        json!({
            "status": "needs_input",
            "error": { "code": "ALREADY_DONE" },
            "data": first["data"],
            "questions": [{ "field": "_repeat_of", "default": first["call_id"] }],
        }),
    );
    assert_says(&asked["error"]["message"], "succeeded at 20");
    let second = answer(&gateway, "lock", &asked);
    assert_has(&second, json!({ "status": "success", "replayed": false }));
    assert_has(&answer(&gateway, "lock", &asked), json!({ "replayed": true, "call_id": second["call_id"] }));

    // A look is enough to end the replays, and an id that has served is not taken for a new answer.
    gateway.call("look", json!({}));
    for again in [gateway.call("lock", json!({})), answer(&gateway, "lock", &asked)] {
        assert_has(&again, json!({ "data": second["data"], "questions": [{ "default": second["call_id"] }] }));
    }
    assert_eq!(sent(project), ["/lock", "/unlock", "/lock", "/look"]);
}

/// Another process's read may not be in the record yet, and never will be if that process is killed.
fn another_process_looks(project: &Project) {
    let gateway = project.serve();
    let lock = |id: &str| gateway.call("lock", json!({ "id": id }));
    lock("a");
    project.run(&["audit", "export"]).ok();
    project.run(&["call", "api__look", "--as", "application"]).ok();
    assert_eq!(lock("a")["replayed"], true);
    project.run(&["call", "api__look", "--as", "agent"]).ok();
    assert_eq!(gist(&lock("a")), "ALREADY_DONE");

    let other = project.serve();
    lock("b");
    other.call("look", json!({}));
    assert_eq!(gist(&lock("b")), "ALREADY_DONE");
    lock("c");
    other.call("look", json!({}));
    drop(other);
    assert_eq!(gist(&lock("c")), "ALREADY_DONE");
}

fn a_resend_has_the_first_key(project: &Project) {
    let gateway = project.serve();
    let send = |key: &str, id: &str, status| {
        project.upstream.answer(Answer::json(status, json!({})));
        let request = json!({ "tool": "api__lock", "arguments": { "id": id }, "idempotency_key": key });
        let result = gateway.submit(AGENT, request);
        let headers = project.upstream.take_one().headers;
        assert_eq!(headers["x-request-id"], result["call_id"]);
        (headers["idempotency-key"].clone(), result["call_id"].as_str().unwrap().to_owned())
    };
    let (key, first) = send("k", "1", 429);
    assert_eq!([key, send("k", "1", 409).0, send("k", "1", 201).0], [first.as_str(); 3]);
    send("other", "2", 400);
    let (key, corrected) = send("other", "3", 201);
    assert_eq!(key, corrected);
}

const ON_ANY_STORE: [fn(&Project); 3] = [lock_unlock_lock, another_process_looks, a_resend_has_the_first_key];

#[test]
fn sqlite_tells_a_retry_from_a_new_wish() {
    ON_ANY_STORE.iter().for_each(|case| case(&numbering(Project::with_receptor(RECEPTOR))));
}

#[test]
fn postgres_tells_a_retry_from_a_new_wish() {
    let server = Server::start();
    for (number, case) in ON_ANY_STORE.iter().enumerate() {
        let store = server.database(&format!("case_{number}"));
        case(&numbering(Project::with_receptor(RECEPTOR).on_postgres(&store)));
    }
}

#[test]
fn only_the_same_agents_calls_for_the_same_user_to_the_same_receptor_come_between() {
    let project = numbering(Project::with_receptor(RECEPTOR));
    project.write("receptors/other.yaml", project.read("receptors/api.yaml").replacen("id: api", "id: other", 1));
    let gateway = project.serve();
    let call =
        |key, tool: &str, user: Option<&str>| gateway.submit(key, json!({ "tool": tool, "context": { "user": user } }));
    for user in [None, Some("u1")] {
        call(APPLICATION, "api__lock", user);
        call(APPLICATION, "other__unlock", user);
        call(APPLICATION, "api__look", Some("u2"));
        call(AGENT, "api__look", None);
        assert_eq!(call(APPLICATION, "api__lock", user)["replayed"], true);
    }
}

#[test]
fn a_write_that_is_harmless_to_send_again_is_a_new_call_and_a_read_always_is() {
    let (project, gateway) = served();
    for operation in ["safe", "put", "delete"] {
        let first = gateway.call(operation, json!({}));
        assert_eq!(gateway.call(operation, json!({}))["replayed"], true);
        gateway.call("look", json!({}));
        let again = gateway.call(operation, json!({}));
        assert!(again["status"] == "success" && again["data"] != first["data"], "{again}");
        assert_has(&gateway.call(operation, json!({})), json!({ "replayed": true, "call_id": again["call_id"] }));
        assert_eq!(sent(&project).len(), 3);
    }
    (0..2).for_each(|_| _ = gateway.call("search", json!({})));
    assert_eq!(sent(&project), ["/search"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_replay_needs_the_same_session_and_a_short_time() {
    let receptors = [("api", "operations: [{ id: pay, level: execute }]")];
    for (settings, minutes) in [("", 10), ("retention: { replays: 1m }", 1)] {
        let node = Node::with(settings, &receptors, script(|_| async { Ok(json!({})) }));
        let pay = async |reference, session| {
            let context = json!({ "session": session, "locale": "zh-CN" });
            node.submit("agent", json!({ "tool": "api__pay", "arguments": { "ref": reference }, "context": context }))
                .await
        };
        pay(1, "monday").await;
        assert_says(&pay(1, "tuesday").await["questions"][0]["question"], "再执行一次");
        pay(2, "monday").await;
        tokio::time::sleep(Duration::from_secs(minutes * 60 - 1)).await;
        assert_eq!(pay(2, "monday").await["replayed"], true);
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert_eq!(gist(&pay(2, "monday").await), "ALREADY_DONE");
    }
}

#[test]
fn racing_answers_to_one_question_send_one_more() {
    let (project, gateway) = served();
    gateway.call("lock", json!({}));
    gateway.call("unlock", json!({}));
    let (asked, gateway) = (gateway.call("lock", json!({})), Arc::new(gateway));
    std::thread::scope(|scope| (0..12).for_each(|_| _ = scope.spawn(|| answer(&gateway, "lock", &asked))));
    assert_eq!(sent(&project), ["/lock", "/unlock", "/lock"]);
}

#[test]
fn a_request_that_is_sent_again_gets_its_own_call_whatever_came_between() {
    let (project, gateway) = served();
    let request = |tool: &str, id: &str| gateway.submit(AGENT, json!({ "tool": tool, "request_id": id }));
    let firsts = ["api__lock", "api__pull", "api__put"].map(|tool| (tool, request(tool, "r1")));
    gateway.call("unlock", json!({}));
    project.run(&["pause", "api__put"]).ok();
    for (tool, first) in &firsts {
        assert_eq!(request(tool, "r1"), *first);
    }
    assert_eq!([gist(&request("api__lock", "r2")), gist(&request("api__pull", "r2"))], ["ALREADY_DONE", "success"]);
    assert_eq!(sent(&project), ["/lock", "/pull", "/put", "/unlock", "/pull"]);

    let plan = json!({ "steps": [{ "id": "a", "tool": "api__lock", "arguments": { "id": "p" } }], "request_id": "r3" });
    let first = gateway.post(AGENT, "/v1/plans", &plan).1;
    gateway.call("look", json!({}));
    assert_has(&gateway.post(AGENT, "/v1/plans", &plan).1, json!({ "call_id": first["call_id"], "replayed": false }));
}

#[test]
fn a_request_that_has_resent_a_call_in_doubt_gets_that_call_again_whatever_came_between() {
    let (project, gateway) = served();
    let request = |id: &str| gateway.submit(AGENT, json!({ "tool": "api__safe", "request_id": id }));
    project.upstream.answer(Answer::Raw(""));
    let in_doubt = request("r1");
    project.upstream.answer(Answer::json(200, json!({ "done": true })));
    let resent = request("r2");
    assert_eq!(gist(&in_doubt), "OUTCOME_UNKNOWN");
    assert_has(&resent, json!({ "call_id": in_doubt["call_id"], "status": "success", "replayed": false }));

    gateway.call("look", json!({}));
    assert_eq!(request("r2"), resent);
    assert_ne!(request("r3")["call_id"], resent["call_id"]);
    project.run(&["pause", "api__safe"]).ok();
    assert_eq!(request("r2"), resent);
    assert_eq!(sent(&project), ["/safe", "/safe", "/look", "/safe"]);
}

#[test]
fn a_request_with_a_key_or_a_repeated_id_is_known_again_before_a_pause_denies_it() {
    let (project, gateway) = served();
    let first = gateway.call("lock", json!({}));
    let requests = [
        json!({ "tool": "api__lock", "arguments": { "_repeat_of": first["call_id"] }, "request_id": "r1" }),
        json!({ "tool": "api__lock", "idempotency_key": "k", "request_id": "r2" }),
    ];
    let results = requests.clone().map(|request| gateway.submit(AGENT, request));
    project.run(&["pause", "api__lock"]).ok();
    assert_eq!(requests.map(|request| gateway.submit(AGENT, request)), results);
    assert_eq!(sent(&project), ["/lock"; 3]);
}

#[test]
fn a_write_to_another_receptor_lets_only_a_harmless_write_go_again() {
    let project = numbering(Project::with_receptor(RECEPTOR));
    let receptor = std::fs::read_to_string(project.path("receptors/api.yaml")).unwrap();
    std::fs::write(project.path("receptors/other.yaml"), receptor.replace("id: api", "id: other")).unwrap();
    let gateway = project.serve();
    for (operation, between) in [("safe", "other__look"), ("safe", "other__lock"), ("lock", "other__unlock")] {
        gateway.call(operation, json!({ "id": between }));
        gateway.submit(AGENT, json!({ "tool": between }));
        assert_eq!(gist(&gateway.call(operation, json!({ "id": between }))), "success");
    }
    assert_eq!(sent(&project), ["/safe", "/look", "/safe", "/lock", "/safe", "/lock", "/unlock"]);

    in_a_row(&gateway, &["api__put"]);
    gateway.submit(AGENT, json!({ "tool": "other__put" }));
    in_a_row(&gateway, &["api__put"]);
    assert_eq!(sent(&project), ["/put"; 3]);
}

/// Runs a plan in which each of `tools` is called after the one before it.
fn in_a_row(gateway: &Gateway, tools: &[&str]) -> Value {
    let step = |(index, tool): (usize, &&str)| {
        let after = Vec::from_iter(index.checked_sub(1).map(|before| format!("s{before}")));
        json!({ "id": format!("s{index}"), "tool": tool, "after": after })
    };
    gateway.post(AGENT, "/v1/plans", &json!({ "steps": tools.iter().enumerate().map(step).collect::<Value>() })).1
}

#[test]
fn a_plan_that_writes_twice_to_one_resource_is_replayed_straight_away() {
    let (project, gateway) = served();
    let plan = ["api__deposit", "api__fee"];
    assert_eq!([(); 2].map(|()| in_a_row(&gateway, &plan)["replayed"] == true), [false, true]);
    assert_eq!(sent(&project), ["/deposit", "/fee"]);
}

#[test]
fn a_step_is_meant_beside_an_equal_one_that_a_failed_run_or_a_saved_plan_has_made() {
    let project = Project::with_receptor(RECEPTOR);
    let saved = "id: desk\ntype: plan\noperations: [{ id: open, steps: [{ id: a, tool: api__unlock }] }]";
    project.write("receptors/desk.yaml", saved);
    let gateway = project.serve();
    project.upstream.script(|seen| Answer::json(if seen.target == "/pull" { 409 } else { 200 }, json!({})));
    let plan = ["api__lock", "api__pull", "api__lock"];
    assert_eq!(gist(&in_a_row(&gateway, &plan)), "STEP_FAILED");
    project.upstream.script(|_| Answer::json(200, json!({})));
    assert_eq!(gist(&in_a_row(&gateway, &plan)), "success");
    assert_eq!(sent(&project), ["/lock", "/pull", "/pull", "/lock"]);

    assert_eq!(gist(&in_a_row(&gateway, &["api__unlock", "desk__open", "api__unlock"])), "success");
    assert_eq!(sent(&project), ["/unlock"; 3]);
}

#[test]
fn a_repeat_that_a_person_has_rejected_is_not_offered_again() {
    let (project, gateway) = served();
    let first = gateway.call("held", json!({}));
    gateway.decide(PERSON, &first, "approve");
    gateway.decide(PERSON, &gateway.call("held", json!({ "_repeat_of": first["call_id"] })), "reject");
    assert_eq!(gist(&gateway.call("held", json!({}))), "REJECTED");
    assert_eq!(sent(&project), ["/held"]);
}

#[test]
fn over_mcp_the_first_words_of_a_replay_say_that_nothing_was_sent() {
    let published = "publish_returns: true, returns: { type: object }, parameters";
    let project = numbering(Project::with_receptor(&RECEPTOR.replacen(
        "/unlock, parameters",
        &format!("/unlock, {published}"),
        1,
    )));
    let gateway = project.serve();
    for name in ["api__lock", "api__held", "api__unlock"] {
        let [_, again] = [(); 2].map(|()| gateway.mcp("tools/call", json!({ "name": name }))["result"].take());
        assert!(
            again["content"][0]["text"].as_str().unwrap().starts_with(r#"{"note":"Nothing was sent now"#),
            "{again}"
        );
        let structured = again["structuredContent"].to_string();
        assert_eq!(structured.starts_with(r#"{"note":"Nothing was sent now"#), name == "api__unlock", "{again}");
    }
}

#[test]
fn a_replay_shows_in_the_session_that_asked_for_it_and_not_as_an_approval() {
    let (project, gateway) = served();
    let ask = |session: &str| {
        gateway.submit(AGENT, json!({ "tool": "api__held", "idempotency_key": "k", "context": { "session": session } }))
    };
    gateway.decide(PERSON, &ask("monday"), "approve");
    assert_says(&ask("tuesday")["note"], "Nobody was asked to approve it again");
    let record = project.audit().pop().unwrap();
    assert_has(&record, json!({ "event": "replayed", "session": "tuesday", "status": "success" }));
    assert!(record.get("decisions").is_none() && record.get("held").is_none() && record.get("attempts").is_none());
    let [monday, tuesday] = ["monday", "tuesday"].map(|session| project.run(&["replay", session]).ok().stdout);
    assert!(monday.contains("approved") && !tuesday.contains("approved"), "{monday}{tuesday}");
    assert_says(tuesday, "nothing was sent");
}

#[test]
fn an_upstreams_own_error_needs_nobody_and_may_be_repeated_under_the_ordinary_policy() {
    let (project, gateway) = served();
    for operation in ["lock", "refund"] {
        project.upstream.answer(Answer::json(500, json!({ "message": "the disk is full" })));
        let first = gateway.call(operation, json!({ "id": "1" }));
        assert_has(&first, json!({ "status": "unknown", "answered": true }));
        assert_says(&first["error"]["suggestion"], "_repeat_of");
        assert!(!project.run(&["approvals"]).ok().stdout.contains(first["call_id"].as_str().unwrap()));
        project.upstream.answer(Answer::json(201, json!({})));
        assert_has(&gateway.call(operation, json!({ "id": "1" })), json!({ "status": "unknown", "replayed": true }));
        let again = gateway.call(operation, json!({ "id": "1", "_repeat_of": first["call_id"] }));
        assert_eq!((gist(&again), sent(&project).len()), ("success".to_owned(), 2));
    }
    project.upstream.answer(Answer::json(500, json!({ "message": "the disk is full" })));
    let over_mcp = gateway.mcp("tools/call", json!({ "name": "api__unlock" }));
    assert!(
        over_mcp["result"]["content"][0]["text"]
            .as_str()
            .unwrap()
            .starts_with(r#"{"error":{"message":"api answered 500"#)
    );
}
