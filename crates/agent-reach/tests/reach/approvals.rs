use serde_json::{Value, json};

use crate::support::*;

fn hold(gateway: &Gateway) -> Value {
    let held = gateway.call("refund", json!({ "amount": "25" }));
    assert_eq!(held["status"], "pending");
    held
}

fn approve(gateway: &Gateway, key: &str, held: &Value) -> (u16, Value) {
    gateway.post(key, &Gateway::path_of(held, "/approve"), &json!({}))
}

fn id(held: &Value) -> &str {
    held["call_id"].as_str().unwrap()
}

#[test]
fn a_held_call_survives_a_kill_shows_what_will_be_sent_and_runs_once() {
    let project = Project::with_receptor(&format!("auth: {{ type: bearer, token: {{ env: TOKEN }} }}{SHOP}"))
        .with_env("TOKEN", "upstream-token")
        .sending_every_call();
    let (held, neighbour) = (hold(&project.serve()), hold(&project.serve()));
    assert_has(
        &held["approval"],
        json!({ "summary": "POST /refunds: amount 25. Asked by agent.", "arguments": ABSENT, "request": ABSENT }),
    );
    assert!(project.upstream.take().is_empty());

    let gateway = project.serve();
    let url = format!("{}/refunds", project.upstream.url);
    let request =
        json!({ "method": "POST", "url": url, "headers": { "Authorization": "***" }, "body": { "amount": 25 } });
    assert_has(
        &gateway.get(PERSON, "/v1/calls?status=pending").1["calls"],
        json!([{ "call_id": id(&held), "approval": { "request": request } }, {}]),
    );

    std::thread::scope(|scope| {
        scope.spawn(|| assert_eq!(gateway.get(AGENT, &Gateway::path_of(&held, "?wait=20s")).1["status"], "success"));
        for _ in 0..3 {
            scope.spawn(|| assert_eq!(approve(&gateway, PERSON, &held).0, 200));
            scope.spawn(|| assert_eq!(project.run(&["approvals", "approve", id(&held)]).code, 0));
        }
    });
    assert_eq!(project.upstream.take_one().json(), json!({ "amount": 25 }));
    assert_eq!(gateway.get(AGENT, &Gateway::path_of(&neighbour, "")).1["status"], "pending");
    assert_says(
        project.run(&["approvals", "reject", id(&held)]).failure(),
        "Yours did not count. lead approved this call.",
    );
}

#[test]
fn a_rejection_is_final_and_gives_its_reason() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    let held = hold(&gateway);
    let rejected =
        json!({ "status": "denied", "error": { "code": "REJECTED", "message": "lead rejected this call: too much" } });
    assert_has(
        &gateway.post(PERSON, &Gateway::path_of(&held, "/reject"), &json!({ "reason": "too much" })).1,
        rejected.clone(),
    );
    assert_has(&approve(&gateway, PERSON, &held).1, rejected);
    assert!(project.upstream.take().is_empty());
}

#[test]
fn only_another_person_with_the_right_decides() {
    let project = Project::with_receptor(SHOP)
        .with_env("CLERK_KEY", "clerk-key")
        .with_settings("  notes: { approve: [api__note], admin: true }\n");
    project.edit("reach.yaml", "people:\n", "people:\n  clerk: { key: { env: CLERK_KEY }, roles: [notes] }\n");
    project.edit("reach.yaml", "roles: [worker] }", "roles: [worker, operations] }");
    let gateway = project.serve();
    let refund = |key, context| {
        gateway.submit(key, json!({ "tool": "api__refund", "arguments": { "amount": 1 }, "context": context }))
    };
    let cases = [
        (AGENT, refund(APPLICATION, json!({})), "only a person"),
        ("clerk-key", refund(AGENT, json!({})), "No role of clerk"),
        (PERSON, refund(PERSON, json!({})), "by or for lead"),
        (PERSON, refund(APPLICATION, json!({ "user": "Lead" })), "by or for lead"),
    ];
    for (key, held, cause) in cases {
        let (status, problem) = approve(&gateway, key, &held);
        assert_eq!(status, 403);
        assert_says(&problem["detail"], cause);
        assert_eq!(gateway.get("clerk-key", &Gateway::path_of(&held, "")).1["status"], "pending");
    }
    assert!(project.upstream.take().is_empty());
}

#[test]
fn an_approval_does_not_outlive_a_change_to_the_tool_or_the_role() {
    let cases = [
        ("receptors/api.yaml", "/refunds", "/payouts", "EXPIRED"),
        ("receptors/api.yaml", "type: integer", "type: integer, maximum: 9", "EXPIRED"),
        ("receptors/api.yaml", "operations:", "headers: { X-Account: other }\noperations:", "EXPIRED"),
        ("receptors/api.yaml", "id: refund,", "id: refund, enabled: false,", "FORBIDDEN"),
        ("reach.yaml", "allow: ['*']", "allow: [api__get]", "FORBIDDEN"),
    ];
    for (file, from, to, code) in cases {
        let project = Project::with_receptor(SHOP);
        let held = hold(&project.serve());
        project.edit(file, from, to);
        assert_eq!(approve(&project.serve(), PERSON, &held).1["error"]["code"], code, "{to}");
        assert!(project.upstream.take().is_empty());
    }
}

#[test]
fn the_command_line_lists_shows_and_decides() {
    let project = Project::with_receptor(SHOP);
    assert_says(project.run(&["approvals"]).ok().stdout, "No call is waiting");
    let called = project.run(&["call", "api__refund", "--args", r#"{"amount":3}"#, "--as", "agent", "--json"]);
    let held = called.json();
    assert_eq!(called.code, 3);
    assert_says(project.run(&["approvals", "list"]).ok().stdout, id(&held));
    assert_says(project.run(&["approvals", "show", id(&held)]).ok().stdout, "/refunds");

    let project = project.with_env("REACH_KEY", "");
    assert_says(project.run(&["approvals", "approve", id(&held)]).failure(), "set REACH_KEY");
    let project = project.with_env("REACH_KEY", AGENT);
    assert_says(project.run(&["approvals", "approve", id(&held)]).failure(), "only a person");
    assert_says(project.with_env("REACH_KEY", PERSON).run(&["approvals", "approve", id(&held)]).ok().stdout, "success");
}

#[test]
fn a_call_stays_held_if_the_approving_process_lacks_the_secret() {
    let project = Project::with_receptor(&format!("auth: {{ type: bearer, token: {{ env: TOKEN }} }}{SHOP}"))
        .with_env("TOKEN", "upstream-token");
    let gateway = project.serve();
    let held = hold(&gateway);
    assert_says(
        project.with_env("TOKEN", "").run(&["approvals", "approve", id(&held)]).failure(),
        "TOKEN is not set. The call is still held.",
    );
}

#[test]
fn a_models_text_cannot_act_on_the_approvers_terminal() {
    let project = Project::with_receptor(&SHOP.replace("level: execute", "level: require-confirm"));
    let request = json!({ "tool": "api__note", "arguments": { "text": "\u{1b}[2J\u{9b}\u{202e}" }, "context": { "user": "u\n\u{1b}[1A" } });
    let held = project.serve().submit(APPLICATION, request);
    for args in
        [&["approvals"][..], &["approvals", "show", id(&held)], &["audit", "show", id(&held)], &["audit", "export"]]
    {
        let shown = project.run(args).ok().stdout;
        assert_says(&shown, r"\u001b[2J\u009b\u202e");
        assert!(!shown.contains('\u{1b}'));
    }
}
