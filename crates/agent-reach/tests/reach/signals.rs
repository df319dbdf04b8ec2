use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

fn events(project: &Project, file: &str) -> Vec<Value> {
    project.read(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn metrics(gateway: &Gateway) -> String {
    gateway.request(Method::GET, "/metrics").bearer_auth("admin").send().unwrap().text().unwrap()
}

fn watched(keys: &str, settings: &str) -> Project {
    let project = Project::with_receptor(keys).with_settings(settings);
    project.with_entry("roles", "admins: { admin: true }").with_caller("people", "admin", "roles: [admins]")
}

#[test]
fn each_call_has_one_event_and_content_only_where_it_is_asked_for() {
    let sinks = "sinks: [{ type: log, file: plain.jsonl }, { type: log, file: full.jsonl, content: true }]\n";
    let project = watched(&format!("sensitive: [card]\nretry: {{ delay: 1ms }}\n{SHOP}"), sinks);
    let gateway = project.serve();
    let held = gateway.call("refund", json!({ "amount": "7001" }));
    gateway.decide(PERSON, &held, "approve");
    project.upstream.answer(Answer::json(503, json!({ "error": "words of the upstream" })));
    gateway.call("get", json!({ "id": "1" }));
    project.upstream.answer(Answer::Raw(""));
    let doubt = gateway.call("note", json!({ "text": { "card": "4111111111111111" } }));
    gateway.post(PERSON, &Gateway::path_of(&doubt, "/settle"), &json!({ "took_effect": true }));
    gateway.stop();

    let unavailable = json!({ "code": "UPSTREAM_ERROR" });
    assert_has(
        &json!(events(&project, "plain.jsonl")),
        json!([
            { "tool": "api__refund", "status": "success", "held": true, "decisions": [{ "by": "lead" }], "repairs": [{ "field": "amount" }], "tries": [{}] },
            { "tool": "api__get", "status": "failed", "reached": true, "tries": [unavailable, unavailable, unavailable] },
            { "tool": "api__note", "status": "unknown", "write": true },
        ]),
    );
    let [plain, full] = ["plain.jsonl", "full.jsonl"].map(|file| project.read(file));
    assert!(!plain.contains("words of the upstream") && !plain.contains(r#""7001""#), "{plain}");
    assert!(
        full.contains("words of the upstream") && full.contains(r#""7001""#) && !full.contains("4111111111111111"),
        "{full}"
    );
}

#[test]
fn no_label_takes_a_callers_text_and_only_admins_read_the_metrics() {
    let project = watched(SHOP, "");
    let gateway = project.serve();
    (0..3).for_each(|number| _ = gateway.call(&format!("made_up_{number}"), json!({})));
    (0..2).for_each(|_| _ = gateway.call("note", json!({ "text": "a" })));
    gateway.call("refund", json!({ "amount": 1 }));
    let text = metrics(&gateway);
    assert!(!text.contains("made_up"), "{text}");
    for line in [
        r#"reach_calls_total{receptor="",tool="",version="",status="denied",code="TOOL_NOT_AVAILABLE"} 3"#,
        r#"reach_calls_total{receptor="api",tool="api__note",version="base",status="success",code=""} 1"#,
        r#"reach_replayed_calls_total{receptor="api",tool="api__note"} 1"#,
        r#"reach_open_calls{state="held"} 1"#,
    ] {
        assert_says(&text, line);
    }
    assert_eq!([gateway.get(AGENT, "/metrics").0, gateway.get("nobody", "/metrics").0], [403, 401]);
}

#[test]
fn a_stuck_sink_drops_and_counts_and_a_reload_replaces_it() {
    let collector = Upstream::start();
    let arrivals = collector.watch(|_| Answer::Silence);
    let stuck = format!("sinks: [{{ type: otlp, url: '{}' }}]\n", collector.url);
    let project = watched(SHOP, &format!("loop_guard: false\n{stuck}"));
    let gateway = project.serve();
    gateway.call("absent", json!({}));
    assert_eq!(arrivals.recv_timeout(PATIENCE).unwrap().target, "/v1/traces");
    // Plans are the quickest way to more events than a queue holds.
    let steps: Value = (0..250)
        .map(|id| json!({ "id": format!("s{id}"), "tool": "api__get", "arguments": { "id": id.to_string() } }))
        .collect();
    let mut dropped = 0;
    for _ in 0..40 {
        assert_eq!(gateway.post(AGENT, "/v1/plans", &json!({ "steps": steps })).1["status"], "success");
        let text = metrics(&gateway);
        dropped = text
            .lines()
            .find_map(|line| line.strip_prefix(r#"reach_sink_dropped_events_total{sink="otlp"} "#))
            .unwrap()
            .parse()
            .unwrap();
        if dropped > 0 {
            break;
        }
    }
    assert!(dropped > 0);

    project.edit("reach.yaml", &stuck, "sinks: [{ type: log }]\nlog_format: json\n");
    let logged = gateway.await_log("reloaded the settings");
    assert_eq!(serde_json::from_str::<Value>(logged.lines().last().unwrap()).unwrap()["level"], "INFO");
    let result = gateway.call("get", json!({ "id": "1" }));
    gateway.await_log(result["call_id"].as_str().unwrap());
}

#[test]
fn a_stderr_that_nobody_reads_stops_neither_calls_nor_reloads_nor_the_end() {
    let project = watched(SHOP, "loop_guard: false\nsinks: [{ type: log, content: true }]\n");
    let gateway = project.serve_after("/usr/bin/mkfifo stuck; exec 3<>stuck 2>stuck");
    (0..50).for_each(|_| _ = gateway.call("absent", json!({ "text": "x".repeat(4000) })));
    project.edit("reach.yaml", "operations: {", "idle: { allow: [nothing] }\n  operations: {");
    project.edit("receptors/api.yaml", "id: get,", "id: fetch,");
    let started = std::time::Instant::now();
    while gateway.call("fetch", json!({ "id": "1" }))["status"] != "success" {
        assert!(started.elapsed() < PATIENCE);
    }
    gateway.stop();
}

#[test]
fn without_a_collector_the_callers_own_span_is_passed_on() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    let send = |traceparent: &str| {
        let request = gateway.request(Method::POST, "/v1/calls").bearer_auth(AGENT).header("traceparent", traceparent);
        let result = Gateway::send(request.json(&json!({ "tool": "api__get", "arguments": { "id": "1" } }))).1;
        (result["trace_id"].as_str().unwrap().to_owned(), project.upstream.take_one().headers["traceparent"].clone())
    };
    let parent = format!("00-{TRACE}-00f067aa0ba902b7-01");
    assert_eq!(send(&parent), (TRACE.to_owned(), parent.clone()));
    for invalid in [parent.replace(TRACE, &"0".repeat(32)), format!("00-{TRACE}"), "nonsense".to_owned()] {
        let (trace, sent) = send(&invalid);
        assert!(trace != TRACE && sent.starts_with(&format!("00-{trace}-")) && sent.len() == 55, "{sent}");
    }
    gateway.mcp(
        "tools/call",
        json!({ "name": "api__get", "arguments": { "id": "1" }, "_meta": { "traceparent": parent } }),
    );
    assert_eq!(project.upstream.take_one().headers["traceparent"], parent);
}
