//! Calls in the background, upstreams that work in the background, and callbacks.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, EncodingKey, crypto};
use reach_core::Verdict;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::support::*;

const OPERATIONS: &str = "concurrency: 1
operations:
  - { id: get }
  - { id: get_slow, timeout: slow }
  - { id: get_awaited, timeout: slow, background: false }
  - { id: pay, level: execute, background: true }
  - { id: job, level: execute }";

const CALLBACKS: &str = "callbacks: [{ url: 'http://127.0.0.1:1/hooks/', secret: { env: PATH } }]";

/// Each request takes a second, and no job is ever over.
fn slow_node(settings: &str) -> (Node, Arc<Mutex<Vec<Value>>>) {
    let sent = Arc::new(Mutex::new(Vec::new()));
    let own = sent.clone();
    let act = script(move |sent| {
        own.lock().unwrap().push(sent.arguments["ref"].clone());
        async { Ok((sleep(Duration::from_secs(1)).await, json!("done")).1) }
    });
    (Node::with(settings, &[("api", OPERATIONS)], act), sent)
}

#[tokio::test(start_paused = true)]
async fn the_tier_the_operator_or_the_caller_sends_a_call_to_the_background() {
    let node = slow_node("").0;
    for (tool, wish, status) in [
        ("api__get", None, "success"),
        ("api__get", Some(true), "pending"),
        ("api__get_slow", None, "pending"),
        ("api__get_awaited", None, "success"),
        ("api__pay", None, "pending"),
    ] {
        let started = Instant::now();
        let result = node.submit("agent", json!({ "tool": tool, "background": wish })).await;
        assert_eq!((result["status"].as_str(), started.elapsed().as_secs() == 0), (Some(status), status == "pending"));
        assert_has(&node.ended(&result).await, json!({ "status": "success", "data": "done" }));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_can_be_cancelled_only_until_it_is_sent() {
    let (node, sent) = slow_node("");
    let (first, second) = (node.call("api__pay", 1).await, node.call("api__pay", 2).await);
    sleep(Duration::from_millis(100)).await;
    assert_eq!(gist(&node.say("agent", Verdict::Cancelled, &second).await.unwrap()), "CANCELLED");
    _ = node.say("agent", Verdict::Cancelled, &first).await;
    assert_eq!(gist(&node.ended(&first).await), "success");
    sleep(Duration::from_secs(5)).await;
    assert_eq!(*sent.lock().unwrap(), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_never_ends_leaves_its_write_in_doubt_and_is_not_begun_again() {
    let (node, sent) = slow_node("");
    let node = node.attending(|_| true);
    assert_eq!(gist(&node.call("api__job", 1).await), "pending");
    sleep(Duration::from_secs(90)).await;
    assert_eq!(gist(&node.call("api__job", 1).await), "OUTCOME_UNKNOWN");
    assert_eq!(sent.lock().unwrap().iter().filter(|sent| **sent == 1).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_callback_is_tried_less_and_less_often_until_it_is_taken() {
    let attempts = Arc::new(Mutex::new(Vec::new()));
    let own = attempts.clone();
    let node = slow_node(CALLBACKS).0.attending(move |parcel| {
        own.lock().unwrap().push((parcel.id, Instant::now()));
        own.lock().unwrap().len() == 5
    });
    for (url, status) in [("hooks/../admin", "denied"), ("hooks-2", "denied"), ("hooks/7", "pending")] {
        let context = json!({ "callback": format!("http://127.0.0.1:1/{url}") });
        assert_eq!(node.submit("agent", json!({ "tool": "api__pay", "context": context })).await["status"], status);
    }
    sleep(Duration::from_secs(1200)).await;
    let attempts = attempts.lock().unwrap();
    assert_eq!(attempts.iter().filter(|(id, _)| *id == attempts[0].0).count(), 5);
    assert!(attempts.windows(3).all(|three| three[2].1 - three[1].1 > three[1].1 - three[0].1), "{attempts:?}");
}

fn exporting(job: &str) -> Project {
    Project::with_receptor(&format!(
        "operations:\n- {{ id: export, method: POST, path: /exports, level: execute, job: {job}, parameters: {{ properties: {{ notify: {{}} }} }} }}"
    ))
}

#[test]
fn a_callback_that_is_tied_to_callers_is_refused_to_others() {
    let receiver = Upstream::start();
    let url = &receiver.url;
    let project = Project::with_receptor(SHOP).with_settings(&format!(
        "callbacks:
  - {{ url: {url}/hooks/app, secret: {{ env: AGENT_KEY }}, callers: [application] }}
  - {{ url: {url}/hooks, secret: {{ env: AGENT_KEY }} }}\n"
    ));
    let posts = receiver.watch(|_| Answer::json(200, json!({})));
    let gateway = project.serve();
    let call = |key, path| {
        gateway.submit(key, json!({ "tool": "api__note", "context": { "callback": format!("{url}{path}") } }))
    };
    assert_eq!(gist(&call(AGENT, "/hooks/app/7")), "FORBIDDEN");
    for (key, path) in [(APPLICATION, "/hooks/app/7"), (AGENT, "/hooks/other")] {
        assert_eq!(gist(&call(key, path)), "pending");
        assert_eq!(posts.recv_timeout(PATIENCE).unwrap().target, path);
    }
    project.edit("reach.yaml", "[application]", "[nobody]");
    assert_says(project.run(&["check"]).failure(), "there is no agent or person `nobody`");
}

#[test]
fn polling_resumes_after_a_restart_and_the_result_is_called_back_with_a_signature() {
    let receiver = Upstream::start();
    let project = exporting("{ every: 100ms }")
        .with_settings(&format!("callbacks: [{{ url: {}/hook, secret: {{ env: SECRET }} }}]\n", receiver.url))
        .with_env("SECRET", &format!("whsec_{}", BASE64_STANDARD.encode("a key of some length")));
    let polls = project.upstream.watch(|_| Answer::json(202, json!({})).with("location", "/exports/7"));
    let gateway = project.serve();
    let begun = gateway
        .submit(AGENT, json!({ "tool": "api__export", "context": { "callback": format!("{}/hook", receiver.url) } }));
    assert_eq!(gist(&begun), "pending");
    while polls.recv_timeout(PATIENCE).unwrap().target != "/exports/7" {}
    gateway.stop();

    project.upstream.answer(Answer::json(200, json!({ "rows": 3 })));
    let (posts, _gateway) = (receiver.watch(|_| Answer::json(200, json!({}))), project.serve());
    let post = posts.recv_timeout(PATIENCE).unwrap();
    assert_has(
        &post.json()["data"],
        json!({ "status": "success", "data": { "rows": 3 }, "call_id": begun["call_id"], "trace_id": begun["trace_id"] }),
    );
    let signed = format!("{}.{}.{}", post.headers["webhook-id"], post.headers["webhook-timestamp"], post.text());
    let signature =
        crypto::sign(signed.as_bytes(), &EncodingKey::from_secret(b"a key of some length").unwrap(), Algorithm::HS256)
            .unwrap();
    assert_eq!(
        post.headers["webhook-signature"],
        format!("v1,{}", BASE64_STANDARD.encode(BASE64_URL_SAFE_NO_PAD.decode(signature).unwrap()))
    );
    assert_eq!(project.upstream.take().iter().filter(|seen| seen.method == "POST").count(), 1);
}

#[test]
fn a_state_in_the_body_says_how_a_job_stands() {
    let project = exporting("{ every: 100ms, status_url: $.self, state: $.state, done: [ready], failed: [broken] }");
    let gateway = project.serve();
    for (state, end) in [("broken", "OUTCOME_UNKNOWN"), ("ready", "success")] {
        project.upstream.script(move |seen| {
            Answer::json(
                200,
                json!({ "self": "/exports/7", "state": if seen.method == "POST" { "new" } else { state } }),
            )
        });
        let begun = gateway.submit(AGENT, json!({ "tool": "api__export", "idempotency_key": state }));
        let ended = gateway.ended(&begun);
        assert_eq!((gist(&ended), ended["answered"] == true), (end.to_owned(), state == "broken"));
    }
}

#[test]
fn a_status_url_at_another_origin_is_never_asked() {
    let (project, other) = (exporting("true"), Upstream::start());
    project.upstream.answer(Answer::json(202, json!({})).with("location", &other.url));
    let gateway = project.serve();
    assert_eq!(gist(&gateway.ended(&gateway.call("export", json!({})))), "OUTCOME_UNKNOWN");
    assert!(other.take().is_empty());
}

#[test]
fn an_upstreams_own_url_works_once_and_only_with_its_token() {
    let project = exporting("{ callback: notify }");
    let (requests, gateway) = (project.upstream.watch(|_| Answer::json(202, json!({}))), project.serve());
    let begun = gateway.call("export", json!({}));
    let url = requests.recv_timeout(PATIENCE).unwrap().json()["notify"].as_str().unwrap().to_owned();
    let path = url.split_once(&gateway.address).unwrap().1;
    let post =
        |path: &str, rows: u32| Gateway::send(gateway.request(Method::POST, path).json(&json!({ "rows": rows }))).0;
    assert_eq!([post(&format!("{path}x"), 1), post(path, 2), post(path, 3)], [410, 204, 410]);
    assert_has(&gateway.ended(&begun), json!({ "status": "success", "data": { "rows": 2 } }));
    assert!(!json!(project.audit()).to_string().contains(path.rsplit('/').next().unwrap()));
}

#[tokio::test(start_paused = true)]
async fn a_job_keeps_its_place_in_a_plan_until_it_is_over() {
    let (node, sent) = slow_node("plans: { concurrency: 1 }");
    let steps = ["a", "b"].map(|id| json!({ "id": id, "tool": "api__job", "arguments": { "ref": id } }));
    assert_eq!(gist(&node.submit("agent", json!({ "steps": steps })).await), "pending");
    assert_eq!(*sent.lock().unwrap(), ["a"]);
}

#[test]
fn an_mcp_client_without_tasks_follows_a_background_call_with_get_call() {
    let project = Project::with_receptor(SHOP);
    let (meeting, gateway) = (project.upstream.meet(), project.serve());
    let begun =
        gateway.mcp("tools/call", json!({ "name": "api__note", "_meta": { "io.agent-reach/background": true } }));
    assert_says(&begun["result"]["content"], "get_call");
    (0..2).for_each(|_| _ = meeting.wait());
    let stored = &project.audit()[0];
    assert_says(&begun, stored["call_id"].as_str().unwrap());
    gateway.ended(stored);
    assert_says(
        gateway.mcp("tools/call", json!({ "name": "get_call", "arguments": { "call_id": stored["call_id"] } })),
        "success",
    );
}

#[test]
fn an_answer_without_the_state_does_not_end_a_job() {
    let project = exporting("{ every: 100ms, state: $.state, done: [ready] }");
    let requests =
        project.upstream.watch(|_| Answer::json(200, json!({ "progress": 10 })).with("location", "/exports/7"));
    let gateway = project.serve();
    let begun = gateway.call("export", json!({}));
    assert_eq!(gist(&begun), "pending");
    (0..3).for_each(|_| _ = requests.recv_timeout(PATIENCE).unwrap());
    project.upstream.answer(Answer::json(200, json!({ "state": "ready" })));
    assert_eq!(gateway.ended(&begun)["data"]["state"], "ready");
}
