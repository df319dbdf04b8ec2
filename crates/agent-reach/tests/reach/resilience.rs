//! Retries, breakers, places and fallbacks, on a paused clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use reach_core::{Code, Delivery, LinkError, Verdict};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::support::*;

const OPERATIONS: &str = "operations: [{ id: get }, { id: get_other }, { id: add, level: execute }, { id: put, level: execute, idempotent: true }, { id: held }]\n";

/// An upstream whose answer a test can change, and that notes when each attempt came.
#[derive(Clone, Default)]
struct Patient(Arc<Mutex<(Option<LinkError>, Vec<Instant>)>>);

impl Patient {
    fn node(&self, settings: &str, keys: &str) -> Node {
        let patient = self.clone();
        let act = script(move |sent: Sent| {
            let mut state = patient.0.lock().unwrap();
            state.1.push(Instant::now());
            let (fault, hangs) = (
                state.0.clone().filter(|_| sent.operation != "get_other"),
                sent.arguments["ref"].as_u64() >= Some(1000),
            );
            async move {
                sleep(Duration::from_secs(if hangs { 8 } else { 0 })).await;
                fault.map_or(Ok(json!({ "from": sent.operation })), Err)
            }
        });
        Node::with(settings, &[("api", &format!("{keys}\n{OPERATIONS}")), ("well", OPERATIONS)], act)
    }

    fn suffer(&self, fault: impl Into<Option<LinkError>>) {
        self.0.lock().unwrap().0 = fault.into();
    }

    fn attempts(&self) -> Vec<Instant> {
        std::mem::take(&mut self.0.lock().unwrap().1)
    }
}

fn server_error() -> LinkError {
    broken(Code::UpstreamError, Delivery::MayHaveRun)
}

async fn gists(node: &Node, tool: &str, references: std::ops::Range<usize>) -> Vec<String> {
    let mut gists = Vec::new();
    for reference in references {
        gists.push(gist(&node.call(tool, reference).await));
    }
    gists
}

async fn ended(calls: Vec<tokio::task::JoinHandle<Value>>) -> Vec<Value> {
    let mut results = Vec::new();
    for call in calls {
        results.push(call.await.unwrap());
    }
    results
}

#[tokio::test(start_paused = true)]
async fn only_what_is_idempotent_or_was_never_sent_is_tried_again() {
    let patient = Patient::default();
    let node = patient.node("", "breaker: false");
    let cases = [
        (server_error(), [3, 3, 1]),
        (broken(Code::UpstreamError, Delivery::Refused), [3, 3, 1]),
        (broken(Code::Unreachable, Delivery::NeverSent), [3, 3, 3]),
        (broken(Code::UpstreamRejected, Delivery::Refused), [1, 1, 1]),
    ];
    for (number, (fault, expected)) in cases.into_iter().enumerate() {
        patient.suffer(fault);
        for (tool, expected) in ["api__get", "api__put", "api__add"].into_iter().zip(expected) {
            node.call(tool, number).await;
            assert_eq!(patient.attempts().len(), expected, "{tool} in case {number}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn pauses_are_jittered_or_fixed_and_retry_after_is_honoured_or_passed_on() {
    let patient = Patient::default();
    let pauses = async |node: &Node, reference: usize| {
        node.call("api__get", reference).await;
        patient.attempts().windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect::<Vec<_>>()
    };
    fastrand::seed(1);
    patient.suffer(server_error());
    let node = patient.node("", "retry: { times: 4, delay: 1s }");
    let (first, second) = (pauses(&node, 1).await, pauses(&node, 2).await);
    assert!(
        first != second
            && first.iter().zip([1000, 2000, 4000, 8000]).all(|(pause, most)| *pause <= most)
            && first.iter().any(|pause| *pause > 1000)
    );
    assert_eq!(pauses(&patient.node("", "retry: { backoff: fixed, delay: 1s }"), 1).await, [1000, 1000]);

    let node = patient.node("", "");
    for (after, expected) in [(7000, vec![7000, 7000]), (60_000, vec![])] {
        let mut fault = server_error();
        fault.failure.retry_after_ms = Some(after);
        patient.suffer(fault);
        assert_eq!(pauses(&node, 1).await, expected);
    }
    assert_eq!(node.call("api__get", 2).await["error"]["retry_after_ms"], 60_000);
}

#[tokio::test(start_paused = true)]
async fn retries_stay_within_their_budget_and_the_deadline() {
    let patient = Patient::default();
    patient.suffer(server_error());
    gists(&patient.node("", "breaker: false"), "api__get", 0..200).await;
    assert!((255..=260).contains(&patient.attempts().len()));

    let result = patient.node("", "timeout: fast\ndeadline: 4s").call("api__get", 1000).await;
    assert_has(&result, json!({ "cost_ms": 4000, "error": { "code": "TIMEOUT" } }));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_of_a_retry_does_not_end_the_doubt_of_the_attempt_before() {
    let attempts = Mutex::new(vec![broken(Code::UpstreamRejected, Delivery::Refused), server_error()]);
    let node = Node::with(
        "",
        &[("api", OPERATIONS)],
        script(move |_| std::future::ready(Err(attempts.lock().unwrap().pop().unwrap()))),
    );
    assert_eq!(node.call("api__put", 1).await["status"], "unknown");
}

#[tokio::test(start_paused = true)]
async fn a_breaker_opens_rests_longer_after_a_failed_probe_and_closes_after_three_good_ones() {
    let patient = Patient::default();
    let node = patient.node("", "retry: false\nconcurrency: 1\nqueue: 0");
    patient.suffer(broken(Code::UpstreamRejected, Delivery::Refused));
    assert_eq!(gists(&node, "api__get", 0..30).await, ["UPSTREAM_REJECTED"; 30]);
    patient.suffer(server_error());
    assert_eq!(gists(&node, "api__get", 0..6).await[4..], ["UPSTREAM_ERROR", "CIRCUIT_OPEN"]);
    assert_eq!(gist(&node.call("api__get_other", 0).await), "success");
    for rest in [30, 60] {
        assert_has(
            &node.call("api__get", 0).await["error"],
            json!({ "code": "CIRCUIT_OPEN", "retryable": true, "retry_after_ms": rest * 1000 }),
        );
        sleep(Duration::from_secs(rest)).await;
        assert_eq!(gist(&node.call("api__get", 0).await), "UPSTREAM_ERROR");
    }
    patient.suffer(None);
    sleep(Duration::from_secs(120)).await;
    let probes = ended((1000..1004).map(|reference| node.begin("api__get", reference)).collect()).await;
    assert_eq!(probes.iter().map(gist).collect::<Vec<_>>(), ["success", "success", "success", "CIRCUIT_OPEN"]);
    patient.suffer(server_error());
    assert_eq!(gists(&node, "api__get", 10..12).await, ["UPSTREAM_ERROR"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_breaker_opens_when_half_of_enough_recent_calls_fail() {
    for (pause, opens_at) in [(100, Some(20)), (2000, None)] {
        let patient = Patient::default();
        let (node, mut gists) = (patient.node("", "retry: false"), Vec::new());
        for reference in 0..40 {
            patient.suffer((reference % 2 == 1).then(server_error));
            gists.push(gist(&node.call("api__get", reference).await));
            sleep(Duration::from_millis(pause)).await;
        }
        assert_eq!(gists.iter().position(|gist| gist == "CIRCUIT_OPEN"), opens_at);
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_still_replays_and_leaves_a_held_call_held() {
    let patient = Patient::default();
    let node = patient.node("", "breaker: { failures: 1 }");
    node.call("api__add", 1).await;
    let held = [node.call("api__held", 1).await, node.call("api__held", 2).await];
    patient.suffer(server_error());
    assert_eq!(gists(&node, "api__add", 2..4).await, ["OUTCOME_UNKNOWN", "CIRCUIT_OPEN"]);
    assert_eq!(gists(&node, "api__add", 1..3).await, ["ALREADY_DONE", "OUTCOME_UNKNOWN"]);
    node.say("lead", Verdict::Approved, &held[0]).await.unwrap();
    assert_says(node.say("lead", Verdict::Approved, &held[1]).await.unwrap_err(), "still held");
}

#[tokio::test(start_paused = true)]
async fn a_queue_is_bounded_its_wait_is_recorded_and_overload_is_refused_at_once() {
    let node = Patient::default().node("", "concurrency: 1\nqueue: 4");
    let results = ended((1000..1006).map(|reference| node.begin("api__add", reference)).collect()).await;
    let refused = |after: u64| json!({ "cost_ms": after, "error": { "code": "OVERLOADED", "retryable": true, "retry_after_ms": 1000 } });
    // A call that would have less than one time-out left is not begun.
    assert_has(
        &results.into(),
        json!([{ "cost_ms": 8000 }, { "cost_ms": 16000 }, { "cost_ms": 24000 }, refused(21000), refused(21000), refused(0)]),
    );
    assert!(node.audit().await.iter().any(|record| record["status"] == "success" && record["queued_ms"] == 16000));
}

#[tokio::test(start_paused = true)]
async fn a_hanging_receptor_leaves_room_for_others_and_callers_leave_room_for_approvals() {
    let node = Patient::default().node("concurrency: { total: 10, queue: 0 }", "");
    let held = node.call("api__held", 1).await;
    let flood = |tools: [&'static str; 2]| {
        tools
            .into_iter()
            .cycle()
            .zip(1000..1010)
            .map(|(tool, reference)| node.begin(tool, reference))
            .collect::<Vec<_>>()
    };
    let sick = flood(["api__get", "api__get_other"]);
    sleep(Duration::from_secs(1)).await;
    assert_has(&node.call("well__get", 1).await, json!({ "status": "success", "cost_ms": 0 }));
    let more = flood(["well__get", "well__get_other"]);
    sleep(Duration::from_secs(1)).await;
    assert_eq!(gist(&node.call("well__add", 1).await), "OVERLOADED");
    assert_has(
        &node.say("lead", Verdict::Approved, &held).await.unwrap(),
        json!({ "status": "success", "cost_ms": 0 }),
    );
    let admitted = |results: Vec<Value>| results.iter().filter(|result| result["status"] == "success").count();
    assert_eq!([admitted(ended(sick).await), admitted(ended(more).await)], [4, 3]);
}

#[tokio::test(start_paused = true)]
async fn plans_leave_places_to_single_calls_and_each_can_send_one_step() {
    let node = Patient::default().node("", "concurrency: 12\ndeadline: 2m");
    let plan_of = |references: std::ops::Range<usize>| {
        let step = |number| json!({ "id": format!("s{number}"), "tool": "api__get", "arguments": { "ref": number } });
        json!({ "steps": references.map(step).collect::<Value>() })
    };
    let slow = [1000..1016, 2000..2016].map(|references| {
        let (node, plan) = (node.clone(), plan_of(references));
        tokio::spawn(async move { node.submit("agent", plan).await })
    });
    sleep(Duration::from_secs(1)).await;

    assert_has(&node.call("api__get", 1).await, json!({ "status": "success", "cost_ms": 0 }));
    assert_has(&node.submit("agent", plan_of(2..6)).await, json!({ "status": "success", "cost_ms": 0 }));
    assert_has(&ended(slow.into()).await.into(), json!([{ "status": "success" }, { "status": "success" }]));
}

#[tokio::test(start_paused = true)]
async fn a_fallback_answers_only_for_a_sick_upstream_and_within_the_callers_policy() {
    let operations = "retry: false
operations:
  - { id: get, fallback: api__get_copy }
  - { id: get_mapped, fallback: { tool: api__get_copy, arguments: { ref: args.ref + 1 } } }
  - { id: get_guarded, fallback: api__get_hidden }
  - { id: get_hidden }
  - { id: get_copy, rules: [{ when: args.ref == 8, deny: No. }, { when: args.ref == 9, approve: true }] }";
    let act = script(async |sent: Sent| match sent.operation.as_str() {
        "get_copy" | "get_hidden" => Ok(sent.arguments),
        _ if sent.arguments["ref"] == 404 => Err(broken(Code::UpstreamRejected, Delivery::Absent)),
        _ => Err(server_error()),
    });
    let node = Node::with("", &[("api", operations)], act);
    for (tool, reference) in [("api__get", 404), ("api__get", 8), ("api__get", 9), ("api__get_guarded", 1)] {
        let result = node.call(tool, reference).await;
        assert!(
            result["status"] == "failed" && result["degraded"] == false && !result.to_string().contains("hidden"),
            "{result}"
        );
    }
    assert_has(&node.call("api__get_mapped", 1).await, json!({ "degraded": true, "data": { "ref": 2 } }));
    assert_eq!(gists(&node, "api__get", 0..6).await, ["success"; 6]);
    assert_says(&node.call("api__get", 1).await["note"], "ended in CIRCUIT_OPEN, so this is from api__get_copy");
    assert_eq!(node.audit().await.last().unwrap()["served_by"], "api__get_copy");
}

#[tokio::test(start_paused = true)]
async fn stopping_refuses_the_queue_and_breaks_off_a_write_only_when_its_time_is_up() {
    for (time, status) in [("9s", "success"), ("2s", "unknown")] {
        let node = Patient::default().node(&format!("stop_timeout: {time}"), "concurrency: 1");
        let calls = vec![node.begin("api__add", 1000), node.begin("api__add", 1001)];
        sleep(Duration::from_secs(1)).await;
        node.0.stop().await.unwrap();
        assert_has(&ended(calls).await.into(), json!([{ "status": status }, { "error": { "code": "OVERLOADED" } }]));
        assert!(node.audit().await.iter().any(|record| record["status"] == status));
    }
}

#[tokio::test(start_paused = true)]
async fn verify_waits_for_a_slow_upstream_with_the_caller_or_without() {
    for (delay, at_once) in [(5, "success"), (300, "unknown")] {
        let visible_at = Instant::now() + Duration::from_secs(delay);
        let act = script(move |sent: Sent| {
            std::future::ready(if sent.operation == "get" {
                Ok(json!(Instant::now() >= visible_at))
            } else {
                Err(server_error())
            })
        });
        let operations = format!(
            "operations: [{{ id: get }}, {{ id: add, level: execute, verify: {{ tool: api__get, took_effect: result, delay: {delay}s }} }}]"
        );
        let node = Node::with("", &[("api", &operations)], act);
        let first = node.call("api__add", 1).await;
        assert_eq!([&first["status"], &node.call("api__add", 1).await["status"]], [at_once; 2]);
        sleep(Duration::from_secs(delay + 2)).await;
        assert_eq!(node.get(&first).await["status"], "success");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_a_call_waits_for_ends_at_that_calls_deadline() {
    let act = script(async |sent: Sent| {
        sleep(Duration::from_secs(if sent.operation == "get" { 50 } else { 0 })).await;
        Err(server_error())
    });
    let operations = "operations:
  - { id: get, timeout: slow }
  - { id: add, level: execute, deadline: 4s, verify: { tool: api__get, took_effect: result, delay: 1s } }
  - { id: put, level: execute, deadline: 4s, lookups: { it: { tool: api__get } }, rules: [{ when: lookups.it, deny: No. }] }";
    let node = Node::with("", &[("api", operations)], act);
    for (tool, expected) in
        [("api__add", "OUTCOME_UNKNOWN"), ("api__add", "OUTCOME_UNKNOWN"), ("api__put", "FORBIDDEN")]
    {
        let started = Instant::now();
        assert_eq!((gist(&node.call(tool, 1).await), started.elapsed().as_secs()), (expected.to_owned(), 4));
    }
}

#[tokio::test(start_paused = true)]
async fn approved_calls_keep_to_their_tools_concurrency() {
    let patient = Patient::default();
    let node = patient.node("", "concurrency: 1\nqueue: 0");
    let held = [node.call("api__held", 1000).await, node.call("api__held", 1001).await];
    let approve = async |call| gist(&node.say("lead", Verdict::Approved, call).await.unwrap());
    assert_eq!(<[_; 2]>::from(tokio::join!(approve(&held[0]), approve(&held[1]))), ["success"; 2]);
    let attempts = patient.attempts();
    assert_eq!((attempts[1] - attempts[0]).as_secs(), 8);
}

#[tokio::test(start_paused = true)]
async fn a_success_is_not_replayed_while_a_write_that_undoes_it_is_being_sent() {
    let operations = "level: execute\noperations: [{ id: lock, resource: door }, { id: unlock, resource: door }]";
    let act = script(async |_| {
        sleep(Duration::from_secs(5)).await;
        Ok(json!({}))
    });
    let node = Node::with("", &[("api", operations)], act);
    node.call("api__lock", 1).await;
    node.begin("api__unlock", 1);
    sleep(Duration::from_secs(1)).await;
    assert_has(&node.call("api__lock", 1).await, json!({ "status": "success", "replayed": false }));
}

#[tokio::test(start_paused = true)]
async fn a_resend_that_cannot_be_made_says_why_and_when_to_come_back() {
    let patient = Patient::default();
    let node = patient.node("", "breaker: { failures: 1 }");
    patient.suffer(server_error());
    node.call("api__put", 1).await;
    let error = node.call("api__put", 1).await["error"].take();
    assert_has(&error, json!({ "code": "OUTCOME_UNKNOWN", "retryable": true, "retry_after_ms": 30_000 }));
    assert_says(&error["suggestion"], "CIRCUIT_OPEN");
}
