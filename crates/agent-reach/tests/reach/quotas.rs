//! Rate limits, budgets and the loop guard.

use std::time::Duration;

use reach_core::{Code, Delivery, Verdict};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

const OPERATIONS: &str = "retry: false
operations: [{ id: get, cost: 0.1 }, { id: get_free, cost: 0 }, { id: get_down }, { id: get_wrong }, { id: add, level: execute }, { id: held }]";

fn node(settings: &str) -> Node {
    let act = script(async |sent: Sent| match sent.operation.as_str() {
        "get_down" => Err(broken(Code::Unreachable, Delivery::NeverSent)),
        "get_wrong" => Err(broken(Code::UpstreamRejected, Delivery::Refused)),
        _ => Ok(json!({})),
    });
    Node::with(settings, &[("api", OPERATIONS)], act)
}

#[tokio::test(start_paused = true)]
async fn rate_limits_count_agents_users_and_tools_apart_and_say_when_to_come_back() {
    let node = node(
        "rate_limits:
  users: { per: [user, tool], calls: 2, every: 1m, callers: [agent] }
  all: { per: agent, calls: 6, every: 1m, tools: ['api__get*'] }",
    );
    let call = async |tool: &str, user: Option<&str>| {
        node.submit("agent", json!({ "tool": tool, "context": { "user": user } })).await
    };
    for (tool, user) in [("api__get", Some("u1")), ("api__get_free", Some("u1")), ("api__get", None)] {
        assert_eq!([gist(&call(tool, user).await), gist(&call(tool, user).await)], ["success"; 2]);
        assert_has(
            &call(tool, user).await,
            json!({ "status": "denied", "error": { "code": "RATE_LIMITED", "retryable": true, "retry_after_ms": 30_000 } }),
        );
    }
    assert_says(&call("api__get", Some("u2")).await["error"]["message"], "`all` allows 6 calls in 60 s");
    assert_eq!(gist(&node.submit("other", json!({ "tool": "api__get" })).await), "success");
    sleep(Duration::from_secs(30)).await;
    assert_eq!(
        [gist(&call("api__get", Some("u1")).await), gist(&call("api__get", Some("u1")).await)],
        ["success", "RATE_LIMITED"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_budget_is_charged_once_for_what_is_sent_and_reserved_for_what_is_held() {
    let node = node("budgets: { daily: { per: agent, period: day, limit: 2.3 } }");
    let held = node.call("api__held", 1).await;
    let calls = [
        ("get_down", 1, "UNREACHABLE"),
        ("add", 1, "success"),
        ("add", 1, "success"),
        ("add", 2, "BUDGET_EXCEEDED"),
        ("held", 2, "BUDGET_EXCEEDED"),
    ];
    let reads =
        [("get", 1, "success"); 3].into_iter().chain([("get", 1, "BUDGET_EXCEEDED"), ("get_free", 1, "success")]);
    for (operation, reference, expected) in calls.into_iter().chain(reads) {
        assert_eq!(
            gist(&node.call(&format!("api__{operation}"), reference).await),
            expected,
            "{operation} {reference}"
        );
    }
    node.say("lead", Verdict::Rejected, &held).await.unwrap();
    assert_eq!(gist(&node.call("api__add", 2).await), "success");
    assert_eq!(gist(&node.submit("other", json!({ "tool": "api__add" })).await), "success");
}

#[tokio::test(start_paused = true)]
async fn budgets_begin_anew_with_the_session_and_the_projects_day_and_month() {
    let node = node("timezone: Asia/Shanghai
budgets: { talk: { period: session, limit: 1 }, daily: { period: day, limit: 2 }, monthly: { period: month, limit: 3 } }");
    let steps = [
        (0, "a", ""),
        (0, "a", "`talk`"),
        (0, "b", ""),
        (3, "c", "`daily`"),
        (1, "c", ""),
        (23, "d", "until 2025-01-31T16:00:00Z"),
        (1, "d", ""),
        (0, "a", "`talk`"),
    ];
    for (number, (hours, session, told)) in steps.into_iter().enumerate() {
        tokio::time::advance(Duration::from_secs(hours * 3600)).await;
        let result = node
            .submit(
                "agent",
                json!({ "tool": "api__add", "arguments": { "ref": number }, "context": { "session": session } }),
            )
            .await;
        assert_eq!(result["status"] == "success", told.is_empty(), "step {number}: {result}");
        assert_says(&result["error"], told);
    }
}

#[test]
fn racing_calls_in_two_processes_cannot_overspend_and_a_restart_forgets_nothing() {
    let project = Project::with_receptor(SHOP).with_settings("budgets: { talk: { period: session, limit: 7 } }\n");
    let request = |number: usize| {
        let (tool, arguments) = if number.is_multiple_of(2) {
            ("api__get", json!({ "id": "1" }))
        } else {
            ("api__note", json!({ "text": number }))
        };
        json!({ "tool": tool, "arguments": arguments, "context": { "session": "s" } })
    };
    let gateways = [project.serve(), project.serve(), project.serve()];
    std::thread::scope(|scope| {
        (0..24)
            .zip(gateways.iter().cycle())
            .for_each(|(number, gateway)| _ = scope.spawn(move || gateway.submit(AGENT, request(number))))
    });
    drop(gateways);
    assert_eq!(gist(&project.serve().submit(AGENT, request(99))), "BUDGET_EXCEEDED");
    assert_eq!(project.upstream.take().len(), 7);
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_repeats_a_failing_or_denied_call_is_told_to_stop() {
    let node = node("");
    for (tool, code) in [("api__get_wrong", "UPSTREAM_REJECTED"), ("api__none", "TOOL_NOT_AVAILABLE")] {
        for _ in 0..5 {
            assert_eq!(gist(&node.call(tool, 1).await), code);
        }
        let stopped = node.call(tool, 1).await;
        assert_has(&stopped, json!({ "status": "denied", "error": { "code": "LOOP_DETECTED", "retryable": false } }));
        assert_says(&stopped["error"]["message"], code);
        assert_eq!(gist(&node.call(tool, 2).await), code);
        sleep(Duration::from_secs(30)).await;
        assert_eq!(gist(&node.call(tool, 1).await), code);
    }
    for _ in 0..20 {
        assert_eq!(gist(&node.call("api__get", 1).await), "success");
    }
}

#[tokio::test(start_paused = true)]
async fn asking_again_for_what_was_rejected_is_a_loop_too() {
    let node = node("");
    node.say("lead", Verdict::Rejected, &node.call("api__held", 1).await).await.unwrap();
    for expected in ["REJECTED"; 5].into_iter().chain(["LOOP_DETECTED"]) {
        assert_eq!(gist(&node.call("api__held", 1).await), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_budget_that_will_be_renewed_says_when_to_come_back() {
    let cases = [
        ("day, limit: 1", json!([true, 12 * 3600 * 1000])),
        ("day, limit: 0.5", json!([false, null])),
        ("session, limit: 1", json!([false, null])),
    ];
    for (budget, expected) in cases {
        let node = node(&format!("budgets: {{ all: {{ period: {budget} }} }}"));
        node.call("api__add", 1).await;
        let error = node.call("api__add", 2).await["error"].take();
        assert_eq!(json!([error["retryable"], error["retry_after_ms"]]), expected, "{budget}");
    }
}
