use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

/// The shop, whose version `v2` is at an upstream of its own.
fn with_v2() -> (Project, Upstream) {
    let next = Upstream::start();
    let keys = format!("versions: {{ v2: {{ base_url: '{}' }} }}\nretry: false\nbreaker: false\n{SHOP}", next.url);
    (Project::with_receptor(&keys).with_settings("loop_guard: false\n"), next)
}

fn read_for(gateway: &Gateway, user: &str) -> Value {
    gateway.submit(APPLICATION, json!({ "tool": "api__get", "arguments": { "id": user }, "context": { "user": user } }))
}

fn shadows(project: &Project) -> Vec<Value> {
    project.audit().into_iter().filter(|record| record["event"] == "shadow").collect()
}

#[test]
fn a_version_goes_to_named_users_then_to_a_sticky_share_then_to_everyone_and_back() {
    let (project, next) = with_v2();
    let gateway = project.serve();
    let on_v2 = || -> BTreeSet<String> {
        (0..100).for_each(|user| _ = read_for(&gateway, &format!("u{user}")));
        let moved: BTreeSet<_> = next.take().into_iter().map(|seen| seen.target).collect();
        assert_eq!(project.upstream.take().len(), 100 - moved.len());
        moved
    };
    assert!(on_v2().is_empty());
    project.run(&["rollout", "set", "api", "v2", "--users", "u1,u2"]).ok();
    assert_eq!(on_v2(), ["/orders/u1", "/orders/u2"].map(String::from).into());

    project.run(&["rollout", "set", "api", "v2", "--percent", "20"]).ok();
    let fifth = on_v2();
    assert!((10..=30).contains(&fifth.len()), "{fifth:?}");
    assert_eq!(on_v2(), fifth);
    project.run(&["rollout", "set", "api", "v2", "--percent", "60"]).ok();
    let more = on_v2();
    assert!(more.is_superset(&fifth) && (48..=72).contains(&more.len()), "{more:?}");

    project.run(&["rollout", "set", "api__get", "v2", "--everyone"]).ok();
    assert_eq!(on_v2().len(), 100);
    project.write("reach.yaml", "broken: [");
    assert_says(project.run(&["rollout", "back", "api"]).ok().stdout, "rolled back");
    assert!(on_v2().is_empty());
}

#[test]
fn a_shadow_read_is_compared_and_never_shown_and_a_shadow_write_is_never_sent() {
    let (project, next) = with_v2();
    project.upstream.answer(Answer::json(200, json!({ "total": 5.0, "state": "paid" })));
    next.answer(Answer::json(200, json!({ "total": 5, "state": "from the shadow" })));
    project.run(&["rollout", "set", "api", "v2", "--shadow"]).ok();
    let gateway = project.serve();
    assert_eq!(gateway.call("get", json!({ "id": "1" }))["data"]["state"], "paid");
    gateway.call("note", json!({ "text": "a" }));
    let held = gateway.call("refund", json!({ "amount": 1 }));
    gateway.decide(PERSON, &held, "approve");
    gateway.call("refund", json!({}));
    gateway.stop();

    assert_eq!(next.take_one().method, "GET");
    assert_eq!(project.upstream.take().len(), 3);
    let mut found: Vec<String> =
        shadows(&project).iter().map(|shadow| format!("{} {}", shadow["tool"], shadow["differences"])).collect();
    found.sort();
    assert_eq!(
        found,
        [r#""api__get" ["result/state"]"#, r#""api__note" ["request/url"]"#, r#""api__refund" ["request/url"]"#]
    );
    assert!(!project.all_files().contains("from the shadow"));
    assert_has(&project.run(&["score", "--json"]).ok().json(), json!({ "calls": 4 }));
    assert_has(
        &project.run(&["rollout", "--json"]).ok().json()["rollouts"][0],
        json!({ "shadows": { "compared": 1, "differing": 1 } }),
    );
}

#[test]
fn a_shadow_whose_method_may_write_is_not_sent_even_at_level_read() {
    let project = Project::with_receptor(
        "operations:\n  - { id: get, method: GET, path: /a, level: read, versions: { v2: { method: DELETE } } }",
    );
    project.run(&["rollout", "set", "api__get", "v2", "--shadow"]).ok();
    project.run(&["call", "api__get", "--as", "agent"]).ok();
    assert_eq!(project.upstream.take_one().method, "GET");
    assert_eq!(shadows(&project)[0]["differences"], json!(["request/method"]));
}

#[test]
fn a_write_is_known_again_whichever_version_gets_the_repeat() {
    let project = Project::with_receptor(
        "operations:
  - id: note
    method: POST
    path: /notes
    level: execute
    parameters: { properties: { text: {} } }
    versions:
      v2: { path: /v2/notes, parameters: { properties: { channel: {}, tag: {} } }, arguments: { channel: { default: chat } } }
",
    );
    let gateway = project.serve();
    let keyed =
        || gateway.submit(AGENT, json!({ "tool": "api__note", "arguments": { "text": "k" }, "idempotency_key": "k" }));
    gateway.call("note", json!({ "text": "a" }));
    keyed();
    project.run(&["rollout", "set", "api__note", "v2", "--everyone"]).ok();
    assert_has(&gateway.call("note", json!({ "text": "a" })), json!({ "error": { "code": "ALREADY_DONE" } }));
    assert_eq!(keyed()["replayed"], true);
    assert_eq!(project.upstream.take().len(), 2);
    assert_says(&gateway.get(AGENT, "/v1/tools").1, "channel");

    gateway.call("note", json!({ "text": "b" }));
    assert_eq!(project.upstream.take_one().json(), json!({ "text": "b", "channel": "chat" }));
    assert_eq!(gateway.call("note", json!({ "text": "b", "tag": "new" }))["replayed"], false);
    assert_eq!(gist(&gateway.call("note", json!({ "text": "b", "channel": "chat" }))), "ALREADY_DONE");
    project.run(&["rollout", "back", "api__note"]).ok();
    assert_eq!(gist(&gateway.call("note", json!({ "text": "b" }))), "ALREADY_DONE");
    assert_eq!(project.upstream.take().len(), 1);
}

#[test]
fn a_version_that_fails_too_often_is_rolled_back_and_its_held_calls_lapse() {
    let (project, next) = with_v2();
    next.answer(Answer::json(500, json!({})));
    project.run(&["rollout", "set", "api", "v2", "--users", "u", "--max-error-rate", "20%", "--window", "10"]).ok();
    project.run(&["rollout", "set", "api", "v2", "--everyone"]).ok();
    let gateway = project.serve();
    let held = gateway.call("refund", json!({ "amount": 1 }));
    for _ in 0..3 {
        assert_eq!(gist(&read_for(&gateway, "u")), "UPSTREAM_ERROR");
    }
    gateway.await_log("version v2 of api__get was rolled back: 3 of its latest 3 calls failed");
    assert_eq!(gist(&read_for(&gateway, "u")), "success");
    assert_says(project.run(&["doctor", "--offline"]).failure(), "Version v2 of api__get was rolled back");

    project.run(&["rollout", "back", "api__refund"]).ok();
    next.take();
    assert_eq!(gist(&gateway.decide(PERSON, &held, "approve").1), "EXPIRED");
    assert!(next.take().is_empty());
}

#[test]
fn a_version_keeps_the_rules_and_its_faults_are_told_by_line() {
    let (project, _next) = with_v2();
    let project =
        project.with_settings("rules: [{ tools: [api__get], when: \"args.id == 'u'\", deny: Not that one. }]\n");
    project.run(&["rollout", "set", "api", "v2", "--everyone"]).ok();
    assert_eq!(gist(&read_for(&project.serve(), "u")), "FORBIDDEN");
    assert_says(
        project.run(&["rollout", "set", "api__get", "v3", "--shadow"]).failure(),
        "no version `v3`, only base, v2",
    );
    assert_eq!(project.run(&["rollout", "set", "api", "v2"]).code, 2);
    assert_eq!(project.run(&["rollout", "set", "api", "v2", "--shadow", "--everyone"]).code, 2);

    for (version, fault) in [
        ("v2: { identity: [id] }", "api.yaml:5: error: `identity` is the same in every version"),
        ("v2: { timout: 1s }", "api.yaml:5: error: unknown key `timout`"),
        ("v2: { method: POST }", "must agree on whether it writes"),
        ("base: {}", "is not `base`"),
    ] {
        let project = Project::with_receptor(&format!(
            "operations:\n  - {{ id: get, method: GET, path: /a, versions: {{ {version} }} }}"
        ));
        assert_says(project.run(&["check"]).failure(), fault);
    }
}

#[test]
fn another_default_neither_repeats_a_write_nor_swallows_one_and_promotion_keeps_the_keys() {
    let project = Project::with_receptor(
        "operations:
  - { id: pay, method: POST, path: /pay, level: execute, parameters: { properties: { sum: {}, in: {} } },
      arguments: { in: { default: USD } }, versions: { v2: { arguments: { in: { default: EUR } } } } }",
    );
    project.run(&["rollout", "set", "api__pay", "v2", "--everyone"]).ok();
    let replays = |arguments: Value| {
        project.run(&["call", "api__pay", "--as", "agent", "--json", "--args", &arguments.to_string()]).ok().json()["replayed"]
            == true
    };
    let asked = [
        json!({ "sum": 1 }),
        json!({ "sum": 1, "in": "EUR" }),
        json!({ "sum": 1, "in": "USD" }),
        json!({ "sum": 2, "in": "USD" }),
        json!({ "sum": 2 }),
    ];
    assert_eq!(asked.map(replays), [false, true, false, false, false]);
    project.edit("receptors/api.yaml", "USD } }, versions: { v2: { arguments: { in: { default: EUR } } } }", "EUR } }");
    let again = project.run(&["call", "api__pay", "--as", "agent", "--json", "--args", r#"{"sum":1}"#]);
    assert_eq!(gist(&again.json()), "ALREADY_DONE");
    assert_eq!(project.upstream.take().len(), 4);
}

#[test]
fn a_shadow_is_judged_by_its_own_rules_and_names_no_sensitive_member() {
    let (project, next) = with_v2();
    project.edit(
        "receptors/api.yaml",
        "id: get,",
        "id: get, versions: { v2: { sensitive: [cards], rules: [{ when: \"args.id == '2'\", deny: No. }] } },",
    );
    project.edit("receptors/api.yaml", "id: note,", "id: note, versions: { v2: { level: require-confirm } },");
    let cards = |limit| Answer::json(200, json!({ "cards": { "4111111111111111": limit } }));
    project.upstream.answer(cards(1));
    next.answer(cards(2));
    project.run(&["rollout", "set", "api", "v2", "--shadow"]).ok();
    for (tool, arguments) in [("api__get", r#"{"id":"1"}"#), ("api__get", r#"{"id":"2"}"#), ("api__note", "{}")] {
        project.run(&["call", tool, "--as", "agent", "--args", arguments]).ok();
    }
    let found: Value = shadows(&project).iter().map(|shadow| shadow["differences"].clone()).collect();
    assert_eq!(found, json!([["result/cards"], ["deny instead of run"], ["hold instead of run", "request/url"]]));
    assert_eq!(next.take().len(), 1);
}

#[test]
fn the_base_is_guarded_too_and_a_fallback_hides_no_failure() {
    let (project, _next) = with_v2();
    project.edit("receptors/api.yaml", "id: get,", "id: spare, method: GET, path: /spare, parameters: { properties: { id: {} } } }\n  - { id: get, fallback: api__spare,");
    project.upstream.script(|seen| Answer::json(if seen.target.starts_with("/spare") { 200 } else { 500 }, json!({})));
    project.run(&["rollout", "set", "api__get", "v2", "--everyone"]).ok();
    assert_says(
        project.run(&["rollout", "set", "api__get", "base", "--everyone", "--window", "4"]).failure(),
        "needs an error rate",
    );
    project.run(&["rollout", "set", "api__get", "base", "--everyone", "--max-error-rate", "0%"]).ok();
    let gateway = project.serve();
    assert_eq!(read_for(&gateway, "u")["degraded"], true);
    gateway.await_log("version base of api__get was rolled back");
    assert_eq!(read_for(&gateway, "u")["degraded"], false);
}

#[test]
fn a_fallback_whose_version_is_a_job_gives_no_result() {
    let spare = "{ id: spare, method: GET, path: /spare, parameters: { properties: { id: {} } }, \
                 versions: { v2: { job: true } } }";
    let shop = SHOP.replace("{ id: get,", &format!("{spare}\n  - {{ id: get, fallback: api__spare,"));
    let project = Project::with_receptor(&format!("retry: false{shop}"));
    project.upstream.script(|seen| {
        Answer::json(if seen.target.starts_with("/spare") { 202 } else { 500 }, json!({})).with("location", "/spare/7")
    });
    project.run(&["rollout", "set", "api__spare", "v2", "--everyone"]).ok();
    assert_eq!(gist(&read_for(&project.serve(), "u")), "UPSTREAM_ERROR");
}

#[test]
fn the_doctor_tells_the_upstreams_of_versions_apart() {
    let (project, _next) = with_v2();
    let told = project.run(&["doctor"]).ok().stdout;
    let names: BTreeSet<_> = told.lines().filter_map(|line| Some(line.strip_suffix("answers")?.trim())).collect();
    assert_eq!(names, ["api", "api@v2"].into());
}

#[test]
fn a_version_that_returns_to_everyone_can_still_be_rolled_back() {
    let (project, next) = with_v2();
    let set = |stage: &[&str]| project.run(&[&["rollout", "set", "api"], stage].concat());
    set(&["v2", "--everyone"]).ok();
    set(&["base", "--percent", "20"]).ok();
    assert_says(set(&["v2", "--shadow"]).failure(), "its own shadow");
    assert_says(set(&["v2", "--percent", "10"]).failure(), "live already");
    set(&["v2", "--everyone"]).ok();
    project.run(&["rollout", "back", "api"]).ok();
    read_for(&project.serve(), "u1");
    assert_eq!((project.upstream.take().len(), next.take().len()), (1, 0));
}

#[test]
fn a_removed_version_is_a_finding_until_its_rollout_is_ended() {
    let (project, _) = with_v2();
    project.run(&["rollout", "set", "api__get", "v2", "--everyone"]).ok();
    project.edit("receptors/api.yaml", "versions:", "x-versions:");
    let is_found = || project.run(&["doctor", "--json"]).stdout.contains("version_gone");
    assert!(is_found());
    project.run(&["rollout", "set", "api__get", "base", "--everyone"]).ok();
    assert!(!is_found());
}

#[test]
fn mcp_finds_and_shapes_a_tool_in_the_version_that_the_user_gets() {
    let v2 = "{ parameters: { properties: { number: {} } }, returns: { type: array }, publish_returns: true }";
    let project = Project::with_receptor(&format!(
        "operations:\n  - {{ id: list, method: GET, path: /a, description: Lists parcels., versions: {{ v2: {v2} }} }}"
    ));
    project.run(&["rollout", "set", "api", "v2", "--everyone"]).ok();
    let gateway = project.serve();
    let found =
        gateway.mcp("tools/call", json!({ "name": "search_tools", "arguments": { "query": "parcels", "limit": "5" } }));
    assert_says(&found["result"]["content"][0]["text"], "number");
    assert_says(&gateway.search("parcels")["tools"][0]["tool"], "number");
    project.upstream.answer(Answer::json(200, json!([])));
    let called = gateway.mcp("tools/call", json!({ "name": "api__list" }));
    assert_eq!(called["result"]["structuredContent"], json!({ "result": [] }));
}
