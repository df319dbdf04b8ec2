use serde_json::{Value, json};

use crate::support::*;

const ORDERS: &str = "retry: false
breaker: false
operations:
  - { id: get, method: GET, path: '/orders/{id}', parameters: { properties: { id: { type: string } } } }
  - { id: list, method: GET, path: /orders, parameters: { properties: { region: { enum: [east, south] }, limit: { type: integer } } } }
  - { id: track, method: GET, path: /broken, fallback: api__list }
  - { id: stock, method: GET, path: /broken/stock }
  - { id: note, method: POST, path: /broken, level: execute }
";

fn finding(findings: &Value, kind: &str) -> Value {
    let found = findings["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} within {findings:#}")).clone()
}

#[test]
fn the_record_becomes_a_to_do_list_and_its_snippets_work() {
    let project =
        Project::with_receptor(ORDERS).with_settings("scenes: { sales: { tools: ['*'], needs: [crm__find] } }\n");
    project.upstream.script(|seen| Answer::json(if seen.target.starts_with("/broken") { 500 } else { 200 }, json!({})));
    let gateway = project.serve();
    for number in 0..3 {
        let context = json!({ "session": format!("s{number}"), "decision": { "words": format!("Where is parcel {number}: \"mine\"?") } });
        let ask = |tool: &str, arguments: Value| {
            gateway.submit(AGENT, json!({ "tool": tool, "arguments": arguments, "context": context }))
        };
        ask("api__list", json!({ "region": "华南" }));
        ask("api__list", json!({ "region": "south", "limit": "5" }));
        let wrong = ask("api__get", json!({ "id": "1" }));
        let feedback = json!({ "verdict": "bad", "expected_tool": "api__track" });
        assert_eq!(gateway.post(AGENT, &Gateway::path_of(&wrong, "/feedback"), &feedback).0, 204);
        gateway.call("track", json!({}));
        gateway.call("cancel", json!({}));
    }
    (0..7).for_each(|_| _ = gateway.call("stock", json!({})));
    assert_eq!(gateway.call("note", json!({}))["answered"], true);
    project.upstream.answer(Answer::Raw(""));
    let doubt = gateway.submit(APPLICATION, json!({ "tool": "api__note" }));
    project.upstream.answer(Answer::json(200, json!({})));
    gateway.stop();

    let ran = project.run(&["doctor", "--json"]);
    let found = ran.json();
    assert_eq!((ran.code, &found["findings"][0]["severity"]), (1, &json!("high")));
    assert_has(&finding(&found, "in_doubt"), json!({ "calls": [doubt["call_id"]] }));
    for (kind, subject, evidence) in [
        ("never_works", "api__stock", "Of 7 calls, 0 succeeded"),
        ("loop", "api__stock", "loop guard"),
        ("degraded_rising", "api__track", "3 of 3 calls"),
        ("argument_asked", "api__list", "3 of 6 calls"),
        ("argument_repaired", "api__list", r#"turned "5" into 5"#),
        ("confused_tools", "api__get", "3 calls"),
        ("unknown_tool", "api__cancel", "3 calls"),
        ("not_covered", "sales", "crm__find"),
    ] {
        assert_eq!(finding(&found, kind)["subject"], subject);
        assert_says(finding(&found, kind)["evidence"].as_str().unwrap(), evidence);
    }

    for (kind, id) in [("alias", "id: list,"), ("example", "id: track,")] {
        let keys =
            reach_catalog::document::parse(finding(&found, kind)["snippet"].as_str().unwrap()).unwrap().to_string();
        project.edit("receptors/api.yaml", id, &format!("{id} {},", &keys[1..keys.len() - 1]));
    }
    project.run(&["call", "api__list", "--as", "agent", "--args", r#"{"region":"华南"}"#]).ok();
    let project = project.with_settings("locale: zh\n");
    let after = project.run(&["doctor", "--offline"]).failure();
    assert_says(&after, "api__stock 被选中，却从未成功");
    assert!(!after.contains("别名") && !after.contains("示例"), "{after}");
}

#[test]
fn doctor_names_the_tools_that_are_often_asked_about_and_the_key_that_would_spare_it() {
    let parameters = "parameters: { required: [id], properties: { id: {}, why: {} } }";
    let project = Project::with_receptor(&format!(
        "level: execute\noperations:
  - {{ id: lock, method: POST, path: /lock, {parameters} }}
  - {{ id: pay, method: POST, path: /pay, {parameters} }}"
    ));
    let gateway = project.serve();
    for _ in 0..4 {
        let asked = gateway.call("lock", json!({ "id": 1 }));
        if gist(&asked) == "ALREADY_DONE" {
            gateway.call("lock", json!({ "id": 1, "_repeat_of": asked["questions"][0]["default"] }));
        }
        gateway.call("pay", json!({ "id": 1 }));
    }
    gateway.stop();
    let findings = || project.run(&["doctor", "--offline", "--json"]).ok().json()["findings"].take();
    let mut found = findings().as_array().unwrap().clone();
    found.sort_by_key(|finding| finding["subject"].to_string());
    let expected = [("api__lock", "idempotent: true\n# or\nresource: \"{id}\""), ("api__pay", "identity: [\"id\"]")];
    assert_eq!(found.len(), 2, "{found:?}");
    for (finding, (subject, snippet)) in found.iter().zip(expected) {
        assert_has(finding, json!({ "kind": "often_repeated", "subject": subject, "snippet": snippet }));
    }
    project.edit("receptors/api.yaml", "id: lock,", "id: lock, idempotent: true,");
    project.edit("receptors/api.yaml", "id: pay,", "id: pay, identity: [\"id\"],");
    assert_eq!(findings(), json!([]));
}

#[test]
fn doctor_tries_each_credential_and_calls_no_operation() {
    let auth = "auth: { type: bearer, token: { env: AGENT_KEY } }\nauth_by_role: { worker: { type: bearer, token: { env: OUTSIDER_KEY } } }\n";
    let project = Project::with_receptor(&format!("{auth}{SHOP}"));
    assert_says(project.run(&["doctor"]).ok().stdout, "Nothing to fix.");
    let probes = project.upstream.take();
    assert!(probes.len() == 2 && probes.iter().all(|seen| seen.method == "HEAD" && seen.target == "/"), "{probes:?}");

    project.upstream.script(|seen| {
        Answer::typed(if seen.headers["authorization"].contains(AGENT) { 404 } else { 401 }, "text/plain", "")
    });
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    project.write("receptors/down.yaml", format!("id: down\ntype: http\nbase_url: http://{closed}\n{SHOP}"));
    project.write("receptors/unset.yaml", format!("id: unset\ntype: http\nbase_url: http://{closed}\nauth: {{ type: bearer, token: {{ env: UNSET }} }}\n{SHOP}"));
    let told = project.run(&["doctor"]).failure();
    for phrase in ["The credential of api (worker) is missing or refused", "down cannot be reached", "UNSET is not set"]
    {
        assert_says(&told, phrase);
    }
    assert!(!told.contains("credential of api is") && !told.contains(OUTSIDER), "{told}");
}

#[test]
fn feedback_is_for_those_who_see_the_call_and_is_masked_as_its_result_is() {
    let project = Project::with_receptor(&format!("sensitive: [phone]\n{SHOP}"));
    project.upstream.answer(Answer::json(200, json!({ "phone": "13800138000" })));
    let gateway = project.serve();
    let path = Gateway::path_of(&gateway.call("get", json!({ "id": "1" })), "/feedback");
    let reply = json!({ "reply": "Your number is 13800138000.", "verdict": "good" });
    for (key, body, status) in [
        (OUTSIDER, reply.clone(), 404),
        (AGENT, json!({}), 400),
        (AGENT, json!({ "verdict": "fine" }), 400),
        (AGENT, json!({ "reply": "x".repeat(8001) }), 400),
        (AGENT, reply, 204),
    ] {
        assert_eq!(gateway.post(key, &path, &body).0, status, "{body}");
    }
    assert_has(
        &json!(project.audit()),
        json!([{ "event": "outcome" }, { "event": "feedback", "feedback": { "reply": "Your number is ***." } }]),
    );
}

#[test]
fn a_rule_that_denies_is_no_finding_unless_it_cannot_be_checked() {
    let operation = |id: &str, when: &str| {
        let rules = format!("rules: [{{ name: {id}, when: '{when}', deny: Too much. }}]");
        format!("  - {{ id: {id}, method: GET, path: /{id}, parameters: {{ properties: {{ n: {{}} }} }}, {rules} }}\n")
    };
    let operations = [operation("sound", "args.n > 0"), operation("broken", "args.n.size() > 0")];
    let project = Project::with_receptor(&format!("operations:\n{}", operations.concat()));
    let gateway = project.serve();
    for n in [1, 2, 3, 3, 3, 3, 3, 3, 3, 3, 3] {
        gateway.call("sound", json!({ "n": n }));
        gateway.call("broken", json!({ "n": n }));
    }
    gateway.stop();
    let mut found = project.run(&["doctor", "--offline", "--json"]).json()["findings"].take();
    found.as_array_mut().unwrap().retain(|finding| finding["kind"] != "loop");
    assert_has(&found, json!([{ "kind": "never_works", "subject": "api__broken" }]));
}
