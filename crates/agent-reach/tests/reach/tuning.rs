use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::*;

fn proposals(project: &Project, flags: &[&str]) -> Value {
    project.run(&[&["tune", "--json"], flags].concat()).ok().json()["proposals"].clone()
}

fn with_traffic(keys: &str, settings: &str) -> (Project, Gateway) {
    let project = Project::with_receptor(keys).with_settings(settings);
    let gateway = project.serve();
    for number in 0..30 {
        gateway.call("get", json!({}));
        gateway.call("note", json!({ "text": number }));
    }
    (project, gateway)
}

const NOTE: &str =
    "  - { id: note, method: POST, path: /b, level: execute, parameters: { properties: { text: {} } } }\n";

#[test]
fn a_proposal_is_written_into_any_layout_and_is_not_made_again() {
    for (written, kept) in [
        (
            "  - id: get # reads\r\n    method: GET\r\n    timeout: 50m # a guess\r\n    path: /a\r\n",
            "s # a guess\r\n    path: /a",
        ),
        ("  - id: get\n    method: GET\n    path: /a\n\n  # writes\n", "s\n\n  # writes\n"),
        ("  - { id: get, method: GET, path: /a } # reads\n", "s } # reads\n"),
    ] {
        let (project, gateway) = with_traffic(&format!("timeout: 50m\noperations:\n{written}{NOTE}"), "");
        gateway.stop();
        let before = project.read("receptors/api.yaml");
        let proposed = proposals(&project, &[]);
        assert_has(&proposed, json!([{ "tool": "api__get", "setting": "timeout", "from": 3_000_000 }]));
        assert_says(&proposed[0]["evidence"], "in 30 attempts");
        assert_eq!(project.read("receptors/api.yaml"), before);
        proposals(&project, &["--accept"]);
        assert_says(project.read("receptors/api.yaml"), kept);
        assert_eq!(proposals(&project, &[]), json!([]));
    }
}

#[test]
fn the_gateway_tunes_by_itself_only_within_its_bounds() {
    let keys = format!("timeout: 50m\noperations:\n  - {{ id: get, method: GET, path: /a }}\n{NOTE}");
    let (project, gateway) = with_traffic(&keys, "tune: { every: 100ms, timeout: [10m, 1h] }\n");
    gateway.await_log("reloaded the settings");
    assert_says(project.read("receptors/api.yaml"), "timeout: 600s");
    assert_says(json!(project.audit()), "tuned api__get: timeout 3000s -> 600s, because in 30 attempts");
}

#[test]
fn retries_and_concurrency_follow_what_helped_and_what_waited() {
    let project = Project::with_receptor(
        "breaker: false\ntimeout: slow\nbackground: true\noperations:
  - { id: flaky, method: GET, path: /flaky, retry: { times: 1, delay: 1ms, budget: 100% } }
  - { id: narrow, method: GET, path: /narrow, concurrency: 1 }",
    )
    .with_settings("loop_guard: false\n");
    let turns = AtomicUsize::new(0);
    project.upstream.script(move |seen| match seen.target.as_str() {
        "/flaky" => Answer::json(if turns.fetch_add(1, Ordering::Relaxed) % 4 == 3 { 200 } else { 503 }, json!({})),
        _ => {
            std::thread::sleep(std::time::Duration::from_millis(15));
            Answer::json(200, json!({}))
        }
    });
    let gateway = project.serve();
    (0..16).for_each(|_| _ = gateway.ended(&gateway.call("flaky", json!({}))));
    let steps: Value = (0..40).map(|id| json!({ "id": format!("s{id}"), "tool": "api__narrow" })).collect();
    gateway.ended(&gateway.post(AGENT, "/v1/plans", &json!({ "steps": steps })).1);
    gateway.stop();
    assert_has(
        &proposals(&project, &["--accept"]),
        json!([{ "tool": "api__flaky", "setting": "retry.times", "from": 1, "to": 2 }, { "tool": "api__narrow", "setting": "concurrency", "from": 1, "to": 2 }]),
    );
    assert_says(project.read("receptors/api.yaml"), r#"retry: { times: 2, delay: 1ms, budget: "100%" }"#);
    assert_eq!(proposals(&project, &[]), json!([]));
}
